# SPDX-License-Identifier: BSD-3-Clause
"""The write buffer in real SPDK, and hosts that close a channel with requests in flight."""

import random

import pytest
from harness import BLOCK, BUILD, MIB, NvmeError, fio, pattern
from module_support import add_malloc, delay_params, malloc_config, refusal, saved_creates

FOREVER = 2**31


def set_write_latency(target, microseconds):
    for kind in ("avg_write", "p99_write"):
        target.rpc.bdev_delay_update_latency(
            delay_bdev_name="slow", latency_type=kind, latency_us=microseconds
        )


@pytest.mark.parametrize("mib", [None, 0])
def test_a_write_waits_for_the_base_only_with_no_buffer(lab, mib):
    target = lab.target()
    target.rpc.bdev_delay_create(**delay_params(add_malloc(target), 0))
    params = {} if mib is None else {"write_buffer_mib": mib}
    host = target.export(target.create("slow", lab.key(), format="force", **params)).connect()
    host.write(0, pattern(BLOCK, "first"), fua=True)
    set_write_latency(target, 1_000_000)

    host.write(0, pattern(3 * BLOCK))

    assert target.stats()["write_buffer"]["used_bytes"] == (0 if mib == 0 else 3 * BLOCK)
    assert host.read(0, 3 * BLOCK) == pattern(3 * BLOCK)
    set_write_latency(target, 0)
    host.flush()
    assert target.stats()["write_buffer"]["used_bytes"] == 0
    saved = saved_creates(
        {"subsystems": [{"config": target.rpc.framework_get_config(name="bdev")}]}
    )
    assert saved["mls0"].get("write_buffer_mib", 8) == (8 if mib is None else 0)
    assert "write_buffer_mib" in refusal(target.create, "x", lab.key(), "y", write_buffer_mib=2**20)


def test_a_refused_write_goes_elsewhere_or_fails_the_flush(lab):
    target, key = lab.target(), lab.key()
    target.rpc.bdev_error_create(base_name=add_malloc(target))

    def refuse_writes(num):
        target.rpc.bdev_error_inject_error(
            name="EE_base", io_type="write", error_type="failure", num=num
        )

    host = target.export(target.create("EE_base", key, format="force")).connect()
    host.write(0, pattern(BLOCK, "first"), fua=True)
    refuse_writes(2)
    host.write(0, pattern(BLOCK, "kept"))
    host.flush()
    assert target.stats()["write_buffer"]["rewritten_blocks"] == 2

    refuse_writes(FOREVER)
    host.write(0, pattern(BLOCK, "lost"))
    with pytest.raises(NvmeError):
        host.flush()
    assert target.stats()["state"] == "failed"
    assert host.read(0, BLOCK) == pattern(BLOCK, "lost")

    target.rpc.bdev_mls_delete(name="mls0")
    target.rpc.bdev_error_inject_error(name="EE_base", io_type="clear", error_type="failure")
    host = target.export(target.create("EE_base", key)).connect()
    assert host.read(0, BLOCK) == pattern(BLOCK, "kept")


@pytest.mark.parametrize("delay_us", [0, 2000])
def test_fio_replays_a_log_to_its_end_at_any_depth(lab, delay_us):
    rng, log = random.Random(1), lab.path("trace.log")
    requests = [
        f"mls0 {rng.choice(['read', 'write'])} {rng.randrange(MIB // BLOCK) * BLOCK} {BLOCK}"
        for _ in range(300)
    ]
    log.write_text("\n".join(["fio version 2 iolog", "mls0 add", "mls0 open", *requests, ""]))
    job = ["--name=replay", "--filename=mls0", f"--read_iolog={log}", "--iodepth=16"]

    output = lab.run(fio(malloc_config(lab, delay_us), *job))

    assert "err= 0" in output and "in flight" not in output


def test_a_channel_may_be_closed_with_requests_in_flight(lab):
    config = malloc_config(lab, 300_000, block_size=512)
    assert "closed with 24 requests in flight" in lab.run([BUILD / "test/abandon", config, "mls0"])
