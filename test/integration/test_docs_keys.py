# SPDX-License-Identifier: BSD-3-Clause
"""The commands of docs/keys.md. Files stand in for what a reader would type."""

import re

import pytest
from harness.offline import Exit, report
from harness.servers import Swtpm
from harness.target import LOOPBACK
from key_servers import MockHub, Tang


@pytest.mark.follows("docs/keys.md")
def test_a_volume_gets_each_kind_of_key(reader, lab):
    tpm, tang = Swtpm(lab), Tang(lab)
    hub = MockHub(lab, {"default/disk/data": lab.key().read_bytes()})
    reader.env |= {"TPM2TOOLS_TCTI": tpm.tcti, "MLS_CDH_URL": hub.url, "no_proxy": LOOPBACK}
    reader.env["THUMBPRINT"] = tang.thumbprint
    for name in "old", "new":
        (lab.dir / name).write_text(f"the {name} passphrase\n")
    cheap = "--kdf-memory-mib 8"

    printed = reader.follow("Keys", {"--recovery": f"--recovery --passphrase-file old {cheap}"})
    (lab.dir / "paper").write_text(re.search(r"recovery key: +(\S+)", printed)[1])
    typed = {
        "# asks for the passphrase": "--passphrase-file old",
        "# asks for a new passphrase": f"--new-passphrase-file new {cheap}",
        "remove-key": "remove-key --force",
    }
    reader.follow("Add and remove", typed)
    reader.follow("A TPM or a Tang server")
    reader.follow("A TPM or a Tang server", {"http://tang.example.com": tang.url})
    reader.follow("The Confidential Data Hub")

    slots = report("info", lab.dir / "disk.img")["key_slots"]
    names = {"recovery", "disk", "passphrase-2", "tpm", "tang", "data"}
    assert {slot["name"] for slot in slots} == names and len(hub.requests) == 2
    for name, status in ("old", Exit.KEY), ("new", Exit.OK), ("paper", Exit.OK):
        report("check", "--passphrase-file", name, "disk.img", status=status, cwd=lab.dir)
