# SPDX-License-Identifier: BSD-3-Clause
"""bdev_mls with each cipher against bdev_crypto and the bare base, on one core."""

import json

import rig
from report import CIPHER_HEAD, cipher_row, spread, table

TARGETS = {
    "write": {"mls25": 0.8, "aegis25": 1.0},
    "read": {"mls25": 0.85, "aegis25": 1.05},
    "randwrite": {"mls25": 1.0, "aegis25": 1.0},
    "randread": {"mls25": 0.95, "aegis25": 1.05},
    "mixed": {"mls25": 0.85},
}
# Without AVX-512, ISA-L does not use VAES and libaegis does.
NARROW_VAES_TARGET = 1.3
LIMIT_TARGET = 0.85
MALLOC_TARGETS = {"randwrite": {"mls25": 0.95}}
SEQUENTIAL = ("write", "read")


def start(lab, settings, stacks):
    perfs = {
        name: rig.Perf(lab, stack, rig.BASE_MIB, by_cpu=settings.quick)
        for name, stack in stacks.items()
    }
    for perf in perfs.values():
        perf.fill()
    return perfs


def measure_on_malloc(lab, settings):
    perfs = start(lab, settings, rig.rivals(lab))
    speed = {load: rig.in_turns(perfs, load, settings.few_rounds) for load in SEQUENTIAL}
    for name in rig.CIPHERS:
        perfs[name].age()
    speed["randwrite"] = rig.in_turns(perfs, "randwrite", settings.rounds)
    for perf in perfs.values():
        perf.kill()
    return speed


def measure(lab, settings):
    on_malloc = measure_on_malloc(lab, settings)
    stacks = {"bare": rig.bare(), **rig.rivals(lab)}
    perfs = start(lab, settings, {name: rig.buffered(stack) for name, stack in stacks.items()})
    volumes = {name: perf for name, perf in perfs.items() if perf.top == rig.VOLUME}

    speed = {load: rig.in_turns(perfs, load, settings.rounds) for load in SEQUENTIAL}
    ciphers = [
        json.loads(lab.run(["taskset", "-c", rig.CPUS[-1], rig.helper("ciphers")]))
        for _ in range(settings.rounds)
    ]
    for perf in volumes.values():
        perf.age()
    before = {name: perf.volume_stats() for name, perf in volumes.items()}
    for load in ("randwrite", "randread", "mixed"):
        speed[load] = rig.in_turns(perfs, load, settings.rounds)
    after = {name: perf.volume_stats() for name, perf in volumes.items()}
    aged = {name: perfs[name] for name in ("crypto", *volumes)}
    return {
        "mibps": speed,
        "malloc_mibps": on_malloc,
        "aged_read_mibps": rig.in_turns(aged, "read", settings.few_rounds),
        "cipher_ns": ciphers,
        "narrow_vaes": rig.has_flag("vaes") and not rig.has_flag("avx512f"),
        "amplification": {name: rig.amplification(before[name], after[name]) for name in volumes},
        "stats": after,
    }


def targets(data, load):
    least = TARGETS[load]
    return (
        least | {"aegis25": NARROW_VAES_TARGET}
        if data["narrow_vaes"] and "aegis25" in least
        else least
    )


def limit(data, load, name):
    """MiB/s if each block cost what the bare base takes, and one pass of that volume's cipher."""
    reads = rig.WORKLOADS[load].read_percent / 100
    times = [sample[rig.CIPHERS[name]] for sample in data["cipher_ns"]]
    passes = [reads * ns["open"] + (1 - reads) * ns["seal"] for ns in times]
    bare = data["mibps"][load]["bare"]
    return [1 / (1 / mibps + 256e-9 * ns) for mibps, ns in zip(bare, passes, strict=True)]


def comparisons(data):
    """Yields a title, each volume's samples, those that each is held against, and the targets."""
    for load, by in data.get("mibps", {}).items():
        title = rig.WORKLOADS[load].title
        yield title, by, rig.against_crypto(by), targets(data, load)
        if load in SEQUENTIAL:
            limits = {name: limit(data, load, name) for name in rig.CIPHERS}
            yield f"{title}, against the limit", by, limits, {"mls25": LIMIT_TARGET}
    for load, by in data["malloc_mibps"].items():
        title = f"{rig.WORKLOADS[load].title}, on bare malloc"
        yield title, by, rig.against_crypto(by), MALLOC_TARGETS.get(load, {})


def tables(data):
    shares = [cipher_row(*comparison) for comparison in comparisons(data)]
    by = data["aged_read_mibps"]
    shares.append(
        cipher_row("128K sequential read, after random overwrites", by, rig.against_crypto(by), {})
    )
    passes = [
        [
            name,
            *(spread([each[name][way] for each in data["cipher_ns"]]) for way in ("seal", "open")),
        ]
        for name in data["cipher_ns"][0]
    ]
    return {
        "one_core_ratios": table(CIPHER_HEAD, shares),
        "ciphers": table(["ns for 4 KiB", "Encrypt", "Decrypt"], passes),
    }
