# SPDX-License-Identifier: BSD-3-Clause
"""4K random writes in the steady state, from a nearly empty volume to a full one."""

import plots
import rig
from report import spread, table

COLUMNS = {
    "mibps": ("MiB/s", ",.0f"),
    "amplification": ("Write amplification", ".3f"),
    "merged": ("Blocks per base write", ".1f"),
}


def measure(lab, settings):
    perf = rig.Perf(lab, rig.windowed(rig.mls(lab)), rig.BASE_MIB)
    data = {}
    for percent in settings.pick((10, 50, 75, 100), (10, 100)):
        perf.use(percent / 100)
        perf.fill(passes=1)
        perf.age()
        by = data[str(percent)] = {name: [] for name in COLUMNS}
        for _ in range(settings.few_rounds):
            before = perf.volume_stats()
            by["mibps"].append(perf.run("randwrite"))
            after = perf.volume_stats()
            by["amplification"].append(rig.amplification(before, after))
            by["merged"].append(rig.blocks_per_request(before, after))
    return data


def tables(data):
    rows = [
        [f"{percent}%", *(spread(by[name], form) for name, (_, form) in COLUMNS.items())]
        for percent, by in data.items()
    ]
    return {"ageing": table(["Full", *(title for title, _ in COLUMNS.values())], rows)}


def plot(data, folder):
    panels = {
        title: {"bdev_mls": [by[name] for by in data.values()]}
        for name, (title, _) in COLUMNS.items()
    }
    plots.lines(folder / "ageing.png", "Full, %", [int(percent) for percent in data], panels)
