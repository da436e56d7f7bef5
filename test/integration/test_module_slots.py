# SPDX-License-Identifier: BSD-3-Clause
"""Passphrase and recovery slots in a target, and the proof that a removal needs."""

import secrets

import pytest
from argon2.low_level import Type, hash_secret_raw
from harness import mls_run, wait_until
from harness.offline import Volume, report
from key_support import add_passphrase, saved
from module_support import add_malloc, refusal, shared_target

target = pytest.fixture(shared_target, name="target")
COSTS = {"kind": "passphrase", "passes": 1, "memory_mib": 8}


def test_a_target_adds_a_passphrase_slot_and_rekeys_without_any(target):
    lab, rpc, salt = target.lab, target.rpc, secrets.token_bytes(16)
    volume = Volume(lab)
    first = add_passphrase(volume, "first")
    printed = lab.key(volume("add-key", "--recovery")["recovery_key"].encode())
    base = target.add_image(volume.image)
    target.create(base, volume.key)
    name = target.add_key(lab.key(hash_secret_raw(b"second", salt, 1, 8192, 1, 32, Type.ID)))
    for params, cause in (
        (COSTS, "salt"),
        ({**COSTS, "salt": "00" * 15}, "salt"),
        ({**COSTS, "salt": "00" * 17}, "salt"),
        ({**COSTS, "salt": salt.hex(), "memory_mib": 2**31, "passes": 2}, "Argon2id"),
        ({"passes": 1}, "only a passphrase"),
    ):
        assert cause in refusal(rpc.bdev_mls_add_key, name="mls0", key_name=name, **params)
    rpc.bdev_mls_add_key(name="mls0", key_name=name, **COSTS, salt=salt.hex())
    rpc.keyring_file_remove_key(name=name)

    rpc.bdev_mls_rekey(name="mls0")
    wait_until(lambda: not target.stats()["rekey"]["running"], "the rekey")
    rpc.bdev_mls_delete(name="mls0")
    for key in first, ("--passphrase-file", saved(lab, "second")):
        assert report("check", *key, volume.image)["sound"]
    assert target.create(base, printed) == "mls0"


def test_version_1_gets_no_slot_that_its_release_could_not_rekey(target):
    target.create(add_malloc(target), target.lab.key(), format="force", format_version=1)
    params = {"name": "mls0", "key_name": target.add_key(target.lab.key()), "kind": "recovery"}
    assert "version 1" in refusal(target.rpc.bdev_mls_add_key, **params)


@pytest.mark.parametrize("by_label", [False, True])
def test_a_removal_needs_a_key_that_opens_another_slot_or_force(target, by_label):
    rpc, own, lost = target.rpc, target.lab.key(), target.add_key(target.lab.key())
    target.create(add_malloc(target), own, format="force")
    rpc.bdev_mls_add_key(name="mls0", key_name=lost, kind="recovery")
    rpc.keyring_file_remove_key(name=lost)
    target.add_key(own, "the same key")
    if by_label:
        rpc.keyring_file_remove_key(name=own.stem)
    assert "nothing shows" in refusal(rpc.bdev_mls_remove_key, name="mls0", key_name=own.stem)
    assert len(target.stats()["key_slots"]) == 2
    target.lab.run(
        mls_run("rpc.py", "-s", rpc.path, "bdev_mls_remove_key", "mls0", own.stem, "--force")
    )
    assert target.stats()["key_slots"] == [lost]


def test_a_removal_that_release_1_allowed_goes_through_with_a_warning(target):
    rpc, own, elsewhere = target.rpc, target.lab.key(), target.add_key(target.lab.key())
    target.create(add_malloc(target), own, format="force")
    rpc.bdev_mls_add_key(name="mls0", key_name=elsewhere)
    rpc.keyring_file_remove_key(name=elsewhere)
    rpc.bdev_mls_remove_key(name="mls0", key_name=own.stem)
    assert target.stats()["key_slots"] == [elsewhere]
    assert "no key of the keyring opens a slot that stays" in target.log
