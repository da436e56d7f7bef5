# SPDX-License-Identifier: BSD-3-Clause
"""4K random I/O against the size of the cache."""

import plots
import rig
from report import spread, table

LOADS = ("randwrite", "randread")


def measure(lab, settings):
    perf = rig.Perf(lab, rig.mls(lab), rig.BASE_MIB)
    perf.fill()
    perf.age()
    data = {}
    for mib in settings.pick((1, 8, 16, 32), (1, 32)):
        perf.call("bdev_mls_delete", name=rig.VOLUME)
        perf.call("bdev_mls_create", **rig.CREATE, cache_mib=mib)
        by = {}
        for load in LOADS:
            before = perf.volume_stats()
            by[load] = [perf.run(load) for _ in range(settings.few_rounds)]
        after = perf.volume_stats()
        misses = rig.rise(before, after, "cache", "table_misses")
        reads = rig.rise(before, after, "host", "read_bytes") / 4096
        data[str(mib)] = by | {"misses_per_read": misses / reads}
    return data


def tables(data):
    rows = [
        [mib, *(spread(by[load]) for load in LOADS), f"{by['misses_per_read']:.2f}"]
        for mib, by in data.items()
    ]
    head = ["`cache_mib`", *(f"{rig.WORKLOADS[load].title}, MiB/s" for load in LOADS)]
    return {"cache": table([*head, "Index blocks fetched per read"], rows)}


def plot(data, folder):
    series = {rig.WORKLOADS[load].title: [by[load] for by in data.values()] for load in LOADS}
    sizes = [int(mib) for mib in data]
    plots.lines(folder / "cache.png", "cache_mib", sizes, {"MiB/s": series}, log=True)
