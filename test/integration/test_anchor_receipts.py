# SPDX-License-Identifier: BSD-3-Clause
"""Receipts, which expose a rollback or a fork with no anchor at all."""

import json

import pytest
from anchor_volumes import Disk, Targets, cause
from harness import RpcError, wait_until
from harness.servers import Folder


@pytest.fixture(scope="module")
def targets(module_lab):
    return Targets(module_lab)


@pytest.fixture
def disk(lab, targets):
    disk = Disk(lab, targets)
    disk.commit("first", format="if_blank")
    return disk


def objection(volume, receipt):
    with pytest.raises(RpcError) as refused:
        volume.call("check_receipt", receipt=receipt)
    return refused.value.message


def test_a_receipt_tells_a_rollback_from_a_fork(lab, disk):
    with disk.open() as volume:
        volume.commit("shared")
        older, forked = disk.copy(), disk.copy()
        volume.commit("ours")
        receipt = volume.receipt()
    for version in range(3):
        forked.commit(version)
    assert cause(older.refusal(receipt=receipt)) == ["rollback"]
    assert cause(forked.refusal(receipt=receipt)) == ["fork"]
    assert cause(older.refusal(receipt=receipt, anchor=Folder(lab).anchor(), accept_rollback=True))
    assert disk.holds("ours", receipt=receipt)


def test_two_clients_find_out_that_they_are_served_by_different_copies(disk):
    common = disk.commit("shared")
    with disk.copy().open() as theirs, disk.open() as ours:
        ours.commit("ours")
        theirs.commit("theirs")
        for volume, other in ((ours, theirs), (theirs, ours)):
            assert volume.call("check_receipt", receipt=common)
            assert volume.call("check_receipt", receipt=volume.receipt())
            assert cause(objection(volume, other.receipt())) == ["fork"]


def test_a_receipt_stays_good_across_a_crash_opens_and_a_rekey(disk):
    with disk.open() as volume:
        volume.commit("second")
        receipts = [volume.receipt()]
        volume.target.kill()
    receipts += [disk.commit(version) for version in range(10)]
    with disk.open() as volume:
        volume.call("rekey")
        wait_until(lambda: not volume.stats()["rekey"]["running"], "the rekey")
    with disk.open(receipt=receipts[0]) as volume:
        assert len(set(receipts)) == len(receipts)
        assert all(volume.call("check_receipt", receipt=receipt) for receipt in receipts)


def test_a_receipt_of_another_volume_or_a_mistyped_one_is_no_alarm_of_this_one(disk):
    foreign = disk.blank().commit("other", format="if_blank")
    assert "another volume" in disk.refusal(receipt=foreign)
    receipt = disk.commit("second")
    assert receipt.isascii() and receipt.isprintable() and " " not in receipt
    assert "receipt" in disk.blank().refusal(format="if_blank", receipt=receipt)
    assert disk.holds("second", receipt=json.dumps({"receipt": receipt}, indent=2))
    with disk.open(receipt=f"{receipt}\r\n") as volume:
        for bad in ("nonsense", receipt[:-4], receipt + "0" * 200):
            message = objection(volume, bad)
            assert "receipt" in message
            assert cause(message) == []
