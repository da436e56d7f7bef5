# SPDX-License-Identifier: BSD-3-Clause
"""Volumes on thin lvols and sparse files: what they take, what they give back, and a full pool."""

import pytest
from harness import BLOCK, MIB, RpcError, Status, pattern, spdk_dd, status_of, wait_until

CHUNK = pattern(4 * MIB, "thin")


class Pool:
    """An lvol store in a file, with a volume on its thin lvol `pool/disk`."""

    def __init__(self, lab, pool_mib, lvol_mib, cluster_mib=4):
        self.target, self.image, self.key = lab.target(), lab.image(pool_mib), lab.key()
        self.rpc, self.cluster = self.target.rpc, cluster_mib * MIB
        base = self.target.add_image(self.image)
        self.rpc.bdev_lvol_create_lvstore(bdev_name=base, lvs_name="pool", cluster_sz=self.cluster)
        self.rpc.bdev_lvol_create(
            lvs_name="pool", lvol_name="disk", size_in_mib=lvol_mib, thin_provision=True
        )

    def serve(self, **params):
        return self.target.export(self.target.create("pool/disk", self.key, **params)).connect()

    def crash(self):
        self.target.restart().add_image(self.image)
        self.rpc.bdev_wait_for_examine()

    def add_neighbour(self, mib):
        return self.rpc.bdev_lvol_create(lvs_name="pool", lvol_name="other", size_in_mib=mib)

    @property
    def taken(self):
        (lvol,) = self.rpc.bdev_get_bdevs(name="pool/disk")
        return lvol["driver_specific"]["lvol"]["num_allocated_clusters"] * self.cluster


def write(host, first, end):
    for offset in range(first, end, len(CHUNK)):
        host.write(offset, CHUNK)


def test_overwrites_of_4_mib_never_empty_a_small_pool(lab):
    pool = Pool(lab, pool_mib=240, lvol_mib=2048)
    host = pool.serve(format="if_blank")
    most = 0
    for _ in range(100):
        host.write(0, CHUNK)
        host.flush()
        most = max(most, pool.taken)

    assert most <= 2 * len(CHUNK) + 96 * MIB
    assert host.read(0, len(CHUNK)) == CHUNK
    assert pool.target.stats()["thin"]["refusals"] == 0


@pytest.mark.parametrize(("cluster_mib", "crashes"), [(4, False), (1, True), (16, False)])
def test_the_pool_gets_back_what_hosts_unmap(lab, cluster_mib, crashes):
    pool = Pool(lab, pool_mib=512, lvol_mib=1024, cluster_mib=cluster_mib)
    # With a crash, the unmaps are left for the next open to pass on.
    host = pool.serve(format="if_blank", base_unmap=not crashes)
    write(host, 0, 100 * MIB)
    host.flush()
    full = pool.taken

    host.deallocate(0, 100 * MIB)
    host.flush()
    if crashes:
        assert pool.taken >= full
        pool.crash()
        host = pool.serve(provisioning="thin")

    wait_until(lambda: pool.taken <= full - 64 * MIB, "the pool to get its clusters back", 30)
    assert host.read(0, MIB) == bytes(MIB)


def fill(pool, host, end):
    """Writes new data from `end` until it is refused, and returns where that was."""
    while (status := status_of(host.write, end, CHUNK)) == 0:
        end += len(CHUNK)
    assert status == Status.CAPACITY_EXCEEDED
    assert pool.target.stats()["state"] == "full"
    host.flush()
    return end


def test_a_full_pool_refuses_new_data_keeps_the_rest_and_has_two_ways_out(lab):
    pool = Pool(lab, pool_mib=128, lvol_mib=1024)
    neighbour = pool.add_neighbour(32)
    end = fill(pool, pool.serve(format="if_blank"), 0)

    pool.crash()
    host = pool.serve()
    end = fill(pool, host, end)
    assert host.read(0, end) == CHUNK * (end // len(CHUNK))
    host.write(0, pattern(BLOCK), fua=True)

    pool.rpc.bdev_lvol_delete(name=neighbour)
    further = fill(pool, host, end)
    assert further >= end + 24 * MIB

    host.deallocate(BLOCK, further - BLOCK)
    write(host, 512 * MIB, 528 * MIB)
    host.flush()
    wait_until(lambda: pool.target.stats()["state"] == "online", "the state to change", 30)
    assert host.read(0, 2 * BLOCK) == pattern(BLOCK) + bytes(BLOCK)


def test_a_format_in_too_small_a_pool_says_so(lab):
    pool = Pool(lab, pool_mib=32, lvol_mib=1024)
    pool.add_neighbour(24)
    with pytest.raises(RpcError, match="No space left"):
        pool.serve(format="if_blank")


@pytest.mark.parametrize(("provisioning", "small"), [("auto", True), ("thick", False)])
def test_a_sparse_file_stays_small_unless_it_is_called_thick(lab, provisioning, small):
    image = lab.image(512)
    host = lab.target().serve(image, lab.key(), format="if_blank", provisioning=provisioning)
    most = 0
    for _ in range(24):
        host.write(0, CHUNK)
        host.flush()
        most = max(most, image.stat().st_blocks * 512)
    assert (most <= 48 * MIB) == small


def test_a_sparse_copy_takes_only_the_data(lab):
    image, key, target, copy = lab.image(), lab.key(), lab.target(), lab.path("copy.img")
    host = target.serve(image, key, format="if_blank", block_size=512)
    expected = bytearray(host.size)
    for offset, length in [(3 * BLOCK, BLOCK), (50 * MIB, MIB), (len(expected) - BLOCK, BLOCK)]:
        expected[offset : offset + length] = pattern(length, offset)
        host.write(offset, pattern(length, offset))
    host.write(8 * MIB, CHUNK)
    host.deallocate(8 * MIB, len(CHUNK))
    target.stop()

    config = lab.volume_config(image, key, read_only=True)
    lab.run(spdk_dd(config, "--ib", "mls0", "--of", copy, "--sparse"))

    assert copy.read_bytes() == expected
    assert copy.stat().st_blocks * 512 < 2 * MIB
