# SPDX-License-Identifier: BSD-3-Clause
"""One copy of the header."""

import itertools
import struct
from collections import namedtuple

from .basics import Cursor, blake3, derive, pieces, require
from .slots import Slot

PLACES = (0, 256, 128)
Region = namedtuple("Region", "chunks_at chunks chunk_blocks segments_at segments segment_blocks")


def disjoint(ranges):
    """Of pairs of start and length."""
    ordered = sorted(pair for pair in ranges if pair[1])
    return all(sum(one) <= following[0] for one, following in itertools.pairwise(ordered))


class Header:
    def __init__(self, block):
        self._block = block
        fields = Cursor(block)
        magic, self.version, required, self.block_size, self.uuid = fields.unpack("8sII4xI16s")
        require(magic == b"BDEV_MLS", "no magic")
        require(self.version in (1, 2), f"format version {self.version}")
        require(blake3(block[:4064]) == block[4064:], "the header's digest is wrong")
        require(required == 0, "an unknown required feature")
        self.generation, self.size, self.base_blocks = fields.unpack("3Q")
        spare, fixed, self.memtable_entries, leaves, ratio, self.fanout = fields.unpack("6I")
        segment_blocks, self.journal_edits, epochs, self.data_keys = fields.unpack("4I")
        *self.journal_copies, self.area_blocks = fields.unpack("3Q")
        *self._retired_copies, self._retired_area_blocks, count = fields.unpack("3QI")
        self.first_version = fields.integer(4) if self.version > 1 else 1
        unnamed = (
            block[160 if self.version > 1 else 156 : 256]
            + block[3584 : 3712 if self.version > 1 else 4032]
        )
        for name, value, least, most in (
            ("base_blocks", self.base_blocks, 257, 2**38),
            ("first version", self.first_version, 1, self.version),
            ("spare percent", spare, 5, 50),
            ("flag of given fields", fixed, 0, 1),
            ("memtable_entries", self.memtable_entries, 32, 2**19),
            ("leaves of a table", leaves, 1, 4096),
            ("ratio of levels", ratio, 2, 64),
            ("fanout", self.fanout, 3, 85),
            ("journal_edits", self.journal_edits, 2, 65536),
            ("lineage_epochs", epochs, 4, 65536),
            ("data_keys", self.data_keys, 8, 16384),
            ("number of regions", count, 1, 32),
        ):
            require(least <= value <= most, f"the header's {name} is {value}")
        require(self.block_size in (512, 4096), f"a block size of {self.block_size}")
        require(not any(unnamed), "unnamed bytes of the header are set")
        table = block[256 : 256 + 32 * count]
        self.regions = [Region(*region) for region in struct.iter_unpack("<QIIQII", table)]
        require(segment_blocks == self.regions[-1].segment_blocks, "two sizes of new segments")
        self._check_layout()
        data = sum(region.segments * region.segment_blocks for region in self.regions)
        require(1 <= self.size <= data - max(-(-data * spare // 100), 256), "too little spare")
        parts = zip(pieces(block[1280:3584], 144), pieces(block[3712:4032], 20), strict=True)
        slots = [Slot(self.uuid, *pair) for pair in parts]
        self.slots = [slot for slot in slots if slot.used]
        self.key_names = [slot.name for slot in self.slots]
        self.stamp = block[40:48] + block[4064:]

    def _check_layout(self):
        parts = [(start, 2 * self.area_blocks) for start in self.journal_copies]
        parts += [(start, 2 * self._retired_area_blocks) for start in self._retired_copies]
        starts = [region.segments_at for region in self.regions]
        require(starts == sorted(starts), "the regions are out of order")
        require(sum(region.segments for region in self.regions) <= 2**31, "too many segments")
        for region in self.regions:
            require(
                1 <= region.chunk_blocks <= 64
                and region.segments >= 1
                and region.segment_blocks in [2**n for n in range(6, 13)]
                and region.segments_at % region.segment_blocks == 0,
                f"a bad {region}",
            )
            parts.append((region.chunks_at, region.chunks * region.chunk_blocks))
            parts.append((region.segments_at, region.segments * region.segment_blocks))
        bounds = [(0, 257), (self.base_blocks, 2**64)]
        require(disjoint(parts + bounds), "parts of the layout overlap, or leave the base")

    def volume_key(self, user_key):
        """Opens a slot with a key or a `Passphrase`, and checks the MAC."""
        key = next(filter(None, (slot.open(user_key) for slot in self.slots)), None)
        require(key, "the key opens no slot")
        mac = blake3(self._block[:4032], derive(self.uuid, key, "header"))
        require(mac == self._block[4032:4064], "the header's MAC is wrong")
        return key

    def segment_of(self, block):
        """Returns the first block of the data segment that has this one."""
        for region in self.regions:
            if 0 <= block - region.segments_at < region.segments * region.segment_blocks:
                return block - block % region.segment_blocks
        return None

    def is_whole_chunks(self, start, blocks):
        return any(
            region.chunks_at <= start
            and start + blocks <= region.chunks_at + region.chunks * region.chunk_blocks
            and (start - region.chunks_at) % region.chunk_blocks == 0
            and blocks % region.chunk_blocks == 0
            for region in self.regions
        )
