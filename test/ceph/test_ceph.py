# SPDX-License-Identifier: BSD-3-Clause
"""Volumes on RBD images, through SPDK's bdev_rbd: configs/ceph.json."""

import itertools
import signal

import pytest
from cluster import MODULE, POOL, Ceph
from harness import BLOCK, BUILD, MIB, RpcError, contains, pattern, status_of, wait_until
from harness.fabric import VOLUME, shipped
from harness.load import Ledger
from harness.servers import Etcd
from mirror_support import await_state

NUMBERS = itertools.count(1)


@pytest.fixture(scope="module")
def ceph(module_lab):
    return Ceph(module_lab)


class Disk:
    """An RBD image, and the key of its volume."""

    def __init__(self, lab, ceph, mib=256):
        self.lab, self.ceph, self.key = lab, ceph, lab.key()
        self.name = f"disk{next(NUMBERS)}"
        self.spec = f"{POOL}/{self.name}"
        ceph.run("rbd", "create", "--size", mib, self.spec)

    def target(self, **settings):
        """Starts a target that has the image as `base0`, with these settings for librbd."""
        port = self.lab.port()
        config = shipped(
            self.lab,
            "ceph",
            {"disk.key": self.key, **self.ceph.files},
            [port],
            bdev_rbd_create={"rbd_name": self.name},
            bdev_rbd_register_cluster={"config_param": settings} if settings else {},
        )
        program = ["env", f"LD_PRELOAD={MODULE}", BUILD / "bin/mls_tgt"]
        target = self.lab.target(config=config, program=program)
        target.port = port
        return target

    def fence(self):
        """Shuts out whoever last wrote to the image."""
        for lock in self.ceph.ask("rbd", "lock", "ls", self.spec):
            self.ceph.run("ceph", "osd", "blocklist", "add", lock["address"])

    def contents(self):
        copy = self.lab.path("export.img")
        self.ceph.run("rbd", "export", "--no-progress", self.spec, copy)
        return copy


def serve(target, **params):
    target.rpc.bdev_mls_create(name=VOLUME, base_bdev_name="base0", key_name="disk-key", **params)
    return target.export(VOLUME).connect()


@pytest.fixture
def disk(lab, ceph):
    return Disk(lab, ceph)


def test_a_flush_gets_past_librbds_cache_and_ceph_sees_no_plaintext(disk):
    """Only a flush empties this cache, so kill -9 shows whether one was sent."""
    cache = {"rbd_cache": "true", "rbd_cache_policy": "writeback"}
    cache |= {"rbd_cache_writethrough_until_flush": "false", "rbd_cache_max_dirty_age": "600"}
    target, ledger, secret = disk.target(**cache), Ledger("flush"), pattern(BLOCK, "secret")
    host = serve(target, format="if_blank")
    host.write(8 * MIB, secret)
    ledger.run(host, 40)
    ledger.run(host, 5, flush=False)
    target.kill()

    disk.fence()
    target = disk.target()
    ledger.check(serve(target))
    target.stop()
    assert not contains(disk.contents(), secret[:32])


def test_overwrites_keep_the_image_small_and_unmaps_shrink_it(lab, ceph):
    disk = Disk(lab, ceph, mib=1024)
    target = disk.target()
    host = serve(target, format="if_blank")
    empty = ceph.used(disk.name)
    for number in range(40):
        host.write(0, pattern(4 * MIB, number))
        host.flush()
    assert ceph.used(disk.name) <= empty + 48 * MIB

    host.write(0, pattern(128 * MIB))
    host.flush()
    assert ceph.used(disk.name) >= 128 * MIB
    host.deallocate(0, 128 * MIB)
    host.flush()
    wait_until(lambda: ceph.used(disk.name) <= empty + 24 * MIB, "the objects to go")
    assert host.read(0, MIB) == bytes(MIB)


def test_a_volume_grows_with_its_image(disk, ceph):
    target, ledger = disk.target(), Ledger("growth")
    host = serve(target, format="if_blank")
    ledger.run(host, 20)
    before = host.size

    ceph.run("rbd", "resize", "--no-progress", "--size", "512", disk.spec)
    wait_until(lambda: "has a new size" in target.log, "the notice of the new size")
    target.rpc.bdev_mls_grow(name=VOLUME)

    last = host.size - BLOCK
    assert last > before + 128 * MIB
    host.write(last, pattern(BLOCK), fua=True)
    target.stop()
    host = serve(disk.target())
    ledger.check(host)
    assert host.read(last, BLOCK) == pattern(BLOCK)


def test_writes_outlast_a_kill_of_the_osd(disk, ceph):
    target, ledger, data = disk.target(), Ledger("osd"), pattern(4 * MIB)
    host = serve(target, format="if_blank")
    ledger.run(host, 30)

    # Stopped first, so that it dies with requests unanswered.
    ceph.osd.signal(signal.SIGSTOP)
    host.write(8 * MIB, data[: 2 * MIB])
    commands = [host.submit_flush()]
    ceph.osd.kill()
    commands += [
        host.submit_write(8 * MIB + at, data[at : at + BLOCK], fua=True)
        for at in range(2 * MIB, 2 * MIB + 32 * BLOCK, BLOCK)
    ]
    assert target.stats(VOLUME)["write_buffer"]["used_bytes"] > 0
    ceph.start_osd()
    for command in commands:
        host.wait(command)
    ledger.run(host, 30)

    stats = target.stats(VOLUME)
    assert (stats["state"], stats["base"]["errors"]) == ("online", 0)
    target.kill()
    disk.fence()
    host = serve(disk.target())
    ledger.check(host)
    assert host.read(8 * MIB, 2 * MIB + 32 * BLOCK) == data[: 2 * MIB + 32 * BLOCK]


def test_a_second_target_takes_over_and_the_first_cannot_touch_the_image(disk, lab):
    anchor, ledger = Etcd(lab).anchor(), Ledger("failover")
    old = disk.target()
    old_host = serve(old, format="if_blank", anchor=anchor)
    ledger.run(old_host, 30)

    disk.fence()
    new = disk.target()
    new_host = serve(new, anchor=anchor)
    ledger.check(new_host)
    ledger.run(new_host, 30)
    new.stop()

    before = disk.contents().read_bytes()
    assert status_of(old_host.write, 0, b"stale".ljust(BLOCK), fua=True) != 0
    assert old.stats(VOLUME)["base"]["errors"] > 0
    assert disk.contents().read_bytes() == before
    old.kill()
    ledger.check(serve(disk.target(), anchor=anchor))


def roll_back(disk, target):
    target.stop()
    disk.ceph.run("rbd", "snap", "rollback", "--no-progress", f"{disk.spec}@old")


def test_a_rollback_to_a_snapshot_is_refused(disk, ceph, lab):
    anchor, target = Etcd(lab).anchor(), disk.target()
    host = serve(target, format="if_blank", anchor=anchor)
    host.write(0, pattern(BLOCK, "old"), fua=True)
    ceph.run("rbd", "snap", "create", "--no-progress", f"{disk.spec}@old")
    host.write(0, pattern(BLOCK, "new"), fua=True)
    roll_back(disk, target)

    target = disk.target()
    with pytest.raises(RpcError, match="rollback"):
        serve(target, anchor=anchor)
    host = serve(target, anchor=anchor, accept_rollback=True)
    assert host.read(0, BLOCK) == pattern(BLOCK, "old")


def test_a_rollback_to_a_snapshot_is_healed_from_a_mirror(disk, ceph, lab):
    other, ledger = lab.image(256), Ledger("mirror")

    def open_mirror(**params):
        target = disk.target()
        return target, serve(target, mirror_bdev_names=[target.add_image(other)], **params)

    target, host = open_mirror(format="if_blank")
    ledger.run(host, 20)
    ceph.run("rbd", "snap", "create", "--no-progress", f"{disk.spec}@old")
    ledger.run(host, 20)
    roll_back(disk, target)

    target, host = open_mirror()
    ledger.check(host)
    assert await_state(target, "base0", volume=VOLUME)["copied_blocks"] > 0
    target.stop()
    ledger.check(serve(disk.target(), allow_degraded=True))


@pytest.mark.follows("docs/deployment/ceph.md")
def test_the_page_makes_a_volume_and_fails_it_over(reader, ceph, lab):
    reader.provide()
    reader.env |= ceph.env | {"ANCHOR": Etcd(lab).anchor()}
    reader.path("/etc/ceph").mkdir(parents=True)
    reader.path("/etc/ceph/ceph.conf").symlink_to(ceph.conf)
    (lab.dir / "build").symlink_to(BUILD)
    start, create = reader.take("Starting"), reader.take("Starting")

    def take_over(flags=""):
        shell = reader.shell(start)
        wait_until(lambda: reader.rpc.path.exists() or not shell.running, "the target")
        assert reader.rpc.framework_wait_init()
        reader.shell(create.replace("bdev_mls_create", f"bdev_mls_create {flags}")).finish()
        return shell, reader.export().connect()

    reader.follow("Making the image")
    shell, host = take_over("--format if_blank")
    host.write(0, pattern(BLOCK))
    (holder,) = ceph.ask("rbd", "lock", "ls", f"{POOL}/disk0")
    shell.kill()
    reader.rpc.path.unlink()

    reader.follow("Failover")
    assert holder["address"] in ceph.run("ceph", "osd", "blocklist", "ls")
    assert take_over()[1].read(0, BLOCK) == pattern(BLOCK)
