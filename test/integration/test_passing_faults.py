# SPDX-License-Identifier: BSD-3-Clause
"""Background work on an error bdev that misreads for a while, and on an image that is damaged."""

import pytest
from harness import BLOCK, MIB, NvmeError, RpcError, flip_bit, pattern, wait_until
from harness.offline import Exit, Volume

DATA = pattern(8 * MIB, "passing")
WAITING, CLEAN, DAMAGED, STOPPED = 2, 3, 4, 5
FOR_GOOD = 2**31


def on_an_error_bdev(lab):
    volume, target = Volume(lab), lab.target()
    volume.fill(DATA)
    target.rpc.bdev_error_create(base_name=target.add_image(volume.image))
    return volume, target, target.export(target.create("EE_base", volume.key)).connect()


def inject(target, error_type, num, io_type="read"):
    params = {"corrupt_offset": 100, "corrupt_value": 1} if error_type == "corrupt_data" else {}
    target.rpc.bdev_error_inject_error(
        name="EE_base", io_type=io_type, error_type=error_type, num=num, **params
    )


def await_status(target, work, status):
    def reached():
        stats = target.stats()
        assert stats["state"] == "online"
        return stats[work]["status"] == status and stats

    return wait_until(reached, f"status {status} of the {work}")


def start_slowly(target, work):
    """Returns once it has got to the data."""
    before = target.stats()["base"]["metadata_read_bytes"]
    target.rpc.call(f"bdev_mls_{work}", name="mls0", rate_mib=8)
    wait_until(
        lambda: target.stats()["base"]["metadata_read_bytes"] > before + MIB, "some progress"
    )


@pytest.mark.parametrize("work", ["rekey", "scrub"])
def test_eight_corrupt_reads_cost_nothing_and_list_nothing(lab, work):
    volume, target, host = on_an_error_bdev(lab)
    start_slowly(target, work)
    inject(target, "corrupt_data", 8)
    stats = await_status(target, work, CLEAN)
    assert stats["failed"]["data_checks"] > 0, "the base never misread"
    assert stats["damaged_ranges"] == [] and host.read(0, len(DATA)) == DATA
    target.stop()
    assert volume("check")["sound"]


@pytest.mark.parametrize("error_type", ["corrupt_data", "failure"])
@pytest.mark.parametrize("work", ["rekey", "scrub"])
def test_work_waits_for_a_base_that_misreads_and_then_ends_clean(lab, work, error_type):
    _, target, host = on_an_error_bdev(lab)
    start_slowly(target, work)
    inject(target, error_type, FOR_GOOD)
    assert await_status(target, work, WAITING)["damaged_ranges"] == []
    with pytest.raises(RpcError):
        target.rpc.bdev_mls_accept_loss(name="mls0")
    inject(target, "failure", 0, "clear")
    assert await_status(target, work, CLEAN)["damaged_ranges"] == []
    assert host.read(0, len(DATA)) == DATA


def test_a_rekey_keeps_a_damaged_block_until_the_operator_gives_it_up(lab):
    volume, target = Volume(lab), lab.target()
    empty = volume.snapshot()
    volume.fill(DATA)
    flip_bit(volume.image, volume.changes_since(empty)[-100])
    assert "mlsctl check" in volume("rekey", status=Exit.DAMAGED)["error"]

    host = target.serve(volume.image, volume.key)
    await_status(target, "rekey", WAITING)
    target.rpc.bdev_mls_scrub(name="mls0", rate_mib=1)
    target.rpc.bdev_mls_scrub(name="mls0", stop=True)
    await_status(target, "scrub", STOPPED)
    target.rpc.bdev_mls_scrub(name="mls0")
    (lost,) = await_status(target, "scrub", DAMAGED)["damaged_ranges"]
    target.rpc.bdev_mls_accept_loss(name="mls0")
    assert await_status(target, "rekey", DAMAGED)["damaged_ranges"] == [lost]

    at = lost["offset"]
    with pytest.raises(NvmeError):
        host.read(at, BLOCK)
    assert "given up" in target.stats()["last_error"]
    host.write(at, DATA[at : at + BLOCK])
    assert host.read(0, len(DATA)) == DATA
    await_status(target, "rekey", CLEAN)
