# SPDX-License-Identifier: BSD-3-Clause
"""The validity table, the reverse table and the counts of keys, checked against the LBT."""

import itertools
from collections import Counter

from .basics import integer, require
from .index import BVT, PUT, RIT, family

COUNTS = 2**40


def _values(volume, bucket):
    newest = dict(item for table in family(volume.logs, bucket) for item in table.items())
    return {key: integer(record.value) for key, record in newest.items() if record.kind == PUT}


def _valid_puts(volume):
    """Yields each key's newest put, and each older one whose next newer record is not settled."""
    for key, records in volume.history.items():
        for record, newer in itertools.zip_longest(records, records[1:]):
            if record.kind == PUT and not (newer and newer.settled):
                yield key, record.block_ref


def _check_validity(volume, valid):
    words = _values(volume, BVT)
    counts = {64 * (key - COUNTS): value for key, value in words.items() if key >= COUNTS and value}
    bits = {
        64 * key + bit
        for key, word in words.items()
        for bit in range(64)
        if key < COUNTS and word >> bit & 1
    }
    if len(volume.wals) == 1:
        require(counts == Counter(map(volume.header.segment_of, bits)), "wrong counts of segments")
    for wal in volume.wals:
        for block_ref, change in wal.changes:
            (bits.add if change > 0 else bits.discard)(block_ref.block)
    blocks = [block_ref.block for _, block_ref in valid]
    require(len(blocks) == len(set(blocks)), "two valid puts share a block")
    wrong = bits.symmetric_difference(blocks)
    require(not wrong, f"the validity table is wrong about {len(wrong)} blocks")


def _check_keys(volume, valid):
    counts = Counter(volume.wals[-1].note)
    for block_ref, change in volume.wals[-1].changes:
        counts[block_ref.key_id] += change
    require(
        counts == Counter(block_ref.key_id for _, block_ref in valid), "wrong counts of data keys"
    )


def _check_reverse(volume):
    reverse = _values(volume, RIT)
    in_wals = {e.block_ref for wal in volume.wals for e in wal.entries if e.kind == PUT}
    for key, records in volume.history.items():
        if records[-1].kind == PUT and records[-1].block_ref not in in_wals:
            require(
                reverse.get(records[-1].block_ref.block) == key, f"the reverse table lacks {key}"
            )


def check_space(volume):
    """Raises `Refused` unless they agree, or the rebuild marker says that they need not."""
    if not volume.needs_rebuild:
        valid = list(_valid_puts(volume))
        _check_validity(volume, valid)
        _check_keys(volume, valid)
        _check_reverse(volume)
