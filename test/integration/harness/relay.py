# SPDX-License-Identifier: BSD-3-Clause
"""A relay between a test's own NVMe/TCP host and target, which shows what crosses their link."""

import contextlib
import socket
import threading

from .nvme_tcp import CAPSULE_CMD, COMMON
from .target import LOOPBACK

FLUSH_CAPSULE = (CAPSULE_CMD, 0x00)


class Relay:
    """Listens on `port`, and passes each connection on to the target's port.

    With `capture`, `streams` keeps each direction of each connection. Otherwise the link must be
    in clear: `flushes` counts the host's Flush commands, and while `drop_flushes` is set they go
    no further and are counted in `dropped` instead.
    """

    def __init__(self, lab, target_port, capture=False):
        self.streams = []
        self.flushes = self.dropped = 0
        self.drop_flushes = False
        self._target = (LOOPBACK, target_port)
        self._capture = capture
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        lab.defer(lambda: self._listener.shutdown(socket.SHUT_RDWR))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                host, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(host,), daemon=True).start()

    def _serve(self, host):
        with host, contextlib.suppress(OSError), socket.create_connection(self._target) as target:
            for end in (host, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=_pump, args=(self._bytes(target), host), daemon=True)
            back.start()
            _pump(self._bytes(host) if self._capture else self._pdus(host), target)
            back.join()

    def _bytes(self, source):
        stream = bytearray()
        self.streams.append(stream)
        while data := source.recv(1 << 20):
            if self._capture:
                stream += data
            yield data

    def _pdus(self, source):
        with source.makefile("rb") as stream:
            while len(common := stream.read(COMMON.size)) == COMMON.size:
                kind, *_, length = COMMON.unpack(common)
                rest = stream.read(length - COMMON.size)
                if (kind, *rest[:1]) == FLUSH_CAPSULE:
                    if self.drop_flushes:
                        self.dropped += 1
                        continue
                    self.flushes += 1
                yield common + rest


def _pump(pieces, destination):
    with contextlib.suppress(OSError):
        for piece in pieces:
            destination.sendall(piece)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)
