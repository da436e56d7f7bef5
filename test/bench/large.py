# SPDX-License-Identifier: BSD-3-Clause
"""A volume of 15 GiB against one of 1.5 GiB, each with its default cache."""

import re
from pathlib import Path

import rig
from report import ratio, reaches, spread, table, verdict

TARGET = 0.8
SMALL_MIB = 1536
LOADS = ("randwrite", "randread", "mixed")
# The default, with which 15 GiB and its rival fit in 22 GiB of memory.
SPARE = 10
BASE_PER_VOLUME = 1.165


def available_mib():
    return int(re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[1]) // 1024


def measure(lab, settings):
    """With too little memory the large volume is smaller, and the table says so."""
    room = (available_mib() - 2048) / BASE_PER_VOLUME - SMALL_MIB
    sizes = {"small": SMALL_MIB, "large": min(settings.pick(10, 2) * SMALL_MIB, room)}
    perfs = {}
    for name, mib in sizes.items():
        stack = rig.mls(lab, spare_percent=SPARE)
        perfs[name] = rig.Perf(lab, stack, int(mib * BASE_PER_VOLUME))
        perfs[name].fill(passes=1)
        perfs[name].age(max(mib, 2 * rig.BASE_MIB))
    return {
        "gib": {name: perf.size() / rig.GIB for name, perf in perfs.items()},
        "mibps": {load: rig.in_turns(perfs, load, settings.rounds) for load in LOADS},
        "stats": {name: perf.volume_stats() for name, perf in perfs.items()},
    }


def tables(data):
    rows = []
    for load, by in data["mibps"].items():
        small, large = by["small"], by["large"]
        judged = [ratio(large, small), TARGET, verdict(reaches(large, small, TARGET))]
        rows.append([rig.WORKLOADS[load].title, spread(small), spread(large), *judged])
    sizes = [f"{gib:.1f} GiB, MiB/s" for gib in data["gib"].values()]
    return {"large": table(["Workload", *sizes, "Ratio", "Target", "Met"], rows)}
