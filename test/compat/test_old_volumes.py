# SPDX-License-Identifier: BSD-3-Clause
"""What the last release wrote opens, whole, with this build."""

import filecmp
import json

import pytest
from harness import BLOCK, MIB, RpcError, copy_image, mls_run, pattern, wait_until
from harness.offline import report

SIZE = 24 * MIB


def fill(host):
    """Enough overwrites for tables and a WAL. Returns what the volume then holds."""
    content = bytearray(SIZE)
    for turn in range(3):
        content[:] = pattern(SIZE, f"turn {turn}")
        host.write(0, bytes(content))
    for at in range(0, SIZE, 97 * BLOCK):
        content[at : at + BLOCK] = pattern(BLOCK, f"block {at}")
        host.write(at, bytes(content[at : at + BLOCK]))
    host.deallocate(MIB, MIB)
    content[MIB : 2 * MIB] = bytes(MIB)
    host.flush()
    return bytes(content)


def kill_in_a_rekey(target):
    target.rpc.bdev_mls_rekey(name="mls0", rate_mib=2)
    wait_until(lambda: target.stats()["written"]["rekey_bytes"] > 2 * MIB, "some progress")
    assert target.stats()["rekey"]["running"]
    target.kill()


ENDS = {"clean": lambda t: t.stop(), "killed": lambda t: t.kill(), "mid-rekey": kill_in_a_rekey}


@pytest.mark.parametrize("anchored", [False, True], ids=["plain", "anchored"])
@pytest.mark.parametrize("end", ENDS)
def test_a_volume_opens_unchanged_and_then_migrates(lab, old_target, end, anchored):
    image, key = lab.image(mib=96), lab.key()
    params = {"anchor": f"file:{lab.path('anchor')}"} if anchored else {}
    host = old_target.serve(image, key, format="if_blank", **params)
    stale = copy_image(image, lab.path("stale.img"))
    content, size = fill(host), host.size
    params |= old_target.rpc.bdev_mls_get_receipt(name="mls0")
    ENDS[end](old_target)

    before, target = copy_image(image, lab.path("before.img")), lab.target()
    assert target.serve(image, key, read_only=True, **params).read(0, SIZE) == content
    assert target.stats()["format_version"] == 1
    assert filecmp.cmp(image, before, shallow=False)

    host = target.restart().serve(image, key, **params)
    assert (host.size, target.stats()["format_version"]) == (size, 2)
    assert target.stats()["rekey"]["running"] == (end == "mid-rekey")
    wait_until(lambda: not target.stats()["rekey"]["running"], "the rekey's end")
    assert target.stats()["written"]["rekey_bytes"] > 0 or end != "mid-rekey"
    host.write(SIZE, pattern(MIB))
    host.flush()
    assert target.restart().serve(image, key, **params).read(0, SIZE + MIB) == content + pattern(
        MIB
    )
    target.stop()
    anchor = ["--anchor", params["anchor"]] if anchored else []
    assert report("check", "--key-file", key, *anchor, image)["sound"]
    # The anchor has to refuse it alone.
    if anchored:
        del params["receipt"]
    with pytest.raises(RpcError, match="rollback"):
        target.restart().serve(stale, key, **params)


def test_a_volume_that_is_kept_at_version_1_goes_back_to_the_release(lab, old_target):
    image, key, target = lab.image(mib=96), lab.key(), lab.target()
    old_target.serve(image, key, format="if_blank")
    old_target.stop()
    content = fill(target.serve(image, key, format_version=1))
    target.kill()
    assert old_target.restart().serve(image, key).read(0, SIZE) == content


def test_a_saved_configuration_brings_its_export_back(lab, old_target):
    params = {"anchor": f"file:{lab.path('anchor')}", "cache_mib": 16, "block_size": 512}
    content = fill(old_target.serve(lab.image(mib=96), lab.key(), format="if_blank", **params))
    saved = lab.run(mls_run("rpc.py", "-s", old_target.rpc.path, "save_config"))
    old_target.stop()
    lab.target(config=lab.config(json.loads(saved)))
    assert old_target.export_of().connect().read(0, SIZE) == content
