# SPDX-License-Identifier: BSD-3-Clause
"""Volumes among SPDK's other bdevs, and in its other modes of running."""

import concurrent.futures
import threading

import pytest
from harness import BLOCK, MIB, RpcError, contains, pattern, wait_until
from harness.fabric import VOLUME, shipped
from harness.load import Ledger


def test_a_volume_on_an_lvol(lab):
    config = shipped(lab, "on-lvol", {"disk.key": lab.key(), "disk.img": lab.image(256)})
    target = lab.target(config=config)
    target.rpc.bdev_lvol_create_lvstore(bdev_name="base0", lvs_name="pool")
    target.rpc.bdev_lvol_create(
        lvs_name="pool", lvol_name="disk0", size_in_mib=96, thin_provision=True
    )
    wait_until(lambda: target.has_bdev(VOLUME), "the volume to open on the lvol")
    ledger = Ledger("on an lvol")

    ledger.run(target.export(VOLUME).connect(), 100)

    assert "flush" in target.log.lower()
    ledger.check(target.restart(config).export(VOLUME).connect())
    target.stop()


def test_an_lvol_store_on_a_write_through_volume_needs_no_flush(lab):
    image = lab.image()
    config = shipped(lab, "under-lvols", {"disk.key": lab.key(), "disk.img": image})
    target = lab.target(config=config)
    target.rpc.bdev_lvol_create_lvstore(bdev_name=VOLUME, lvs_name="tenants", cluster_sz=MIB)
    ledgers = {name: Ledger(name) for name in ("payroll", "archive")}
    for name, ledger in ledgers.items():
        target.rpc.bdev_lvol_create(
            lvs_name="tenants", lvol_name=name, size_in_mib=16, thin_provision=True
        )
        ledger.run(target.export(f"tenants/{name}").connect(), 30, flush=False)
        ledger.settle()

    target.restart(config)

    for name, ledger in ledgers.items():
        ledger.check(target.export(f"tenants/{name}").connect())
        assert not contains(image, name.encode())
    target.stop()


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param({"md_size": 16, "md_interleave": True}, id="interleaved"),
        pytest.param({"md_size": 16, "md_interleave": False}, id="separate"),
        pytest.param({"md_size": 16, "md_interleave": True, "dif_type": 1}, id="DIF"),
        pytest.param({"md_size": 16, "md_interleave": False, "dif_type": 3}, id="DIX"),
    ],
)
def test_a_base_with_metadata_is_refused_by_name(lab, layout):
    target = lab.target()
    base = target.rpc.bdev_malloc_create(num_blocks=64 * MIB // BLOCK, block_size=BLOCK, **layout)

    with pytest.raises(RpcError, match="metadata"):
        target.create(base, lab.key(), format="force")

    assert not target.rpc.bdev_get_bdevs(name=base)[0]["claimed"]


@pytest.mark.parametrize("mode", ["interrupts", "dynamic scheduler"])
def test_a_volume_works_in_another_mode(lab, mode):
    flags = ["--interrupt-mode"] if mode == "interrupts" else []
    image, key, target = lab.image(), lab.key(), lab.target(*flags, cores=2)
    host = target.serve(image, key, format="if_blank", compactor_core=1)
    ledger = Ledger(mode)
    if mode == "dynamic scheduler":
        target.rpc.framework_set_scheduler(name="dynamic", period=10000)

    for round_number in range(4):
        ledger.run(host, 50)
        host.write(8 * MIB, pattern(8 * MIB, round_number))
        # The volume commits by itself after a while, in which the scheduler moves idle threads.
        commits = target.stats()["commit"]["count"]
        ledger.write(host)
        if round_number == 0:
            wait_until(lambda seen=commits: target.stats()["commit"]["count"] > seen, "a commit")
    target.stop()

    ledger.settle()
    ledger.check(target.start().serve(image, key))


def test_twelve_volumes_with_two_hosts_each_stay_apart_and_none_starves(lab):
    """Every host goes on writing until the slowest has done its share."""
    target = lab.target(cores=2, memory_mib=2048)
    volumes = [(f"volume{number}", lab.image(64), lab.key()) for number in range(12)]
    hosts = []
    for number, (name, image, key) in enumerate(volumes):
        hosts.append(target.serve(image, key, name, format="if_blank", writer_core=number % 2))
        hosts.append(target.export_of(name).connect())
    share, length = 5, 16 * BLOCK
    rounds = [0] * len(hosts)
    failed = threading.Event()

    def work(number):
        host, offset = hosts[number], number % 2 * length
        try:
            while min(rounds) < share and not failed.is_set():
                data = pattern(length, number, rounds[number] + 1)
                host.write(offset, data)
                host.flush()
                assert host.read(offset, length) == data
                rounds[number] += 1
        except BaseException:
            failed.set()
            raise

    with concurrent.futures.ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(work, range(len(hosts))))

    target.restart()
    for number, (name, image, key) in enumerate(volumes):
        expected = [pattern(length, host, rounds[host]) for host in (2 * number, 2 * number + 1)]
        assert target.serve(image, key, name).read(0, 3 * length) == b"".join(expected) + bytes(
            length
        )
    target.stop()
