# SPDX-License-Identifier: BSD-3-Clause
"""Key slots and rekeying in a running target."""

import base64
import json
import os
import subprocess

import pytest
from harness import BLOCK, MIB, RpcError, pattern, wait_until
from harness.keyring import join_private_keyring
from harness.offline import HEADERS, Exit, Volume

DATA = pattern(16 * MIB, "keys")


@pytest.fixture
def volume(lab):
    volume = Volume(lab)
    volume.fill(DATA)
    return volume


def add_key(target, key):
    target.rpc.bdev_mls_add_key(name="mls0", key_name=target.add_key(key))


def reopen(target, key):
    target.rpc.bdev_mls_delete(name="mls0")
    target.create("mls0_base", key)


def test_each_of_sixteen_keys_opens_after_a_kill(lab, volume):
    target, keys = lab.target(), [volume.key] + [lab.key() for _ in range(15)]
    target.serve(volume.image, volume.key)
    for key in keys[1:]:
        add_key(target, key)
    with pytest.raises(RpcError, match="slot"):
        add_key(target, lab.key())
    target.restart()
    assert target.serve(volume.image, keys[-1]).read(0, len(DATA)) == DATA
    assert target.stats()["key_slots"] == [key.stem for key in keys]
    for key in keys:
        reopen(target, key)


def test_a_removed_key_stays_out_even_with_old_headers_put_back(lab, volume):
    target, new = lab.target(), lab.key()
    target.serve(volume.image, volume.key)
    add_key(target, new)
    old = volume.snapshot().read_bytes()
    target.rpc.bdev_mls_remove_key(name="mls0", key_name=volume.key.stem)
    with pytest.raises(RpcError, match="last"):
        target.rpc.bdev_mls_remove_key(name="mls0", key_name=new.stem)
    target.restart()
    target.add_image(volume.image, "mls0_base")
    with pytest.raises(RpcError, match="key"):
        target.create("mls0_base", volume.key)

    for places in HEADERS[:1], HEADERS[1:], HEADERS:
        with open(volume.image, "r+b") as file:
            for offset in places:
                os.pwrite(file.fileno(), old[offset : offset + BLOCK], offset)
        with pytest.raises(RpcError, match=r"key|header"):
            target.create("mls0_base", volume.key)
        if len(places) == 1:
            volume("check", key=new, status=Exit.DAMAGED)
            target.create("mls0_base", new)
            target.rpc.bdev_mls_delete(name="mls0")
            assert volume("check", key=new)["sound"]


def test_the_saved_configuration_names_a_key_that_still_works(lab, volume):
    target, new = lab.target(), lab.key()
    target.create(target.add_image(volume.image), volume.key)
    add_key(target, new)
    target.rpc.bdev_mls_remove_key(name="mls0", key_name=volume.key.stem)
    saved = target.rpc.save_config()
    assert new.read_text().strip() not in json.dumps(saved)
    target.restart(lab.config(saved))
    assert target.stats()["key_name"] == new.stem
    assert target.export().connect().read(0, len(DATA)) == DATA


def test_rekey_names_a_missing_key_whose_slot_can_go_by_label(lab, volume):
    volume("add-key", "--new-key-file", lab.key(), "--key-name", "mislaid")
    target = lab.target()
    host = target.serve(volume.image, volume.key)
    with pytest.raises(RpcError, match="mislaid"):
        target.rpc.bdev_mls_rekey(name="mls0")
    target.rpc.bdev_mls_remove_key(name="mls0", key_name="mislaid")
    target.rpc.bdev_mls_rekey(name="mls0")
    wait_until(lambda: not target.stats()["rekey"]["running"], "the rekey")
    assert target.stats()["written"]["rekey_bytes"] >= len(DATA)
    assert host.read(0, len(DATA)) == DATA


def test_a_rekey_resumes_after_each_kill(lab, volume):
    target, expected = lab.target(), bytearray(DATA)
    host = target.serve(volume.image, volume.key)
    target.rpc.bdev_mls_rekey(name="mls0", rate_mib=4)
    for kill in range(2):
        wait_until(lambda: target.stats()["written"]["rekey_bytes"] >= MIB, "some progress")
        expected[kill * BLOCK : (kill + 1) * BLOCK] = block = pattern(BLOCK, kill)
        host.write(kill * BLOCK, block, fua=True)
        target.kill()
        assert volume("info")["rekey_unfinished"]
        host = target.start().serve(volume.image, volume.key)
    wait_until(lambda: not target.stats()["rekey"]["running"], "the rekey")
    assert 0 < target.stats()["written"]["rekey_bytes"] < len(DATA)
    assert host.read(0, len(DATA)) == expected
    target.stop()
    assert volume("check")["sound"] and not volume("info")["rekey_unfinished"]


def test_keys_from_both_keyrings_share_a_volume(lab, volume):
    join_private_keyring()
    secret = os.urandom(32)
    for name, content in ("raw", secret), ("text", base64.encodebytes(secret)), ("short", b"abc"):
        subprocess.run(["keyctl", "padd", "user", name, "@s"], input=content, check=True)
    target = lab.target(
        config=lab.config(keyring=[("keyring_linux_set_options", {"enable": True})])
    )
    target.create(target.add_image(volume.image), volume.key)
    for name in "short", "absent":
        with pytest.raises(RpcError, match=name):
            target.rpc.bdev_mls_add_key(name="mls0", key_name=name)
    target.rpc.bdev_mls_add_key(name="mls0", key_name="raw")
    target.rpc.bdev_mls_rekey(name="mls0")
    target.rpc.bdev_mls_remove_key(name="mls0", key_name=volume.key.stem)

    target.restart(lab.config(target.rpc.save_config()))
    assert target.stats()["key_name"] == "raw"
    target.rpc.bdev_mls_delete(name="mls0")
    target.rpc.bdev_mls_create(name="mls0", base_bdev_name="base", key_name="text")
    assert target.export().connect().read(0, len(DATA)) == DATA
