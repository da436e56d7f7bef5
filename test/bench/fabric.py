# SPDX-License-Identifier: BSD-3-Clause
"""Both exported over NVMe/TCP on loopback, with the target on one core and the host on another."""

import contextlib

import rig
from report import TARGET_HEAD, table, target_row

TARGET = 0.85


class Remote(rig.Perf):
    """bdevperf as the host of a target, which runs only when it does."""

    def __init__(self, lab, stack):
        config = stack.config(lab, rig.malloc(rig.BASE_MIB))
        self.server = rig.Pinned(lab, "spdk_tgt", config, rig.BASE_MIB + 512, rig.CPUS[-1:])
        with self.server.running():
            export = self.server.export(stack.top)
            attach = [
                ("bdev_nvme_set_options", {"keep_alive_timeout_ms": 0}),
                ("bdev_nvme_attach_controller", {"name": "far", **export.attach_params}),
            ]
            super().__init__(lab, rig.Stack("farn1"), 0, rig.CPUS[:1], base=attach)

    @contextlib.contextmanager
    def running(self):
        with self.server.running(), super().running():
            yield self


def measure(lab, settings):
    perfs = {name: Remote(lab, stack) for name, stack in rig.rivals(lab).items()}
    for perf in perfs.values():
        perf.fill()
    data = {load: rig.in_turns(perfs, load, settings.rounds) for load in ("write", "read")}
    for name in ("mls25", "mls10"):
        perfs[name].age(settings.pick(rig.BASE_MIB, 256))
    for load in ("randwrite", "randread"):
        data[load] = rig.in_turns(perfs, load, settings.rounds)
    return data


def tables(data):
    rows = [
        target_row(rig.WORKLOADS[load].title, by, by["crypto"], TARGET) for load, by in data.items()
    ]
    return {"fabric": table(TARGET_HEAD, rows)}
