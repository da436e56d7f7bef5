# SPDX-License-Identifier: BSD-3-Clause
"""Bursts of random writes with pauses between them, with the cleaner and without."""

import time

import plots
import rig
from report import table

PAUSE_SECONDS = 1


def bursts(lab, cleaner, rounds):
    """As in the paper, the volume is 80% full and each burst writes a tenth of its size."""
    perf = rig.Perf(lab, rig.windowed(rig.mls(lab, cleaner=cleaner)), rig.BASE_MIB)
    perf.use(0.8)
    perf.fill(passes=1)
    perf.limit(perf.top, rw_mbytes_per_sec=perf.size(rig.VOLUME) // 10 // rig.MIB)
    merged, start = [], perf.volume_stats()
    for _ in range(rounds):
        with perf.running():
            time.sleep(PAUSE_SECONDS)
        before = perf.volume_stats()
        perf.run("randwrite")
        after = perf.volume_stats()
        merged.append(rig.blocks_per_request(before, after))
    perf.kill()
    return {"merged": merged, "amplification": rig.amplification(start, after)}


def measure(lab, settings):
    rounds = settings.pick(8, 5)
    return {"cleaner on": bursts(lab, True, rounds), "cleaner off": bursts(lab, False, rounds)}


def tables(data):
    rows = [
        [name, f"{by['merged'][0]:.1f}", f"{by['merged'][-1]:.1f}", f"{by['amplification']:.2f}"]
        for name, by in data.items()
    ]
    head = ["", "Blocks per base write, first burst", "Last burst", "Write amplification"]
    return {"cleaning": table(head, rows)}


def plot(data, folder):
    series = {name: [[value] for value in by["merged"]] for name, by in data.items()}
    numbers = range(1, len(series["cleaner on"]) + 1)
    plots.lines(folder / "cleaning.png", "Burst", numbers, {"Blocks per base write": series})
