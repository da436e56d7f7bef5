# SPDX-License-Identifier: BSD-3-Clause
"""Two cores against one, with a job on each."""

import rig
from report import ratio, reaches, spread, table, verdict

TARGETS = {"randread": 1.8, "randwrite": 1.8}


def writer_share(perf, core):
    """The part of both cores' time that the writer thread takes, which no other core can."""

    def ticks():
        stats = perf.call("thread_get_stats")
        (busy,) = [t["busy"] for t in stats["threads"] if t["name"] == f"mls_worker_{core}"]
        return busy / stats["tick_rate"]

    before = ticks()
    perf.run("randwrite")
    return (ticks() - before) / perf.jobs


def measure(lab, settings):
    if len(rig.CPUS) < 2:
        raise RuntimeError("this suite needs two cores")
    first, second = pair = rig.CPUS[-2:]
    apart = {"writer_core": first, "compactor_core": second}
    stacks = {
        "crypto_1": (rig.crypto(), [second]),
        "crypto_2": (rig.crypto(), pair),
        "mls_1": (rig.mls(lab, spare_percent=25), [second]),
        "mls_2": (rig.mls(lab, spare_percent=25, **apart), pair),
    }
    perfs = {
        name: rig.Perf(lab, stack, rig.BASE_MIB, cpus) for name, (stack, cpus) in stacks.items()
    }
    for name, perf in perfs.items():
        perf.fill()
        if name.startswith("mls"):
            perf.age()
    data = {load: rig.in_turns(perfs, load, settings.rounds) for load in ("randwrite", "randread")}
    return data | {
        "serial": [writer_share(perfs["mls_2"], first) for _ in range(settings.few_rounds)]
    }


def tables(data):
    rows = []
    for load, target in TARGETS.items():
        by = data[load]
        gains = [ratio(by[f"{name}_2"], by[f"{name}_1"]) for name in ("crypto", "mls")]
        met = verdict(reaches(by["mls_2"], by["mls_1"], target))
        rows.append([rig.WORKLOADS[load].title, spread(by["mls_2"]), *gains, target, met])
    head = ["Workload", "Ours on two, MiB/s", "Gain of `bdev_crypto`", "Our gain", "Target", "Met"]
    serial = [[spread(data["serial"], ".0%"), spread([1 / s for s in data["serial"]], ".1f")]]
    return {
        "two_cores": table(head, rows),
        "serial": table(["A random write's time on the writer", "Cores that it can feed"], serial),
    }
