# SPDX-License-Identifier: BSD-3-Clause
"""Mirrors on image files: their parameters, and members that come and go."""

import threading
from pathlib import Path
from typing import Any

import pytest
from harness import BLOCK, MIB, Lab, Target, changed_blocks, copy_image, pattern, wait_until
from harness.fabric import VOLUME
from harness.load import Ledger
from harness.manual import IMAGE, KEY, Reader
from mirror_support import await_state, members, spoil
from module_support import add_malloc, new_volume, refusal, saved_creates, shared_target

target = pytest.fixture(shared_target, name="target")

DATA = pattern(2 * MIB, "mirrored")


class Pair:
    """A mirror mls0 on the bdevs `a` and `b`, with DATA flushed."""

    def __init__(self, target: Target, **params: Any) -> None:
        self.target, self.key = target, target.lab.key()
        self.images = {name: target.lab.image(mib=64) for name in "ab"}
        self.attach("ab")
        self.open(format="if_blank", **params).write(0, DATA, fua=True)

    def attach(self, names: str) -> None:
        for name in names:
            self.target.add_image(self.images[name], name)

    def create(self, names: str = "ab", **params: Any) -> None:
        self.target.create(names[0], self.key, mirror_bdev_names=list(names[1:]), **params)

    def open(self, names: str = "ab", **params: Any) -> Any:
        self.create(names, **params)
        self.host = self.target.export().connect()
        return self.host

    def close(self) -> None:
        self.target.rpc.bdev_mls_delete(name="mls0")

    def copy(self, name: str) -> Path:
        return copy_image(self.images[name], self.target.lab.path("copy.img"))


@pytest.mark.parametrize(
    ("params", "word"),
    [
        ({"mirror_bdev_names": "b"}, "must be a list"),
        ({"mirror_bdev_names": [["b"]]}, "must be a list"),
        ({"mirror_bdev_names": [""]}, "must be a list"),
        ({"mirror_bdev_names": list("bcde")}, "up to 3"),
        ({"mirror_bdev_names": ["b", "b"]}, "twice"),
        ({"mirror_bdev_names": ["a"]}, "twice"),
        ({"mirror_bdev_names": ["mls0"]}, "twice"),
        ({"mirror_timeout_ms": 99}, "mirror_timeout_ms"),
    ],
)
def test_bad_parameters_are_named(target: Target, params: dict[str, Any], word: str) -> None:
    assert word in refusal(target.create, "a", target.lab.key(), **params)


def test_every_other_block_of_each_member_may_be_bad(target: Target) -> None:
    pair = Pair(target)
    pair.close()
    spoil(pair.images["a"], 0)
    spoil(pair.images["b"], 1)

    assert pair.open().read(0, len(DATA)) == DATA

    for name in "ab":
        assert await_state(target, name)["repaired_blocks"] >= len(DATA) // BLOCK // 2
    assert target.stats()["failed"]["data_checks"] == 0
    pair.close()
    for name in "ab":
        assert pair.open(name, allow_degraded=True, read_only=True).read(0, len(DATA)) == DATA
        pair.close()


def test_a_member_that_goes_is_taken_back_when_its_bdev_returns(target: Target) -> None:
    pair = Pair(target)
    target.rpc.bdev_aio_delete(name="a")
    pair.host.write(len(DATA), DATA[:BLOCK], fua=True)
    assert members(target)["a"]["state"] == "missing"
    assert "only member" in refusal(
        target.rpc.bdev_mls_remove_mirror, name="mls0", base_bdev_name="b", force=True
    )

    pair.attach("a")

    assert 0 < await_state(target, "a")["copied_blocks"] < 64
    target.rpc.bdev_aio_delete(name="b")
    assert pair.host.read(0, len(DATA) + BLOCK) == DATA + DATA[:BLOCK]
    target.rpc.bdev_aio_delete(name="a")
    wait_until(lambda: not target.rpc.bdev_mls_get_stats(), "the volume to go with its last member")


def test_a_stale_member_needs_allow_degraded_and_never_passes_an_anchor(target: Target) -> None:
    anchor = f"file:{target.lab.path('anchor')}"
    pair = Pair(target, anchor=anchor)
    target.rpc.bdev_aio_delete(name="b")
    pair.host.write(0, bytes(BLOCK), fua=True)
    pair.close()
    target.rpc.bdev_aio_delete(name="a")
    pair.attach("b")
    before = pair.copy("b")

    assert "allow_degraded" in refusal(pair.create, "b", anchor=anchor)
    pair.create(anchor=anchor)
    assert "allow_degraded" in refusal(target.rpc.bdev_mls_wait, name="mls0")
    assert "rollback" in refusal(pair.create, anchor=anchor, allow_degraded=True)

    assert changed_blocks(before, pair.images["b"]) == []


def test_a_fork_is_refused_and_the_way_out_works(target: Target) -> None:
    pair = Pair(target)
    for name in "ab":
        pair.close()
        pair.open(name, allow_degraded=True).write(0, pattern(BLOCK, name), fua=True)
    pair.close()
    message = refusal(pair.create)
    assert "fork" in message and "allow_degraded" in message

    host = pair.open("b", allow_degraded=True)
    assert "fork" in refusal(target.rpc.bdev_mls_add_mirror, name="mls0", base_bdev_name="a")
    target.rpc.bdev_mls_add_mirror(name="mls0", base_bdev_name="a", force=True)

    await_state(target, "a")
    target.rpc.bdev_aio_delete(name="b")
    assert host.read(0, len(DATA)) == pattern(BLOCK, "b") + DATA[BLOCK:]
    saved = saved_creates(target.rpc.save_config())["mls0"]
    assert saved["mirror_bdev_names"] == ["a"] and "allow_degraded" not in saved


def test_a_copy_of_an_open_mirror_is_refused_untouched(target: Target) -> None:
    pair = Pair(target)
    copies = [pair.copy(name) for name in "aaa"]
    names = [target.add_image(copy, copy.stem) for copy in copies[1:]]

    assert "uuid" in refusal(target.create, names[0], pair.key, "twin", mirror_bdev_names=names[1:])

    assert changed_blocks(copies[0], copies[1]) == []


def test_a_member_that_does_not_fit_is_refused_and_let_go(target: Target) -> None:
    new_volume(target)
    used = target.lab.image(mib=64)
    with open(used, "r+b") as file:
        file.write(DATA)
    target.add_image(used, "used")
    add_malloc(target, "small", mib=32)

    def add(name: str, **params: Any) -> Any:
        return target.rpc.bdev_mls_add_mirror(name="mls0", base_bdev_name=name, **params)

    for name, word in ("none", "no bdev"), ("mls0", "itself"), ("mls0_base", "already"):
        assert word in refusal(add, name)
    assert "needs" in refusal(add, "small", force=True)
    assert "not blank" in refusal(add, "used")
    assert used.read_bytes()[: len(DATA)] == DATA
    assert not any(target.rpc.bdev_get_bdevs(name=n)[0]["claimed"] for n in ("used", "small"))
    assert "no member" in refusal(
        target.rpc.bdev_mls_remove_mirror, name="mls0", base_bdev_name="used"
    )
    add("used", force=True)
    assert "already" in refusal(add, "used")
    for name in "third", "fourth":
        add(target.add_image(target.lab.image(mib=64), name))
    assert "at most" in refusal(add, "small")
    wait_until(lambda: not target.stats()["mirror"]["degraded"], "all four")


@pytest.mark.parametrize("version", [1, 2])
def test_a_volume_moves_to_another_disk_under_load(lab: Lab, version: int) -> None:
    target, key = lab.target(cores=2), lab.key()
    cores = {"compactor_core": target.rpc.framework_get_reactors()["reactors"][1]["lcore"]}
    host = target.serve(lab.image(mib=64), key, format="if_blank", format_version=version, **cores)
    ledger, moved = Ledger("move"), threading.Event()
    ledger.run(host, 20)
    target.add_image(lab.image(mib=64), "new")

    def move() -> None:
        try:
            target.rpc.bdev_mls_add_mirror(name="mls0", base_bdev_name="new")
            await_state(target, "new")
            target.rpc.bdev_mls_remove_mirror(name="mls0", base_bdev_name="mls0_base")
            target.rpc.bdev_aio_delete(name="mls0_base")
        finally:
            moved.set()

    threading.Thread(target=move).start()
    while not moved.is_set():
        ledger.run(host, 3)
        ledger.check(host)

    assert not target.has_bdev("mls0_base")
    ledger.run(host, 5)
    document = target.rpc.save_config()
    saved = saved_creates(document)["mls0"]
    assert saved["base_bdev_name"] == "new" and "mirror_bdev_names" not in saved
    target.restart(lab.config(document))
    ledger.check(target.export_of().connect())
    assert members(target) == {} and target.stats()["format_version"] == version
    target.stop()


def test_a_kill_during_a_resync_loses_nothing(lab: Lab) -> None:
    target, key, images = lab.target(), lab.key(), [lab.image(mib=64) for _ in range(2)]
    host = target.serve(images[0], key, format="if_blank")
    ledger = Ledger("kill", blocks=4096)
    ledger.run(host, 300)
    target.add_image(images[1], "new")
    target.rpc.bdev_set_qos_limit(name="new", w_mbytes_per_sec=2)
    target.rpc.bdev_mls_add_mirror(name="mls0", base_bdev_name="new")
    wait_until(lambda: members(target)["new"]["copied_blocks"], "the copy to begin")
    ledger.run(host, 2)
    assert members(target)["new"]["state"] == "resyncing"

    target.restart().add_image(images[1], "new")
    host = target.serve(images[0], key, mirror_bdev_names=["new"])

    await_state(target, "new")
    target.rpc.bdev_aio_delete(name="mls0_base")
    ledger.check(host)
    target.stop()


def test_a_saved_mirror_claims_each_member_as_it_appears(lab: Lab) -> None:
    target = lab.target()
    pair = Pair(target)
    document = target.rpc.save_config()
    target.stop()
    target.restart(lab.config(document))
    assert target.export_of().connect().read(0, len(DATA)) == DATA

    target.restart()
    pair.create()
    pair.attach("b")

    assert target.rpc.bdev_get_bdevs(name="b")[0]["claimed"]
    assert target.stats()["state"] == "waiting"
    pair.attach("a")
    target.rpc.bdev_mls_wait(name="mls0")
    assert not target.stats()["mirror"]["degraded"]
    target.stop()


@pytest.mark.follows("docs/mirrors.md", "Add a member, or move a volume")
def test_the_manual_moves_a_volume(reader: Reader) -> None:
    reader.provide(mib=64)
    target = reader.target()
    target.create(
        target.add_image(reader.path(IMAGE), "base0"), reader.path(KEY), VOLUME, format="force"
    )
    add_malloc(target, "base1")
    host = target.export(VOLUME).connect()
    host.write(0, DATA)

    reader.follow("Add a member, or move a volume")
    await_state(target, "base1", volume=VOLUME)
    reader.follow("Add a member, or move a volume")

    assert list(members(target, VOLUME)) == ["base1"] and host.read(0, len(DATA)) == DATA
