# SPDX-License-Identifier: BSD-3-Clause
"""Parity, the spare header, floors and migration, as mlsctl and the decoder each see them."""

import filecmp
import os
import struct

import pytest
from format_support import decoder, golden, holds_its_contents
from harness import BLOCK, KIB, copy_image
from harness.offline import Exit, report

SPARE, JOURNAL_FLOOR = 128, 64


def put(image, offset, data):
    """Returns what was there."""
    with open(image, "r+b", buffering=0) as file:
        before = os.pread(file.fileno(), len(data), offset)
        os.pwrite(file.fileno(), data, offset)
    return before


def add_key(lab, sample):
    report("add-key", "--new-key-file", lab.key(), *sample.arguments())


@pytest.mark.parametrize("name", ["tables", "merging", "nodes"])
def test_version_1_is_read_unchanged_and_gains_parity_when_written(lab, name):
    sample = golden(lab, name)
    original = copy_image(sample.image, lab.path("original.img"))
    before = report("info", *sample.arguments())
    assert before["format_version"] == 1 and not before["parity_guaranteed"]
    assert "wal" in before["parity_lacking"] and before["unprotected_bytes"] > 0
    sample.check()
    assert holds_its_contents(lab, sample)
    assert filecmp.cmp(sample.image, original, shallow=False)

    add_key(lab, sample)
    after = report("info", *sample.arguments())
    assert (after["format_version"], after["size_bytes"]) == (2, before["size_bytes"])
    assert not after["parity_guaranteed"]
    assert (after["parity_lacking"], after["unprotected_bytes"]) == ([], 0)
    assert all(log.ring for log in sample.decoded().logs if log.extents)
    assert holds_its_contents(lab, sample)

    report("grow", "--size", "1G", *sample.arguments())
    assert report("info", *sample.arguments())["parity_guaranteed"]


@pytest.mark.parametrize("name", ["v2_nodes", "v2_migrated"])
def test_64_kib_over_the_start_of_any_log_cost_nothing(lab, name):
    sample = golden(lab, name)
    logs = [log for log in sample.decoded().logs if log.places()]
    assert logs
    for log in logs:
        offset = log.places()[0] * BLOCK + 1000
        sound = put(sample.image, offset, os.urandom(64 * KIB))
        checked = report("check", *sample.arguments(), status=Exit.DAMAGED)
        assert checked["bad_metadata_blocks"] > 0 and checked["damaged_bytes"] == 0
        assert holds_its_contents(lab, sample)
        put(sample.image, offset, sound)


def test_the_spare_header_stands_in_for_both_others(lab):
    sample = golden(lab, "v2_clean")
    header = put(sample.image, 0, bytes(BLOCK))
    put(sample.image, 256 * BLOCK, bytes(BLOCK))
    assert put(sample.image, SPARE * BLOCK, header) == bytes(BLOCK)
    assert holds_its_contents(lab, sample)
    assert report("info", sample.image)["uuid"] == sample.manifest["uuid"]


def test_erase_leaves_no_slot_in_the_spare_header(lab):
    sample = golden(lab, "v2_clean")
    put(sample.image, SPARE * BLOCK, sample.image.read_bytes()[:BLOCK])
    assert report("erase", "--force", sample.image)["erased"]
    assert not any(put(sample.image, SPARE * BLOCK + 1280, bytes(16 * 144)))


def test_a_format_leaves_no_spare_header_of_the_volume_before(lab):
    sample = golden(lab, "v2_clean")
    put(sample.image, SPARE * BLOCK, sample.image.read_bytes()[:BLOCK])
    report("format", "--force", "--key-file", lab.key(), sample.image)
    assert not any(put(sample.image, SPARE * BLOCK, bytes(BLOCK)))


def test_a_journal_that_ends_below_an_authentic_floor_is_refused(lab):
    sample = golden(lab, "v2_clean")
    volume = sample.decoded()
    volume_key = volume.header.volume_key(bytes.fromhex(sample.keys[0].read_text()))
    key = decoder.basics.derive(volume.header.uuid, volume_key, "floor")

    def set_floor(sync_id, key):
        floor = struct.pack("<16sQ", volume.mark.epoch, sync_id)
        put(sample.image, JOURNAL_FLOOR * BLOCK, floor + decoder.basics.blake3(floor, key))

    for sync_id, signer in (volume.mark.sync_id, key), (volume.mark.sync_id + 1, bytes(32)):
        set_floor(sync_id, signer)
        assert holds_its_contents(lab, sample)
    set_floor(volume.mark.sync_id + 1, key)
    assert "old copy" in report("info", *sample.arguments(), status=Exit.DAMAGED)["error"]
    with pytest.raises(decoder.Refused, match="below a floor"):
        sample.decoded()


def test_a_change_of_header_whose_only_copy_is_lost_is_passed_over(lab):
    sample = golden(lab, "v2_clean")
    old_header = sample.image.read_bytes()[:BLOCK]
    add_key(lab, sample)
    volume = sample.decoded()
    # Back to the moment after the switch, a snapshot of one block; and then copy A is lost.
    area = volume.header.area_blocks
    for start in volume.header.journal_copies:
        for first in start, start + area:
            with open(sample.image, "rb") as file:
                (sync_id,) = struct.unpack("<Q", os.pread(file.fileno(), 8, first * BLOCK + 16))
            if sync_id == volume.commits[0].sync_id:
                put(sample.image, (first + 1) * BLOCK, bytes((area - 1) * BLOCK))
    assert sample.decoded().mark.sync_id == volume.commits[0].sync_id
    put(sample.image, 256 * BLOCK, old_header)
    put(sample.image, 0, bytes(BLOCK))
    before = sample.decoded()
    assert before.header.key_names == sample.manifest["keys"]
    assert report("info", *sample.arguments())["sync_id"] == before.mark.sync_id
    assert holds_its_contents(lab, sample)
