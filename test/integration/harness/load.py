# SPDX-License-Identifier: BSD-3-Clause
"""A stream of writes that remembers what the volume has promised to keep."""

import random

from .data import BLOCK, pattern


class Ledger:
    """Writes extents at random within the first `blocks` blocks, one at a time, so in one order."""

    def __init__(self, seed, blocks=1024):
        self._seed = seed
        self._random = random.Random(seed)
        self._durable = bytearray(blocks * BLOCK)
        self._unflushed = []
        self._count = 0

    def write(self, host, fua=False):
        length = self._random.choice([1, 1, 2, 7, 32]) * BLOCK
        offset = self._random.randrange(0, len(self._durable) - length + 1, BLOCK)
        self._count += 1
        data = pattern(length, self._seed, self._count)
        self._unflushed += [(offset + at, data[at : at + BLOCK]) for at in range(0, length, BLOCK)]
        host.write(offset, data, fua)
        if fua:
            self.settle()

    def flush(self, host):
        host.flush()
        self.settle()

    def run(self, host, writes, flush=True):
        for _ in range(writes):
            self.write(host)
        if flush:
            self.flush(host)

    def settle(self):
        """Counts every write so far as one that must be kept."""
        for offset, block in self._unflushed:
            self._durable[offset : offset + BLOCK] = block
        self._unflushed.clear()

    def check(self, host):
        """The volume must hold all that is settled, then a prefix of the rest, and nothing else."""
        found = host.read(0, len(self._durable))
        later = iter(self._unflushed)
        while self._durable != found:
            offset, block = next(later, (None, None))
            if block is None:
                raise AssertionError(f"no prefix of the writes gives this, with seed {self._seed}")
            self._durable[offset : offset + BLOCK] = block
        self._unflushed.clear()
