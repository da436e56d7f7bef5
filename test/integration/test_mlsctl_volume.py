# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl on the volume as a whole: format, info, keys, growth, anchors and the lock."""

import os
import uuid

import pytest
from harness import BLOCK, MIB, RpcError, copy_image, flip_bit, mlsctl, pattern, wait_until
from harness.offline import HEADERS, Exit, Volume, report, run_mlsctl

DATA = pattern(8 * MIB, "mlsctl")


@pytest.fixture
def volume(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    return volume


def labels(volume):
    return [slot["name"] for slot in report("info", volume.image)["key_slots"]]


def test_info_needs_no_key_for_what_format_was_told(lab):
    name = str(uuid.uuid4())
    flags = "--block-size", 512, "--spare-percent", 25, "--uuid", name.upper(), "--key-name", "ops"
    volume = Volume(lab, *flags, size="1 GiB")
    public = report("info", volume.image)
    assert (public["uuid"], public["block_size"], public["spare_percent"]) == (name, 512, 25)
    assert public["size_bytes"] == volume.size < 768 * MIB and public["image_bytes"] == 1024 * MIB
    assert labels(volume) == ["ops"] and not public["authenticated"] and "receipt" not in public
    private = volume("info", "--uuid", name)
    assert private.items() >= {**public, "authenticated": True, "live_bytes": 0}.items()
    assert "uuid" in volume("info", "--uuid", uuid.uuid4(), status=Exit.USAGE)["error"].lower()
    assert f"{name}\n" in run_mlsctl("info", volume.image).stdout.decode()


@pytest.mark.parametrize("offset", [0, MIB - 1, 64 * MIB - 1])
def test_format_keeps_foreign_data_unless_forced(lab, offset):
    image, key = lab.image(64), lab.key()
    flip_bit(image, offset)
    assert "blank" in report("format", "--key-file", key, image, status=Exit.NOT_CONFIRMED)["error"]
    assert image.read_bytes().count(0) == 64 * MIB - 1
    assert "format" in report("info", image, status=Exit.NO_VOLUME)["error"]
    assert "format" in report("check", "--key-file", key, image, status=Exit.NO_VOLUME)["error"]
    report("erase", "--force", image, status=Exit.NO_VOLUME)
    report("format", "--key-file", key, "--force", image)
    assert report("check", "--key-file", key, image)["sound"]


def test_format_refuses_a_small_image(lab):
    error = report("format", "--key-file", lab.key(), lab.image(32), status=Exit.USAGE)["error"]
    assert "at least" in error and "64" in error


def test_readers_and_refused_commands_leave_the_image_as_it_was(lab, volume):
    spare = lab.key()
    volume("add-key", "--new-key-file", spare)
    before = volume.snapshot()
    volume("info")
    volume("check")
    assert volume.read(len(DATA)) == DATA
    for command in (
        ["format", "--size", "1G"],
        ["erase"],
        ["import", spare],
        ["remove-key"],
        ["remove-key", "--key-name", spare.stem],
    ):
        assert "--force" in volume(*command, status=Exit.NOT_CONFIRMED)["error"]
    volume("erase", "--force", key=lab.key(), status=Exit.KEY)
    assert volume.image.stat().st_size == 64 * MIB and not volume.changes_since(before)


def test_keys_come_and_go(lab, volume):
    spares = [lab.key() for _ in range(15)]
    for key in spares:
        volume("add-key", "--new-key-file", key)
    assert labels(volume) == [key.stem for key in [volume.key, *spares]]
    assert "slot" in volume("add-key", "--new-key-file", lab.key(), status=Exit.KEY)["error"]
    volume("remove-key", "--old-key-file", spares[0])
    volume("remove-key", "--force", "--key-name", spares[1].stem)
    volume("remove-key", "--force")
    for key in volume.key, *spares[:2]:
        volume("info", key=key, status=Exit.KEY)
    volume.key = spares[2]
    volume("add-key", "--new-key-file", spares[3], status=Exit.KEY)
    assert "nobody" in volume("remove-key", "--key-name", "nobody", status=Exit.KEY)["error"]
    assert volume.read(len(DATA), key=spares[-1]) == DATA and volume("check")["sound"]


def test_the_last_key_stays(volume):
    assert "last" in volume("remove-key", status=Exit.KEY)["error"]
    assert labels(volume) == [volume.key.stem]


def test_rekey_needs_every_key_and_rewrites_all_data(lab, volume):
    spare = lab.key()
    volume("add-key", "--new-key-file", spare, "--key-name", "the spare")
    assert "the spare" in volume("rekey", status=Exit.KEY)["error"]
    before = volume.snapshot()
    volume("rekey", "--key-file", spare)
    assert len(volume.changes_since(before)) > len(DATA) // BLOCK
    assert not volume("info")["rekey_unfinished"]
    assert volume.read(len(DATA), key=spare) == DATA and volume("check")["sound"]


def test_a_killed_rekey_loses_nothing_and_gives_way_to_the_next(lab, volume):
    header = volume.image.open("rb", buffering=0)
    before = os.pread(header.fileno(), BLOCK, HEADERS[1])
    slow = lab.start(mlsctl("rekey", "--key-file", volume.key, "--rate-mib", 1, volume.image))
    wait_until(lambda: os.pread(header.fileno(), BLOCK, HEADERS[1]) != before, "the new header")
    slow.kill()
    assert volume("info")["rekey_unfinished"] and volume.read(len(DATA)) == DATA
    volume("rekey")
    assert not volume("info")["rekey_unfinished"]
    assert volume.read(len(DATA)) == DATA and volume("check")["sound"]


def test_grow_takes_up_the_image_and_shrinks_nothing(volume):
    assert volume("grow")["added_bytes"] == 0
    grown = volume("grow", "--size", "256M")
    assert grown["size_bytes"] == volume.size + grown["added_bytes"] > 192 * MIB
    assert "shrinks" in volume("grow", "--size", "128M", status=Exit.USAGE)["error"]
    os.truncate(volume.image, 1024 * MIB)
    assert volume("info")["size_bytes"] == grown["size_bytes"]
    assert volume("grow")["size_bytes"] > 768 * MIB
    assert volume.read(len(DATA)) == DATA and volume("check")["sound"]


def test_a_volume_grows_31_times(volume):
    for step in range(1, 32):
        assert volume("grow", "--size", f"{64 + 64 * step}M")["added_bytes"] > 0
    assert "31" in volume("grow", "--size", "4G", status=Exit.USAGE)["error"]
    assert volume.read(len(DATA)) == DATA and volume("check")["sound"]


def test_erase_leaves_no_slot_even_in_a_damaged_header(lab, volume):
    flip_bit(volume.image, HEADERS[1] + BLOCK - 1)
    before = volume.snapshot()
    assert report("erase", "--force", volume.image)["erased"]
    assert volume.changes_since(before) == list(HEADERS)
    volume("check", status=Exit.KEY)


def test_a_receipt_tells_rollback_from_fork(volume):
    old = volume.snapshot()
    receipt = volume.fill(b"newer")["receipt"]
    volume("check", "--receipt", receipt)
    copy_image(old, volume.image)
    assert "rollback" in volume("check", "--receipt", receipt, status=Exit.ROLLBACK)["error"]
    for _ in range(3):
        volume.fill(b"another way")
    assert "fork" in volume("check", "--receipt", receipt, status=Exit.ROLLBACK)["error"]


def test_an_anchor_refuses_an_old_image_unless_that_is_accepted(lab):
    anchor = "--anchor", f"file:{lab.path('anchor')}"
    volume = Volume(lab, *anchor)
    assert volume("info", *anchor)["anchored"]
    assert "anchor" in volume("info", status=Exit.ROLLBACK)["error"]
    second = "format", "--key-file", volume.key, *anchor, lab.image(64)
    assert "anchor" in report(*second, status=Exit.ROLLBACK)["error"]
    old = volume.snapshot()
    newer = "--receipt", volume.fill(b"newer", *anchor)["receipt"]
    copy_image(old, volume.image)
    assert "rollback" in volume("check", *anchor, status=Exit.ROLLBACK)["error"]
    volume("check", *anchor, "--accept-rollback")
    volume("check", *anchor, "--accept-rollback", *newer, status=Exit.ROLLBACK)
    volume("check", *anchor, status=Exit.ROLLBACK)
    volume.fill(b"restored", *anchor, "--accept-rollback")
    assert volume.read(8, *anchor) == b"restored"


def test_mlsctl_and_a_target_take_turns(lab, volume):
    target = lab.target()
    host = target.serve(volume.image, volume.key)
    assert host.read(0, len(DATA)) == DATA
    host.write(0, pattern(MIB, "target"))
    for command in ["check"], ["format", "--force"], ["erase", "--force"], ["rekey"]:
        assert "in use" in volume(*command, status=Exit.IN_USE)["error"]
    Volume(lab).export(volume.image, "--force", status=Exit.IN_USE)
    target.rpc.bdev_mls_delete(name="mls0")
    assert volume.read(MIB) == pattern(MIB, "target")

    # An import from a pipe that stays open holds the image for as long as the test likes.
    fifo = lab.path("fifo")
    os.mkfifo(fifo)
    lab.start(mlsctl("import", "--force", "--key-file", volume.key, fifo, volume.image))
    with open(fifo, "wb") as pipe:
        pipe.write(bytes(2 * MIB))
        with pytest.raises(RpcError, match="in use"):
            target.create("mls0_base", volume.key)
