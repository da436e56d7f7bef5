# SPDX-License-Identifier: BSD-3-Clause
"""Random writes to a half-full bdev whose base is limited in IOPS."""

import rig
from report import TARGET_HEAD, table, target_row

IOPS = 20000
TARGET = 8


class Crypto:
    """A new process for each turn: QoS lives on the first job's thread, which then cannot end.

    It writes in place, so what the base holds makes no difference to it.
    """

    def __init__(self, lab, depth=rig.DEPTH):
        self._lab, self._depth = lab, depth

    def speed(self, load):
        perf = rig.Perf(self._lab, rig.crypto(), rig.BASE_MIB)
        perf.limit("base", rw_ios_per_sec=IOPS)
        perf.depth = self._depth
        mibps = perf.run(load, last=True)
        perf.kill()
        return mibps


def half_full(lab, spare):
    perf = rig.Perf(lab, rig.windowed(rig.mls(lab, spare_percent=spare)), rig.BASE_MIB)
    perf.use(0.5)
    perf.fill(passes=1)
    perf.age()
    perf.limit("base", rw_ios_per_sec=IOPS)
    perf.run("randwrite", 2)
    return perf


def measure(lab, settings):
    perfs = {"crypto": Crypto(lab), "mls25": half_full(lab, 25), "mls10": half_full(lab, 10)}
    return rig.in_turns(perfs, "randwrite", settings.rounds)


def tables(data):
    row = target_row(f"4K random write, base of {IOPS:,} IOPS", data, data["crypto"], TARGET)
    return {"slow_base": table(TARGET_HEAD, [row])}
