# SPDX-License-Identifier: BSD-3-Clause
"""The contenders: a stack of bdevs in a bdevperf process that is frozen between its turns."""

import contextlib
import os
import secrets
import signal
from dataclasses import dataclass, replace
from pathlib import Path

from harness import BUILD, KIB, MIB, Target, mls_run

GIB = 1024 * MIB
CPUS = sorted(os.sched_getaffinity(0))
# What an SPDK application needs besides its malloc bdevs.
APP_MIB = 640
BASE_MIB = 2048
DEPTH = 32
VOLUME = "mls0"
CIPHERS = {"mls25": "aes256-gcm", "aegis25": "aegis", "mls10": "aes256-gcm"}
CREATE = {"name": VOLUME, "base_bdev_name": "base", "key_name": "key", "format": "if_blank"}


@dataclass(frozen=True)
class Settings:
    quick: bool

    def pick(self, full, quick):
        return quick if self.quick else full

    @property
    def few_rounds(self):
        """For a figure that has no target."""
        return self.pick(3, 1)

    @property
    def rounds(self):
        return self.pick(5, 1)


@dataclass(frozen=True)
class Workload:
    title: str
    kind: str
    size: int
    read_percent: int


WORKLOADS = {
    "write": Workload("128K sequential write", "write", 128 * KIB, 0),
    "read": Workload("128K sequential read", "read", 128 * KIB, 100),
    "randwrite": Workload("4K random write", "randwrite", 4 * KIB, 0),
    "randread": Workload("4K random read", "randread", 4 * KIB, 100),
    "mixed": Workload("4K random, 70% reads", "randrw", 4 * KIB, 70),
}


@dataclass(frozen=True)
class Stack:
    """The calls that build a bdev on the one named `base`."""

    top: str
    keyring: tuple = ()
    accel: tuple = ()
    bdev: tuple = ()

    def config(self, lab, *base):
        return lab.config(keyring=self.keyring, accel=self.accel, bdev=[*base, *self.bdev])

    def over(self, name, call):
        """The same on the bdev `name`, which `call` makes of `base`."""
        moved = [
            (
                method,
                params | {"base_bdev_name": name}
                if params.get("base_bdev_name") == "base"
                else params,
            )
            for method, params in self.bdev
        ]
        return replace(self, top=name if self.top == "base" else self.top, bdev=[call, *moved])


def malloc(mib):
    return ("bdev_malloc_create", {"name": "base", "num_blocks": mib * 256, "block_size": 4096})


def bare():
    return Stack("base")


def crypto():
    key = {"name": "xts", "cipher": "AES_XTS"}
    key |= {half: secrets.token_hex(32) for half in ("key", "key2")}
    bdev = {"name": "crypto0", "base_bdev_name": "base", "key_name": "xts"}
    return Stack(
        "crypto0", accel=[("accel_crypto_key_create", key)], bdev=[("bdev_crypto_create", bdev)]
    )


def mls(lab, **params):
    return Stack(
        VOLUME,
        keyring=[("keyring_file_add_key", {"name": "key", "path": lab.key()})],
        bdev=[("bdev_mls_create", CREATE | params)],
    )


def buffered(stack):
    """On a base that takes a buffer, as a drive does.

    On bare malloc, bdev_crypto encrypts straight into the base's memory.
    """
    return stack.over("EE_base", ("bdev_error_create", {"base_name": "base"}))


def rivals(lab):
    """bdev_crypto, and bdev_mls: each cipher with the targets' spare, and all defaults."""
    return {
        "crypto": crypto(),
        "mls25": mls(lab, spare_percent=25),
        "aegis25": mls(lab, spare_percent=25, cipher="aegis"),
        "mls10": mls(lab, spare_percent=10),
    }


def against_crypto(by):
    return dict.fromkeys(CIPHERS, by["crypto"])


def has_flag(name):
    """Whether the processor has this feature."""
    return name in Path("/proc/cpuinfo").read_text().split()


class Pinned(Target):
    """An SPDK application on CPUs of its own. It is stopped except inside `running`.

    So an idle reactor takes nothing from a rival, and no background work is done off the clock.
    """

    def __init__(self, lab, tool, config, base_mib, cpus, *flags):
        super().__init__(lab)
        self._command = mls_run(
            tool,
            *("--no-huge", "-s", base_mib + APP_MIB, "--no-pci", "--disable-cpumask-locks"),
            *("-m", f"[{','.join(map(str, cpus))}]", "--num-trace-entries", "0"),
            *("-r", self.rpc.path, *flags),
        )
        self.start(config)
        self.process.signal(signal.SIGSTOP)

    @contextlib.contextmanager
    def running(self):
        self.process.signal(signal.SIGCONT)
        try:
            yield self
        except ConnectionError as error:
            state = "still runs" if self.process.running else f"ended with {self.process.wait()}"
            raise RuntimeError(f"{error}; the process {state}:\n{self.log[-4000:]}") from None
        finally:
            self.process.signal(signal.SIGSTOP)


class Perf(Pinned):
    """bdevperf on one bdev, with one job for each CPU."""

    def __init__(self, lab, stack, base_mib, cpus=CPUS[-1:], base=None, by_cpu=False, flags=()):
        """`by_cpu` counts only the time for which it had its CPU, which suits a busy machine."""
        self._by_cpu = by_cpu
        config = stack.config(lab, *(base or [malloc(base_mib)]))
        job = ("-z", "-T", stack.top, "-q", DEPTH, "-o", 4096, "-w", "read", "-t", 1, "-C")
        super().__init__(lab, "bdevperf", config, base_mib, cpus, *job, *flags)
        self.top, self.jobs, self.depth = stack.top, len(cpus), DEPTH

    def size(self, name=None):
        (bdev,) = self.call("bdev_get_bdevs", name=name or self.top, timeout=10000)
        return bdev["num_blocks"] * bdev["block_size"]

    def _cpu_seconds(self):
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9

    def _count_threads(self):
        reactors = self.rpc.framework_get_reactors()["reactors"]
        return sum(len(reactor["lw_threads"]) for reactor in reactors)

    def call(self, method, **params):
        with self.running():
            return self.rpc.call(method, **params)

    def volume_stats(self):
        with self.running():
            return self.stats(VOLUME)

    def run(self, name, seconds=1, last=False):
        """Returns the MiB/s of one of WORKLOADS. After the `last` run the process is no use."""
        load = WORKLOADS[name]
        mix = {"rw_percentage": load.read_percent} if load.kind == "randrw" else {}
        params = {"workload_type": load.kind, "io_size": str(load.size), "time_in_sec": seconds}
        with self.running():
            threads, start = self._count_threads(), self._cpu_seconds()
            jobs = self.rpc.perform_tests(**params, **mix, queue_depth=self.depth)["results"]
            self._cpu_share = min(1, (self._cpu_seconds() - start) / seconds)
            # SPDK gives a thread five seconds to exit, and counts the time that it is stopped.
            while not last and self._count_threads() > threads:
                pass
        if any(job["status"] != "finished" or job["io_failed"] for job in jobs):
            raise RuntimeError(f"I/O failed:\n{self.log[-4000:]}")
        return sum(job["mibps"] for job in jobs)

    def speed(self, name, seconds=1):
        return self.run(name, seconds) / (self._cpu_share if self._by_cpu else 1)

    def fill(self, passes=2):
        """Writes every block, and enough to touch the whole base.

        Each run starts at the first block, and gets further as fewer pages are new.
        """
        seconds, best, total = 1 + self.size() // (4 * GIB), 0, 0
        while best < 1.02 or total < passes:
            share = self.run("write", seconds) * seconds * MIB / self.jobs / self.size()
            seconds += share < min(1.02, best + 0.1)
            best, total = max(best, share), total + share

    def age(self, mib=2 * BASE_MIB):
        """Overwrites at random. By default the free space is used up several times over."""
        while mib > 0:
            mib -= self.run("randwrite")

    def limit(self, name, **limits):
        self.call("bdev_set_qos_limit", name=name, **limits)

    def use(self, share):
        """For a stack from `windowed`: keeps the I/O to this much of the start of the bdev."""
        whole = self.top.removesuffix("p0")
        if any(bdev["name"] == self.top for bdev in self.call("bdev_get_bdevs")):
            self.call("bdev_split_delete", base_bdev=whole)
        mib = int(self.size(whole) * share / MIB)
        self.call("bdev_split_create", base_bdev=whole, split_count=1, split_size_mb=mib)


def windowed(stack):
    """The stack, with a partition on top that `Perf.use` makes."""
    return replace(stack, top=f"{stack.top}p0")


def in_turns(contenders, workload, rounds):
    """Returns each contender's MiB/s in every round. Each round starts with another one."""
    names = list(contenders)
    samples = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(contenders[name].speed(workload))
    return samples


def written(stats):
    return sum(stats["written"].values())


def rise(before, after, group, name):
    return after[group][name] - before[group][name]


def blocks_per_request(before, after):
    """Blocks from the host for each write request to the base."""
    return rise(before, after, "host", "write_bytes") / 4096 / rise(before, after, "base", "writes")


def amplification(before, after):
    """Bytes to the base for each byte from the host, between two readings of the stats."""
    return (written(after) - written(before)) / rise(before, after, "host", "write_bytes")


def helper(name):
    """A program built from test/bench/NAME.c or test/NAME/."""
    return BUILD / "bin" / f"mls_{name}"
