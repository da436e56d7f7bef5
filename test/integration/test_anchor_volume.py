# SPDX-License-Identifier: BSD-3-Clause
"""Volumes on each built-in anchor, through a target and NVMe/TCP."""

import time

import pytest
from anchor_volumes import SPAN, Disk, Targets, cause
from harness import BLOCK, NvmeError, Status, fio, pattern, wait_until
from harness.servers import ANCHOR_HOMES, Folder


@pytest.fixture(scope="module")
def targets(module_lab):
    return Targets(module_lab)


@pytest.fixture(scope="module", params=ANCHOR_HOMES)
def home(request, module_lab):
    return ANCHOR_HOMES[request.param](module_lab)


@pytest.fixture
def disk(lab, targets, home):
    disk = Disk(lab, targets, anchor=home.anchor())
    disk.commit("first", format="if_blank")
    return disk


def start_flush_that_the_anchor_holds_up(volume, version):
    """Returns the flush once the base has its commit. The anchor must be frozen."""
    anchored = volume.stats()["commit"]["sync_id"]
    volume.write(version)
    flush = volume.host.submit_flush()
    wait_until(lambda: volume.stats()["commit"]["sync_id"] > anchored, "the commit")
    return flush


def test_a_copy_from_before_an_acknowledged_flush_is_refused(disk):
    with disk.open() as volume:
        volume.commit("second")
        older = disk.copy()
        volume.write("third", fua=True)
        newest = disk.copy()
        assert cause(older.refusal()) == ["rollback"]
        assert cause(older.refusal(read_only=True)) == ["rollback"]
        assert newest.holds("third", read_only=True)
        # Neither a refusal nor a read-only open takes the anchor from its owner.
        volume.commit("fourth")
    assert disk.holds("fourth")


def test_the_exit_of_fio_commits_and_anchors_what_it_wrote(lab, disk):
    """fio's plugin closes the volume after the process's exit handlers, OpenSSL's among them."""
    older = disk.copy()
    config = lab.volume_config(disk.image, disk.key, **disk.params)
    job = f"--name=last --filename=mls0 --rw=write --size={SPAN} --buffer_pattern=0x5a"
    lab.run(fio(config, *job.split()))
    assert cause(older.refusal()) == ["rollback"]
    with disk.open() as volume:
        assert volume.host.read(0, SPAN) == b"\x5a" * SPAN


def test_the_earlier_of_two_instances_is_fenced_and_its_copy_is_a_fork(disk):
    with disk.open() as earlier:
        earlier.commit("shared")
        twin = disk.copy()
        with twin.open() as later:
            earlier.write("lost")
            with pytest.raises(NvmeError):
                earlier.host.flush()
            assert earlier.stats()["state"] == "fenced"
            assert "anchor" in earlier.stats()["last_error"]
            with pytest.raises(NvmeError, match="WRITE_PROTECTED"):
                earlier.write("refused")
            assert len(earlier.host.read(0, SPAN)) == SPAN
            later.commit("kept")
    assert cause(disk.refusal()) == ["fork"]
    assert twin.holds("kept")


def test_a_wiped_base_and_a_missing_empty_or_foreign_anchor_are_refused(lab, targets, home, disk):
    other = Disk(lab, targets, anchor=home.anchor())
    other.commit("other", format="if_blank")
    assert "anchor" in disk.blank().refusal(format="if_blank")
    assert "anchor" in disk.refusal(anchor=None)
    assert "empty" in disk.refusal(anchor=home.anchor())
    for accept in (False, True):
        assert "another volume" in disk.refusal(**other.params, accept_rollback=accept)
    assert disk.holds("first")
    assert other.holds("other")
    disk.blank().commit("anew", format="force")
    assert "another volume" in disk.refusal()


def test_a_backup_is_restored_on_purpose(home, disk):
    backup = disk.copy()
    disk.commit("second")
    with backup.open(accept_rollback=True) as volume:
        assert volume.holds("first")
        volume.commit("restored")
    assert cause(disk.refusal()) == ["fork"]
    assert backup.holds("restored")
    replacement = home.anchor()
    assert backup.holds("restored", anchor=replacement, accept_rollback=True)
    assert backup.holds("restored", anchor=replacement)


def test_a_volume_takes_an_anchor_and_moves_to_another(lab, targets, home):
    first, second = Folder(lab).anchor(), home.anchor()
    disk = Disk(lab, targets)
    disk.commit("plain", format="if_blank")
    plain = disk.copy()
    disk.commit("anchored", anchor=first)
    assert "anchor" in disk.refusal()
    assert cause(plain.refusal(anchor=first)) == ["rollback"]
    assert cause(plain.refusal(anchor=second, previous_anchor=first)) == ["rollback"]
    unmoved = disk.copy()
    disk.commit("moved", anchor=second, previous_anchor=first)
    assert "anchor" in unmoved.refusal(anchor=first)
    assert "anchor" in unmoved.refusal(anchor=home.anchor(), previous_anchor=first)
    assert cause(unmoved.refusal(anchor=second)) == ["rollback"]
    assert disk.holds("moved", anchor=second, previous_anchor=first)
    assert "empty" in plain.refusal(anchor=home.anchor(), previous_anchor=home.anchor())
    assert "same anchor" in disk.refusal(anchor=second, previous_anchor=second)
    assert disk.holds("moved", anchor=second)


def test_flushes_fail_while_the_anchor_is_away_and_work_when_it_is_back(home, disk):
    closed = disk.copy()
    with disk.open() as volume:
        with home.down():
            assert "anchor" in closed.refusal()
            volume.write("second")
            for _ in range(2):
                with pytest.raises(NvmeError) as failed:
                    volume.host.flush()
                assert failed.value.status == Status.INTERNAL_ERROR
            assert volume.holds("second")
            assert "anchor" in volume.stats()["last_error"]
        volume.host.flush()
        stats = volume.stats()
        assert stats["state"] == "online"
        assert stats["anchor"]["errors"] > 0
        assert cause(closed.refusal()) == ["rollback"]


@pytest.mark.parametrize("kind", ["tpm2", "etcd"])
def test_a_swap_that_timed_out_and_landed_later_fences_nobody(lab, targets, kind):
    home = ANCHOR_HOMES[kind](lab)
    disk = Disk(lab, targets, anchor=home.anchor(timeout_ms=1000))
    with disk.open(format="if_blank") as volume:
        volume.write("late")
        with home.frozen(), pytest.raises(NvmeError):
            volume.host.flush()
        volume.commit("next")
        assert volume.stats()["state"] == "online"
    assert disk.holds("next")


def test_waiting_flushes_share_an_update_while_reads_and_writes_go_on(lab, targets, home):
    with Disk(lab, targets, anchor=home.anchor(timeout_ms=60000)).open(format="if_blank") as volume:
        volume.commit("first")
        host, updates = volume.host, volume.stats()["anchor"]["updates"]
        with home.frozen():
            flushes = [start_flush_that_the_anchor_holds_up(volume, "second")]
            for i in range(31):
                host.write(SPAN, pattern(BLOCK, i))
                flushes.append(host.submit_flush())
                assert host.read(SPAN, BLOCK) == pattern(BLOCK, i)
            assert all(flush.status is None for flush in flushes)
        for flush in flushes:
            host.wait(flush)
        shared = volume.stats()["anchor"]["updates"]
        assert shared - updates in (2, 3)
        host.flush()
        assert volume.stats()["anchor"]["updates"] == shared


def test_a_crash_between_base_and_anchor_raises_no_alarm(home, disk):
    with disk.open() as volume:
        volume.commit("second")
        with home.frozen():
            start_flush_that_the_anchor_holds_up(volume, "third")
            volume.target.kill()
    assert disk.holds("third")
    disk.commit("fourth")


def test_an_interval_saves_updates_and_bounds_the_rollback(disk):
    with disk.open(anchor_interval_ms=600_000) as volume:
        volume.commit("opening")
        updates = volume.stats()["anchor"]["updates"]
        inside = disk.copy()
        for i in range(10):
            volume.commit(i)
        assert volume.stats()["anchor"]["updates"] == updates
        assert inside.holds("opening", read_only=True)
    assert cause(inside.refusal()) == ["rollback"]

    with disk.open(anchor_interval_ms=300) as volume:
        volume.commit("older")
        older = disk.copy()
        volume.commit("last")
        last = volume.stats()["commit"]["sync_id"]
        wait_until(lambda: volume.stats()["anchor"]["sync_id"] >= last, "the anchor to catch up")
        assert cause(older.refusal()) == ["rollback"]


def test_steady_flushes_cost_one_update_in_each_interval(disk):
    with disk.open(anchor_interval_ms=100) as volume:
        start, before = time.monotonic(), volume.stats()["anchor"]["updates"]
        while time.monotonic() < start + 1:
            writes = [volume.host.submit_write(0, bytes(BLOCK), fua=True) for _ in range(4)]
            volume.host.wait(writes[0])
        updates = volume.stats()["anchor"]["updates"] - before
        assert updates <= (time.monotonic() - start) / 0.1 + 1


def test_a_saved_configuration_keeps_the_anchor_and_its_check(disk):
    with disk.open(accept_rollback=True) as volume:
        (saved,) = [
            call["params"]
            for call in volume.target.rpc.framework_get_config(name="bdev")
            if call["method"] == "bdev_mls_create" and call["params"]["name"] == volume.name
        ]
    assert saved["anchor"] == disk.params["anchor"]
    assert not saved.get("accept_rollback")
