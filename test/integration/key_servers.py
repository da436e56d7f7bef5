# SPDX-License-Identifier: BSD-3-Clause
"""Servers that release keys, each on a loopback port of the test's own."""

import http.server
import json
import socket
import subprocess
import threading

from harness.process import PATIENCE
from harness.servers import Server
from harness.target import LOOPBACK


class Tang(Server):
    """The real tangd, started for each connection as its systemd unit does."""

    def __init__(self, lab):
        self.lab, self.port, self.keys = lab, lab.port(), lab.path("tang")
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.keys.mkdir()
        for name, algorithm in ("sign", "ES512"), ("exchange", "ECMR"):
            template = json.dumps({"alg": algorithm})
            lab.run(["jose", "jwk", "gen", "-i", template, "-o", self.keys / f"{name}.jwk"])
        self.thumbprint = lab.run(["jose", "jwk", "thp", "-i", self.keys / "sign.jwk"]).strip()
        self.pin = {"url": self.url, "thp": self.thumbprint}
        self.command = [
            *("systemd-socket-activate", "--listen", f"{LOOPBACK}:{self.port}"),
            *("--accept", "--inetd", "/usr/libexec/tangd", self.keys),
        ]
        self.start()

    def ready(self):
        socket.create_connection((LOOPBACK, self.port)).close()
        return True


def seal(lab, key, pin, config, env=None):
    """Returns the file in which Clevis has sealed a key file."""
    path = lab.path("sealed.jwe")
    path.touch(mode=0o600)
    command = ["clevis", "encrypt", pin, json.dumps(config)]
    path.write_bytes(
        subprocess.check_output(command, input=key.read_bytes(), env=env, timeout=PATIENCE)
    )
    return path


class MockHub:
    """Stands for the Confidential Data Hub's REST interface. It attests nothing.

    `resources` maps REPO/TYPE/TAG to bytes, or to a function that answers the request itself.
    """

    def __init__(self, lab, resources=None):
        self.resources, self.requests = resources or {}, []
        hub = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self, status, body=b"", **headers):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def do_GET(self):
                hub.requests.append(self.path)
                resource = hub.resources.get(self.path.removeprefix("/cdh/resource/"))
                if callable(resource):
                    resource(self)
                elif resource is None:
                    self.answer(500, b"rpc status: get resource failed")
                else:
                    self.answer(200, resource)

            def log_message(self, *args):
                pass

        server = http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        lab.defer(lambda: (server.shutdown(), server.server_close()))
        self.port = server.server_address[1]
        self.url = f"http://{LOOPBACK}:{self.port}"
