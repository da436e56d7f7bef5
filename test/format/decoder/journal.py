# SPDX-License-Identifier: BSD-3-Clause
"""Recovery of the journal."""

import struct
from collections import namedtuple

from .basics import blake3, derive, integer, require, unseal

STAMP = 40
FLOORS = range(64, 68)
Part = namedtuple("Part", "area index raw epoch sync_id number previous parts snapshot payload")
Commit = namedtuple("Commit", "epoch sync_id stamp operations")
Floor = namedtuple("Floor", "sync_id epoch")


def recover(base, header, volume_key, before=2**64):
    """Returns the commits from the snapshot to the last, or none if no snapshot is whole.

    Snapshots from sync id `before` on are passed over.
    """
    journal = Journal(base, header, volume_key)
    floor = max(journal.floors(), default=Floor(0, None))
    starts = [part for area in (0, 1) for part in journal.sound(area, 0) if part.snapshot]
    starts = [part for part in starts if part.sync_id < before]
    starts.sort(key=lambda part: (-part.sync_id, part.epoch != floor.epoch))
    snapshot = next(filter(None, map(journal.whole_commit, starts)), None)
    if not snapshot:
        return []
    taken = [snapshot]
    while edit := journal.next_edit(taken[-1][-1]):
        taken.append(edit)
    journal.look_beyond(taken[-1][-1], len(snapshot))
    require(taken[-1][0].sync_id >= floor.sync_id, "the journal ends below a floor")
    return [_commit(parts) for parts in taken]


def _commit(parts):
    payload = b"".join(part.payload for part in parts)
    return Commit(parts[0].epoch, parts[0].sync_id, payload[:STAMP], payload[STAMP:])


class Journal:
    def __init__(self, base, header, volume_key):
        self._base, self._header, self._key = base, header, volume_key

    def floors(self):
        key = derive(self._header.uuid, self._key, "floor")
        for raw in (self._base[place][:56] for place in FLOORS):
            if any(raw) and blake3(raw[:24], key) == raw[24:]:
                yield Floor(integer(raw[16:24]), raw[:16])

    def sound(self, area, index):
        """Yields the block from copy A and from copy B, where it is sound."""
        header = self._header
        for start in header.journal_copies if index < header.area_blocks else ():
            raw = self._base[start + area * header.area_blocks + index]
            epoch, sync_id, number = struct.unpack_from("<16sQI", raw)
            key = derive(header.uuid, self._key, "journal", epoch)
            body = sync_id and unseal(key, raw[28:], raw[16:28], raw[:28])
            if not body:
                continue
            previous, parts, used, snapshot = struct.unpack_from("<32sIHH", body)
            if number < parts and (STAMP if number == 0 else 0) <= used <= 4012:
                payload = body[40 : 40 + used]
                yield Part(
                    area, index, raw, epoch, sync_id, number, previous, parts, snapshot, payload
                )

    def _successor(self, part):
        following = self.sound(part.area, part.index + 1)
        return next((one for one in following if one.previous == blake3(part.raw)), None)

    def whole_commit(self, first):
        if first.number != 0:
            return None
        parts = [first]
        while len(parts) < first.parts:
            part = self._successor(parts[-1])
            if not part or (part.sync_id, part.number) != (first.sync_id, len(parts)):
                return None
            parts.append(part)
        return parts

    def next_edit(self, last):
        first = self._successor(last)
        if first and not first.snapshot and first.sync_id == last.sync_id + 1:
            return self.whole_commit(first)
        return None

    def _reach(self, parts):
        return min(self._header.area_blocks, 2 * parts + self._header.journal_edits)

    def look_beyond(self, last, snapshot_parts):
        for area in 0, 1:
            index = last.index + 1 if area == last.area else 0
            reach = self._reach(snapshot_parts)
            while index < reach:
                for part in self.sound(area, index):
                    require(part.sync_id <= last.sync_id + 1, "the journal is damaged")
                    if part.sync_id > last.sync_id and part.snapshot:
                        reach = max(reach, self._reach(part.parts))
                index += 1
