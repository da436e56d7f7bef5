# SPDX-License-Identifier: BSD-3-Clause
"""
Faults around the module in real SPDK, under ASan and UBSan. Each test ends its process cleanly, so
a leak fails it too.
"""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BLOCK, MIB, NvmeError, RpcError, env_flags, mls_run, pattern, wait_until
from module_support import (
    ASAN_BUILD,
    add_malloc,
    delay_params,
    malloc_config,
    new_volume,
    thread_ids,
)

ENV = {"MLS_BUILD": str(ASAN_BUILD)}
# Each thread keeps two, and at most a few are left for all to share.
TINY_POOL = [("bdev_set_options", {"bdev_io_pool_size": 16, "bdev_io_cache_size": 2})]


@pytest.fixture
def background():
    """Runs an RPC that takes long. The tests end the process, and so the call, before this ends."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def asan_target(lab, **options):
    return lab.target(program=[ASAN_BUILD / "bin/mls_tgt"], env=ENV, **options)


def asan_bdevperf(lab, workload, *args, seconds=1, **options):
    """It runs on every bdev that is not claimed; with -z, only at `perform_tests`."""
    flags = ["-w", workload, "-U", "-q", "32", "-o", "8192", "-t", str(seconds), *args]
    return lab.target(*flags, program=mls_run("bdevperf"), env=ENV, **options)


def add_delay(target, base, microseconds):
    return target.rpc.bdev_delay_create(**delay_params(base, microseconds))


def assert_no_failures(report, jobs):
    assert len(report["results"]) == jobs
    for job in report["results"]:
        assert (job["status"], job["io_failed"]) == ("finished", 0) and job["iops"] > 0


def test_errors_of_the_base_reach_the_host_and_lose_nothing_flushed(lab):
    target, key = asan_target(lab), lab.key()
    target.rpc.bdev_error_create(base_name=add_malloc(target))

    def inject(io_type, num=2**31):
        target.rpc.bdev_error_inject_error(
            name="EE_base", io_type=io_type, error_type="failure", num=num
        )

    target.create("EE_base", key, format="force")
    target.export().connect().write(0, pattern(MIB), fua=True)
    for io_type in ("write", "flush", "read", "all"):
        target.rpc.bdev_mls_delete(name="mls0")
        inject(io_type)
        with pytest.raises(RpcError):
            target.create("EE_base", key)
        inject("clear")

        host = target.export(target.create("EE_base", key)).connect()
        assert host.read(0, MIB) == pattern(MIB)
        inject(io_type)
        with pytest.raises(NvmeError):
            host.write(MIB, pattern(MIB, io_type))
            host.flush()
            host.read(0, MIB)
        assert target.stats()["base"]["errors"] > 0
        if io_type == "read":
            inject("clear")
            assert host.read(0, MIB) == pattern(MIB)
        elif io_type == "flush":
            stats = target.stats()
            assert stats["state"] == "failed" and stats["last_error"]
    target.stop()


def test_resets_under_load_on_a_slow_base_leave_the_volume_sound(lab):
    """bdevperf resets after ten seconds, and checks all data meanwhile."""
    perf = asan_bdevperf(lab, "reset", "-z", seconds=11)
    perf.create(add_delay(perf, add_malloc(perf), 2000), lab.key(), format="force")
    (job,) = perf.rpc.perform_tests()["results"]
    assert job["status"] == "finished" and job["iops"] > 0
    assert (perf.stats()["state"], perf.stats()["base"]["errors"]) == ("online", 0)
    perf.stop()


def test_hosts_that_hold_every_bdev_io_are_still_served(lab):
    perf = asan_bdevperf(lab, "verify", "-z", "-C", cores=2, config=lab.config(bdev=TINY_POOL))
    new_volume(perf, compactor_core=1)
    assert_no_failures(perf.rpc.perform_tests(), jobs=2)
    perf.stop()


def test_several_volumes_at_once_keep_their_data_apart(lab):
    perf = asan_bdevperf(lab, "verify", "-z", "-C", "-E", cores=2)
    for number, block_size in enumerate((4096, 512, 4096, 512)):
        cores = {"writer_core": number % 2, "compactor_core": number // 2}
        new_volume(perf, f"mls{number}", block_size=block_size, **cores)
    assert_no_failures(perf.rpc.perform_tests(), jobs=8)
    perf.stop()


def wait_for_load_and_start_long_work(perf):
    wait_until(lambda: perf.stats()["host"]["write_bytes"] > 4 * MIB, "the load")
    perf.rpc.bdev_mls_scrub(name="mls0", rate_mib=1)
    perf.rpc.bdev_mls_rekey(name="mls0", rate_mib=1)


@pytest.mark.parametrize(("method", "name"), [("mls", "mls0"), ("delay", "slow")])
def test_a_volume_or_its_base_can_be_deleted_with_io_in_flight(lab, background, method, name):
    perf = asan_bdevperf(lab, "randrw", "-z", "-M", "50", "-C", seconds=600, cores=2)
    key = lab.key()
    perf.create(add_delay(perf, add_malloc(perf), 3000), key, format="force", writer_core=1)
    load = background(perf.rpc.perform_tests)
    wait_for_load_and_start_long_work(perf)

    perf.rpc.call(f"bdev_{method}_delete", name=name)
    assert perf.rpc.bdev_mls_get_stats() == []
    load.result()
    perf.create("slow" if perf.has_bdev("slow") else "base", key)
    assert perf.stats()["space"]["live_bytes"] > 0
    perf.stop()


def test_sigterm_with_io_in_flight(lab):
    config = malloc_config(lab, delay_us=3000, writer_core=1)
    perf = asan_bdevperf(lab, "randrw", "-M", "50", "-C", seconds=600, cores=2, config=config)
    wait_for_load_and_start_long_work(perf)
    perf.stop()
    assert "ERROR" not in perf.log


@pytest.mark.parametrize("ending", ["delete", "remove the base", "terminate", "terminate waiting"])
def test_a_volume_can_end_during_recovery(lab, background, ending):
    target, image, key = asan_target(lab), lab.image(mib=64), lab.key()
    target.serve(image, key, format="force").write(0, pattern(MIB), fua=True)
    target.restart()
    target.add_image(image)
    if ending == "terminate waiting":
        target.create("slow", key)
        creation = background(add_delay, target, "base", 20_000)
    else:
        creation = background(target.create, add_delay(target, "base", 20_000), key)
    wait_until(lambda: "opening" in str(target.rpc.bdev_mls_get_stats()), "recovery")

    if ending == "delete":
        target.rpc.bdev_mls_delete(name="mls0")
    elif ending == "remove the base":
        target.rpc.bdev_delay_delete(name="slow")
    if not ending.startswith("terminate"):
        assert "while it was opening" in str(creation.exception())
        assert target.rpc.bdev_mls_get_stats() == []
    target.stop()
    assert lab.target().serve(image, key).read(0, MIB) == pattern(MIB)


def test_sigterm_while_the_configuration_waits_for_recovery(lab):
    flags = ["-r", lab.path("rpc.sock"), "--json", malloc_config(lab, delay_us=20_000)]
    process = lab.start([ASAN_BUILD / "bin/mls_tgt", *env_flags(), *flags])
    wait_until(lambda: thread_ids(process, "mls_offload"), "the open to start")
    assert process.stop() == 0


def holdings(target):
    """What LeakSanitizer does not see."""
    wait_until(lambda: "mls_" not in str(target.rpc.thread_get_stats()), "the workers to end")
    report = Path(target.rpc.env_dpdk_get_mem_stats()["filename"]).read_text()
    proc = Path(f"/proc/{target.process.pid}")
    return {
        "descriptors": len([fd for fd in os.listdir(proc / "fd") if not is_socket(proc, fd)]),
        "threads": len(os.listdir(proc / "task")),
        "dma": [line.strip() for line in report.splitlines() if "Alloc_count" in line],
    }


def is_socket(proc, fd):
    try:
        return os.readlink(proc / "fd" / fd).startswith("socket:")
    except OSError:
        return True


def test_creating_and_deleting_leaks_nothing(lab):
    target, key, wrong = asan_target(lab, cores=2), lab.key(), lab.key()
    base = target.add_image(lab.image(mib=64))
    params = {"anchor": f"file:{lab.path('anchor')}", "compactor_core": 1}

    def cycle():
        export = target.export(target.create(base, key, format="if_blank", **params))
        with contextlib.closing(export.connect()) as host:
            host.write(0, pattern(BLOCK), fua=True)
        target.rpc.nvmf_delete_subsystem(nqn=export.nqn)
        target.rpc.bdev_mls_delete(name="mls0")
        with pytest.raises(RpcError):
            target.create(base, wrong, **params)
        target.rpc.bdev_mls_delete(name=target.create("later", key, **params))

    cycle()
    before = holdings(target)
    assert before["dma"]
    for _ in range(5):
        cycle()
    assert holdings(target) == before
    target.create("later", key, **params)
    target.stop()
