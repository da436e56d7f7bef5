# SPDX-License-Identifier: BSD-3-Clause
"""A volume whose base changes size."""

import os

import pytest
from harness import MIB, RpcError, pattern
from harness.offline import Volume


def test_a_volume_grows_a_thousandfold_under_a_connected_host(lab):
    volume, target = Volume(lab), lab.target()
    host = target.serve(volume.image, volume.key)
    ends = []
    for mib in 64, 200, 4096, 65536:
        size = host.size
        os.truncate(volume.image, mib * MIB)
        target.rpc.bdev_aio_rescan(name="mls0_base")
        assert host.size == size
        target.rpc.bdev_mls_grow(name="mls0")
        assert host.size == target.stats()["space"]["size_bytes"] > mib * MIB // 2
        ends.append(host.size - MIB)
        assert host.read(ends[-1], MIB) == bytes(MIB)
        host.write(ends[-1], pattern(MIB, ends[-1]))
    assert host.size >= 1000 * volume.size

    # More than the first base could hold.
    data = pattern(96 * MIB, "growth")
    host.write(1024 * MIB, data)
    host.flush()
    host = target.restart().serve(volume.image, volume.key)
    assert host.read(1024 * MIB, len(data)) == data
    for end in ends:
        assert host.read(end, MIB) == pattern(MIB, end)
    target.stop()
    assert volume("check")["sound"]


def test_a_base_may_grow_while_closed_but_not_shrink(lab):
    volume, target = Volume(lab, size="128M"), lab.target()
    volume.fill(pattern(MIB))
    os.truncate(volume.image, 256 * MIB)
    host = target.serve(volume.image, volume.key)
    assert host.size == volume.size and host.read(0, MIB) == pattern(MIB)
    target.rpc.bdev_mls_grow(name="mls0")
    assert host.size > 128 * MIB

    target.restart()
    os.truncate(volume.image, 255 * MIB)
    with pytest.raises(RpcError, match=r"shrunk|shrank"):
        target.serve(volume.image, volume.key)
