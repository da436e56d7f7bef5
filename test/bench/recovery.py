# SPDX-License-Identifier: BSD-3-Clause
"""Time to format a sparse file, and to open it after a kill, against its size."""

import time
from dataclasses import replace
from statistics import median

import rig
from report import spread, table, verdict

TARGET_MS = 3000


def timed_create(lab, stack, image):
    """Returns a new process that has the volume open, and the milliseconds that the call took."""
    aio = ("bdev_aio_create", {"name": "base", "filename": image, "block_size": 4096})
    perf = rig.Perf(lab, stack, 0, base=[aio])
    start = time.monotonic()
    perf.call("bdev_mls_create", **rig.CREATE)
    return perf, 1000 * (time.monotonic() - start)


def sample(lab, gib):
    image = lab.image(gib * 1024)
    keyed = replace(rig.mls(lab), bdev=())
    perf, format_ms = timed_create(lab, keyed, image)
    # Long enough for the volume to commit by itself.
    perf.run("randwrite", 2)
    perf.kill()
    perf, open_ms = timed_create(lab, keyed, image)
    stats = perf.volume_stats()
    perf.kill()
    image.unlink()
    return {"format": format_ms, "open": open_ms, "replayed": stats["index"]["replayed_records"]}


def measure(lab, settings):
    data = {}
    for gib in settings.pick((2, 64, 4096), (2, 4096)):
        samples = [sample(lab, gib) for _ in range(settings.few_rounds)]
        data[str(gib)] = {name: [one[name] for one in samples] for name in samples[0]}
    return data


def tables(data):
    rows = []
    for gib, by in data.items():
        met = verdict(max(median(by["format"]), median(by["open"])) <= TARGET_MS)
        rows.append([f"{int(gib):,}", *map(spread, by.values()), met])
    head = ["Base, GiB", "Format, ms", "Open after a kill, ms", "Records replayed", "Within 3 s"]
    return {"recovery": table(head, rows)}
