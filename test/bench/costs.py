# SPDX-License-Identifier: BSD-3-Clause
"""Where the nanoseconds of one I/O go, from perf."""

import collections
import re
import signal

import rig
from harness import BUILD, wait_until
from report import table

MODULE = "libspdk_bdev_mls.so"
CIPHER, COPY, SPDK, OTHER = "Cipher", "Copying and zeroing", "SPDK and bdevperf", "libc and kernel"
FOLDERS = {
    "lib/l3_block": "L3: batches, space, commits",
    "lib/volume": "L3: batches, space, commits",
    "lib/l2_index": "L2: look-ups, memtable, compaction",
    "lib/l1_logstore": "L1 and L0",
    "lib/l0_journal": "L1 and L0",
    "lib/base": "Cache, fibers, messages",
    "lib/crypto": CIPHER,
    "module": "The SPDK module",
}
PARTS = list(dict.fromkeys([CIPHER, COPY, *FOLDERS.values(), SPDK, OTHER]))
LOADS = ("write", "read", "randwrite", "randread")
NAMES = {"mls25": "GCM", "aegis25": "AEGIS", "crypto": "`bdev_crypto`"}


def prepare(lab, stack):
    perf = rig.Perf(lab, rig.buffered(stack), rig.BASE_MIB, by_cpu=True)
    perf.fill()
    return perf


def record(lab, perf, load, seconds, output):
    """Runs a workload under perf, and returns the nanoseconds of CPU time for each 4 KiB."""
    stay = ("sh", "-c", "echo recording; exec sleep 600")
    profiler = lab.start(["perf", "record", "-N", "-o", output, "-p", perf.process.pid, *stay])
    wait_until(lambda: "recording" in profiler.log or not profiler.running, "perf to start")
    mibps = perf.speed(load, seconds)
    if not profiler.running:
        raise RuntimeError(f"perf could not record:\n{profiler.log}")
    profiler.signal(signal.SIGINT)
    profiler.wait()
    return 1e9 / 256 / mibps


def our_functions(lab):
    parts = {}
    for folder, part in FOLDERS.items():
        listing = lab.run(["nm", "--defined-only", *(BUILD / "obj/release" / folder).rglob("*.o")])
        parts |= dict.fromkeys(re.findall(r" [tT] (\w+)", listing), part)
    return parts


def part_of(library, symbol, ours):
    if library == MODULE:
        # What is not ours in the module is ISA-L or libaegis.
        return ours.get(symbol.partition(".")[0], CIPHER)
    if "isal" in library or re.search("xts|aes", symbol, re.I):
        return CIPHER
    if re.search("mem(move|cpy|set)", symbol):
        return COPY
    return SPDK if re.match("libspdk|librte|bdevperf", library) else OTHER


def measure(lab, settings):
    ours, data = our_functions(lab), {}
    for name in NAMES:
        perf = prepare(lab, rig.rivals(lab)[name])
        for load in LOADS:
            if name != "crypto" and load == "randwrite":
                perf.age()
            output = lab.path("perf.data")
            ns = record(lab, perf, load, settings.pick(2, 1), output)
            report = lab.run(["perf", "report", "-i", output, "--stdio", "-n", "--sort=dso,sym"])
            samples = collections.Counter()
            for count, library, symbol in re.findall(r"% +(\d+) +(\S+) +\[.\] (\S+)", report):
                samples[part_of(library, symbol, ours)] += int(count)
            data[f"{name} {load}"] = {part: ns * samples[part] / samples.total() for part in PARTS}
    return data


def tables(data):
    rows = []
    for load in LOADS:
        for name, label in NAMES.items():
            ns = data[f"{name} {load}"]
            cells = [f"{ns[part]:,.0f}" for part in PARTS]
            rows.append(
                [f"{rig.WORKLOADS[load].title}: {label}", *cells, f"**{sum(ns.values()):,.0f}**"]
            )
    return {"costs": table(["ns per 4 KiB", *PARTS, "All"], rows)}
