# SPDX-License-Identifier: BSD-3-Clause
"""Sizing a base, import into a new volume, and what other tools see on a base."""

import os
import re
import subprocess

import pytest
from format_support import golden
from harness import BLOCK, MIB, changed_blocks, copy_image, flip_bit, pattern
from harness.offline import Exit, Volume, report
from key_support import CHEAP, saved

DATA = pattern(MIB, "moving in")
MARKER_AT = 4 * BLOCK


def system_tool(*command):
    env = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)


def blkid(image):
    lines = system_tool("blkid", "--probe", "--output", "export", image).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def plain_image(lab, mib):
    path = lab.image(mib)
    with open(path, "r+b") as file:
        file.write(DATA)
        file.seek(-3, os.SEEK_END)
        file.write(b"end")
    return path


@pytest.mark.parametrize(
    ("mib", "flags"), [(100, ()), (1024, ("--spare-percent", 50)), (2**17, ())]
)
def test_volume_size_makes_an_image_that_is_just_large_enough(lab, mib, flags):
    key, image = ("--key-file", lab.key(), *flags), lab.path("new.img")
    assert report("format", *key, "--volume-size", f"{mib}M", image)["size_bytes"] >= mib * MIB
    smaller = report("format", *key, "--size", image.stat().st_size - MIB, lab.path("new.img"))
    assert smaller["size_bytes"] < mib * MIB


@pytest.mark.follows("docs/moving-in.md")
def test_the_manuals_commands_move_an_image_in(reader, lab):
    plain_image(lab, 100).rename(lab.dir / "plain.img")
    reader.follow("Moving data in")
    reader.follow("Sizes")
    found = report("info", "--key-file", "disk.key", "disk.img", cwd=lab.dir)
    assert found["live_bytes"] == len(DATA) + BLOCK
    assert report("info", lab.dir / "large.img")["size_bytes"] >= 10 * 1024 * MIB


def test_volume_size_shrinks_nothing_and_has_limits(lab):
    key, large, new = ("--key-file", lab.key()), lab.image(256), lab.path("new.img")
    assert report("format", *key, "--volume-size", "1M", large)["base_bytes"] == 256 * MIB
    for flags, cause in (["1P"], "the limit"), (["0"], "at least"), (["1G", "--size=2G"], "both"):
        error = report("format", *key, "--volume-size", *flags, new, status=Exit.USAGE)["error"]
        assert cause in error and not new.exists()
    assert report("format", *key, "--volume-size", "1", new)["base_bytes"] == 64 * MIB


@pytest.mark.parametrize("blank_mib", [None, 0, 64])
def test_import_makes_a_volume_if_the_image_is_missing_or_blank(lab, blank_mib):
    plain, copy = plain_image(lab, 100), lab.path("copy.img")
    image = lab.path("new.img") if blank_mib is None else lab.image(blank_mib)
    key = "--passphrase-file", saved(lab, "phrase")
    made = report("import", *key, *CHEAP, plain, image)
    assert made["block_size"] == 512 and made["key_slots"][0]["kind"] == "passphrase"
    report("export", *key, image, copy)
    os.truncate(copy, 100 * MIB)
    assert changed_blocks(plain, copy) == []


def test_import_from_a_pipe_needs_a_size_only_for_a_missing_image(lab):
    command, image = ("import", "--key-file", lab.key(), "-"), lab.path("new.img")
    assert "--volume-size" in report(*command, image, input=DATA, status=Exit.USAGE)["error"]
    assert "empty" in report(*command, "--volume-size", "1G", image, status=Exit.USAGE)["error"]
    assert not image.exists()
    made = report(*command, "--volume-size", "1G", "--block-size", 4096, image, input=DATA)
    assert made["size_bytes"] >= 1024 * MIB and made["block_size"] == 4096
    assert report(*command, lab.image(64), input=DATA)["data_bytes"] == len(DATA)


def test_import_formats_nothing_that_may_have_held_data(lab):
    anchor = "--anchor", f"file:{lab.path('anchor')}"
    volume, plain, blank = Volume(lab, *anchor), plain_image(lab, 64), lab.image(64)
    command = "import", "--force", "--key-file", volume.key
    before = copy_image(plain, lab.path("before.img"))
    # The operands are the wrong way round.
    report(*command, volume.image, plain, status=Exit.NO_VOLUME)
    assert changed_blocks(before, plain) == []
    for proof in anchor, ("--receipt", volume("info", *anchor)["receipt"]):
        report(*command, *proof, saved(lab, DATA), blank, status=Exit.ROLLBACK)
    assert not any(blank.read_bytes()[: 2 * MIB])


def test_import_says_how_large_a_base_it_needs(lab):
    volume, plain = Volume(lab), plain_image(lab, 200)
    error = volume("import", plain, status=Exit.USAGE)["error"]
    mib = int(re.search(r"needs a base of (\d+) MiB", error)[1])
    old = volume.snapshot()
    assert volume("grow", "--size", f"{mib - 1}M")["size_bytes"] < 200 * MIB
    copy_image(old, volume.image)
    volume("grow", "--size", f"{mib}M")
    volume("import", plain)
    assert volume.read(len(DATA)) == DATA


@pytest.mark.parametrize("kind", ["qcow2", "vmdk", "vhdx", "vpc", "vdi"])
def test_import_refuses_a_machine_image_with_the_way_out(lab, kind):
    plain, packed, key, image = saved(lab, DATA), lab.path("FILE"), lab.key(), lab.path("new.img")
    lab.run(["qemu-img", "convert", "-f", "raw", "-O", kind, plain, packed])
    packed = packed.rename(lab.dir / "FILE")
    command = "import", "--force", "--volume-size", "8M", "--key-file", key
    report(*command, "-", image, input=packed.read_bytes(), status=Exit.USAGE)
    error = report(*command, packed, image, status=Exit.USAGE)["error"]
    assert not image.exists()
    lab.run(re.search('"(qemu-img .*)"', error)[1].split())
    assert report(*command, lab.dir / "plain.img", image)["data_bytes"] == len(DATA)


def test_blkid_shows_a_volume_as_occupied_and_cryptsetup_leaves_it_alone(lab):
    volume = Volume(lab)
    expected = {"USAGE": "crypto", "LABEL": "bdev_mls", "UUID": volume("info")["uuid"]}
    assert blkid(volume.image).items() >= expected.items() and blkid(volume.image)["TYPE"]
    before = volume.snapshot()
    for action in "isLuks", "luksDump", "repair":
        command = "cryptsetup", "--batch-mode", "--disable-locks", action, volume.image
        assert system_tool(*command).returncode != 0
    assert not volume.changes_since(before)


def test_a_writable_open_restores_the_marker_on_which_nothing_depends(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    flip_bit(volume.image, MARKER_AT)
    assert volume("check")["sound"] and volume.read(len(DATA)) == DATA and not blkid(volume.image)
    volume("grow")
    assert blkid(volume.image)["LABEL"] == "bdev_mls"

    old = golden(lab, "clean")
    assert not blkid(old.image)
    report("grow", *old.arguments())
    assert blkid(old.image)["UUID"] == old.manifest["uuid"]


def test_format_wipes_the_signatures_of_what_was_there(lab):
    image, key = lab.image(64), lab.key()
    with open(image, "r+b") as file:
        # Of swap with pages of 64 KiB, and of a FastTrak RAID member, 63 sectors from the end.
        for offset, magic in (
            (65526, b"SWAP-SPACE"),
            (64 * MIB - 63 * 512, b"Promise Technology, Inc."),
        ):
            file.seek(offset)
            file.write(magic)
    assert blkid(image)["USAGE"] == "raid"
    report("format", "--force", "--key-file", key, image)
    found = system_tool("wipefs", "--noheadings", "--output", "LABEL", image).stdout
    assert found.splitlines() == ["bdev_mls"] and report("check", "--key-file", key, image)["sound"]
