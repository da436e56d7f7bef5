# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl with anchors that are empty, or only seem so, and with backups and saved receipts."""

import json

import pytest
from anchor_support import TpmRelay
from harness import copy_image
from harness.offline import Exit, Volume, run_mlsctl
from harness.servers import ANCHOR_HOMES, Folder, Swtpm


@pytest.mark.parametrize("kind", ANCHOR_HOMES)
def test_an_empty_anchor_vouches_for_no_image_but_can_become_the_first(lab, kind):
    anchor = "--anchor", ANCHOR_HOMES[kind](lab).anchor()
    volume = Volume(lab)
    assert "empty" in volume("info", *anchor, status=Exit.ROLLBACK)["error"]
    volume.fill(b"anchored", *anchor)
    assert volume("info", *anchor)["anchored"] and volume.read(8, *anchor) == b"anchored"


@pytest.mark.parametrize("seems", ["missing", "unwritten", "unwritten, with its true name"])
def test_a_tpm_index_that_seems_empty_opens_no_image_from_before_the_anchor(lab, seems):
    tpm, volume = Swtpm(lab), Volume(lab)
    relay, index = TpmRelay(lab, tpm), tpm.index()
    volume.fill(b"old")
    old = volume.snapshot()
    honest = "--anchor", tpm.anchor(index)
    volume.fill(b"new", *honest)
    new = volume.snapshot()

    if seems == "missing":
        relay.report_missing()
    else:
        relay.report_unwritten(rename=seems == "unwritten")
    copy_image(old, volume.image)
    deceived = "--anchor", tpm.anchor(index, tcti=relay.tcti, define="false")
    volume.export(lab.path("plain.img"), *deceived, status=Exit.ROLLBACK)
    volume("import", "--force", *deceived, "-", input=b"fork", status=Exit.ROLLBACK)
    assert not volume.changes_since(old)
    copy_image(new, volume.image)
    assert volume.read(3, *honest) == b"new"


def test_a_backup_is_checked_without_the_anchor_against_a_receipt_saved_as_json(lab):
    anchor = "--anchor", Folder(lab).anchor()
    volume = Volume(lab, *anchor)
    volume.fill(b"backup", *anchor)
    backup = volume.snapshot()
    saved = run_mlsctl("info", "--json", "--key-file", volume.key, *anchor, volume.image).stdout
    later = volume.fill(b"later", *anchor)["receipt"]
    copy_image(backup, volume.image)

    assert "--ignore-anchor" in volume("check", status=Exit.ROLLBACK)["error"]
    assert volume("check", "--ignore-anchor", "--receipt", saved.decode())["sound"]
    assert volume.read(6, "--ignore-anchor") == b"backup"
    for text in later, json.dumps(later), json.dumps({"receipt": later}):
        refusal = volume("check", "--ignore-anchor", "--receipt", text, status=Exit.ROLLBACK)
        assert "rollback" in refusal["error"]
    volume("check", "--ignore-anchor", "--receipt", '{"receipt": 1}', status=Exit.USAGE)
    volume("check", "--ignore-anchor", *anchor, status=Exit.USAGE)
    volume("rekey", "--ignore-anchor", status=Exit.USAGE)
    assert not volume.changes_since(backup)
