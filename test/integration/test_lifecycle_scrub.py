# SPDX-License-Identifier: BSD-3-Clause
"""Scrub in a running target: what it finds, what it mends, and how hosts heal the rest."""

import pytest
from harness import BLOCK, MIB, NvmeError, flip_bit, pattern, wait_until
from harness.offline import HEADERS, Volume, report

DATA = pattern(8 * MIB, "scrub")


def scrub(target):
    """Runs a scrub to its end, and returns the stats."""
    before = target.stats()["scrub"]["completed"]
    target.rpc.bdev_mls_scrub(name="mls0")
    wait_until(lambda: target.stats()["scrub"]["completed"] > before, "the scrub")
    return target.stats()


def test_a_scrub_shows_progress_and_can_be_stopped_or_sped_up(lab):
    volume, target = Volume(lab), lab.target()
    volume.fill(DATA * 5)
    target.serve(volume.image, volume.key)
    target.rpc.bdev_mls_scrub(name="mls0", rate_mib=1)
    wait_until(lambda: target.stats()["scrub"]["position_bytes"] > 0, "some progress")
    target.rpc.bdev_mls_scrub(name="mls0", stop=True)
    wait_until(lambda: not target.stats()["scrub"]["running"], "the stop")
    stopped = target.stats()["scrub"]
    assert stopped["completed"] == 0 and 0 < stopped["checked_bytes"] < 5 * len(DATA)

    target.rpc.bdev_mls_scrub(name="mls0", rate_mib=1)
    stats = scrub(target)
    assert stats["scrub"]["checked_bytes"] >= 5 * len(DATA) and stats["damaged_ranges"] == []
    assert not any(stats["failed"].values()) and stats["scrub"]["bad_metadata_blocks"] == 0


def test_damaged_blocks_are_listed_until_they_are_written_or_unmapped(lab):
    volume, target = Volume(lab, "--block-size", 512), lab.target()
    empty = volume.snapshot()
    volume.fill(DATA)
    blocks = volume.changes_since(empty)
    for index in -100, -1000:
        flip_bit(volume.image, blocks[index])
    host = target.serve(volume.image, volume.key)
    ranges = scrub(target)["damaged_ranges"]
    assert [entry["length"] for entry in ranges] == [BLOCK, BLOCK]
    first, second = (entry["offset"] for entry in ranges)
    assert host.read(0, first) == DATA[:first]
    with pytest.raises(NvmeError):
        host.write(first, bytes(512))
    with pytest.raises(NvmeError):
        host.read(first + 512, 512)

    host.write(first, DATA[first : first + BLOCK])
    host.deallocate(second, BLOCK)
    assert host.read(0, len(DATA)) == DATA[:second] + bytes(BLOCK) + DATA[second + BLOCK :]
    assert scrub(target)["damaged_ranges"] == []
    target.stop()
    assert volume("check")["sound"]


def test_a_scrub_mends_either_copy_of_header_and_journal(lab):
    volume, target = Volume(lab), lab.target()
    host = target.serve(volume.image, volume.key)
    mended = []
    # The commit of one block writes both copies of the journal and, last, the data.
    for case in range(4):
        before = volume.snapshot()
        host.write(case * BLOCK, DATA[:BLOCK], fua=True)
        places = [*HEADERS, *volume.changes_since(before)[:-1]]
        flip_bit(volume.image, places[case] + 2000)
        mended.append(scrub(target)["scrub"]["bad_metadata_blocks"])
        copy = "--key-file", volume.key, volume.snapshot()
        assert report("check", *copy)["sound"]
    assert mended == [1] * 4
    assert host.read(0, 4 * BLOCK) == DATA[:BLOCK] * 4
