# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl on the members of a mirror, closed and open."""

import os
from pathlib import Path
from typing import Any

import pytest
from format_support import decoder
from harness import BLOCK, MIB, Lab, changed_blocks, copy_image, pattern
from harness.manual import Reader
from harness.offline import Exit, Volume, report, run_mlsctl
from key_support import CHEAP
from mirror_support import spoil
from serve_support import FUA, Served

DATA = pattern(2 * MIB, "old")
NEW = pattern(2 * MIB, "new")


class Mirror(Volume):
    """Two members with DATA. `both` are the flags that add the second."""

    def __init__(self, lab: Lab) -> None:
        self.second = lab.path("second.img")
        self.both = ("--mirror", self.second)
        super().__init__(lab, *self.both)
        self.fill(DATA, *self.both)

    def alone(self, image: Path) -> bytes:
        plain = self.lab.path("plain.img")
        done = run_mlsctl("export", "--key-file", self.key, image, plain)
        assert b"one member of a mirror" in done.stderr
        with open(plain, "rb") as file:
            return file.read(len(DATA))


def states(result: dict[str, Any]) -> list[str]:
    return [member["state"] for member in result["members"]]


def wipe(image: Path) -> None:
    size = image.stat().st_size
    os.truncate(image, 0)
    os.truncate(image, size)


def test_each_member_reads_alone_and_is_written_alone_only_if_asked(lab: Lab) -> None:
    mirror = Mirror(lab)
    before = mirror.snapshot()

    assert mirror.alone(mirror.image) == mirror.alone(mirror.second) == DATA
    assert "--allow-degraded" in mirror("rekey", status=Exit.OTHER)["error"]

    assert mirror.changes_since(before) == []
    names = [os.fsencode(image.resolve()) for image in (mirror.image, mirror.second)]
    decoded = decoder.Volume(mirror.second, mirror.key)
    assert decoded.members == [(name, "current", True) for name in names]
    assert b"".join(data for _, data in decoded.blocks()) == DATA
    assert states(mirror.fill(NEW, "--allow-degraded")) == ["current", "missing"]
    assert [member.state for member in decoder.Volume(mirror.image, mirror.key).members] == [
        "current",
        "behind",
    ]


@pytest.mark.parametrize("fate", ["rolled back", "wiped", "swapped"])
def test_check_names_a_member_that_is_behind_and_a_write_heals_it(lab: Lab, fate: str) -> None:
    mirror = Mirror(lab)
    old = Volume(lab).image if fate == "swapped" else mirror.snapshot()
    mirror.fill(NEW, *mirror.both)
    copy_image(old, mirror.image)
    if fate == "wiped":
        wipe(mirror.image)

    assert states(mirror("check", *mirror.both, status=Exit.DAMAGED)) == ["stale", "current"]
    assert mirror.read(len(NEW), *mirror.both) == NEW
    assert states(mirror("grow", "--size", "80M", *mirror.both)) == ["current", "current"]

    assert mirror.alone(mirror.image) == NEW
    assert mirror("check", *mirror.both)["sound"]


def test_two_damaged_members_give_all_the_data(lab: Lab) -> None:
    mirror = Mirror(lab)
    spoil(mirror.image, 0)
    spoil(mirror.second, 1)

    result = mirror("check", *mirror.both, status=Exit.DAMAGED)

    assert result["damaged_bytes"] == 0
    assert all(member["bad_blocks"] >= len(DATA) // BLOCK // 2 for member in result["members"])
    assert mirror.read(len(DATA), *mirror.both) == DATA
    assert mirror.read(len(DATA), "--salvage", *mirror.both) == DATA


def test_a_passphrase_opens_a_mirror_whose_first_member_is_wiped_or_gone(lab: Lab) -> None:
    first, second, phrase = lab.path("a.img"), lab.path("b.img"), lab.key(b"a passphrase\n")
    flags = ("--passphrase-file", phrase, "--mirror", second, first)
    report("format", "--size", "64M", *CHEAP, *flags)

    wipe(first)
    assert states(report("info", *flags)) == ["stale", "current"]
    first.unlink()
    assert str(first) in report("info", *flags, status=Exit.OTHER)["error"]
    assert states(report("info", "--allow-degraded", *flags)) == ["missing", "current"]


def test_a_fork_is_refused_and_the_way_out_works(lab: Lab) -> None:
    mirror = Mirror(lab)
    mirror.fill(NEW, "--allow-degraded")
    keyed = ("--key-file", mirror.key, "--allow-degraded")
    report("import", "--force", *keyed, "-", mirror.second, input=DATA[::-1])

    assert "fork" in mirror("check", *mirror.both, status=Exit.ROLLBACK)["error"]
    report("add-mirror", *keyed, mirror.image, mirror.second, status=Exit.ROLLBACK)
    report("add-mirror", "--force", *keyed, mirror.image, mirror.second)

    assert mirror.alone(mirror.second) == NEW


def test_no_command_overwrites_a_file_that_is_no_member(lab: Lab) -> None:
    mirror, stranger = Mirror(lab), lab.image(mib=64)
    with open(stranger, "r+b") as file:
        file.write(NEW)
    before = copy_image(stranger, lab.path("before.img"))
    keyed, third = ("--key-file", mirror.key), ("--mirror", stranger)

    assert "cannot be used" in mirror("rekey", *third, status=Exit.OTHER)["error"]
    assert "not blank" in mirror("rekey", *mirror.both, *third, status=Exit.OTHER)["error"]
    report("add-mirror", *keyed, *mirror.both, mirror.image, stranger, status=Exit.OTHER)
    new = lab.path("new.img")
    report("format", *keyed, "--size", "64M", *third, new, status=Exit.NOT_CONFIRMED)
    report("import", *keyed, "--force", *third, "-", lab.image(64), status=Exit.NO_VOLUME)
    mirror.export(mirror.second, "--force", *mirror.both, status=Exit.USAGE)

    assert changed_blocks(before, stranger) == [] and not new.exists()
    assert "same" in mirror("check", "--mirror", mirror.image, status=Exit.USAGE)["error"]
    assert "at most" in mirror("check", *mirror.both * 4, status=Exit.USAGE)["error"]


def test_keys_change_on_every_member_and_erase_takes_them_all(lab: Lab) -> None:
    mirror, new = Mirror(lab), lab.key()
    mirror("add-key", "--new-key-file", new, *mirror.both)
    old, mirror.key = mirror.key, new
    mirror("remove-key", "--old-key-file", old, *mirror.both)
    mirror("rekey", *mirror.both)

    assert mirror.alone(mirror.second) == DATA
    report("info", "--key-file", old, mirror.second, status=Exit.KEY)
    mirror("erase", "--force", *mirror.both)
    for image in mirror.image, mirror.second:
        report("info", "--key-file", new, image, status=Exit.KEY)


def test_an_open_volume_gets_a_member_grows_and_moves(
    lab: Lab, monkeypatch: pytest.MonkeyPatch
) -> None:
    volume, second = Volume(lab), lab.path("second.img")
    served = Served(volume)
    monkeypatch.setenv("MLS_RUN_DIR", served.env["MLS_RUN_DIR"])
    served.write(0, DATA, FUA)
    assert "member" in report("add-mirror", "data", volume.image, status=None)["error"]

    assert states(report("add-mirror", "data", second)) == ["current", "current"]

    served.rpc.bdev_aio_delete(name=str(second))
    assert report("status", "data", status=Exit.DAMAGED)["degraded"]
    assert states(report("add-mirror", "data", second)) == ["current", "current"]
    assert report("grow", "--size", "80M", "data")["added_bytes"] > 0
    report("remove-mirror", "data", lab.path("none.img"), status=Exit.USAGE)
    report("remove-mirror", "data", volume.image)
    volume.image.unlink()
    assert report("status", "data")["image"] == str(second)
    assert served.read(0, len(DATA)) == DATA and report("check", "data")["sound"]


@pytest.mark.follows("docs/mirrors.md", "With mlsctl")
def test_the_manual_replaces_a_lost_disk(reader: Reader, lab: Lab) -> None:
    lab.key().rename(lab.dir / "disk.key")
    reader.follow("With mlsctl")
    (lab.dir / "b.img").unlink()

    reader.follow("With mlsctl")

    result = report("check", "--key-file", "disk.key", "--mirror", "c.img", "a.img", cwd=lab.dir)
    assert states(result) == ["current", "current"]
