# SPDX-License-Identifier: BSD-3-Clause
"""The table of logs, and the Merkle tree of each log."""

import itertools

from .basics import BLOCK, Cursor, require, unseal
from .header import disjoint

CREATE, META, APPEND, DELETE = 1, 2, 3, 4
ENTRY = 48


def table_of_logs(base, header, operations):
    """Returns the logs, oldest first."""
    logs, cursor = {}, Cursor(operations)
    while cursor:
        code, log_id = cursor.unpack("BQ")
        require((log_id in logs) == (code != CREATE), f"operation {code} on log {log_id}")
        if code == CREATE:
            bucket, copies, count = cursor.unpack("IBI")
            extents = [cursor.unpack("QI") for _ in range(count)]
            logs[log_id] = Log(base, header.fanout, log_id, bucket, copies, extents)
        elif code == META:
            logs[log_id].meta = cursor.take(cursor.integer(4))
        elif code == APPEND:
            logs[log_id].append(cursor)
        else:
            require(code == DELETE, f"an unknown operation, {code}")
            del logs[log_id]
    extents = [extent for log in logs.values() for extent in log.extents]
    require(all(header.is_whole_chunks(*one) for one in extents), "an extent is not whole chunks")
    require(disjoint(extents), "two logs share a chunk")
    return [logs[log_id] for log_id in sorted(logs)]


class Log:
    def __init__(self, base, fanout, log_id, bucket, copies, extents):
        self.id, self.bucket, self.copies, self.extents = log_id, bucket, copies, extents
        self.length, self.meta = 0, b""
        self._base, self._fanout = base, fanout
        self._places = [block for start, count in extents for block in range(start, start + count)]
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
        places = self._places[position : position + copies]
        opened = (unseal(entry[:32], self._base[place] + entry[32:]) for place in places)
        block = next(filter(None, opened), None)
        require(block, f"block {index} of level {level} of log {self.id} fails its check")
        return block

    def block(self, index):
        return self._open(0, index, self._span(index), self.copies)

    def read(self):
        return b"".join(map(self.block, range(self.entries(0)))) + self._tail
