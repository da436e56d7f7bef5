# SPDX-License-Identifier: BSD-3-Clause
"""A mirror of two members against a plain volume on one of them."""

from typing import Any

import rig
from harness import Lab
from report import judged, spread, table

MEMBER_MIB = 512
LATENCY_US = 100
IOPS = 20000
WRITE_TARGET, READ_TARGET = 0.85, 1.8
# By title: the workload, its depth, and the volume's parameters.
WRITES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "4K random write, depth 1": ("randwrite", 1, {}),
    "4K random write, depth 32": ("randwrite", 32, {}),
    "128K sequential write, depth 32": ("write", 32, {}),
    "4K random write, depth 32, no write buffer": ("randwrite", 32, {"write_buffer_mib": 0}),
    "4K random write, depth 32, `write_through`": ("randwrite", 32, {"sync_mode": "write_through"}),
}
READS = f"4K random read, members of {IOPS:,} IOPS"


def on_members(lab: Lab, count: int, **params: Any) -> rig.Perf:
    """A full volume on delayed memory."""
    names, calls = ["base", "other"][:count], []
    kinds = ("avg_read", "p99_read", "avg_write", "p99_write")
    for name in names:
        method, memory = rig.malloc(MEMBER_MIB)
        delay = {"name": name, "base_bdev_name": f"{name}_memory"}
        calls += [
            (method, memory | {"name": f"{name}_memory"}),
            ("bdev_delay_create", delay | {f"{kind}_latency": LATENCY_US for kind in kinds}),
        ]
    stack = rig.mls(lab, spare_percent=25, mirror_bdev_names=names[1:], **params)
    perf = rig.Perf(lab, stack, count * MEMBER_MIB, base=calls)
    perf.fill(passes=1)
    return perf


def measure(lab: Lab, settings: rig.Settings) -> dict[str, Any]:
    data = {}
    for title, (workload, depth, params) in WRITES.items():
        perfs = {"one": on_members(lab, 1, **params), "two": on_members(lab, 2, **params)}
        for perf in perfs.values():
            perf.depth = depth
            perf.run(workload)
        data[title] = rig.in_turns(perfs, workload, settings.few_rounds)
        for perf in perfs.values():
            perf.kill()
    perfs = {"one": on_members(lab, 1), "two": on_members(lab, 2)}
    for perf, name in (perfs["one"], "base"), (perfs["two"], "base"), (perfs["two"], "other"):
        perf.limit(f"{name}_memory", rw_ios_per_sec=IOPS)
    data[READS] = rig.in_turns(perfs, "randread", settings.few_rounds)
    return data


def tables(data: dict[str, Any]) -> dict[str, str]:
    targets = dict.fromkeys(WRITES, WRITE_TARGET) | {READS: READ_TARGET}
    rows = [
        [title, spread(by["one"]), judged(by["two"], by["one"], targets[title]), targets[title]]
        for title, by in data.items()
    ]
    return {"mirrors": table(["Workload", "One member, MiB/s", "Two, against one", "Target"], rows)}
