# SPDX-License-Identifier: BSD-3-Clause
"""The table of logs, and the Merkle tree and the parity of each log."""

import functools
import itertools
import operator

from .basics import BLOCK, Cursor, integer, require, unseal
from .header import disjoint

CREATE, META, APPEND, DELETE, PARITY, HEAD = range(1, 7)
ENTRY = 48
COLUMNS = 17


def _extents(cursor):
    return [cursor.unpack("QI") for _ in range(cursor.integer(4))]


def _blocks_of(extents):
    return [block for start, count in extents for block in range(start, start + count)]


def table_of_logs(base, header, operations):
    """Returns the logs, oldest first."""
    logs, cursor = {}, Cursor(operations)
    while cursor:
        code, log_id = cursor.unpack("BQ")
        require((log_id in logs) == (code != CREATE), f"operation {code} on log {log_id}")
        if code == CREATE:
            bucket, copies = cursor.unpack("IB")
            extents = _extents(cursor)
            logs[log_id] = Log(base, header.fanout, log_id, bucket, copies, extents)
        elif code == META:
            logs[log_id].meta = cursor.take(cursor.integer(4))
        elif code == APPEND:
            logs[log_id].append(cursor)
        elif code == PARITY and header.version > 1:
            logs[log_id].ring, logs[log_id].head = _extents(cursor), 0
        elif code == HEAD and header.version > 1:
            logs[log_id].head = cursor.integer(1)
        else:
            require(code == DELETE, f"an unknown operation, {code}")
            del logs[log_id]
    extents = [extent for log in logs.values() for extent in log.extents + log.ring]
    require(all(header.is_whole_chunks(*one) for one in extents), "an extent is not whole chunks")
    require(disjoint(extents), "two logs share a chunk")
    return [logs[log_id] for log_id in sorted(logs)]


class Log:
    def __init__(self, base, fanout, log_id, bucket, copies, extents):
        self.id, self.bucket, self.copies, self.extents = log_id, bucket, copies, extents
        self.length, self.meta, self.ring, self.head = 0, b"", [], 0
        self._base, self._fanout = base, fanout
        self._places = _blocks_of(extents)
        self._tail, self._frontier, self._nodes = b"", {}, {}

    def entries(self, level):
        """E(level)"""
        return self.length // BLOCK // self._fanout**level

    def append(self, cursor):
        old, self.length = self.length, cursor.integer(8)
        require(old <= self.length, f"log {self.id} shrinks")
        require(self._span(self.entries(0)) <= len(self._places), f"log {self.id} overflows")
        for level in itertools.takewhile(self.entries, itertools.count()):
            count, before = self.entries(level), old // BLOCK // self._fanout**level
            for index in range(max(count - count % self._fanout, before), count):
                self._frontier[level, index] = cursor.take(ENTRY)
        tail_start = self.entries(0) * BLOCK
        kept = self._tail if old >= tail_start else b""
        self._tail = kept + cursor.take(self.length - max(old, tail_start))

    def _span(self, blocks):
        nodes = sum(blocks // self._fanout**level for level in range(1, 23))
        return blocks * self.copies + 2 * nodes

    def places(self):
        """The blocks of the base that hold the log."""
        return self._places[: self._span(self.entries(0))]

    def parity_places(self):
        """For each column that has a block, the block of the base that holds its parity."""
        slots, end = _blocks_of(self.ring), len(self.places())
        if not slots or not end:
            return []
        require(1 <= self.head <= len(slots) <= 255, f"log {self.id} has a wrong ring")
        backs = ((end - 1 - column) % COLUMNS + 1 for column in range(min(end, COLUMNS)))
        return [slots[(self.head - back) % len(slots)] for back in backs]

    def _xor(self, places):
        total = functools.reduce(operator.xor, (integer(self._base[place]) for place in places))
        return total.to_bytes(BLOCK, "little")

    def _column(self, position):
        """The places of a position's column, and that of its parity."""
        column = position % COLUMNS
        return [*self.places()[column::COLUMNS], self.parity_places()[column]]

    def check_parity(self):
        """Raises `Refused` unless the log could do without any 64 KiB of the base."""
        require(self.ring or not self.extents, f"log {self.id} has no parity")
        for position in range(len(self.parity_places())):
            column = sorted(self._column(position))
            require(not any(self._xor(column)), f"log {self.id} has wrong parity")
            gaps = (above - below for below, above in itertools.pairwise(column))
            require(all(gap >= COLUMNS for gap in gaps), f"log {self.id} has a crowded column")

    def _candidates(self, position, copies):
        """Yields each copy of a block, and then what parity makes of each."""
        positions = range(position, position + copies)
        yield from (self._base[self._places[at]] for at in positions)
        for at in positions if self.ring else ():
            yield self._xor(place for place in self._column(at) if place != self._places[at])

    def _entry(self, level, index):
        node, slot = divmod(index, self._fanout)
        if node == self.entries(level + 1):
            return self._frontier[level, index]
        if (level + 1, node) not in self._nodes:
            last = (node + 1) * self._fanout ** (level + 1) - 1
            position = self._span(last) + self.copies + 2 * level
            self._nodes[level + 1, node] = self._open(level + 1, node, position, 2)
        return self._nodes[level + 1, node][ENTRY * slot : ENTRY * (slot + 1)]

    def _open(self, level, index, position, copies):
        entry = self._entry(level, index)
        opened = (
            unseal(entry[:32], raw + entry[32:]) for raw in self._candidates(position, copies)
        )
        block = next(filter(None, opened), None)
        require(block, f"block {index} of level {level} of log {self.id} fails its check")
        return block

    def block(self, index):
        return self._open(0, index, self._span(index), self.copies)

    def read(self):
        return b"".join(map(self.block, range(self.entries(0)))) + self._tail
