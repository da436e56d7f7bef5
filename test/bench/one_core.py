# SPDX-License-Identifier: BSD-3-Clause
"""bdev_mls against bdev_crypto and the bare base, on one core."""

import json
from statistics import median

import plots
import rig
from report import TARGET_HEAD, ratio, spread, table, target_row

TARGETS = {"randwrite": 0.9, "randread": 0.85, "mixed": 0.85, "write": 0.55, "read": 0.55}
LIMIT_TARGET = 0.85


def measure(lab, settings):
    stacks = {"bare": rig.bare(), **rig.rivals(lab)}
    perfs = {
        name: rig.Perf(lab, stack, rig.BASE_MIB, by_cpu=settings.quick)
        for name, stack in stacks.items()
    }
    volumes = {name: perf for name, perf in perfs.items() if name.startswith("mls")}
    for perf in perfs.values():
        perf.fill()

    speed = {load: rig.in_turns(perfs, load, settings.rounds) for load in ("write", "read")}
    gcm = [
        json.loads(lab.run(["taskset", "-c", rig.CPUS[-1], rig.helper("gcm")]))
        for _ in range(settings.rounds)
    ]
    for perf in volumes.values():
        perf.age()
    before = {name: perf.volume_stats() for name, perf in volumes.items()}
    for load in ("randwrite", "randread", "mixed"):
        speed[load] = rig.in_turns(perfs, load, settings.rounds)
    after = {name: perf.volume_stats() for name, perf in volumes.items()}
    aged = {name: perfs[name] for name in ("crypto", *volumes)}
    return {
        "mibps": speed,
        "aged_read_mibps": rig.in_turns(aged, "read", settings.few_rounds),
        "gcm_ns": gcm,
        "amplification": {name: rig.amplification(before[name], after[name]) for name in volumes},
        "stats": after,
    }


def limit(data, load):
    """MiB/s if each block cost what the bare base takes, and one pass of the cipher."""
    reads = rig.WORKLOADS[load].read_percent / 100
    passes = [reads * gcm["open"] + (1 - reads) * gcm["seal"] for gcm in data["gcm_ns"]]
    bare = data["mibps"][load]["bare"]
    return [1 / (1 / mibps + 256e-9 * ns) for mibps, ns in zip(bare, passes, strict=True)]


def tables(data):
    speeds, shares = [], []
    for load, target in TARGETS.items():
        title, by, ceiling = rig.WORKLOADS[load].title, data["mibps"][load], limit(data, load)
        columns = (by["bare"], ceiling, by["crypto"], by["mls25"], by["mls10"])
        speeds.append([title, *map(spread, columns)])
        bars = [(title, by["crypto"], target)]
        if load in ("write", "read"):
            bars.append(("The same, against the limit", ceiling, LIMIT_TARGET))
        shares += [target_row(name, by, bar, goal) for name, bar, goal in bars]
    by = data["aged_read_mibps"]
    aged = [ratio(by[name], by["crypto"]) for name in ("mls25", "mls10")]
    shares.append(["128K sequential read, after random overwrites", *aged, "none", ""])
    return {
        "one_core_ratios": table(TARGET_HEAD, shares),
        "one_core_speeds": table(
            ["MiB/s", "Bare malloc", "Limit", "`bdev_crypto`", "Spare 25", "Spare 10"], speeds
        ),
    }


def plot(data, folder):
    def relative(samples, load):
        return [value / median(data["mibps"][load]["crypto"]) for value in samples]

    series = {
        label: [relative(data["mibps"][load][name], load) for load in TARGETS]
        for name, label in plots.LABELS.items()
    }
    series["limit"] = [relative(limit(data, load), load) for load in TARGETS]
    groups = [rig.WORKLOADS[load].title for load in TARGETS]
    plots.bars(folder / "one_core.png", groups, series, "Throughput, bdev_crypto = 1")
