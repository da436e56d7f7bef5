# SPDX-License-Identifier: BSD-3-Clause
"""Every speed target in one table, with a column for each of the given processors."""

from statistics import median

import fabric
import large
import latency
import one_core
import rig
import slow_base
import two_cores
from report import ratio, reaches, spread, table

SUITES = ("one_core", "fabric", "two_cores", "slow_base", "large", "latency")


def title(load):
    return rig.WORKLOADS[load].title


def comparisons(data):
    """Yields a title, our samples, those that they are held against, and the least ratio."""
    for load, target in one_core.TARGETS.items():
        by = data["one_core"]["mibps"][load]
        yield title(load), by["mls25"], by["crypto"], target
        if load in ("write", "read"):
            limit = one_core.limit(data["one_core"], load)
            yield "The same, against the limit", by["mls25"], limit, one_core.LIMIT_TARGET
    for load, by in data["fabric"].items():
        yield f"NVMe/TCP: {title(load)}", by["mls25"], by["crypto"], fabric.TARGET
    by = data["slow_base"]
    yield f"Limited IOPS: {title('randwrite')}", by["mls25"], by["crypto"], slow_base.TARGET
    for load, target in two_cores.TARGETS.items():
        by = data["two_cores"][load]
        yield f"Two cores against one: {title(load)}", by["mls_2"], by["mls_1"], target
    for load, by in data["large"]["mibps"].items():
        yield f"15 GiB against 1.5: {title(load)}", by["large"], by["small"], large.TARGET


def marked(cell, met):
    return cell if met else f"**{cell}: missed**"


def column(results):
    """The rows for one processor: a title, the target and the figure."""
    data = {name: results[name]["data"] for name in SUITES}
    for name, ours, theirs, target in comparisons(data):
        yield name, target, marked(ratio(ours, theirs), reaches(ours, theirs, target))
    for load, case in latency.CASES.items():
        times = [sample["p99.9"] for sample in data["latency"][load]]
        cell = marked(spread(times), median(times) < latency.TARGET_US)
        yield f"p99.9 of reads, µs: {case.lower()}", f"under {latency.TARGET_US:,}", cell


def tabulate(by_processor):
    columns = [column(results) for results in by_processor.values()]
    rows = [[*row[0][:2], *(cell for _, _, cell in row)] for row in zip(*columns, strict=True)]
    return table(["Workload", "Target", *by_processor], rows)
