# SPDX-License-Identifier: BSD-3-Clause
"""A full, aged volume with all defaults, on a base that is limited in IOPS."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import rig
import slow_base
from harness import Lab
from report import ratio, reaches, table, verdict

Samples = dict[str, list[float]]

RUNNING = 1
PASSES_SECONDS = 8
# The title, bdev_crypto's workload, and the target.
ROWS = {
    "full": ("4K random write", "randwrite", 4),
    "three_quarters": ("The same, 75% full", "randwrite", 8),
    "zipf": ("The same, full, Zipf 0.99", "randwrite", 8),
    "first_pass": ("128K sequential write, first pass", "write", 0.2),
    "later_passes": ("The same, later passes", "write", 0.6),
    "read_back": ("128K sequential read of that", "read", 0.6),
    "defragmented": ("The same of random writes, after `bdev_mls_defrag`", "read", 0.6),
}


def aged(lab: Lab, share: float = 1, flags: tuple[str, ...] = (), **params: str) -> rig.Perf:
    perf = rig.Perf(lab, rig.windowed(rig.mls(lab, **params)), rig.BASE_MIB, flags=flags)
    perf.use(share)
    perf.fill(passes=1)
    perf.age(rig.BASE_MIB)
    return perf


def settled(perf: rig.Perf, rounds: int) -> list[float]:
    """Limits the base, and measures random writes once the volume has adapted."""
    perf.limit("base", rw_ios_per_sec=slow_base.IOPS)
    perf.run("randwrite", 5)
    return [perf.run("randwrite", 2) for _ in range(rounds)]


def write_passes(perf: rig.Perf) -> tuple[float, float]:
    """MiB/s until every block is written once, and from then on."""
    size = perf.size()
    first = perf.volume_stats()["host"]["write_bytes"]
    with ThreadPoolExecutor(1) as pool:
        start = time.monotonic()
        run = pool.submit(perf.run, "write", PASSES_SECONDS)
        while perf.stats(rig.VOLUME)["host"]["write_bytes"] - first < size:
            if time.monotonic() - start > PASSES_SECONDS - 1:
                return (run.result(),) * 2
            time.sleep(0.02)
        seconds = time.monotonic() - start
        later_mib = run.result() * PASSES_SECONDS - size / rig.MIB
    return size / rig.MIB / seconds, later_mib / (PASSES_SECONDS - seconds)


def defragment(perf: rig.Perf) -> None:
    with perf.running():
        perf.rpc.bdev_mls_defrag(name=rig.VOLUME)
        while perf.stats(rig.VOLUME)["defrag"]["status"] == RUNNING:
            time.sleep(0.05)


def full_volume(lab: Lab, rounds: int) -> Samples:
    perf = aged(lab)
    data = {"full": settled(perf, rounds)}
    for _ in range(rounds):
        defragment(perf)
        figures = {"defragmented": perf.run("read")}
        perf.age(rig.BASE_MIB)
        figures["first_pass"], figures["later_passes"] = write_passes(perf)
        figures["read_back"] = perf.run("read")
        perf.age(rig.BASE_MIB)
        for name, mibps in figures.items():
            data.setdefault(name, []).append(mibps)
    perf.kill()
    return data


def random_writes(lab: Lab, rounds: int, share: float, *flags: str) -> list[float]:
    perf = aged(lab, share, flags)
    samples = settled(perf, rounds)
    perf.kill()
    return samples


def measure(lab: Lab, settings: rig.Settings) -> dict[str, Samples]:
    rounds = settings.few_rounds
    ours = full_volume(lab, rounds)
    ours["three_quarters"] = random_writes(lab, rounds, 0.75)
    ours["zipf"] = random_writes(lab, rounds, 1, "-F", "0.99")
    peer = slow_base.Crypto(lab)
    loads = {load for _, load, _ in ROWS.values()}
    return {"mls": ours, "crypto": {load: [peer.speed(load)] * rounds for load in loads}}


def tables(data: dict[str, Samples]) -> dict[str, str]:
    rows = []
    for name, (title, load, target) in ROWS.items():
        ours, theirs = data["mls"][name], data["crypto"][load]
        met = verdict(reaches(ours, theirs, target))
        rows.append([title, f"{median(ours):,.0f}", ratio(ours, theirs), target, met])
    return {"aged": table(["Workload", "MiB/s", "Ratio", "Target", "Met"], rows)}
