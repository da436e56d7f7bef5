# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl on the data: import, export, check and salvage."""

import os
import resource

import pytest
from format_support import parity_of
from harness import BLOCK, MIB, contains, flip_bit, pattern
from harness.offline import HEADERS, Exit, Volume, run_mlsctl

DATA = pattern(4 * MIB, "data")


def test_holes_survive_import_and_export(lab):
    volume, plain, copy = Volume(lab, size="1T"), lab.path("plain.img"), lab.path("copy.img")
    pieces = {0: DATA, 5 * MIB + 100: b"odd", 6 * MIB: bytes(MIB), 800 << 30: b"the odd end"}
    with open(plain, "wb") as file:
        for offset, piece in pieces.items():
            os.pwrite(file.fileno(), piece, offset)
    assert volume("import", plain)["data_bytes"] == len(DATA) + 2 * BLOCK
    assert (
        volume("info")["live_bytes"] == volume.export(copy)["data_bytes"] == len(DATA) + 2 * BLOCK
    )
    status = copy.stat()
    assert status.st_size == volume.size and status.st_blocks * 512 < 5 * MIB
    assert status.st_mode & 0o777 == 0o600
    with open(copy, "rb") as file:
        for offset, piece in pieces.items():
            assert os.pread(file.fileno(), len(piece) + 1, offset) == piece + b"\0"


@pytest.mark.parametrize("block_size", [4096, 512])
def test_a_full_volume_goes_through_pipes_twice(lab, block_size):
    volume = Volume(lab, "--block-size", block_size)
    for seed in range(2):
        data = pattern(volume.size, seed)
        volume.fill(data)
        assert run_mlsctl("export", "--key-file", volume.key, volume.image, "-").stdout == data
    assert not contains(volume.image, data[:32]) and volume("check")["sound"]


def test_import_leaves_nothing_of_the_old_content(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    volume.fill(bytes(BLOCK) + b"new")
    content = run_mlsctl("export", "--key-file", volume.key, volume.image, "-").stdout
    assert content == (bytes(BLOCK) + b"new").ljust(volume.size, b"\0")


def test_a_source_that_cannot_be_right_is_refused_before_any_write(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    before = volume.snapshot()
    for source, status, named in [
        (lab.image(64), Exit.USAGE, "mlsctl grow"),
        (volume.image, Exit.USAGE, "own image"),
        ("-", Exit.USAGE, "empty"),
        (lab.dir, Exit.OTHER, "directory"),
        (lab.dir / "absent", Exit.OTHER, "absent"),
    ]:
        assert named in volume("import", "--force", source, status=status)["error"]
    both = volume("import", "-", key="-", input=volume.key.read_bytes(), status=Exit.USAGE)
    assert "standard input" in both["error"] and not volume.changes_since(before)


def test_a_stream_that_is_too_long_is_not_cut_in_silence(lab):
    volume = Volume(lab)
    error = volume("import", "-", input=bytes(volume.size) + b"x", status=Exit.USAGE)["error"]
    assert "larger" in error and "only part" in error


def test_export_destroys_nothing_by_mistake(lab):
    volume, old, link = Volume(lab), lab.path("old.img"), lab.path("link")
    volume.fill(DATA)
    old.write_bytes(b"old")
    link.symlink_to(old)
    volume.export(link, status=Exit.NOT_CONFIRMED)
    for own in volume.image, volume.key:
        volume.export(own, "--force", status=Exit.USAGE)
    files = set(lab.dir.iterdir())
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))}
    assert "too large" in volume.export(link, "--force", status=Exit.OTHER, **full)["error"]
    assert old.read_bytes() == b"old" and set(lab.dir.iterdir()) == files
    volume.export(link, "--force")
    assert link.is_symlink() and old.read_bytes().startswith(DATA)


def test_damaged_data_is_listed_and_the_rest_is_salvaged(lab):
    volume, plain = Volume(lab), lab.path("plain.img")
    empty = volume.snapshot()
    volume.fill(DATA)
    whole = volume.export(lab.path("whole.img"), "--salvage")
    assert whole["lost_ranges"] == [] and not whole["may_be_stale"]
    blocks = volume.changes_since(empty)
    for index in -1, -2, -300:
        flip_bit(volume.image, blocks[index] + 17)

    checked = volume("check", status=Exit.DAMAGED)
    assert not checked["sound"] and checked["damaged_bytes"] == 3 * BLOCK
    assert "--salvage" in volume.export(plain, status=Exit.DAMAGED)["error"] and not plain.exists()
    salvaged = volume.export(plain, "--salvage", status=Exit.DAMAGED)
    assert salvaged["lost_ranges"] == checked["damaged_ranges"] and not salvaged["may_be_stale"]
    expected = bytearray(DATA.ljust(volume.size, b"\0"))
    for lost in salvaged["lost_ranges"]:
        expected[lost["offset"] : lost["offset"] + lost["length"]] = bytes(lost["length"])
    assert salvaged["lost_bytes"] == 3 * BLOCK and plain.read_bytes() == expected


@pytest.mark.parametrize("copy", [0, 1])
def test_one_bad_header_is_damage_but_loses_nothing(lab, copy):
    volume = Volume(lab)
    volume.fill(DATA)
    flip_bit(volume.image, HEADERS[copy] + 2000)
    checked = volume("check", status=Exit.DAMAGED)
    assert checked[f"header_{'ab'[copy]}"] == "damaged" and checked["damaged_ranges"] == []
    assert volume.read(len(DATA)) == DATA
    flip_bit(volume.image, HEADERS[1 - copy] + 2000)
    volume("check", status=Exit.DAMAGED)


def test_no_damaged_block_of_metadata_makes_salvage_wrong_in_silence(lab):
    volume, plain = Volume(lab), lab.path("plain.img")
    empty = volume.snapshot()
    volume.fill(DATA)
    outcomes = set()
    # With its parity, one bad block would cost nothing.
    for place in parity_of(volume.image, volume.key):
        flip_bit(volume.image, place * BLOCK)
    for offset in volume.changes_since(empty)[: -len(DATA) // BLOCK]:
        flip_bit(volume.image, offset + 100)
        plain.unlink(missing_ok=True)
        result = volume.export(plain, "--salvage", status=None)
        if result.get("may_be_stale"):
            assert "OUT OF DATE" in result["error"]
            outcomes.add("stale")
        elif "error" not in result:
            assert plain.open("rb").read(len(DATA)) == DATA
            outcomes.add("whole")
        if "error" in result:
            assert result["exit_status"] == Exit.DAMAGED
            volume("check", status=Exit.DAMAGED)
        flip_bit(volume.image, offset + 100)
    assert outcomes == {"whole", "stale"}
