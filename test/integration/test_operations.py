# SPDX-License-Identifier: BSD-3-Clause
"""Runs the recipes of docs/operations.md in order, and checks what each has done."""

import contextlib
import json
import secrets

import pytest
from harness import BLOCK, MIB, changed_blocks, contains, copy_image, flip_bit, pattern
from harness.keyring import join_private_keyring
from harness.manual import blocks
from harness.offline import Exit, report
from harness.target import LOOPBACK
from key_servers import Tang, seal

DATA = pattern(4 * MIB, "operations")


class Operator:
    """Has a target, and a shell in which the broker and blkdiscard are stand-ins."""

    def __init__(self, reader):
        self.reader, self.lab, self.released = reader, reader.lab, secrets.token_hex(32)
        join_private_keyring()
        key = self.lab.key(self.released.encode())
        seal(self.lab, key, "tang", Tang(self.lab).pin).rename(self.lab.dir / "sealed.jwe")
        key.unlink()
        (config,) = blocks(reader.page, "json")
        self.target = self.lab.target(config=self.lab.config(json.loads(config.text)))
        reader.env |= {
            "SOCKET": str(self.target.rpc.path),
            "DEVICE": "the-host's-disk",
            "no_proxy": LOOPBACK,
        }
        reader.prelude = f"""{reader.take("Operations")}
            blkdiscard() {{ echo "$2 $4" >>discarded; }}"""

    def follow(self, title):
        """Runs the next block of the page, which must be under this title."""
        assert self.reader.unread[0].title == title
        self.reader.follow(title)

    @property
    def stats(self):
        return self.target.stats("secure0")

    @contextlib.contextmanager
    def host(self):
        export = self.target.export("secure0")
        host = export.connect()
        yield host
        host.flush()
        host.close()
        self.target.rpc.nvmf_delete_subsystem(nqn=export.nqn)


def keys(operator):
    operator.follow("Add a key")
    assert operator.stats["key_slots"] == ["alice", "bob"]
    for title, slots in [
        ("Rekey", ["alice", "bob"]),
        ("Revoke a key", ["bob"]),
        ("Delete data securely", ["carol"]),
    ]:
        before = operator.stats["written"]["rekey_bytes"]
        operator.follow(title)
        assert operator.stats["key_slots"] == slots and not operator.stats["rekey"]["running"]
        assert operator.stats["written"]["rekey_bytes"] >= before + len(DATA)
        assert f'"key_name": "{slots[0]}"' in (operator.lab.dir / "config.json").read_text()

    operator.follow("Take a key from a broker")
    assert operator.stats["key_name"] == "released"
    for path in operator.lab.dir.iterdir():
        if path.is_file() and path.stat().st_size > 0:
            assert not contains(path, operator.released.encode())


def scrub_and_heal(operator, image):
    before = copy_image(image, operator.lab.path("before.img"))
    with operator.host() as host:
        host.write(8 * MIB, DATA[:BLOCK])
    flip_bit(image, changed_blocks(before, image)[-1])
    operator.follow("Scrub and heal")
    assert operator.stats["damaged_ranges"] == [{"offset": 8 * MIB, "length": BLOCK}]
    operator.follow("Scrub and heal")
    assert operator.stats["damaged_ranges"] == [{"offset": 8 * MIB, "length": BLOCK}]
    operator.follow("Scrub and heal")
    with operator.host() as host:
        host.deallocate(*map(int, (operator.lab.dir / "discarded").read_text().split()))
        assert host.read(8 * MIB, BLOCK) == bytes(BLOCK)


def back_up_and_restore(operator):
    folder = operator.lab.dir
    backup = operator.reader.take("Copy the image")
    operator.reader.shell(backup).finish()
    reopen = operator.reader.take("Put a copy back")
    operator.reader.shell(reopen).finish()
    with operator.host() as host:
        host.write(0, pattern(MIB, "a mistake"))
    operator.follow("Put a copy back")
    assert operator.stats["anchored"]
    with operator.host() as host:
        assert host.read(0, len(DATA)) == DATA

    # The same commands back up a volume that has an anchor.
    operator.reader.shell(f"{backup}\n{reopen}").finish()
    assert (folder / "backup.receipt").read_text().startswith("mls1-")


@pytest.mark.follows("docs/operations.md")
def test_every_recipe_does_what_it_says(reader, lab):
    operator, image = Operator(reader), lab.dir / "disk.img"
    operator.follow("Make a volume")
    with operator.host() as host:
        host.write(0, DATA)
    keys(operator)
    scrub_and_heal(operator, image)
    operator.follow("Defragment")
    operator.follow("Grow")
    assert operator.stats["space"]["size_bytes"] > 768 * MIB
    back_up_and_restore(operator)
    operator.follow("Salvage")
    assert (lab.dir / "rescued.img").open("rb").read(len(DATA)) == DATA
    operator.follow("Retire a volume")
    report("info", "--key-file", "-", image, input=operator.released.encode(), status=Exit.KEY)
