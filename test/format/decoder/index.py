# SPDX-License-Identifier: BSD-3-Clause
"""Records, and the tables and WALs that hold them."""

import itertools
import struct
from collections import namedtuple

from .basics import BLOCK, Cursor, ceil, integer, pieces, require
from .header import disjoint

PUT, HOLE, LOST, POISON = range(4)
NOTE, ENTRIES, SETTLED, MERGED = 1, 2, 3, 4
LBT, RIT, BVT = 256, 512, 768
LEVELS = 12
SLOT_KEYS, KEY_LIMIT = 2**38, 2**44
INHERITED = 16
LBT_RECORD, SHORT_RECORD = 36, 16
BlockRef = namedtuple("BlockRef", "block key_id")


def _block_ref(data):
    return BlockRef(integer(data[:5]), integer(data[5:8]))


class Record(namedtuple("Record", "kind settled key value")):
    @classmethod
    def parse(cls, data):
        require(data[0] < 8, "a record has an unknown flag")
        return cls(data[0] & 3, bool(data[0] & 4), integer(data[1:8]), data[8:])

    @property
    def end(self):
        return integer(self.value[:8]) if self.kind == POISON else self.key + 1

    @property
    def block_ref(self):
        return _block_ref(self.value)


def _filter_admits(index_block, key):
    h = key * 0x9E3779B97F4A7C15 % 2**64
    h = (h ^ h >> 32) * 0xD6E8FEB86659FD93 % 2**64
    (word,) = struct.unpack_from("<Q", index_block, 256 + 8 * ((h >> 32) * 480 >> 32))
    return all(word >> (h >> shift & 63) & 1 for shift in (8, 14, 20, 26))


class Table:
    """Read whole. What a search would rely on is checked against the leaves."""

    def __init__(self, log):
        self._log, self.level = log, log.bucket % 256
        self._size = LBT_RECORD if log.bucket - self.level == LBT else SHORT_RECORD
        meta = Cursor(log.meta)
        self.first, self.end, count, unsettled, poisoned, filtered = meta.unpack("QQIIIB3x")
        self._require(filtered == (self.level > 0), "flag of filters")
        per_leaf, per_group = BLOCK // self._size, 32 if filtered else 512
        leaves = [
            self._leaf(n + 2 * (n // per_group), min(per_leaf, count - n * per_leaf))
            for n in range(ceil(count, per_leaf))
        ]
        groups = [leaves[at : at + per_group] for at in range(0, len(leaves), per_group)]
        self._require(log.length == BLOCK * (len(leaves) + 2 * len(groups)), "length")
        for number, group in enumerate(groups):
            self._require(meta.integer(8) == group[0][0].key, "first key of a group")
            at = number * per_group + len(group) + 2 * number
            self._check_index(at, group, filtered and not poisoned)
        self._records = records = [record for leaf in leaves for record in leaf]
        self._require(records and not meta, "meta")
        self._require(all(a.end <= b.key for a, b in itertools.pairwise(records)), "order")
        self._require(self.end == records[-1].end, "end")
        self._require(unsettled == sum(not r.settled for r in records), "count of the unsettled")
        self._require(poisoned == sum(r.kind == POISON for r in records), "count of poison")

    def _require(self, condition, what):
        require(condition, f"table {self._log.id} has a wrong {what}")

    def _leaf(self, at, count):
        block = self._log.block(at)
        self._require(not any(block[count * self._size :]), "padding")
        return [Record.parse(data) for data in pieces(block[: count * self._size], self._size)]

    def _check_index(self, at, group, filtered):
        block = self._log.block(at)
        self._require(block == self._log.block(at + 1), "second index block")
        keys = [leaf[0].key for leaf in group]
        self._require(list(struct.unpack_from(f"<{len(keys)}Q", block)) == keys, "index block")
        if filtered:
            self._require(all(_filter_admits(block, r.key) for x in group for r in x), "filter")

    def items(self):
        """Yields each key that the table counts for, with the record that covers it."""
        for record in self._records:
            for key in range(max(record.key, self.first), record.end):
                yield key, record


def family(logs, bucket):
    """Returns a family's tables, lowest level first."""
    tables = []
    for level in range(LEVELS):
        found = [Table(log) for log in logs if log.bucket == bucket + level]
        require(disjoint((t.first, t.end - t.first) for t in found), "a level's tables overlap")
        tables += found
    return tables


class Wal:
    """`changes` has block references in order: each put's with 1, each reported one with -1."""

    def __init__(self, log, size):
        (self.merged_below,) = Cursor(log.meta).unpack("Q")
        self.note, self.entries, self.changes, self._settled = None, [], [], 0
        frames = Cursor(log.read())
        while frames:
            kind, count = frames.integer(1), frames.integer(3)
            require((kind == NOTE) == (self.note is None), "a WAL's note is misplaced")
            if kind == NOTE:
                self.note = dict(struct.iter_unpack("<IQ", frames.take(count)))
            elif kind == ENTRIES:
                for _ in range(count):
                    self._add_entry(frames.take(LBT_RECORD), size)
            else:
                require(kind in (SETTLED, MERGED), f"a WAL has a frame of type {kind}")
                if kind == SETTLED:
                    self._settled = frames.integer(4)
                self.changes += [(_block_ref(frames.take(8)), -1) for _ in range(count)]
        require(self.note is not None, "a WAL has no note")

    def _add_entry(self, data, size):
        inherited = data[0] == INHERITED
        entry = Record.parse(bytes([PUT]) + data[1:] if inherited else data)
        in_range = entry.key < size or SLOT_KEYS <= entry.key < KEY_LIMIT
        require(entry.kind != POISON and in_range, "a WAL has a bad entry")
        self.entries.append(entry)
        if entry.kind == PUT and not inherited:
            self.changes.append((entry.block_ref, 1))

    def items(self):
        """Yields the key and the record of each entry that counts, oldest first."""
        for number, entry in enumerate(self.entries):
            if entry.key >= self.merged_below:
                yield entry.key, entry._replace(settled=entry.settled or number < self._settled)
