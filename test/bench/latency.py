# SPDX-License-Identifier: BSD-3-Clause
"""Latency of 4K reads at half load, on the core that also compacts and cleans."""

import array
import base64
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import rig
from report import spread, table, verdict

TARGET_US = 1000
QUANTILES = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999, "max": 1}
# A channel that opens later gets a histogram of this range, and SPDK merges only equal ranges.
WHOLE_RANGE = {"min_nsec": 0, "max_nsec": 2**64 - 1}
# The cleaner does most when writes have just stopped.
CASES = {"mixed": "With 30% writes", "randread": "Just after writes stop"}


def quantiles(reply):
    """Microseconds, from bdev_get_histogram. Each is the upper edge of its bucket."""
    counts = array.array("Q", base64.b64decode(reply["histogram"]))
    shift = reply["granularity"]
    totals = list(itertools.accumulate(counts))
    if totals[-1] == 0:
        raise RuntimeError("the histogram has no reads")

    def edge(quantile):
        bucket = next(i for i, total in enumerate(totals) if total >= quantile * totals[-1])
        power, step = divmod(bucket, 1 << shift)
        ticks = ((1 << shift) + step + 1) << (power - 1) if power else step + 1
        return ticks * 1e6 / reply["tsc_rate"]

    return {name: edge(quantile) for name, quantile in QUANTILES.items()}


def sample(perf, load, iops):
    """The limit is on the partition and the histogram on the volume, so no wait for QoS counts."""
    perf.use(1)  # A new partition has no limit.
    perf.run("randwrite")
    perf.limit(perf.top, rw_ios_per_sec=iops)
    perf.call("bdev_enable_histogram", name=rig.VOLUME, enable=True, opc="read", **WHOLE_RANGE)
    before = perf.volume_stats()
    seconds = 2 if load == "mixed" else 1
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(perf.run, load, seconds)
        # The histogram goes with the job's channel, so it is read just before the end.
        time.sleep(seconds - 0.1)
        result = quantiles(perf.rpc.bdev_get_histogram(name=rig.VOLUME))
        mibps = run.result()
    after = perf.volume_stats()
    perf.call("bdev_enable_histogram", name=rig.VOLUME, enable=False)
    return result | {
        "iops": mibps * 256,
        "compactions": rig.rise(before, after, "index", "compactions"),
        "cleaned": rig.rise(before, after, "cleaner", "segments"),
    }


def measure(lab, settings):
    perf = rig.Perf(lab, rig.windowed(rig.mls(lab, spare_percent=25)), rig.BASE_MIB)
    perf.use(1)
    perf.fill()
    perf.age()
    # SPDK takes limits in thousands.
    half = {load: int(round(perf.run(load) * 256 / 2, -3)) for load in CASES}
    return {
        load: [sample(perf, load, half[load]) for _ in range(settings.rounds)] for load in CASES
    }


def tables(data):
    rows = []
    for load, title in CASES.items():
        by = {name: [sample[name] for sample in data[load]] for name in data[load][0]}
        work = [f"{median(by['iops']):,.0f}", sum(by["compactions"]), sum(by["cleaned"])]
        met = verdict(median(by["p99.9"]) < TARGET_US)
        rows.append([title, *work, *(spread(by[name]) for name in QUANTILES), met])
    head = ["Reads", "IOPS", "Compaction steps", "Segments cleaned"]
    head += [*(f"{name}, µs" for name in QUANTILES), "p99.9 under 1 ms"]
    return {"latency": table(head, rows)}
