# SPDX-License-Identifier: BSD-3-Clause
"""Runs the configurations in configs/ as shipped, but with a test's own files and ports."""

import json
import uuid
from pathlib import PurePath

from .target import NQN_PREFIX, Export
from .tools import REPO

VOLUME = "secure0"


def shipped(lab, name, files=None, ports=(), **overrides):
    """Writes a copy of configs/NAME.json, and returns its path.

    `files` maps the last part of each path in it to the file to use, and `ports` replaces its ports
    in order. All must be replaced. Each override, named after a method, adds to its parameters.
    """
    ports = iter(ports)

    def localise(node):
        for field, value in node.items():
            if field in ("trsvcid", "port"):
                node[field] = str(next(ports))
            elif isinstance(value, str) and value.startswith("/"):
                node[field] = files[PurePath(value).name]
        if node.get("method") in overrides:
            node["params"].update(overrides[node["method"]])
        return node

    text = (REPO / "configs" / f"{name}.json").read_text()
    return lab.config(json.loads(text, object_hook=localise))


class StorageServer:
    """configs/storage-server.json on a new image. It runs on interrupts, to leave the CPU free."""

    def __init__(self, lab, mib=96, base_uuid=None):
        self.image = lab.image(mib)
        self.port = lab.port()
        self.export = Export(lab, NQN_PREFIX + "storage", self.port)
        files = {"disk.img": self.image, "reservations.json": lab.path("reservations.json")}
        identity = {"uuid": base_uuid or uuid.uuid4()}
        self._config = shipped(lab, "storage-server", files, [self.port], bdev_aio_create=identity)
        self.target = lab.target("--interrupt-mode", config=self._config)

    def kill(self):
        self.target.kill()

    def restart(self):
        self.target.restart(self._config)
