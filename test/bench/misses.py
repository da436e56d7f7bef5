# SPDX-License-Identifier: BSD-3-Clause
"""4K random reads on a slow base, with an index of 16 times the cache."""

import rig
from report import ratio, reaches, spread, table, verdict

TARGET = 0.45
LATENCY_US = 100
DEPTHS = (1, 32)
CACHE_MIB = 2
# Hosts get 85% of it at least, and the index takes 36 bytes for each block of theirs.
BASE_MIB = 4300
RECORD_BYTES = 36


def delayed(stack):
    """The base answers at once until `slow_down`."""
    times = {f"{kind}_{op}_latency": 0 for kind in ("avg", "p99") for op in ("read", "write")}
    return stack.over(
        "slow", ("bdev_delay_create", {"name": "slow", "base_bdev_name": "base", **times})
    )


def slow_down(perf):
    for kind in ("p99_read", "avg_read"):
        perf.call(
            "bdev_delay_update_latency",
            delay_bdev_name="slow",
            latency_type=kind,
            latency_us=LATENCY_US,
        )


def measure(lab, settings):
    crypto = rig.Perf(lab, delayed(rig.crypto()), rig.BASE_MIB)
    volume = rig.Perf(lab, delayed(rig.mls(lab, cache_mib=CACHE_MIB)), BASE_MIB)
    perfs = {"crypto": crypto, "mls": volume}
    for perf in perfs.values():
        perf.fill(passes=1)
    volume.age(settings.pick(BASE_MIB, 256))
    for perf in perfs.values():
        slow_down(perf)
    volume.run("randread", 2)
    data = {
        "index_per_cache": volume.size() / 4096 * RECORD_BYTES / (CACHE_MIB * rig.MIB),
        "depths": {},
    }
    for depth in DEPTHS:
        crypto.depth = volume.depth = depth
        before = volume.volume_stats()
        by = rig.in_turns(perfs, "randread", settings.rounds)
        after = volume.volume_stats()
        metadata = rig.rise(before, after, "base", "metadata_read_bytes")
        by["metadata_per_read"] = metadata / rig.rise(before, after, "host", "read_bytes")
        data["depths"][str(depth)] = by
    return data


def tables(data):
    rows = [
        [
            depth,
            *(spread([256 * mibps for mibps in by[name]]) for name in ("crypto", "mls")),
            f"{by['metadata_per_read']:.2f}",
            ratio(by["mls"], by["crypto"]),
            TARGET,
            verdict(reaches(by["mls"], by["crypto"], TARGET)),
        ]
        for depth, by in data["depths"].items()
    ]
    ours = f"Ours, with an index of {data['index_per_cache']:.1f} times the cache"
    head = [
        "Depth",
        "`bdev_crypto`, IOPS",
        ours,
        "Metadata blocks per read",
        "Ratio",
        "Target",
        "Met",
    ]
    return {"misses": table(head, rows)}
