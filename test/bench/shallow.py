# SPDX-License-Identifier: BSD-3-Clause
"""4K random writes at depth 1, which the write buffer gathers."""

import aged
import fio_jobs
import rig
import slow_base
from report import ratio, reaches, spread, table, verdict

LATENCY_US = 100
SLOW = f"{LATENCY_US} µs for each request"
# The base, the workload, and the target.
ROWS = {
    "empty": (SLOW, "Empty volume", 20),
    "aged": (SLOW, "Full and aged", 15),
    "flush_32": (SLOW, "Half full, a flush after every 32, through fio", 4),
    "flush_1": (SLOW, "The same, a flush after each", None),
    "limited": (f"{slow_base.IOPS:,} IOPS", "Half full", 12),
    "fio": ("malloc", "Full, through fio", 0.9),
    "fio_one_core": ("malloc", "The same, with fio and the engine on one core", 0.5),
}


def delayed(mib):
    """A base behind a delay bdev, which holds up reads and writes, but not flushes."""
    method, params = rig.malloc(mib)
    kinds = ("avg_read", "p99_read", "avg_write", "p99_write")
    delay = {"name": "base", "base_bdev_name": "memory"}
    delay |= {f"{kind}_latency": LATENCY_US for kind in kinds}
    return [(method, params | {"name": "memory"}), ("bdev_delay_create", delay)]


class Empty:
    """A volume that is formatted anew for each turn."""

    def __init__(self, perf):
        self._perf = perf

    def speed(self, load):
        self._perf.call("bdev_mls_delete", name=rig.VOLUME)
        self._perf.call("bdev_mls_create", **rig.CREATE | {"format": "force"})
        return self._perf.speed(load)


def with_latency(lab, settings):
    crypto, ours = (
        rig.Perf(lab, stack, rig.BASE_MIB, base=delayed(rig.BASE_MIB))
        for stack in (rig.crypto(), rig.mls(lab))
    )
    ours.fill()
    ours.age()
    crypto.depth = ours.depth = 1
    return {
        name: rig.in_turns({"crypto": crypto, "mls": mls}, "randwrite", settings.rounds)
        for name, mls in (("aged", ours), ("empty", Empty(ours)))
    }


def with_a_limit(lab, settings):
    ours = aged.aged(lab, 0.5)
    ours.depth = 1
    aged.settled(ours, rounds=0)
    perfs = {"crypto": slow_base.Crypto(lab, depth=1), "mls": ours}
    return {"limited": rig.in_turns(perfs, "randwrite", settings.rounds)}


def through_fio(lab, settings):
    write = {"rw": "randwrite", "bs": "4k", "iodepth": 1, "time_based": 1}
    write |= {"runtime": settings.pick("600ms", "300ms")}
    half = {"size": "400m"}
    age = {"rw": "randwrite", "bs": "4k", "iodepth": 32, "io_size": "1200m"}
    flushes = {f"flush_{n}": write | half | {"fsync": n} for n in (32, 1)}
    memory = [rig.malloc(fio_jobs.BASE_MIB)]
    runs = [
        (delayed(fio_jobs.BASE_MIB), [fio_jobs.FILL | half, age | half], flushes, False),
        (memory, [fio_jobs.FILL, age], {"fio": write}, False),
        (memory, [fio_jobs.FILL, age], {"fio_one_core": write}, True),
    ]
    data = {}
    for base, set_up, jobs, one_core in runs:
        for who, stack in {"crypto": rig.crypto(), "mls": rig.mls(lab)}.items():
            # bdev_crypto writes in place, so it does not age.
            steps = set_up[:1] if who == "crypto" else set_up
            config = stack.config(lab, *base)
            mibps = fio_jobs.run(lab, config, stack.top, steps, jobs, settings.rounds, one_core)
            for job, samples in mibps.items():
                data.setdefault(job, {})[who] = samples
    return data


def measure(lab, settings):
    return with_latency(lab, settings) | with_a_limit(lab, settings) | through_fio(lab, settings)


def tables(data):
    rows = []
    for name, (base, title, target) in ROWS.items():
        ours, theirs = data[name]["mls"], data[name]["crypto"]
        met = verdict(reaches(ours, theirs, target)) if target else ""
        rows.append([base, title, spread(ours), ratio(ours, theirs), target or "none", met])
    return {"shallow": table(["Base", "Workload", "MiB/s", "Ratio", "Target", "Met"], rows)}
