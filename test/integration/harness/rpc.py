# SPDX-License-Identifier: BSD-3-Clause
"""A JSON-RPC client for SPDK's Unix socket."""

import functools
import json
import socket

from .process import PATIENCE


class RpcError(Exception):
    def __init__(self, method, error):
        super().__init__(f"{method}: {error['message']}")
        self.code = error["code"]
        self.message = error["message"]


class Rpc:
    """Every attribute is a method. Each call has its own connection, so threads may share this."""

    def __init__(self, path):
        self.path = path

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self.call, method)

    def call(self, method, /, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method}
        if params:
            request["params"] = params
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(PATIENCE)
            link.connect(str(self.path))
            link.sendall(json.dumps(request, default=str).encode())
            with link.makefile("rb") as stream:
                line = stream.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError(f"the target went away during {method}")
        reply = json.loads(line)
        if "error" in reply:
            raise RpcError(method, reply["error"])
        return reply["result"]

    def save_config(self):
        """Returns what `rpc.py save_config` prints, which is no method of the target's."""
        names = [entry["subsystem"] for entry in self.framework_get_subsystems()]
        return {
            "subsystems": [
                {"subsystem": name, "config": self.framework_get_config(name=name)}
                for name in names
            ]
        }
