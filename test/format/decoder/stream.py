# SPDX-License-Identifier: BSD-3-Clause
"""A stream, read whole."""

from pathlib import Path

from .basics import BLOCK, Cursor, derive, require, unseal
from .marks import read_mark
from .volume import read_key

BEGINNING, DATA, END = 1, 2, 3
LONGEST_BODY = 265_475


def _bodies(data: bytes, user_key: bytes) -> list[bytes]:
    stream, bodies = Cursor(data), []
    header = stream.take(48)
    require(header[:16] == b"MLS_SEND\1" + bytes(7), "not a stream of version 1")
    key = derive(bytes(16), user_key, "stream", header[16:])
    while stream:
        length = stream.take(4)
        size = Cursor(length).integer(4)
        require(1 <= size <= LONGEST_BODY, "a frame has a wrong length")
        nonce = len(bodies).to_bytes(12, "little")
        body = unseal(key, stream.take(size + 16), nonce, header + length)
        require(body, f"frame {len(bodies)} fails its check")
        bodies.append(body)
    return bodies


class Stream:
    """`changes` has the data of each logical block that it names, or None for an unmap."""

    def __init__(self, data: bytes, key_file: Path) -> None:
        bodies = _bodies(data, read_key(key_file))
        require(len(bodies) >= 2 and bodies[-1] == bytes([END]), "the stream is cut short")
        first = Cursor(bodies[0])
        kind, self.block_size, self.size, self.time, mark, base, name = first.unpack(
            "BIQQ44s44s64s"
        )
        require(kind == BEGINNING and not first, "the stream has no beginning")
        self.mark, self.name = read_mark(mark), name.rstrip(b"\0").decode()
        self.base = read_mark(base) if any(base) else None
        self.changes: dict[int, bytes | None] = {}
        for body in bodies[1:-1]:
            self._add_data(Cursor(body))

    def _add_data(self, body: Cursor) -> None:
        kind, count = body.unpack("BH")
        require(kind == DATA and 1 <= count <= 256, "a frame is not data")
        for first, blocks, mapped in [body.unpack("QIB") for _ in range(count)]:
            ascends = first > next(reversed(self.changes), -1)
            require(ascends and 0 < blocks <= self.size - first and mapped <= 1, "a wrong stretch")
            for number in range(first, first + blocks):
                self.changes[number] = body.take(BLOCK) if mapped else None
        require(not body, "a frame has too much data")
