# SPDX-License-Identifier: BSD-3-Clause
"""Each placement on bases with different limits, and reads beside a cleaner at full speed."""

from statistics import median
from typing import Any

import aged
import latency
import rig
from harness import Lab
from report import ratio, reaches, spread, table, verdict

PLACEMENTS = ("gaps", "segments", "auto")
# IOPS and MiB/s; 0 is no limit. One volume meets them in this order, so `auto` has to follow.
BASES = {
    "20,000 IOPS": (20000, 0),
    "125 MiB/s": (0, 125),
    "3,000 IOPS, 125 MiB/s": (3000, 125),
    "malloc": (0, 0),
}
FOLLOW_SECONDS = 3
TARGET = 0.85


def on_each_base(lab: Lab, placement: str, percent: int, rounds: int) -> dict[str, Any]:
    perf = aged.aged(lab, percent / 100, placement=placement)
    data = {}
    for base, (iops, mibps) in BASES.items():
        perf.limit("base", rw_ios_per_sec=iops, rw_mbytes_per_sec=mibps)
        perf.run("randwrite", FOLLOW_SECONDS if placement == "auto" else 1)
        before = perf.volume_stats()
        samples = [perf.run("randwrite", 2) for _ in range(rounds)]
        amplification = rig.amplification(before, perf.volume_stats())
        data[base] = {"mibps": samples, "amplification": amplification}
    perf.kill()
    return data


def read_latencies(lab: Lab, rounds: int) -> list[float]:
    """p99.9 in µs, with 30% writes at half of what the volume can do."""
    perf = aged.aged(lab, placement="segments")
    half = int(round(perf.run("mixed") * 256 / 2, -3))
    samples = [latency.sample(perf, "mixed", half)["p99.9"] for _ in range(rounds)]
    perf.kill()
    return samples


def measure(lab: Lab, settings: rig.Settings) -> dict[str, Any]:
    rounds = settings.few_rounds
    speeds = {
        str(percent): {each: on_each_base(lab, each, percent, rounds) for each in PLACEMENTS}
        for percent in settings.pick((75, 100), (100,))
    }
    return {"speeds": speeds, "latency": read_latencies(lab, rounds)}


def tables(data: dict[str, Any]) -> dict[str, str]:
    rows = []
    for percent, by in data["speeds"].items():
        for base in BASES:
            gaps, segments, auto = (by[each][base]["mibps"] for each in PLACEMENTS)
            better = max(gaps, segments, key=median)
            rows.append(
                [
                    *(base, f"{percent}%", f"{median(gaps):,.0f}", f"{median(segments):,.0f}"),
                    *(ratio(auto, better), verdict(reaches(auto, better, TARGET))),
                    f"{by['auto'][base]['amplification']:.2f}",
                ]
            )
    head = ["Base", "Full", "`gaps`, MiB/s", "`segments`", "`auto` over the better"]
    head += [f"At least {TARGET}", "Its write amplification"]
    reads = f"With `segments` on malloc, p99.9 of reads is {spread(data['latency'])} µs."
    return {"placements": f"{table(head, rows)}\n\n{reads}"}
