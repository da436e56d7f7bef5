# SPDX-License-Identifier: BSD-3-Clause
"""The placement parameter, and defragmentation through the RPC and mlsctl."""

import random
from collections.abc import Callable

import pytest
from harness import BLOCK, MIB, Lab, Target, flip_bit, pattern, wait_until
from harness.offline import Exit, Volume, report
from module_support import add_malloc, refusal, saved_creates
from serve_support import Served

DATA = pattern(4 * MIB, "placement")
LONG = 32 * BLOCK
GAPS, SEGMENTS = 1, 2
CLEAN, STOPPED = 3, 5


def scatter(write: Callable[[int, bytes], object]) -> None:
    offsets = list(range(0, len(DATA), BLOCK))
    random.Random(1).shuffle(offsets)
    for at in offsets:
        write(at, DATA[at : at + BLOCK])


def scattered(lab: Lab, **params: object) -> tuple[Volume, Target]:
    volume, target = Volume(lab), lab.target()
    host = target.serve(volume.image, volume.key, **params)
    scatter(host.write)
    host.flush()
    return volume, target


def blocks_per_request(target: Target) -> float:
    """Reads all the data in order."""

    def requests() -> int:
        return int(target.rpc.bdev_get_iostat(name="mls0_base")["bdevs"][0]["num_read_ops"])

    host, before = target.export_of().connect(), requests()
    assert b"".join(host.read(at, LONG) for at in range(0, len(DATA), LONG)) == DATA
    return len(DATA) / BLOCK / (requests() - before)


def test_the_placement_is_checked_shown_and_saved(lab: Lab) -> None:
    target, key = lab.target(), lab.key()
    base = add_malloc(target)
    assert "placement" in refusal(target.create, base, key, placement="anywhere")
    assert "cleaner" in refusal(target.create, base, key, placement="segments", cleaner=False)

    for given, policy in ("auto", GAPS), ("Gaps", GAPS), ("segments", SEGMENTS):
        target.create(base, key, format="if_blank", placement=given)
        assert target.stats()["placement"]["policy"] == policy
        config = {"subsystems": [{"config": target.rpc.framework_get_config(name="bdev")}]}
        assert saved_creates(config)["mls0"].get("placement", "auto") == given.lower()
        target.rpc.bdev_mls_delete(name="mls0")

    target.create(base, key, read_only=True)
    assert "read-only" in refusal(target.rpc.bdev_mls_defrag, name="mls0")


def test_defrag_shows_progress_can_be_stopped_and_restores_order(lab: Lab) -> None:
    _, target = scattered(lab, cleaner=False)
    assert blocks_per_request(target) < 2
    target.rpc.bdev_mls_defrag(name="mls0", rate_mib=1)
    wait_until(lambda: target.stats()["defrag"]["position_bytes"] > 0, "some progress")
    target.rpc.bdev_mls_defrag(name="mls0", stop=True)
    wait_until(lambda: target.stats()["defrag"]["status"] == STOPPED, "the stop")
    assert target.stats()["defrag"]["moved_bytes"] < len(DATA)

    target.rpc.bdev_mls_defrag(name="mls0")
    wait_until(lambda: target.stats()["defrag"]["status"] == CLEAN, "the end")

    assert blocks_per_request(target) > 16


def test_what_hosts_keep_reading_in_order_is_put_in_order_unasked(lab: Lab) -> None:
    _, target = scattered(lab)
    assert blocks_per_request(target) < 2
    wait_until(lambda: blocks_per_request(target) > 16, "the data to be in order")


def test_mlsctl_defragments_an_image_and_tells_of_damage(lab: Lab) -> None:
    volume, target = scattered(lab)
    target.stop()
    damaged = volume.snapshot()

    assert volume("defrag")["moved_bytes"] == len(DATA)
    assert volume("defrag")["moved_bytes"] == 0
    assert volume.read(len(DATA)) == DATA

    with open(damaged, "rb") as file:
        last = (len(file.read().rstrip(b"\0")) - 1) // BLOCK * BLOCK
    flip_bit(damaged, last)
    result = report("defrag", "--key-file", volume.key, damaged, status=Exit.DAMAGED)
    assert result["moved_bytes"] == len(DATA) - BLOCK


def test_mlsctl_defragments_an_open_volume(lab: Lab, monkeypatch: pytest.MonkeyPatch) -> None:
    served = Served(Volume(lab))
    monkeypatch.setenv("MLS_RUN_DIR", served.env["MLS_RUN_DIR"])
    scatter(served.write)

    assert report("defrag", "data")["moved_bytes"] == len(DATA)

    assert report("status", "data")["defrag"] == "clean"
    assert served.read(0, MIB) == DATA[:MIB]
