# SPDX-License-Identifier: BSD-3-Clause
"""The RPCs on an open volume, and the rpc.py plugin."""

import json
import os
import re

import pytest
from harness import (
    BLOCK,
    MIB,
    REPO,
    NvmeError,
    Status,
    changed_blocks,
    copy_image,
    flip_bit,
    mls_run,
    pattern,
    wait_until,
)
from module_support import new_volume, refusal, saved_creates, shared_target

target = pytest.fixture(shared_target, name="target")


def saved_key(target):
    return saved_creates(target.rpc.save_config())["mls0"]["key_name"]


def test_the_stats_count_what_a_host_does(target):
    new_volume(target)
    host = target.export().connect()
    host.write(0, pattern(MIB))
    host.flush()
    host.deallocate(0, BLOCK)
    stats = target.stats()

    assert (stats["state"], stats["last_error"], stats["anchored"]) == ("online", "", False)
    assert stats["host"]["write_bytes"] == MIB and stats["host"]["unmap_bytes"] == BLOCK
    ratios = stats["write_amplification"]
    assert ratios["total"] == pytest.approx(sum(stats["written"].values()) / MIB, abs=1e-4)
    for cause, written in stats["written"].items():
        assert ratios[cause.removesuffix("_bytes")] == pytest.approx(written / MIB, abs=1e-4)
    for figure in target.rpc.bdev_mls_describe_stats():
        assert isinstance(stats[figure["group"]][figure["name"]], int)
    assert "absent" in refusal(target.rpc.bdev_mls_get_stats, name="absent")


def test_a_volume_stays_at_version_1_while_that_is_asked(target):
    _, key = new_volume(target, format_version=1)
    target.export().connect().write(0, pattern(4 * MIB), fua=True)
    stats = target.stats()
    assert stats["format_version"] == 1 and not stats["redundancy"]["guaranteed"]
    assert "wal" in stats["redundancy"]["lacking"] and stats["redundancy"]["unprotected_bytes"] > 0
    assert saved_creates(target.rpc.save_config())["mls0"]["format_version"] == 1

    target.rpc.bdev_mls_delete(name="mls0")
    host = target.export(target.create("mls0_base", key)).connect()
    assert target.stats()["format_version"] == 2 and host.read(0, 4 * MIB) == pattern(4 * MIB)


def test_receipts_expose_a_rollback_and_a_fork(target):
    image, key = new_volume(target)
    early = target.rpc.bdev_mls_get_receipt(name="mls0")["receipt"]
    backup = copy_image(image, target.lab.path("backup.img"))
    target.export().connect().write(0, pattern(BLOCK), fua=True)
    late = target.rpc.bdev_mls_get_receipt(name="mls0")["receipt"]
    assert target.rpc.bdev_mls_check_receipt(name="mls0", receipt=early) is True
    assert "receipt" in refusal(target.rpc.bdev_mls_check_receipt, name="mls0", receipt="x")
    target.rpc.bdev_mls_delete(name="mls0")

    base = target.add_image(backup)
    assert "rollback" in refusal(target.create, base, key, receipt=late)
    target.create(base, key, receipt=early)
    target.export().connect().write(0, pattern(BLOCK, "another way"), fua=True)
    assert "fork" in refusal(target.rpc.bdev_mls_check_receipt, name="mls0", receipt=late)


def test_an_anchor_refuses_an_old_copy_until_that_is_accepted(target):
    first, second = (f"file:{target.lab.path('anchor')}" for _ in range(2))
    image, key = new_volume(target, anchor=first)
    backup = copy_image(image, target.lab.path("backup.img"))
    target.export().connect().write(0, pattern(BLOCK), fua=True)
    target.rpc.bdev_mls_delete(name="mls0")

    base = target.add_image(backup)
    assert "anchor" in refusal(target.create, base, key)
    assert "rollback" in refusal(target.create, base, key, anchor=first)
    target.create(base, key, anchor=first, accept_rollback=True)
    assert "accept_rollback" not in saved_creates(target.rpc.save_config())["mls0"]
    target.rpc.bdev_mls_delete(name="mls0")

    target.create(base, key, anchor=second, previous_anchor=first)
    saved = saved_creates(target.rpc.save_config())["mls0"]
    assert saved["anchor"] == second and "previous_anchor" not in saved


def test_the_saved_key_is_always_one_that_opens_the_volume(target):
    _, first = new_volume(target)
    # Longer than a slot's label, which then ends inside a character.
    second = target.add_key(target.lab.key(), "é" * 40)
    third = target.add_key(target.lab.key())
    target.add_key(target.lab.key(), "unrelated")
    assert "last" in refusal(target.rpc.bdev_mls_remove_key, name="mls0", key_name=first.stem)
    for name in (second, third):
        target.rpc.bdev_mls_add_key(name="mls0", key_name=name)
    assert len(target.stats()["key_slots"]) == 3

    target.rpc.bdev_mls_remove_key(name="mls0", key_name=third)
    assert saved_key(target) == first.stem
    target.rpc.bdev_mls_remove_key(name="mls0", key_name=first.stem)
    assert saved_key(target) == second

    target.rpc.bdev_mls_delete(name="mls0")
    assert "key" in refusal(target.create, "mls0_base", first)
    target.rpc.bdev_mls_create(name="mls0", base_bdev_name="mls0_base", key_name=second)


def test_a_rekey_names_the_missing_key_which_can_then_be_removed(target):
    new_volume(target)
    host = target.export().connect()
    host.write(0, pattern(4 * MIB))
    lost = target.lab.key()
    target.rpc.bdev_mls_add_key(name="mls0", key_name=target.add_key(lost))
    target.add_key(target.lab.key(b"NVMeTLSkey-1:01:not a volume key:"))
    os.remove(lost)
    assert lost.stem in refusal(target.rpc.bdev_mls_rekey, name="mls0")

    target.rpc.bdev_mls_remove_key(name="mls0", key_name=lost.stem)
    target.rpc.bdev_mls_rekey(name="mls0", rate_mib=100)
    wait_until(lambda: not target.stats()["rekey"]["running"], "the rekey")
    assert target.stats()["written"]["rekey_bytes"] >= 4 * MIB
    assert host.read(0, 4 * MIB) == pattern(4 * MIB)


def test_a_scrub_lists_a_damaged_block_and_a_host_gets_a_media_error(target):
    image, _ = new_volume(target)
    host = target.export().connect()
    before = copy_image(image, target.lab.path("before.img"))
    host.write(MIB, pattern(8 * MIB))
    host.flush()
    changed = changed_blocks(before, image)
    flip_bit(image, changed[len(changed) // 2])

    target.rpc.bdev_mls_scrub(name="mls0", rate_mib=1)
    assert target.stats()["scrub"]["running"]
    target.rpc.bdev_mls_scrub(name="mls0", stop=True)
    wait_until(lambda: not target.stats()["scrub"]["running"], "the scrub to stop")
    assert target.stats()["scrub"]["completed"] == 0

    target.rpc.bdev_mls_scrub(name="mls0")
    wait_until(lambda: target.stats()["scrub"]["completed"], "the scrub")
    (damage,) = target.stats()["damaged_ranges"]
    assert damage["length"] == BLOCK
    logged = len(target.log.splitlines())
    for _ in range(300):
        with pytest.raises(NvmeError) as caught:
            host.read(damage["offset"], BLOCK)
        assert caught.value.status == Status.UNRECOVERED_READ_ERROR
    assert len(target.log.splitlines()) - logged < 100


def test_a_host_sees_the_new_size_after_a_grow_and_not_before(target):
    image, _ = new_volume(target, block_size=512)
    host = target.export().connect()
    small = host.size
    os.truncate(image, 256 * MIB)
    target.rpc.bdev_aio_rescan(name="mls0_base")
    assert host.size == small

    target.rpc.bdev_mls_grow(name="mls0")
    assert host.size == target.stats()["space"]["size_bytes"] > 3 * small
    host.write(host.size - BLOCK, pattern(BLOCK))
    assert host.read(host.size - BLOCK, BLOCK) == pattern(BLOCK)


def test_keys_come_from_the_linux_keyring(lab):
    """The target runs in a session keyring of its own, which ends with it."""
    keys = {"one": lab.key(), "two": lab.key()}
    add = "".join(f"keyctl padd user {name} @s <{path} && " for name, path in keys.items())
    program = ["keyctl", "session", "-", "sh", "-c", add + 'exec "$@"', "sh", *mls_run("spdk_tgt")]
    config = lab.config(keyring=[("keyring_linux_set_options", {"enable": True})])
    target = lab.target(program=program, config=config)
    base = target.add_image(lab.image(mib=64))
    target.rpc.bdev_mls_create(name="mls0", base_bdev_name=base, key_name="one", format="force")
    target.rpc.bdev_mls_add_key(name="mls0", key_name="two")
    target.rpc.bdev_mls_rekey(name="mls0")
    target.rpc.bdev_mls_remove_key(name="mls0", key_name="one")
    assert saved_key(target) == "two"

    target.rpc.bdev_mls_delete(name="mls0")
    assert target.create(base, keys["two"]) == "mls0"
    assert not any(path.read_text().strip() in target.log for path in keys.values())
    target.stop()


def test_rpc_py_runs_every_method(target):
    def rpc_py(*args):
        return target.lab.run(mls_run("rpc.py", "-s", target.rpc.path, *args))

    base = target.add_image(target.lab.image(mib=64))
    first, second = (target.add_key(target.lab.key()) for _ in range(2))
    options = "--format if_blank --block-size 512 --no-cleaner --verify-commits --writer-core 0"
    output = rpc_py("bdev_mls_create", "-n", "mls0", "-b", base, "-k", first, *options.split())
    assert output == "mls0\n"
    (stats,) = json.loads(rpc_py("bdev_mls_get_stats", "--name", "mls0"))
    assert saved_creates(json.loads(rpc_py("save_config")))["mls0"] == {
        "name": "mls0",
        "base_bdev_name": base,
        "key_name": first,
        "uuid": stats["uuid"],
        "block_size": 512,
        "verify_commits": True,
        "cleaner": False,
        "writer_core": 0,
    }
    receipt = json.loads(rpc_py("bdev_mls_get_receipt", "mls0"))["receipt"]
    assert json.loads(rpc_py("bdev_mls_describe_stats"))[0]["kind"] == "gauge"
    for method, *args in (
        ("check_receipt", receipt),
        ("add_key", second),
        ("remove_key", first),
        ("rekey", "--rate-mib", "5"),
        ("scrub", "--stop"),
        ("defrag", "--rate-mib", "5"),
    ):
        assert rpc_py(f"bdev_mls_{method}", "mls0", *args) == ""
    assert "not grown" in rpc_py("bdev_mls_grow", "mls0")
    assert rpc_py("bdev_mls_wait", "--name", "mls0") == ""
    assert rpc_py("bdev_mls_check_receipt", "--name", "mls0", receipt) == ""
    assert json.loads(rpc_py("bdev_mls_get_stats", "mls0"))[0]["uuid"] == stats["uuid"]
    assert rpc_py("bdev_mls_delete", "mls0") == ""
    assert target.rpc.bdev_mls_get_stats() == []


def test_the_target_the_plugin_and_the_manual_agree(target):
    manual = (REPO / "docs/rpc.md").read_text()
    methods = {name for name in target.rpc.rpc_get_methods() if name.startswith("bdev_mls_")}
    assert set(re.findall(r"(?:^\||\),) \[`(bdev_mls_\w+)`\]", manual, re.M)) == methods
    assert set(re.findall(r"bdev_mls_\w+", target.lab.run(mls_run("rpc.py", "-h")))) == methods

    table = manual.split("| Parameter | Default |")[1].split("\n\n")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.M))))
    usage = target.lab.run(mls_run("rpc.py", "bdev_mls_create", "-h"))
    options = {name.replace("-", "_") for name in re.findall(r"--(?!no-|help)([\w-]+)", usage)}
    assert options == documented
    for name in documented:
        assert refusal(target.rpc.bdev_mls_create, **{name: {}}).startswith(f"{name} must be")
