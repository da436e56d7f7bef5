# SPDX-License-Identifier: BSD-3-Clause
"""A volume at its last commit."""

import base64
import contextlib
import itertools
import struct
from collections import namedtuple
from pathlib import Path

from . import index, journal, marks, snapshots
from .basics import Base, Cursor, Refused, integer, pieces, require, unseal, unseal_aegis
from .header import PLACES, Header
from .logs import table_of_logs
from .slots import Passphrase

WAL, DATA_KEYS, REBUILD, LINEAGE, VOLUME_META, ROSTER = 1, 2, 3, 4, 5, 6
MEMBER_STATES = (None, "current", "checking", "behind")
Member = namedtuple("Member", "name state stable")
CIPHERS = ("aes256-gcm", "aegis")


class DataKey(namedtuple("DataKey", "cipher generation key")):
    @classmethod
    def read(cls, record):
        require(record[3] < len(CIPHERS), "a data key has an unknown cipher")
        return cls(CIPHERS[record[3]], integer(record[4:8]), record[8:])

    def unseal(self, sealed, counter, associated):
        if self.cipher == "aegis":
            nonce = (integer(self.key[16:]) ^ counter).to_bytes(16, "little")
            return unseal_aegis(self.key[:16], sealed, nonce, associated)
        return unseal(self.key, sealed, counter.to_bytes(12, "little"), associated)


def read_key(path):
    if isinstance(path, Passphrase):
        return path
    data = Path(path).read_bytes()
    if len(data) == 32:
        return data
    for decode in lambda text: bytes.fromhex(text.replace("-", "")), base64.b64decode:
        with contextlib.suppress(ValueError):
            if len(key := decode(data.decode("utf-8-sig"))) == 32:
                return key
    raise Refused(f"{path} is not 32 bytes, raw, in hex or in base64")


def _choose_header(base, user_key):
    headers, problems = [], []
    for place in PLACES:
        try:
            headers.append(Header(base[place]))
        except Refused as problem:
            problems.append(str(problem))
    for header in sorted(headers, key=lambda header: -header.generation):
        try:
            volume_key = header.volume_key(user_key)
            require(base.blocks >= header.base_blocks, "the base has shrunk")
        except Refused as problem:
            problems.append(str(problem))
            continue
        commits = journal.recover(base, header, volume_key)
        if len(commits) == 1 and integer(commits[0].stamp[:8]) == header.generation + 1:
            commits = journal.recover(base, header, volume_key, before=commits[0].sync_id)
        if commits and commits[-1].stamp == header.stamp:
            return header, commits
        problems.append("the journal is not this header's")
    raise Refused("; ".join(dict.fromkeys(problems)))


class Volume:
    """`history` has each key's records, oldest first. `snapshots` are by name, oldest first."""

    def __init__(self, image, key_file):
        self._base = Base(image)
        self.header, self.commits = _choose_header(self._base, read_key(key_file))
        operations = b"".join(commit.operations for commit in self.commits)
        self.logs = table_of_logs(self._base, self.header, operations)

        (rebuild,) = self._bucket(REBUILD, copies=1)
        self.needs_rebuild = bool(Cursor(rebuild.meta).integer(1))
        (volume_meta,) = self._bucket(VOLUME_META, copies=1)
        flags, self.key_generation, _, self.rekey_rate = Cursor(volume_meta.meta).unpack("IIQI")
        self.anchored, self.rekeying = bool(flags & 1), bool(flags & 2)
        self.cipher = CIPHERS[bool(flags & 4)]
        self.members = self._read_roster()

        self._small_copies = 2 if self.header.first_version == 1 else 1
        (keys,) = self._bucket(DATA_KEYS, self._small_copies)
        self.data_keys = {
            integer(record[:3]): DataKey.read(record) for record in pieces(keys.read(), 40)
        }
        self.lineage = self._read_lineage()
        self.tables = index.family(self.logs, index.LBT)
        self.wals = [index.Wal(log, self.header.size) for log in self._bucket(WAL, 1, most=2)]
        self.history = {}
        for source in self.tables + self.wals:
            for key, record in source.items():
                self.history.setdefault(key, []).append(record)
        self._deltas = snapshots.read_deltas(self.logs)
        self.snapshots = {delta.name: delta for delta in self._deltas if delta.is_shown}

    def _bucket(self, bucket, copies, most=1):
        logs = [log for log in self.logs if log.bucket == bucket]
        require(1 <= len(logs) <= most, f"bucket {bucket} has {len(logs)} logs")
        require(all(log.copies == copies for log in logs), f"wrong copies in bucket {bucket}")
        return logs

    def _read_roster(self) -> list[Member]:
        if all(log.bucket != ROSTER for log in self.logs):
            return []
        (roster,) = self._bucket(ROSTER, copies=1)
        require(len(roster.meta) == 4 * 258, "the roster has the wrong size")
        members = []
        for state, stable, name in struct.iter_unpack("BB256s", roster.meta):
            sound = state < len(MEMBER_STATES) and not name[-1] and bool(state) == bool(name[0])
            require(sound, "an entry of the roster is wrong")
            if state:
                members.append(Member(name.rstrip(b"\0"), MEMBER_STATES[state], bool(stable)))
        return members

    def _read_lineage(self):
        lineage = []
        logs = self._bucket(LINEAGE, self._small_copies, most=len(self.logs))
        for log in sorted(logs, key=lambda log: integer(log.meta)):
            epochs = [marks.read_epoch(self.header.uuid, entry) for entry in pieces(log.read(), 24)]
            require(epochs and epochs[0].first == integer(log.meta), "a lineage's meta is wrong")
            lineage += epochs
        require(all(a.first < b.first for a, b in itertools.pairwise(lineage)), "unsorted lineage")
        require(lineage[-1].id == self.commits[-1].epoch, "the lineage lacks the last epoch")
        return lineage

    def check_parity(self):
        """Every log must have its parity, unless the volume was formatted as version 1."""
        for log in self.logs:
            if log.ring or self.header.first_version > 1:
                log.check_parity()

    @property
    def mark(self):
        """Of the last commit."""
        last = self.commits[-1]
        age = min(last.sync_id - self.lineage[-1].first, 2**32 - 1)
        return marks.Mark(self.header.uuid, last.epoch, last.sync_id, age)

    def judge(self, mark):
        require(mark.uuid == self.header.uuid, "the mark is another volume's")
        return marks.judge(mark, self.lineage, self.commits[-1].sync_id)

    def _records(self, snapshot):
        newest = {key: records[-1] for key, records in self.history.items()}
        return snapshots.view(newest, self._deltas, snapshot and self.snapshots[snapshot])

    def unreadable(self, snapshot=None):
        """Returns the logical blocks that are lost or poisoned."""
        kinds = index.LOST, index.POISON
        return {number for number, found in self._records(snapshot).items() if found.kind in kinds}

    def puts(self, snapshot=None):
        """Yields, in order, each logical block that holds data, and its record."""
        for number, record in sorted(self._records(snapshot).items()):
            if record.kind == index.PUT:
                yield number, record

    def blocks(self, snapshot=None):
        """Yields, in order, each logical block that holds data, and its data."""
        for number, record in self.puts(snapshot):
            place, key_id = record.block_ref
            require(self.header.segment_of(place), f"block {number} is in no data segment")
            require(key_id in self.data_keys, f"block {number} has no key")
            data = self.data_keys[key_id].unseal(
                self._base[place] + record.value[12:],
                counter=integer(record.value[8:12]),
                associated=self.header.uuid + struct.pack("<Q", number),
            )
            require(data, f"block {number} fails its check")
            yield number, data
