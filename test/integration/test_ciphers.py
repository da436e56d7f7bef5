# SPDX-License-Identifier: BSD-3-Clause
"""AEGIS: at format, by a rekey either way, and in a build that lacks it."""

import json
import subprocess
import sys

import pytest
from harness import BLOCK, BUILD, MIB, REPO, NvmeError, RpcError, flip_bit, pattern, wait_until
from harness.offline import Exit, Volume

sys.path.insert(0, str(REPO / "test/format"))

import decoder

DATA = pattern(8 * MIB, "ciphers")
GCM, AEGIS = "aes256-gcm", "aegis"


def ciphers_on_base(image, key):
    """Those of the live blocks, all of which the decoder must open."""
    volume = decoder.Volume(image, key)
    assert list(volume.blocks())
    return {volume.data_keys[put.block_ref.key_id].cipher for _, put in volume.puts()}


def test_a_volume_formatted_with_aegis_keeps_it_and_detects_tampering(lab):
    target, image, key = lab.target(), lab.image(mib=64), lab.key()
    host = target.serve(image, key, format="if_blank", cipher="AEGIS")
    host.write(0, DATA[:MIB], fua=True)
    target.restart()
    assert ciphers_on_base(image, key) == {AEGIS}
    flip_bit(image, next(decoder.Volume(image, key).puts())[1].block_ref.block * BLOCK + 99)

    host = target.serve(image, key)
    assert target.stats()["cipher"] == AEGIS
    assert host.read(BLOCK, MIB - BLOCK) == DATA[BLOCK:MIB]
    with pytest.raises(NvmeError):
        host.read(0, BLOCK)

    target.rpc.bdev_mls_delete(name="mls0")
    for params, problem in (
        ({"cipher": GCM}, "this volume has aegis"),
        ({"cipher": "aes-xts"}, "one of: aes256-gcm, aegis"),
        ({"cipher": AEGIS, "format": "force", "format_version": 1}, "needs format version 2"),
    ):
        with pytest.raises(RpcError, match=problem):
            target.create("mls0_base", key, **params)
    target.create("mls0_base", key, format="force", format_version=1)
    with pytest.raises(RpcError, match="needs format version 2"):
        target.rpc.bdev_mls_rekey(name="mls0", cipher=AEGIS)
    assert target.stats()["cipher"] == GCM


@pytest.mark.parametrize(("old", "new"), [(GCM, AEGIS), (AEGIS, GCM)])
def test_a_rekey_changes_the_cipher_online_and_through_a_kill(lab, old, new):
    volume, target = Volume(lab, "--cipher", old), lab.target()
    volume.fill(DATA)
    host = target.serve(volume.image, volume.key, cipher=old)
    target.rpc.bdev_mls_rekey(name="mls0", cipher=new, rate_mib=4)
    assert old not in json.dumps(target.rpc.save_config())
    host.write(0, block := pattern(BLOCK, "new"), fua=True)
    target.kill()
    assert ciphers_on_base(volume.image, volume.key) == {old, new}

    host = target.start().serve(volume.image, volume.key)
    assert host.read(0, len(DATA)) == block + DATA[BLOCK:]
    wait_until(lambda: not target.stats()["rekey"]["running"], "the rekey")
    assert host.read(0, len(DATA)) == block + DATA[BLOCK:]
    target.stop()
    assert ciphers_on_base(volume.image, volume.key) == {new}
    assert volume("check")["sound"]


def test_a_build_without_aegis_refuses_it_by_name_until_a_rekey_has_left_it(lab):
    volume = Volume(lab)
    volume.fill(DATA[:MIB])

    def without_aegis(command, *flags):
        words = [BUILD / "test/without_aegis/mlsctl", command, "--key-file", volume.key, *flags]
        return subprocess.run([*words, volume.image], capture_output=True, text=True, check=False)

    def assert_refused(*words):
        done = without_aegis(*words)
        assert done.returncode != Exit.OK and "aegis, but this build has no AEGIS" in done.stderr

    assert_refused("format", "--force", "--cipher", AEGIS)
    assert_refused("rekey", "--cipher", AEGIS)
    assert volume("rekey", "--cipher", "Aegis")["cipher"] == AEGIS
    assert volume("rekey")["cipher"] == AEGIS
    before = volume.snapshot()
    assert_refused("check")
    assert_refused("rekey", "--cipher", GCM)
    assert not volume.changes_since(before)

    target = lab.target()
    target.serve(volume.image, volume.key)
    target.rpc.bdev_mls_rekey(name="mls0", cipher=GCM, rate_mib=1)
    target.kill()
    assert_refused("check")
    assert volume("rekey")["cipher"] == GCM
    assert without_aegis("check").returncode == Exit.OK
    assert volume.read(MIB) == DATA[:MIB]
    assert "aes256-gcm or aegis" in str(volume("rekey", "--cipher", "xts", status=Exit.USAGE))
