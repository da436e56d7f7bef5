# SPDX-License-Identifier: BSD-3-Clause
"""SPDK's own test tools on a volume, and the ways in which SPDK can run its threads."""

import os
import re
from pathlib import Path

import pytest
from harness import BLOCK, MIB, bdevperf, env_flags, mls_run, pattern, wait_until
from module_support import malloc_config, new_volume, refusal, thread_ids


@pytest.mark.parametrize("block_size", [512, 4096])
def test_bdevio_passes(lab, block_size):
    config = malloc_config(lab, block_size=block_size)
    flags = [*env_flags(cores=3), "-r", lab.path("rpc.sock"), "--json", config]
    output = lab.run(mls_run("bdevio", *flags))
    assert "bdevio tests on: mls0" in output
    ran, passed = re.search(r"^\s+tests\s+\d+\s+(\d+)\s+(\d+)", output, re.M).groups()
    assert int(ran) == int(passed) > 20


@pytest.mark.parametrize(
    ("io_size", "params"),
    [
        (4096, {"compactor_core": 1}),
        (1536, {"block_size": 512, "writer_core": 1}),
        (MIB, {"sync_mode": "write_through"}),
    ],
)
def test_bdevperf_verifies_on_two_cores(lab, io_size, params):
    args = ["-w", "verify", "-C", "-U", "-q", "16", "-o", str(io_size), "-t", "2"]
    output = lab.run(bdevperf(malloc_config(lab, **params), *args, cores=2))
    rates = re.findall(r"^\s*mls0\s+:\s+[\d.]+\s+([\d.]+)\s+[\d.]+\s+0\.00\s", output, re.M)
    assert len(rates) == 2 and all(float(rate) > 0 for rate in rates)


def worker_cores(target):
    reactors = target.rpc.framework_get_reactors()["reactors"]
    return {
        thread["name"]: reactor["lcore"]
        for reactor in reactors
        for thread in reactor["lw_threads"]
        if thread["name"].startswith("mls_")
    }


def test_volumes_share_a_worker_that_the_dynamic_scheduler_leaves_in_place(lab):
    target = lab.target(cores=2)
    new_volume(target, "one", writer_core=1)
    new_volume(target, "two", compactor_core=1)
    host = target.export("one").connect()
    target.rpc.framework_set_scheduler(name="dynamic", period=10_000)

    def reactor_1():
        return target.rpc.framework_get_reactors()["reactors"][1]

    wait_until(lambda: len(reactor_1()["lw_threads"]) == 1, "idle threads to move")
    assert worker_cores(target) == {"mls_worker_0": 0, "mls_worker_1": 1}
    host.write(0, pattern(MIB), fua=True)
    assert host.read(0, MIB) == pattern(MIB)

    for name in ("one", "two"):
        target.rpc.bdev_mls_delete(name=name)
    wait_until(lambda: not worker_cores(target), "the workers to end")
    wait_until(lambda: reactor_1()["in_interrupt"], "the second core to sleep")
    assert "dynamic scheduler" in refusal(new_volume, target, "three", writer_core=1)
    target.stop()


@pytest.mark.parametrize(("verify_commits", "core"), [(False, 0), (True, 1)])
def test_the_compactors_core_is_reported_as_it_is_used(lab, verify_commits, core):
    target = lab.target(cores=2)
    new_volume(target, "one", writer_core=1, compactor_core=0, verify_commits=verify_commits)

    (bdev,) = target.rpc.bdev_get_bdevs(name="one")
    assert bdev["driver_specific"]["mls"]["compactor_core"] == core
    assert set(worker_cores(target).values()) == {1, core}
    target.stop()


def polls(target):
    threads = target.rpc.thread_get_pollers()["threads"]
    pollers = [poller for thread in threads for poller in thread["active_pollers"]]
    return [poller["run_count"] for poller in pollers if poller["name"].startswith("mls_")]


def test_interrupt_mode_serves_and_keeps_time_without_polling(lab):
    target = lab.target("--interrupt-mode", cores=2)
    new_volume(target, writer_core=1, anchor=f"file:{lab.path('anchor')}")
    host = target.export().connect()
    host.write(0, pattern(8 * MIB))
    host.flush()
    assert host.read(0, 8 * MIB) == pattern(8 * MIB)

    commits = target.stats()["commit"]["count"]
    host.write(0, pattern(BLOCK, "left for the timer"))
    wait_until(lambda: target.stats()["commit"]["count"] > commits, "the timed commit")
    assert set(polls(target)) == {0}
    target.stop()


def test_the_offload_thread_is_not_tied_to_the_reactors_core(lab):
    cpus = os.sched_getaffinity(0)
    config = malloc_config(lab)
    flags = [*env_flags(by_mask=True), "-r", lab.path("rpc.sock"), "--json", config]
    process = lab.start(mls_run("spdk_tgt", *flags))
    (thread,) = wait_until(lambda: thread_ids(process, "mls_offload"), "the volume")
    assert os.sched_getaffinity(process.pid) == {max(cpus)}
    assert os.sched_getaffinity(thread) >= cpus


def test_trace_points_follow_a_write_to_the_base(lab):
    target = lab.target("--num-trace-entries", "4096", "-e", "bdev_mls")
    trace = Path(target.rpc.trace_get_info()["tpoint_shm_path"])
    lab.defer(lambda: trace.unlink(missing_ok=True))
    new_volume(target)
    target.export().connect().write(0, pattern(3 * BLOCK), fua=True)

    output = lab.run(mls_run("spdk_trace", "-f", trace))
    write = output[re.search(r"MLS_IO_START .*type: +1 +fua: +1 +bytes: +12288", output).start() :]
    assert re.search(r"MLS_BASE_START .*op: +1 (.*\n)+.*MLS_BASE_DONE(.*\n)+.*MLS_IO_DONE", write)
