# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl on an open volume, by its name. test/system has open and close, which need a kernel."""

import os
import re
import time

import pytest
from harness import BLOCK, MIB, REPO, flip_bit, pattern
from harness.offline import Exit, Volume, report, run_mlsctl
from harness.tools import mlsctl
from key_support import CHEAP, Terminal
from serve_support import FUA, Served

DATA = pattern(2 * MIB, "served")


@pytest.fixture
def volume(lab):
    return Volume(lab)


@pytest.fixture
def served(volume, monkeypatch):
    served = Served(volume)
    monkeypatch.setenv("MLS_RUN_DIR", served.env["MLS_RUN_DIR"])
    monkeypatch.chdir(volume.lab.dir)
    served.write(0, DATA, FUA)
    return served


def labels(result, field="key_slots"):
    return [slot["name"] for slot in result[field]]


def test_status_and_info_describe_the_volume_until_its_process_dies(volume, served):
    status, info = report("status", "data"), report("info", "/dev/mls/data")
    assert (status["state"], status["used_bytes"]) == ("online", len(DATA))
    assert report("status")["volumes"] == [status]
    assert run_mlsctl("status").stdout.split(b"\n")[1].split()[:2] == [b"data", b"online"]
    run_mlsctl("info", "--receipt", info["receipt"], "--uuid", info["uuid"], "data")
    run_mlsctl("info", "--uuid", "11111111-1111-1111-1111-111111111111", "data", status=Exit.USAGE)
    run_mlsctl("status", "other", status=Exit.NO_VOLUME)

    served.kill()

    assert report("status", "data", status=Exit.OTHER)["state"] == "dead"
    assert "died" in report("check", "data", status=Exit.OTHER)["error"]
    assert info.items() <= volume("info").items()


def test_check_finds_damage_and_status_then_fails(volume, served):
    assert report("check", "data")["sound"]
    before = volume.snapshot()
    served.write(8 * MIB, pattern(BLOCK), FUA)
    flip_bit(volume.image, volume.changes_since(before)[-1])

    result = report("check", "data", status=Exit.DAMAGED)

    assert result["damaged_ranges"] == [{"offset": 8 * MIB, "length": BLOCK}]
    assert report("status", "data", status=Exit.DAMAGED)["damaged_bytes"] == BLOCK


def test_the_metrics_have_the_time_of_the_last_full_scrub(served, lab):
    def scrubbed():
        text = lab.run([REPO / "scripts/mls-metrics", "--open-volumes"])
        return int(
            re.search(r'^mls_scrub_completed_time_seconds{volume="data"} (.*)', text, re.M)[1]
        )

    served.rpc.bdev_mls_scrub(name="data", rate_mib=1)
    served.rpc.bdev_mls_scrub(name="data", stop=True)
    assert scrubbed() == 0
    before = int(time.time()) - 1
    report("check", "data")
    assert before <= scrubbed() <= time.time()


def test_keys_change_while_the_volume_serves(volume, served, lab):
    spare, words = lab.key(), lab.path("words")
    words.write_text("some good words\n")
    old, new = ("--key-file", volume.key), ("--key-file", spare)
    run_mlsctl("add-key", *new, "--new-key-file", spare, "data", status=Exit.KEY)
    report("add-key", *old, "--new-key-file", spare, "data")
    report("add-key", *old, "--new-passphrase-file", words, *CHEAP, "data")
    added = report("add-key", "--passphrase-file", words, "--recovery", "data")
    assert labels(added) == [volume.key.stem, spare.stem, "passphrase", "recovery"]

    run_mlsctl("remove-key", *old, "data", status=Exit.NOT_CONFIRMED)
    run_mlsctl("rekey", *new, "data", status=Exit.KEY)
    report("remove-key", *new, "--old-key-file", volume.key, "data")
    rekeyed = report("rekey", *new, "--cipher", "AEGIS", "data")
    assert labels(rekeyed, "unproven_slots") == ["passphrase", "recovery"]
    assert rekeyed["cipher"] == "aegis"
    report("remove-key", *new, "--key-name", "passphrase", "--force", "data")

    assert served.read(0, len(DATA)) == DATA and served.rpc.keyring_get_keys() == []
    assert served.stats()["written"]["rekey_bytes"] >= len(DATA)
    served.kill()
    volume("info", status=Exit.KEY)
    words.write_text(added["recovery_key"])
    assert labels(report("info", "--passphrase-file", words, volume.image)) == [
        spare.stem,
        "recovery",
    ]


def test_grow_takes_up_a_larger_image(volume, served):
    assert report("grow", "data")["added_bytes"] == 0
    run_mlsctl("grow", "--size", 65 * MIB + 1, "data", status=Exit.USAGE)
    grown = report("grow", "--size", "128M", "data")

    assert grown["size_bytes"] == volume.size + grown["added_bytes"] > volume.size + 32 * MIB
    served.write(grown["size_bytes"] - BLOCK, pattern(BLOCK))
    run_mlsctl("grow", "--size", "96M", "data", status=Exit.USAGE)
    assert os.path.getsize(volume.image) == 128 * MIB


def test_a_member_cannot_lie_on_the_volume_itself(served, lab):
    """In a /sys/block of the test's own, the volume's device is the one under the lab's folder."""
    device, disk = lab.dir.stat().st_dev, lab.dir / "block/nbd99999"
    disk.mkdir(parents=True)
    (disk / "dev").write_text(f"{os.major(device)}:{os.minor(device)}\n")
    script = 'mount --bind "$0" /sys/block && ! "$@" 2>&1'

    command = mlsctl("add-mirror", "data", "second.img")
    assert "itself" in lab.run(["unshare", "-rm", "sh", "-c", script, disk.parent, *command])

    assert not (lab.dir / "second.img").exists()


def test_a_name_is_never_taken_for_a_file_nor_a_file_for_a_name(volume, served, lab):
    key = ("--key-file", volume.key)
    run_mlsctl("format", *key, "--force", "--size", "64M", "data", status=Exit.IN_USE)
    run_mlsctl("erase", "--force", "data", status=Exit.IN_USE)
    run_mlsctl("check", "--anchor", "file:anchor", "data", status=Exit.USAGE)
    assert not (lab.dir / "data").exists()

    other = report("format", *key, "--size", "64M", "./data")
    assert "both" in report("info", "data", status=Exit.USAGE)["error"]
    assert report("info", "./data")["uuid"] == other["uuid"] != served.stats()["uuid"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--key-file k image ../up", "no name"),
        (f"--key-file k image {'n' * 64}", "no name"),
        ("--key-file k --ephemeral image data", "no key"),
        ("--key-file k --force image data", "ephemeral"),
        ("--key-file k --driver scsi image data", "ublk or nbd"),
        ("image data", "--key-file"),
    ],
)
def test_open_names_a_bad_argument(words, cause):
    assert cause in report("open", *words.split(), status=Exit.USAGE)["error"]


@pytest.mark.skipif(os.geteuid() != 0, reason="open needs root")
@pytest.mark.parametrize("offset", [0, 446, 4096, 65536], ids=["xfs", "mbr", "md", "btrfs"])
def test_an_ephemeral_open_spares_what_was_put_over_the_last_one(volume, monkeypatch, offset):
    # With no folder for its record, an open ends after the format, and never reaches the kernel.
    monkeypatch.setenv("MLS_RUN_DIR", str(volume.key))
    scratch = ("open", "--ephemeral", volume.image, "data")
    assert "cannot lock" in report(*scratch, "--force", status=Exit.OTHER)["error"]
    assert "cannot lock" in report(*scratch, status=Exit.OTHER)["error"]
    with open(volume.image, "r+b") as image:
        image.seek(offset)
        image.write(pattern(BLOCK)[:66])
    before = volume.snapshot()

    run_mlsctl(*scratch, status=Exit.NOT_CONFIRMED)

    assert not volume.changes_since(before)


def test_a_terminal_gets_a_progress_bar_and_status_shows_it_too(volume, served, lab):
    served.write(4 * MIB, pattern(30 * MIB), FUA)
    Terminal(lab, "check", "--rate-mib", "1", "data").expect(rb"check \[")
    assert b"scrub [" in run_mlsctl("status").stdout
