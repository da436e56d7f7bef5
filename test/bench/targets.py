# SPDX-License-Identifier: BSD-3-Clause
"""Every speed target in one table, with a column for each of the given processors."""

from statistics import median

import fabric
import large
import latency
import misses
import one_core
import rig
import slow_base
import two_cores
from report import VOLUMES, judged, marked, spread, table

SUITES = ("one_core", "fabric", "two_cores", "slow_base", "large", "misses", "latency")


def title(load):
    return rig.WORKLOADS[load].title


def comparisons(data):
    """Yields a title, our samples, those that they are held against, and the least ratio."""
    for prefix, name, suite in (("", "one_core", one_core), ("NVMe/TCP: ", "fabric", fabric)):
        for row, by, bars, targets in suite.comparisons(data.get(name, {})):
            for volume in (volume for volume in ("mls25", "aegis25") if volume in by):
                yield (
                    f"{prefix}{row}: {VOLUMES[volume]}",
                    by[volume],
                    bars[volume],
                    targets.get(volume),
                )
    for depth, by in data.get("misses", {"depths": {}})["depths"].items():
        yield f"Index of 16 times the cache: depth {depth}", by["mls"], by["crypto"], misses.TARGET
    by = data["slow_base"]
    yield f"Limited IOPS: {title('randwrite')}", by["mls25"], by["crypto"], slow_base.TARGET
    for load, target in two_cores.TARGETS.items():
        by = data["two_cores"][load]
        yield f"Two cores against one: {title(load)}", by["mls_2"], by["mls_1"], target
    for load, by in data["large"]["mibps"].items():
        yield f"15 GiB against 1.5: {title(load)}", by["large"], by["small"], large.TARGET


def column(results):
    """The rows for one processor: a title, the target and the figure."""
    data = {name: results[name]["data"] for name in SUITES if name in results}
    for name, ours, theirs, target in comparisons(data):
        yield name, target or "", judged(ours, theirs, target)
    for load, case in latency.CASES.items():
        times = [sample["p99.9"] for sample in data["latency"][load]]
        cell = marked(spread(times), median(times) < latency.TARGET_US)
        yield f"p99.9 of reads, µs: {case.lower()}", f"under {latency.TARGET_US:,}", cell


def tabulate(by_processor):
    """A processor has the rows that were measured on it."""
    columns = [
        {(name, target): cell for name, target, cell in column(results)}
        for results in by_processor.values()
    ]
    keys = dict.fromkeys(key for cells in columns for key in cells)
    rows = [[*key, *(cells.get(key, "") for cells in columns)] for key in keys]
    return table(["Workload", "Target", *by_processor], rows)
