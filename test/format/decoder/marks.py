# SPDX-License-Identifier: BSD-3-Clause
"""Marks, and the anchors and receipts that carry them."""

import base64
import enum
import re
import struct
from collections import namedtuple

from .basics import blake3, derive, require

Mark = namedtuple("Mark", "uuid epoch sync_id age")
Anchor = namedtuple("Anchor", "live mark owner")
Epoch = namedtuple("Epoch", "seed id first")


class Verdict(enum.StrEnum):
    DESCENDS = enum.auto()
    ROLLBACK = enum.auto()
    FORK = enum.auto()
    EXPIRED = enum.auto()


def read_mark(data):
    return Mark(*struct.unpack("<16s16sQI", data))


def read_epoch(uuid, entry):
    seed, first = struct.unpack("<16sQ", entry)
    return Epoch(seed, derive(uuid, seed, "epoch")[:16], first)


def read_anchor(text):
    found = re.fullmatch(r"bdev_mls anchor ([0-9a-f]{128})\s*", text)
    require(found, "not an anchor's text")
    magic, state, mark, owner = struct.unpack("<3sB44s16s", bytes.fromhex(found[1]))
    require(magic == b"MLS" and state in (1, 2, 3), "not an anchor's record")
    return Anchor(state == 1, read_mark(mark), owner)


def read_receipt(text):
    require(re.fullmatch(r"mls1-[A-Za-z0-9_-]{64}", text), "not a receipt")
    data = base64.urlsafe_b64decode(text[5:])
    require(blake3(data[:44])[:4] == data[44:], "the receipt's checksum is wrong")
    return read_mark(data[:44])


def judge(mark, lineage, last_sync_id):
    if mark.sync_id - mark.age > last_sync_id:
        return Verdict.ROLLBACK
    begun = [epoch for epoch in lineage if epoch.first <= min(mark.sync_id, last_sync_id)]
    if not begun:
        return Verdict.EXPIRED
    if begun[-1].id != mark.epoch:
        return Verdict.FORK
    return Verdict.ROLLBACK if mark.sync_id > last_sync_id else Verdict.DESCENDS
