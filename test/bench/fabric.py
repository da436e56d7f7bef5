# SPDX-License-Identifier: BSD-3-Clause
"""Both exported over NVMe/TCP on loopback, with the target on one core and the host on another."""

import contextlib

import rig
from report import CIPHER_HEAD, cipher_row, table

LARGE_TARGETS = {"mls25": 0.85, "aegis25": 0.95}
SMALL_TARGETS = {"mls25": 0.85}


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
    perfs = {name: Remote(lab, rig.buffered(stack)) for name, stack in rig.rivals(lab).items()}
    for perf in perfs.values():
        perf.fill()
    data = {load: rig.in_turns(perfs, load, settings.rounds) for load in ("write", "read")}
    for name in rig.CIPHERS:
        perfs[name].age(settings.pick(rig.BASE_MIB, 256))
    for load in ("randwrite", "randread"):
        data[load] = rig.in_turns(perfs, load, settings.rounds)
    return data


def comparisons(data):
    """As one_core.comparisons."""
    for load, by in data.items():
        targets = LARGE_TARGETS if load in ("write", "read") else SMALL_TARGETS
        yield rig.WORKLOADS[load].title, by, rig.against_crypto(by), targets


def tables(data):
    return {"fabric": table(CIPHER_HEAD, [cipher_row(*each) for each in comparisons(data)])}
