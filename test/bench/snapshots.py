# SPDX-License-Identifier: BSD-3-Clause
"""I/O with eight snapshots against none, the pause for one, and streams against export."""

import itertools
import os
import shlex
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig
from harness import mlsctl
from report import judged, spread, table

BASE_MIB = 4096
HELD = 8
# Hosts work on this share of the volume, so each snapshot comes to hold as much.
WINDOW = 0.1
TARGET, STREAM_TARGET = 0.9, 0.8
STREAM_MIB = 1024
# Each snapshot first holds what is overwritten, and then costs a write only a look.
RENEWED = "The same, with a new snapshot every second"


class Holder:
    """A volume that has HELD snapshots."""

    def __init__(self, perf):
        self.perf, self._numbers = perf, itertools.count()
        for _ in range(HELD):
            perf.call("bdev_mls_snapshot", name=rig.VOLUME, snapshot=f"s{next(self._numbers)}")
            perf.run("write")

    def renew(self):
        """Replaces the oldest. Returns the milliseconds that the call for the new one took."""
        rpc, number = self.perf.rpc, next(self._numbers)
        rpc.bdev_mls_delete_snapshot(name=rig.VOLUME, snapshot=f"s{number - HELD}")
        start = time.monotonic()
        rpc.bdev_mls_snapshot(name=rig.VOLUME, snapshot=f"s{number}")
        return 1000 * (time.monotonic() - start)

    def speed(self, load):
        with self.perf.running():
            self.renew()
        return self.perf.speed(load)

    def pause(self):
        """Under random writes. The call lasts longer than it holds them."""
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self.perf.run, "randwrite", 2)
            time.sleep(1)
            ms = self.renew()
            run.result()
        return ms


def volume(lab, share):
    perf = rig.Perf(lab, rig.windowed(rig.mls(lab, spare_percent=25)), BASE_MIB)
    perf.use(share)
    perf.fill(passes=1)
    perf.use(WINDOW)
    return perf


def with_and_without(lab, settings):
    """Both volumes hold as much data."""
    none, holder = volume(lab, WINDOW * (HELD + 1)), Holder(volume(lab, WINDOW))
    perfs, data = {"none": none, "held": holder.perf}, {}
    for load in ("write", "read", "randwrite", "randread"):
        if load in ("write", "randwrite"):
            for perf in perfs.values():
                perf.run(load, 3)
        data[rig.WORKLOADS[load].title] = rig.in_turns(perfs, load, settings.rounds)
    renewed = rig.in_turns({"none": none, "held": holder}, "randwrite", settings.rounds)
    pauses = [holder.pause() for _ in range(settings.rounds)]
    if holder.perf.volume_stats()["snapshots"]["present"] != HELD:
        raise RuntimeError("a snapshot was dropped")
    for perf in perfs.values():
        perf.kill()
    return data, renewed, pauses


def streams(lab, settings, folder):
    """MiB/s of mlsctl's four commands, with all their files in this folder."""
    key = lab.key()

    def timed(command, *args, redirect=""):
        line = shlex.join(map(str, mlsctl(command, "--key-file", key, *args)))
        start = time.monotonic()
        lab.run(["sh", "-c", f"cd {folder} && {line} {redirect}"])
        return STREAM_MIB / (time.monotonic() - start)

    def clear(*names):
        for name in names:
            (folder / name).unlink()

    (folder / "plain").write_bytes(os.urandom(rig.MIB) * STREAM_MIB)
    timed("import", "plain", "source")
    timed("snapshot", "source", "s")
    data = {name: [] for name in ("export", "import", "send", "receive")}
    for _ in range(settings.few_rounds):
        clear("plain")
        data["export"].append(timed("export", "source", "plain"))
        data["import"].append(timed("import", "plain", "copy"))
        clear("copy")
        data["send"].append(timed("send", "source", "s", redirect=">stream"))
        data["receive"].append(timed("receive", "copy", redirect="<stream"))
        clear("copy", "stream")
    return data


def measure(lab, settings):
    held, renewed, pauses = with_and_without(lab, settings)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        by_place = {"in memory": streams(lab, settings, Path(memory))}
    by_place["on disk"] = streams(lab, settings, lab.dir)
    return {"held": held, "renewed": renewed, "pause_ms": pauses, "streams": by_place}


def tables(data):
    def row(title, ours, theirs, target):
        return [title, spread(ours), judged(ours, theirs, target), target or "none"]

    rows = [row(title, by["held"], by["none"], TARGET) for title, by in data["held"].items()]
    rows.insert(3, row(RENEWED, data["renewed"]["held"], data["renewed"]["none"], None))
    for place, by in data["streams"].items():
        for ours, theirs in ("send", "export"), ("receive", "import"):
            title = f"`{ours}` against `{theirs}`, files {place}"
            rows.append(row(title, by[ours], by[theirs], STREAM_TARGET))
    pause = f"Under random writes, taking a snapshot lasts {spread(data['pause_ms'], '.1f')} ms."
    return {"snapshots": f"{table(['Workload', 'MiB/s', 'Ratio', 'Target'], rows)}\n\n{pause}"}
