# SPDX-License-Identifier: BSD-3-Clause
"""The other tests believe the harness's host, so it is checked on a plain file."""

import pytest
from harness import BLOCK, MIB, NvmeError, Status, pattern


def test_the_host_moves_the_bytes_it_is_given_and_reports_the_status(lab):
    image, target = lab.image(mib=64), lab.target()
    host = target.export(target.add_image(image, block_size=512, fallocate=True)).connect()
    data = pattern(10 * MIB + 512, "plain")

    host.write(BLOCK, data)
    host.write(512, data[:512], fua=True)
    host.deallocate(2 * BLOCK, BLOCK)
    host.write_zeroes(4 * BLOCK, BLOCK)
    host.flush()

    expected = bytearray(bytes(512) + data[:512] + bytes(BLOCK - 1024) + data)
    expected[2 * BLOCK : 3 * BLOCK] = expected[4 * BLOCK : 5 * BLOCK] = bytes(BLOCK)
    assert image.read_bytes().startswith(expected)
    assert host.read(0, len(expected)) == expected
    assert host.size == 64 * MIB
    assert host.identify_namespace().uuid == target.rpc.bdev_get_bdevs()[0]["uuid"]
    with pytest.raises(NvmeError) as error:
        host.read(host.size, 512)
    assert error.value.status == Status.LBA_OUT_OF_RANGE

    saved = lab.config(target.rpc.save_config())
    target.restart(saved)
    with pytest.raises(ConnectionError):
        host.read(0, 512)
    assert target.has_bdev("base")
    target.stop()
