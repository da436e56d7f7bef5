# SPDX-License-Identifier: BSD-3-Clause
"""Space, write amplification and memory, as `make scale` counts them."""

from concurrent.futures import ThreadPoolExecutor

import rig
from report import table

SLOW = ("amplification_20g", "large_index", "reopenings")
# Each row is a title, a format of the figures, the target and the paper's figure.
ROWS = [
    (
        "Usable share of the base: the least from 2 GiB to 16 TiB",
        "{usable_share[percent]:.1f}%",
        "85% or more",
        "about 89%",
    ),
    (
        "Write amplification, 4K random, full, 2 GiB",
        "{amplification_2g[ratio]:.3f}",
        "1.15",
        "1.115",
    ),
    ("The same, 20 GiB", "{amplification_20g[ratio]:.3f}", "1.15", "1.115"),
    (
        "Base KiB per write and flush, 128 MiB base: empty; full",
        "{flush_cost[kib]:.1f}; {flush_cost[kib_when_full]:.1f}",
        "28",
        "",
    ),
    ("Base flushes per host flush", "{flush_cost[flushes]:.2f}", "2", ""),
    (
        "Peak resident MiB, 16 GiB base, with an index many times the cache of 8 MiB",
        "{large_index[resident_mib]:.0f} (index: {large_index[index_over_cache]:.0f} times)",
        "{large_index[limit_mib]:.0f}",
        "",
    ),
    (
        "Its growth, while random writes go from a third of the size to all of it",
        "{large_index[resident_growth]:.3f} times",
        "flat",
        "",
    ),
    (
        "Its worst open after a kill: records replayed; MiB read",
        "{large_index[replayed_records]:,.0f}; {large_index[open_read_mib]:.1f}",
        "bounded",
        "",
    ),
    (
        "After 10,000 reopenings, 64 MiB base: data keys; MiB read by an open, and by one that "
        "retires keys",
        "{reopenings[data_keys]:.0f}; {reopenings[open_read_mib]:.2f}, "
        "{reopenings[shedding_read_mib]:.2f}",
        "bounded",
        "",
    ),
    (
        "Blocks touched by an unmap of 4 TiB, with 0; 1,000; 1,000,000 mapped",
        "{unmap_cost[nothing_in_4t]:,.0f}; {unmap_cost[thousand_in_4t]:,.0f}; "
        "{unmap_cost[million_in_4t]:,.0f}",
        "what was mapped",
        "",
    ),
    (
        "1 PiB base: MiB written by format; MiB read by an open after a kill",
        "{petabyte[format_mib]:.2f}; {petabyte[open_read_mib]:.1f}",
        "",
        "",
    ),
]


def measure(lab, settings):
    def run(case):
        lines = lab.run([program, case], timeout=600).splitlines()
        pairs = (line.removeprefix(f"{case}.").split() for line in lines)
        return {name: float(value) for name, value in pairs}

    program = rig.helper("scale")
    shown = [case for case in lab.run([program]).split() if f"{{{case}[" in str(ROWS)]
    cases = [case for case in shown if not (settings.quick and case in SLOW)]
    with ThreadPoolExecutor(len(rig.CPUS)) as pool:
        return dict(zip(cases, pool.map(run, cases), strict=True))


def tables(data):
    rows = [
        [cell.format(**data) for cell in row]
        for row in ROWS
        if all(case in data or case not in row[1] for case in SLOW)
    ]
    return {"counts": table(["What", "Counted", "Target", "MlsDisk's paper"], rows)}
