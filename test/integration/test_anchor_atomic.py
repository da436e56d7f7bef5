# SPDX-License-Identifier: BSD-3-Clause
"""sync_mode atomic: whatever happens, the volume opens at exactly a host's last flush."""

import time

import pytest
from anchor_volumes import SPAN, Disk, Targets
from harness import MIB, NvmeError, RpcError, Status, pattern
from harness.servers import Folder

# In ordered mode a volume would have committed by itself after a second.
LONGER_THAN_AN_IDLE_COMMIT = 1.5


@pytest.fixture(scope="module")
def targets(module_lab):
    return Targets(module_lab)


@pytest.fixture
def disk(lab, targets):
    disk = Disk(lab, targets, sync_mode="atomic", anchor=Folder(lab).anchor())
    disk.commit("flushed", format="if_blank")
    return disk


def test_neither_time_nor_a_clean_stop_commits(disk):
    with disk.open() as volume:
        receipt = volume.receipt()
        volume.write("unflushed")
        time.sleep(LONGER_THAN_AN_IDLE_COMMIT)
        assert volume.holds("unflushed")
        assert volume.receipt() == receipt
    with disk.open() as volume:
        assert volume.holds("flushed")
        volume.host.deallocate(0, SPAN)
        volume.target.stop()
    assert disk.holds("flushed")


@pytest.mark.parametrize(("ignore_fua", "kept"), [(False, "forced"), (True, "flushed")])
def test_a_forced_write_commits_unless_it_is_ignored(disk, ignore_fua, kept):
    with disk.open(ignore_fua=ignore_fua) as volume:
        volume.write("forced", fua=True)
    assert disk.holds(kept)


def test_overwrites_of_many_times_the_volume_fit_and_leave_no_state_to_open(disk):
    with disk.open() as volume:
        half = volume.host.size // 2 // MIB * MIB
        flushed = pattern(half, "flushed")
        volume.host.write(0, flushed)
        volume.host.flush()
        copies = []
        for turn in range(5):
            volume.host.write(0, latest := pattern(half, turn))
            copies += [disk.copy()] if turn % 2 == 0 else []
        assert volume.host.read(0, half) == latest
        volume.target.kill()
    for image in (*copies, disk):
        with image.open(read_only=image is not disk) as volume:
            assert volume.host.read(0, 2 * half) == flushed + bytes(half)


def test_past_its_capacity_a_write_fails_and_a_flush_makes_room(disk):
    with disk.open() as volume:
        host, size = volume.host, volume.host.size
        flushed, new = pattern(size, "flushed"), pattern(size, "new")
        host.write(0, flushed)
        host.flush()
        receipt, written = volume.receipt(), 0
        with pytest.raises(NvmeError) as full:
            while written < size:
                host.write(written, new[written : written + SPAN])
                written += SPAN
        assert full.value.status == Status.CAPACITY_EXCEEDED
        assert volume.receipt() == receipt
        with disk.copy().open(read_only=True) as copy:
            assert copy.host.read(0, size) == flushed
        host.flush()
        host.write(written, new[written : written + SPAN], fua=True)
        written += SPAN
    with disk.open() as volume:
        assert volume.host.read(0, size) == new[:written] + flushed[written:]


def test_a_change_of_keys_commits_nothing_in_silence(lab, disk):
    key = lab.key()
    with disk.open() as volume:
        second = volume.target.add_key(key, f"{volume.name}.second")
        volume.write("unflushed")
        for method, params in (("add_key", {"key_name": second}), ("rekey", {})):
            with pytest.raises(RpcError, match="flush"):
                volume.call(method, **params)
        assert disk.copy().holds("flushed", read_only=True)
        volume.host.flush()
        volume.call("add_key", key_name=second)
        volume.call("rekey")
        volume.write("during the rekey")
    disk.key = key
    assert disk.holds("unflushed")
