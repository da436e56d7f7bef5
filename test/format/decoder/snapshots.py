# SPDX-License-Identifier: BSD-3-Clause
"""Snapshots: their markers, and the deltas that they have in the LBT."""

import struct
from collections import namedtuple

from .basics import integer, require
from .index import HOLE, POISON, SLOT_KEYS, Record
from .marks import read_mark

DELTAS = 7
DELETED = 1
KEEP, REVERTING, HIDDEN = 1, 2, 4
FIRST_HOLES = SLOT_KEYS - 2**31


class Delta(namedtuple("Delta", "slot state flags blocks time size mark name")):
    @property
    def is_shown(self) -> bool:
        return not self.state & DELETED and not self.flags & HIDDEN


def read_deltas(logs: list) -> list[Delta]:
    """Oldest first."""
    deltas = []
    for log in sorted((log for log in logs if log.bucket == DELTAS), key=lambda log: log.id):
        require(len(log.meta) == 135, "a snapshot's marker has the wrong size")
        *numbers, mark, name = struct.unpack("<BBBQQQ44s64s", log.meta)
        deltas.append(Delta(*numbers, read_mark(mark), name.rstrip(b"\0").decode()))
    slots = {delta.slot for delta in deltas}
    require(len(slots) == len(deltas) and slots <= set(range(1, 64)), "a wrong slot")
    return deltas


def _old_records(newest: dict[int, Record], slot: int) -> dict[int, Record]:
    own = {
        key % SLOT_KEYS: record
        for key, record in newest.items()
        if key // SLOT_KEYS == slot and record.kind != HOLE
    }
    holes = {
        128 * (key - FIRST_HOLES) + bit: record._replace(kind=POISON if poisoned else HOLE)
        for key, record in own.items()
        for poisoned in [record.kind == POISON]
        for bit in range(128 if key >= FIRST_HOLES else 0)
        if poisoned or integer(record.value) >> bit & 1
    }
    return holes | {key: record for key, record in own.items() if key < FIRST_HOLES}


def view(newest: dict[int, Record], deltas: list[Delta], delta: Delta | None) -> dict[int, Record]:
    """Returns each logical block's record in a snapshot, or with none, in the volume's content."""
    delta = delta or next((delta for delta in deltas if delta.flags & REVERTING), None)
    records = {key: record for key, record in newest.items() if key < SLOT_KEYS}
    for later in reversed(deltas[deltas.index(delta) :] if delta else []):
        records |= _old_records(newest, later.slot)
    return records
