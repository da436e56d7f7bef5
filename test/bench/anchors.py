# SPDX-License-Identifier: BSD-3-Clause
"""Flushes per second and their latency, with each anchor.

A flush of nothing new costs nothing, so each is of one 4 KiB write: the volume is `write_through`.
"""

import rig
from harness.servers import ANCHOR_HOMES
from report import spread, table

BASE_MIB = 256
DEPTHS = (1, 32)
INTERVAL_MS = 1000
TITLES = {
    "none": "None",
    "file": "`file:`",
    "tpm2": "`tpm2:` (`swtpm`)",
    "etcd": "`etcd:` (one member, TLS)",
    "interval": f"`tpm2:` with `anchor_interval_ms` {INTERVAL_MS}",
}


def sample(perf, depth):
    before = perf.volume_stats()["anchor"]["updates"]
    load = {"workload_type": "randwrite", "io_size": "4096", "time_in_sec": 1}
    (job,) = perf.call("perform_tests", queue_depth=depth, **load)["results"]
    if job["status"] != "finished" or job["io_failed"] or job["queue_depth"] != depth:
        raise RuntimeError(f"the run failed: {job}\n{perf.log[-4000:]}")
    return {
        "per_second": job["iops"],
        "latency_ms": job["avg_latency_us"] / 1000,
        "updates_per_second": (perf.volume_stats()["anchor"]["updates"] - before) / job["runtime"],
    }


def measure(lab, settings):
    volumes = {kind: {"anchor": home(lab).anchor()} for kind, home in ANCHOR_HOMES.items()}
    # This one may be frozen in the middle of an update, so it has its own TPM and much patience.
    patient = ANCHOR_HOMES["tpm2"](lab).anchor(timeout_ms=600_000)
    volumes["interval"] = {"anchor": patient, "anchor_interval_ms": INTERVAL_MS}
    perfs = {
        name: rig.Perf(lab, rig.mls(lab, sync_mode="write_through", **params), BASE_MIB)
        for name, params in {"none": {}, **volumes}.items()
    }
    data = {name: {str(depth): [] for depth in DEPTHS} for name in perfs}
    for _ in range(settings.rounds):
        for depth in DEPTHS:
            for name, perf in perfs.items():
                data[name][str(depth)].append(sample(perf, depth))
    return data


def tables(data):
    columns = {"per_second": ",.0f", "latency_ms": ".2f", "updates_per_second": ",.0f"}
    rows = [
        [TITLES[name], depth, *(spread([s[c] for s in samples], f) for c, f in columns.items())]
        for name, by_depth in data.items()
        for depth, samples in by_depth.items()
    ]
    head = ["Anchor", "Depth", "Flushes/s", "Mean latency, ms", "Anchor updates/s"]
    return {"anchors": table(head, rows)}
