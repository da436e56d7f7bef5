# SPDX-License-Identifier: BSD-3-Clause
"""Block traces of real applications, replayed on bases with latency and with limits.

`make bench-apps` records the traces. test/module/replay/ has the player and the base.
"""

import contextlib
import itertools
import json
import random
import signal

import plots
import rig
import traces
from harness import MIB, Target, env_flags
from report import judged, ratios, table

BASE_MIB = 1024
CLOUD_DISK = {"iops": 3000, "mibps": 125}
BASES = {
    "latency": {"latency_us": 100},
    "slow_flush": {"latency_us": 100, "flush_us": 100},
    "limited": CLOUD_DISK,
}
TITLES = {
    "latency": "100 µs, free flushes",
    "slow_flush": "100 µs, flushes too",
    "limited": f"{CLOUD_DISK['iops']:,} IOPS",
}
VOLUMES = ("empty", "aged")
# On the base "latency".
TARGET, WRITE_HEAVY_TARGET = 0.9, 2
LONGEST_REQUEST = 64
# For each trace. On the limited base it is long enough for `placement: auto` to change its mind.
PLAY_MS, LIMITED_MS = 400, 3000


def build(target, stack, mib):
    """Makes the stack in a running mls_replay, on a base of this size."""
    target.rpc.disk_create(mib=mib)
    for method, params in (*stack.keyring, *stack.accel, *stack.bdev):
        target.rpc.call(method, **params)


class Player(Target):
    """It is stopped between its turns, so that nothing is done off the clock."""

    def __init__(self, lab, stack):
        super().__init__(lab)
        flags = env_flags(by_mask=True)
        self._command = [rig.helper("replay"), *flags, "-r", self.rpc.path]
        self.start()
        build(self, stack, BASE_MIB)
        self.top = stack.top
        self.blocks = self.rpc.bdev_get_bdevs(name=stack.top)[0]["num_blocks"]
        self.process.signal(signal.SIGSTOP)

    @contextlib.contextmanager
    def running(self):
        self.process.signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.process.signal(signal.SIGSTOP)

    def play(self, path, ms=0):
        """Returns the seconds and the base's counts for one pass. It must be running."""
        before = self.rpc.disk_get_counts()
        done = self.rpc.trace_play(name=self.top, path=path, ms=ms)
        counts = traces.rise(before, self.rpc.disk_get_counts())
        return done["ns"] / 1e9 / done["passes"], {k: n / done["passes"] for k, n in counts.items()}

    def load_and_play(self, load, path, ms):
        """The traces share their addresses, so each first writes anew the files that it reads."""
        self.play(load)
        self.play(path)
        return self.play(path, ms)

    def fill(self):
        starts = range(0, self.blocks, LONGEST_REQUEST)
        fill = [("W", start, min(LONGEST_REQUEST, self.blocks - start)) for start in starts]
        self.play(written_out(self.lab, fill))

    def age(self):
        """Random writes of twice the base's size leave no two neighbours together."""
        blocks = random.Random(1).choices(range(self.blocks), k=2 * BASE_MIB * MIB // traces.BLOCK)
        self.play(written_out(self.lab, [("W", block, 1) for block in blocks]))


def written_out(lab, trace):
    path = lab.path("trace.txt")
    path.write_text(traces.as_text(trace))
    return path


def what_is_read(trace):
    """Writes of those blocks, in order: a volume answers for any other without its base."""
    writes = sorted({("W", block, count) for kind, block, count in trace if kind == "R"})
    return [*writes, ("F", 0, 0)]


def steady_players(lab, recorded):
    """Each volume has then played the traces until they wrote twice the base's size."""
    players = {"crypto": Player(lab, rig.crypto())}
    players |= {name: Player(lab, rig.mls(lab)) for name in VOLUMES}
    everything = [step for trace in recorded.values() for step in trace]
    path = written_out(lab, everything)
    with players["crypto"].running():
        players["crypto"].fill()
    with players["aged"].running():
        players["aged"].fill()
        players["aged"].age()
    for name in VOLUMES:
        with players[name].running():
            for _ in range(1 + 2 * BASE_MIB * MIB // traces.tally(everything)["write_bytes"]):
                players[name].play(path)
    return players


def measure(lab, settings):
    data = json.loads((traces.FOLDER / "index.json").read_text())
    recorded = {name: traces.load(traces.FOLDER / f"{name}.xz") for name in data}
    players = steady_players(lab, recorded)
    paths = {
        name: (written_out(lab, what_is_read(trace)), written_out(lab, trace))
        for name, trace in recorded.items()
    }
    for base, speed in BASES.items():
        # The limits, not this machine, set the time on that base.
        rounds = 1 if base == "limited" else settings.few_rounds
        ms = settings.pick(LIMITED_MS if base == "limited" else PLAY_MS, 0)
        # A turn has all the traces, since a volume takes a stop for idle time and starts to clean.
        for _, (who, player) in itertools.product(range(rounds), players.items()):
            with player.running():
                player.rpc.disk_set_speed(**speed)
                for name, workload in data.items():
                    seconds, counts = player.load_and_play(*paths[name], ms)
                    rates = workload.setdefault(base, {}).setdefault(who, [])
                    rates.append(round(workload["transactions"] / seconds, 1))
                    if base == "limited":
                        workload.setdefault("counts", {})[who] = counts
    return data


def tables(data):
    speeds = []
    for workload in data.values():
        title = workload["title"] + " †" * workload["write_heavy"]
        target = WRITE_HEAVY_TARGET if workload["write_heavy"] else TARGET
        speeds.append([title])
        for base in BASES:
            by = workload[base]
            bar = target if base == "latency" else None
            speeds[-1] += [judged(by[name], by["crypto"], bar) for name in VOLUMES]
    head = [f"{TITLES[base]}: {name}" for base in BASES for name in VOLUMES]
    return {"replays": table(["Trace", *head], speeds)}


def plot(data, folder):
    series = {
        TITLES[base]: [ratios(each[base]["aged"], each[base]["crypto"]) for each in data.values()]
        for base in BASES
    }
    groups = [each["title"] for each in data.values()]
    plots.bars(folder / "replays.png", groups, series, "Full and aged, over bdev_crypto")
