# SPDX-License-Identifier: BSD-3-Clause
"""A way to call an anchor directly, and mock servers to put in its path."""

import contextlib
import hashlib
import socket
import socketserver
import subprocess
import threading

from harness import BUILD
from harness.servers import port_pair
from harness.target import LOOPBACK


class AnchorError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.errno = -status


class Probe:
    """An anchor in a process of its own (test/anchor/probe.c). A record is a word."""

    def __init__(self, lab, spec):
        self.child = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "--", BUILD / "test/anchor_probe", spec],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=lab.dir,
            text=True,
            bufsize=1,
        )
        lab.defer(self._end)
        self.answer()

    def _end(self):
        if self.child.returncode is None:
            self.close()

    def close(self):
        """Destroys the anchor, which must neither hang nor, under a sanitizer, leak."""
        try:
            self.child.communicate(timeout=60)
        finally:
            self.child.kill()
        assert self.child.returncode == 0

    def kill(self):
        self.child.kill()
        self.child.communicate()

    def answer(self):
        status, text = self.child.stdout.readline().rstrip("\n").split(" ", 1)
        if int(status) != 0:
            assert "anchor" in text
            raise AnchorError(int(status), text)
        return text

    def read(self):
        print("read", file=self.child.stdin)
        return self.answer()

    def start_swap(self, old, new):
        print("swap", old or "-", new, file=self.child.stdin)

    def swap(self, old, new):
        """Returns the anchor's warning, which is empty if it has none."""
        self.start_swap(old, new)
        return self.answer().removeprefix(new)


def failure(call, *args):
    """Returns the AnchorError that the call must raise."""
    try:
        result = call(*args)
    except AnchorError as error:
        return error
    raise AssertionError(f"it succeeded with {result!r}")


def serve(lab, port, handler):
    """Runs a mock server on a reserved port until the lab ends."""

    class Mock(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    server = Mock((LOOPBACK, port), handler)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    lab.defer(server.server_close)
    lab.defer(server.shutdown)


class TpmRelay:
    """Carries commands to a test's swtpm. `hooks[code](command, send)` returns the reply, once."""

    NV_WRITE, NV_READ, NV_READ_PUBLIC, GET_CAPABILITY = 0x137, 0x14E, 0x169, 0x17A

    def __init__(self, lab, tpm):
        self.hooks, self.commands = {}, []
        # Like hooks, but for every command with the code.
        self.filters = {}
        port = port_pair(lab)
        self.tcti = f"swtpm:host={LOOPBACK},port={port}"
        serve(lab, port, self._handler(tpm.port, self._carry))
        serve(lab, port + 1, self._handler(tpm.port + 1, lambda command, send: send(command)))

    def _carry(self, command, send):
        self.commands.append(command)
        code = int.from_bytes(command[6:10])
        hook = self.hooks.pop(code, None) or self.filters.get(code)
        return hook(command, send) if hook else send(command)

    @staticmethod
    def _handler(port, carry):
        def send(command):
            with socket.create_connection((LOOPBACK, port)) as link:
                link.sendall(command)
                return link.recv(4096)

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with contextlib.suppress(ConnectionError):
                    if command := self.request.recv(4096):
                        self.request.sendall(carry(command, send))

        return Handler

    def report_missing(self):
        """From now on, the TPM seems to have no NV index."""
        none = bytes.fromhex("8001 00000013 00000000 00 00000001 00000000")
        self.filters[self.GET_CAPABILITY] = lambda command, send: none

    def report_unwritten(self, rename):
        """From now on, an index seems unwritten. With `rename`, its name agrees with that."""

        def clear_written(command, send):
            reply = bytearray(send(command))
            reply[18] &= ~0x20
            if rename:
                reply[-32:] = hashlib.sha256(reply[12:26]).digest()
            return bytes(reply)

        self.filters[self.NV_READ_PUBLIC] = clear_written

    @contextlib.contextmanager
    def holding(self, code, start):
        """Calls `start`, and keeps back the command that follows until the block ends."""
        arrived, released = threading.Event(), threading.Event()

        def hold(command, send):
            arrived.set()
            released.wait()
            return send(command)

        self.hooks[code] = hold
        start()
        assert arrived.wait(60)
        try:
            yield
        finally:
            released.set()
