# SPDX-License-Identifier: BSD-3-Clause
"""The owner of one test's files, ports and processes."""

import contextlib
import itertools
import json
import secrets
import socket
import tempfile
from pathlib import Path

from .data import MIB
from .process import PATIENCE, Process
from .target import LOOPBACK, Target
from .tools import BUILD


class Lab:
    """A context manager. Leaving it kills what it started and removes its folder."""

    def __init__(self):
        self._cleanup = contextlib.ExitStack()
        # Not pytest's tmp_path: the path of a Unix socket must fit in 108 bytes.
        self.dir = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mls-")))
        self._numbers = itertools.count()
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def defer(self, function):
        """Has the function called at the end, last one first."""
        self._cleanup.callback(function)

    def path(self, name):
        """Returns an unused path that is named like this."""
        name = Path(name)
        return self.dir / f"{name.stem}{next(self._numbers)}{name.suffix}"

    def image(self, mib=128):
        """Makes a sparse file of zeroes."""
        path = self.path("image.img")
        with open(path, "wb") as file:
            file.truncate(mib * MIB)
        return path

    def key(self, content=None):
        """Makes a key file that SPDK's keyring accepts: by default, 32 random bytes in hex."""
        path = self.path("key.key")
        path.touch(mode=0o600)
        path.write_bytes(f"{secrets.token_hex(32)}\n".encode() if content is None else content)
        return path

    def port(self):
        """Reserves a loopback port for a server that sets SO_REUSEADDR, also while it is down."""
        holder = self._cleanup.enter_context(socket.socket())
        holder.bind((LOOPBACK, 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]

    def config(self, document=None, **subsystems):
        """Writes a file for `--json`: a whole document, or `bdev=[(method, params), ...]`."""
        entries = [
            {"subsystem": name, "config": [{"method": m, "params": p} for m, p in calls]}
            for name, calls in subsystems.items()
        ]
        path = self.path("config.json")
        path.write_text(json.dumps(document or {"subsystems": entries}, default=str, indent=1))
        return path

    def volume_config(self, image, key, **params):
        """Writes a configuration with the volume `mls0` on an image file."""
        volume = {"name": "mls0", "base_bdev_name": "base", "key_name": key.stem, **params}
        return self.config(
            keyring=[("keyring_file_add_key", {"name": key.stem, "path": key})],
            bdev=[
                ("bdev_aio_create", {"name": "base", "filename": image, "block_size": 4096}),
                ("bdev_mls_create", volume),
            ],
        )

    def start(self, command, env=None):
        """Starts a command in the background, in the lab's folder, and returns its `Process`."""
        env = {"MLS_BUILD": str(BUILD), **(env or {})}
        process = Process(command, self.path(f"{Path(command[0]).name}.log"), env, self.dir)
        self.processes.append(process)
        self.defer(process.kill)
        return process

    def run(self, command, env=None, timeout=PATIENCE):
        """Runs a command that must succeed, and returns its output."""
        return self.start(command, env).finish(timeout)

    def target(self, *flags, config=None, **options):
        """Starts a `Target`, with these flags added to its command line."""
        return Target(self, *flags, **options).start(config)
