# SPDX-License-Identifier: BSD-3-Clause
"""SIGTERM amid other work neither crashes the target nor loses an acknowledged write.

MLS_SHUTDOWN_ROUNDS sets the number of races.
"""

import contextlib
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BLOCK, NvmeError, RpcError, pattern, wait_until
from harness.load import Ledger
from module_support import add_malloc, delay_params

ROUNDS = int(os.environ.get("MLS_SHUTDOWN_ROUNDS", "3"))
SECOND_US = 1_000_000


class Bystander:
    """A volume with acknowledged writes that no host has flushed."""

    def __init__(self, target, name):
        self.name, self.ledger = name, Ledger(name)
        self.image, self.key = target.lab.image(64), target.lab.key()
        self.host = target.serve(self.image, self.key, name, format="force")

    def write(self):
        self.ledger.run(self.host, 5, flush=False)
        self.ledger.settle()

    def check(self, target):
        self.host = target.serve(self.image, self.key, self.name)
        self.ledger.check(self.host)


def hold_a_read(target, microseconds):
    """Exports the volume "busy", and returns once a host's read of it waits in its base."""
    target.rpc.bdev_delay_create(**delay_params(add_malloc(target), 0))
    host = target.export(target.create("slow", target.lab.key(), "busy", format="force")).connect()
    host.write(0, pattern(BLOCK), fua=True)
    for kind in ("p99_read", "avg_read"):
        target.rpc.bdev_delay_update_latency(
            delay_bdev_name="slow", latency_type=kind, latency_us=microseconds
        )

    def reads():
        return target.rpc.bdev_get_iostat(name="base")["bdevs"][0]["num_read_ops"]

    before = reads()
    host.submit_read(0, BLOCK)
    wait_until(lambda: reads() > before, "the read")


def is_stopping(target):
    try:
        return not target.rpc.spdk_get_version()
    except RpcError:
        return True


NAMESPACE = {"nqn": "nqn.2016-06.io.spdk:busy", "nsid": 1}
SUBSYSTEM = {"nqn": NAMESPACE["nqn"]}


@pytest.mark.parametrize(
    "calls",
    [
        [("bdev_mls_delete", {"name": "busy"})],
        [("nvmf_subsystem_remove_ns", NAMESPACE)],
        [("bdev_mls_delete", {"name": "busy"}), ("nvmf_delete_subsystem", SUBSYSTEM)],
    ],
    ids=["volume", "namespace", "volume and subsystem"],
)
def test_sigterm_while_a_removal_waits_for_a_read(lab, calls):
    target = lab.target()
    bystander = Bystander(target, "other")
    hold_a_read(target, SECOND_US)
    with ThreadPoolExecutor() as pool:
        for method, params in calls:
            pool.submit(target.rpc.call, method, **params)
            time.sleep(0.1)
        bystander.write()
        target.stop()
    bystander.check(target.start())


def test_volumes_commit_before_the_exports_stop(lab):
    """So it costs nothing if another SPDK's target crashes there, as the kill pretends."""
    target = lab.target()
    idle, active = Bystander(target, "idle"), Bystander(target, "active")
    hold_a_read(target, 600 * SECOND_US)
    with ThreadPoolExecutor() as pool:
        pool.submit(target.rpc.bdev_mls_delete, name="busy")
        wait_until(lambda: target.stats("busy")["state"] == "closing", "the delete")
        idle.write()
        target.process.signal(signal.SIGTERM)
        wait_until(lambda: is_stopping(target), "the shutdown")
        for _ in range(4):
            active.write()
        target.restart()
    idle.check(target)
    active.check(target)


def churn(target, name, key, seed):
    """Makes admin calls at random, until the target has gone."""
    rpc, choose, nqn = target.rpc, random.Random(seed).choice, target.export_of(name).nqn

    def load():
        with contextlib.closing(target.export_of(name).connect()) as host:
            host.write(0, pattern(8 * BLOCK))
            for _ in range(16):
                host.submit_read(0, 8 * BLOCK)
            choose(removals)()

    removals = [
        lambda: rpc.bdev_mls_delete(name=name),
        lambda: rpc.nvmf_subsystem_remove_ns(nqn=nqn, nsid=1),
        lambda: rpc.nvmf_delete_subsystem(nqn=nqn),
    ]
    others = [
        lambda: rpc.bdev_mls_rekey(name=name),
        lambda: rpc.bdev_mls_scrub(name=name),
        lambda: rpc.bdev_mls_grow(name=name),
        rpc.bdev_mls_get_stats,
        rpc.save_config,
    ]
    steps = [
        lambda: target.create(f"{name}_slow", key, name, format="if_blank"),
        lambda: target.export(name),
        lambda: choose(others)(),
        load,
    ]
    for step in itertools.cycle(steps):
        if not target.process.running:
            return
        with contextlib.suppress(RpcError, NvmeError, OSError):
            step()


def test_sigterm_in_a_race_of_admin_calls(lab):
    target, key = lab.target(cores=2), lab.key()
    bystander = Bystander(target, "other")
    for _ in range(ROUNDS):
        for name in ("one", "two"):
            delay = delay_params(add_malloc(target, f"{name}_memory"), 200)
            target.rpc.bdev_delay_create(**{**delay, "name": f"{name}_slow"})
        with ThreadPoolExecutor() as pool:
            racers = [
                pool.submit(churn, target, name, key, random.random())
                for name in ("one", "two") * 2
            ]
            try:
                time.sleep(random.uniform(0.3, 0.8))
                bystander.write()
                target.stop()
            finally:
                target.kill()
        for racer in racers:
            racer.result()
        bystander.check(target.start())
