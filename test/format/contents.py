# SPDX-License-Identifier: BSD-3-Clause
"""A volume's contents in short: a digest for each run of blocks that are not zeroes."""

import errno
import hashlib
import os

BLOCK = 4096


def summary(blocks):
    """Takes pairs of block number and data, in order. Returns {"OFFSET+LENGTH": SHA-256}."""
    runs, end = [], None
    for number, data in blocks:
        if data != bytes(BLOCK):
            if number != end:
                runs.append((number * BLOCK, bytearray()))
            runs[-1][1].extend(data)
            end = number + 1
    return {f"{offset}+{len(data)}": hashlib.sha256(data).hexdigest() for offset, data in runs}


def ranges(runs):
    """Returns the offset and length of each run in a summary."""
    return [tuple(map(int, run.split("+"))) for run in runs]


def spans(numbers):
    """Takes block numbers, and returns "OFFSET+LENGTH" for each run of them."""
    return list(summary((number, b"\1" * BLOCK) for number in sorted(numbers)))


def split(offset, data):
    return [((offset + at) // BLOCK, data[at : at + BLOCK]) for at in range(0, len(data), BLOCK)]


def blocks_of(path):
    """Yields the blocks of a file, less its holes."""
    with open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            end = file.seek(start, os.SEEK_HOLE)
            yield from split(start, os.pread(file.fileno(), end - start, start))
