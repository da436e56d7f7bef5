# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl on volumes with more damage than their parity covers, in both format versions."""

import pytest
from format_support import decoder, parity_of
from harness import BLOCK, MIB, flip_bit, pattern
from harness.offline import Exit, Volume, report, run_mlsctl
from test_format_golden import golden

# The records of 36 bytes that lie in one block of a log, in whole or in part.
BLOCK_RECORDS = 115


def blocks_in(ranges):
    return {
        offset // BLOCK
        for entry in ranges
        for offset in range(entry["offset"], entry["offset"] + entry["length"], BLOCK)
    }


def destroy_first_block(image, key, buckets):
    """Of the longest log in those buckets. No parity is left to rebuild it."""
    logs = [log for log in decoder.Volume(image, key).logs if log.bucket in buckets]
    for place in [*parity_of(image, key), max(logs, key=lambda log: log.length).places()[0]]:
        flip_bit(image, place * BLOCK + 9)


def assert_true_and_small(result, truth, plain):
    """`truth` maps each block that held data to that data."""
    lost, stale = blocks_in(result["lost_ranges"]), blocks_in(result["stale_ranges"])
    wrong = set()
    with open(plain, "rb") as file:
        for number, data in truth.items():
            file.seek(number * BLOCK)
            if file.read(BLOCK) != data:
                wrong.add(number)
    assert 0 < len(wrong) <= BLOCK_RECORDS and wrong <= lost | stale
    assert len(wrong) * BLOCK <= result["lost_at_most_bytes"]
    assert result["stale_bytes"] == len(stale) * BLOCK and result["may_be_stale"] == bool(stale)
    assert result["lost_bytes"] == (None if stale else len(lost) * BLOCK)


def test_a_lost_first_block_of_the_wal_costs_only_its_records(lab):
    volume, plain, data = Volume(lab, size="256M"), lab.path("plain.img"), pattern(16 * MIB)
    volume.fill(data)
    destroy_first_block(volume.image, volume.key, [decoder.volume.WAL])
    assert "--salvage" in volume.export(plain, status=Exit.DAMAGED)["error"]
    before = volume.snapshot()

    result = volume.export(plain, "--salvage", status=Exit.DAMAGED)
    truth = {at // BLOCK: data[at : at + BLOCK] for at in range(0, len(data), BLOCK)}
    assert_true_and_small(result, truth, plain)
    assert result["damaged"] == ["wal"] and "OUT OF DATE" in result["error"]
    assert result["lost_at_most_bytes"] <= BLOCK_RECORDS * BLOCK
    assert not volume.changes_since(before)

    arguments = "--salvage", "--force", "--key-file", volume.key, volume.image, plain
    text = run_mlsctl("export", *arguments, status=Exit.DAMAGED).stdout.decode()
    assert ["lost:", "unknown"] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    "name, part, buckets",
    [("nodes", "wal", [decoder.volume.WAL]), ("tables", "index", range(256, 512))],
)
def test_a_version_1_image_is_salvaged_and_says_that_it_lacks_parity(lab, name, part, buckets):
    sample, plain = golden(lab, name), lab.path("plain.img")
    info = report("info", *sample.arguments())
    assert info["format_version"] == 1 and not info["parity_guaranteed"]
    assert part in info["parity_lacking"] and info["unprotected_bytes"] > 0

    truth = dict(sample.decoded().blocks())
    destroy_first_block(sample.image, sample.keys[0], buckets)
    result = report("export", "--salvage", *sample.arguments(), plain, status=Exit.DAMAGED)
    assert_true_and_small(result, truth, plain)
    assert result["damaged"] == [part]


def test_a_new_volume_lacks_no_parity(lab):
    volume = Volume(lab)
    volume.fill(pattern(4 * MIB))
    info = volume("info")
    assert info["parity_guaranteed"] and not info["parity_lacking"]
    assert info["unprotected_bytes"] == 0
