# SPDX-License-Identifier: BSD-3-Clause
"""One NVMe/TCP queue pair, from the host's side, with no digests and no TLS.

SPDK's initiators spin, take a second to start, and hide FUA and the exact status. This one sleeps
on its socket and sends exactly the command it is given.
"""

import socket
import struct
from dataclasses import dataclass, field

from .process import PATIENCE

IC_REQ, IC_RESP, CAPSULE_CMD, CAPSULE_RESP, H2C_DATA, C2H_DATA, R2T = 0, 1, 4, 5, 6, 7, 9
FLAG_LAST, FLAG_SUCCESS = 0x04, 0x08
SGL_IN_CAPSULE, SGL_TRANSPORT = 0x01, 0x5A
USES_SGL = 0x40

# type, flags, header length, data offset, total length
COMMON = struct.Struct("<BBBBI")
# command id, transfer tag, offset, length: the rest of the header of H2C_DATA, C2H_DATA and R2T
TRANSFER = struct.Struct("<HHII4x")
# opcode, flags, command id, namespace, SGL length, SGL type, dwords 10 to 15
COMMAND = struct.Struct("<BBHI24xI3xB6I")
# result, command id, status
COMPLETION = struct.Struct("<Q4xHH")

# What every target takes in a capsule: the data of a Connect command.
IN_CAPSULE_BYTES = 1024


@dataclass
class Command:
    """`status` is None until it completes, then the status code type times 256 plus the code."""

    sent: bytes
    received: bytearray = field(repr=False)
    status: int | None = None
    result: int = 0


class Queue:
    """For one thread at a time."""

    def __init__(self, address, depth):
        self._socket = socket.create_connection(address, timeout=PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")
        self._free_ids = list(range(depth))
        self._in_flight = {}
        self._send(IC_REQ, 0, bytes(120))
        kind, _, header, _ = self._receive()
        if kind != IC_RESP:
            raise ConnectionError(f"the target answered with a PDU of type {kind}")
        (self._max_h2c_bytes,) = struct.unpack_from("<I", header, 4)

    def close(self):
        self._stream.close()
        self._socket.close()

    def submit(self, opcode, nsid=0, dwords=(), data=b"", receive=0):
        """Sends a command, once the queue has room. `dwords` starts at dword 10."""
        while not self._free_ids:
            self._step()
        cid = self._free_ids.pop()
        command = self._in_flight[cid] = Command(data, bytearray(receive))
        inline = data if len(data) <= IN_CAPSULE_BYTES else b""
        sgl = (len(data) or receive, SGL_IN_CAPSULE if inline else SGL_TRANSPORT)
        padded = (*dwords, *[0] * (6 - len(dwords)))
        self._send(CAPSULE_CMD, 0, COMMAND.pack(opcode, USES_SGL, cid, nsid, *sgl, *padded), inline)
        return command

    def wait(self, command):
        while command.status is None:
            self._step()

    def _send(self, kind, flags, header, data=b""):
        length = COMMON.size + len(header)
        common = COMMON.pack(kind, flags, length, length if data else 0, length + len(data))
        self._socket.sendall(common + header + data)

    def _read(self, length):
        data = self._stream.read(length)
        if len(data) < length:
            raise ConnectionError("the target closed the connection")
        return data

    def _receive(self):
        kind, flags, _, data_offset, length = COMMON.unpack(self._read(COMMON.size))
        rest = self._read(length - COMMON.size)
        return kind, flags, rest, rest[data_offset - COMMON.size :] if data_offset else b""

    def _step(self):
        kind, flags, header, data = self._receive()
        if kind == CAPSULE_RESP:
            result, cid, status = COMPLETION.unpack_from(header)
            self._complete(cid, status >> 1 & 0x7FF, result)
        elif kind == C2H_DATA:
            cid, _, offset, length = TRANSFER.unpack_from(header)
            self._in_flight[cid].received[offset : offset + length] = data
            if flags & FLAG_SUCCESS:
                self._complete(cid, 0, 0)
        elif kind == R2T:
            self._send_data(*TRANSFER.unpack_from(header))
        else:
            raise ConnectionError(f"the target sent a PDU of type {kind}")

    def _send_data(self, cid, tag, offset, length):
        end = offset + length
        for start in range(offset, end, self._max_h2c_bytes):
            part = self._in_flight[cid].sent[start : min(end, start + self._max_h2c_bytes)]
            flags = FLAG_LAST if start + len(part) == end else 0
            self._send(H2C_DATA, flags, TRANSFER.pack(cid, tag, start, len(part)), part)

    def _complete(self, cid, status, result):
        command = self._in_flight.pop(cid)
        command.status, command.result = status, result
        self._free_ids.append(cid)
