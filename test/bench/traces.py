# SPDX-License-Identifier: BSD-3-Clause
"""Block traces: lists of (R, W or F; the first block; the number of blocks), in blocks of 4 KiB."""

import lzma
import re
from pathlib import Path

BLOCK = 4096
SECTORS = BLOCK // 512
FOLDER = Path(__file__).resolve().parent / "recorded"
# Every trace stays below this.
FILE_SYSTEM_MIB = 768
_EVENT = re.compile(r"\d+,\d+ ([RWF])\w* \d+ \(\) (\d+) \+ (\d+) ")


def from_kernel(text):
    """Reads block_rq_issue's events. Virtio has no FUA, so a flush is a request of its own."""
    trace = []
    for line in text.splitlines():
        if not line.startswith("#"):
            if not (event := _EVENT.search(line)):
                raise ValueError(f"neither a read, a write nor a flush: {line}")
            kind, sector, sectors = event.groups()
            place = (int(sector) // SECTORS, int(sectors) // SECTORS)
            trace.append((kind, 0, 0) if kind == "F" else (kind, *place))
    return trace


def as_text(trace):
    return "".join(f"{kind} {block} {count}\n" for kind, block, count in trace)


def save(path, trace):
    path.write_bytes(lzma.compress(as_text(trace).encode()))


def load(path):
    lines = (line.split() for line in lzma.decompress(path.read_bytes()).decode().splitlines())
    return [(kind, int(block), int(count)) for kind, block, count in lines]


def tally(trace):
    """In the form of disk_get_counts."""
    reads, writes, flushes = ([count for kind, _, count in trace if kind == k] for k in "RWF")
    return {
        "reads": len(reads),
        "read_bytes": sum(reads) * BLOCK,
        "writes": len(writes),
        "write_bytes": sum(writes) * BLOCK,
        "flushes": len(flushes),
    }


def rise(before, after):
    return {name: after[name] - before[name] for name in after}


def requests(counts):
    return counts["reads"] + counts["writes"] + counts["flushes"]


def moved(counts):
    return counts["read_bytes"] + counts["write_bytes"]
