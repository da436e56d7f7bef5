# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl's commands for snapshots and streams, on images and on open volumes."""

import subprocess
from pathlib import Path
from typing import Any

import pytest
from format_support import decoder
from harness import BLOCK, MIB, Lab, flip_bit, mlsctl, pattern, wait_until
from harness.offline import Exit, Volume, report, run_mlsctl
from key_support import CHEAP
from serve_support import Served

OLD, NEW = pattern(2 * MIB, "old"), pattern(MIB, "new") + bytes(MIB)


class Source(Volume):
    """Has the snapshots "old" of OLD, and "new" of NEW."""

    def __init__(self, lab: Lab, *flags: Any) -> None:
        super().__init__(lab, *flags)
        self.flags, self.receipts = flags, {}
        for name, data in ("old", OLD), ("new", NEW):
            self.fill(data, *flags)
            self.receipts[name] = self.on("snapshot", name)["receipt"]

    def on(self, command: str, snapshot: str, **options: Any) -> dict[str, Any]:
        return report(command, "--key-file", self.key, *self.flags, self.image, snapshot, **options)

    def send(self, snapshot: str, *flags: Any) -> bytes:
        return run_mlsctl("send", "--key-file", self.key, *flags, self.image, snapshot).stdout

    def names(self) -> list[str]:
        return [snapshot["name"] for snapshot in self("snapshots", *self.flags)["snapshots"]]


def twin_of(source: Volume) -> Volume:
    twin = Volume(source.lab)
    twin.key = source.key
    twin("format", "--force")
    return twin


def test_a_revert_goes_forward_and_keeps_every_snapshot(lab: Lab) -> None:
    anchor = "--anchor", f"file:{lab.path('anchor')}"
    source = Source(lab, *anchor)
    before = source.snapshot()

    source.on("revert", "old")

    assert source.read(len(OLD), *anchor, "--receipt", source.receipts["new"]) == OLD
    assert source.read(len(NEW), *anchor, "--snapshot", "new") == NEW
    assert source("check", *anchor)["sound"]
    report("check", "--key-file", source.key, *anchor, before, status=Exit.ROLLBACK)


def test_a_deleted_snapshot_frees_its_space_and_does_not_come_back(lab: Lab) -> None:
    anchor = "--anchor", f"file:{lab.path('anchor')}"
    source = Source(lab, *anchor)
    before = source.snapshot()
    assert source("snapshots", *anchor)["held_bytes"] == len(OLD)
    table = run_mlsctl("snapshots", "--key-file", source.key, *anchor, source.image).stdout
    assert source.receipts["old"].encode() in table

    source.on("delete-snapshot", "old")

    assert source.names() == ["new"] and source("snapshots", *anchor)["held_bytes"] == 0
    for command in "delete-snapshot", "revert":
        assert "no snapshot" in source.on(command, "old", status=Exit.USAGE)["error"]
    assert "already" in source.on("snapshot", "new", status=Exit.USAGE)["error"]
    report("snapshots", "--key-file", source.key, *anchor, before, status=Exit.ROLLBACK)


def test_damage_in_a_snapshot_is_named_and_never_sent(lab: Lab) -> None:
    source = Source(lab)
    _, record = next(decoder.Volume(source.image, source.key).puts("old"))
    flip_bit(source.image, record.block_ref.block * BLOCK)

    assert "snapshot old" in source("check", status=Exit.DAMAGED)["error"]
    assert source.read(len(NEW)) == NEW
    source.export(lab.path("plain.img"), "--snapshot", "old", status=Exit.DAMAGED)
    sent = run_mlsctl("send", "--key-file", source.key, source.image, "old", status=Exit.DAMAGED)
    twin_of(source)("receive", input=sent.stdout, status=Exit.DAMAGED)


def test_a_bad_stream_is_refused_by_name_and_changes_nothing(lab: Lab) -> None:
    source, stranger = Source(lab), Source(lab)
    full, change = source.send("old"), source.send("new", "--from", "old")
    foreign = stranger.send("new", "--from", "old", "--stream-key-file", source.key)
    twin, at = twin_of(source), len(change) - 100
    assert "out of order" in twin("receive", input=change, status=Exit.ROLLBACK)["error"]
    twin("receive", input=full)

    for stream, flags, named, status in (
        (change[:at], (), "cut short", Exit.DAMAGED),
        (change[:at] + bytes([change[at] ^ 1]) + change[at + 1 :], (), "changed", Exit.DAMAGED),
        (foreign, (), "another volume", Exit.ROLLBACK),
        (full, (), "out of order", Exit.ROLLBACK),
        (stranger.send("old"), (), "another key", Exit.KEY),
        (change, ("--receipt", source.receipts["old"]), "receipt", Exit.ROLLBACK),
    ):
        assert named in twin("receive", *flags, input=stream, status=status)["error"]
        assert twin.read(len(OLD)) == OLD and len(twin("snapshots")["snapshots"]) == 1

    twin("receive", "--receipt", source.receipts["new"], input=change)
    assert twin.read(len(NEW)) == NEW and twin("check")["sound"]


@pytest.mark.parametrize("then", ["read", "write"])
def test_a_killed_receive_leaves_the_target_as_it_was(lab: Lab, then: str) -> None:
    source = Source(lab)
    source.fill(pattern(24 * MIB, "large"))
    source.on("snapshot", "large")
    twin, change = twin_of(source), source.send("large", "--from", "old")
    twin("receive", input=source.send("old"))
    command = mlsctl("receive", "--key-file", twin.key, twin.image)

    with subprocess.Popen(command, stdin=subprocess.PIPE) as receiver:
        receiver.stdin.write(change[:-MIB])
        receiver.stdin.flush()
        receiver.kill()

    if then == "write":
        twin("receive", input=change)
    assert twin.read(len(OLD)) == (OLD if then == "read" else pattern(24 * MIB, "large")[: 2 * MIB])
    assert twin("check")["sound"]


def test_receive_makes_the_volume_and_a_passphrase_needs_a_stream_key(lab: Lab) -> None:
    source, image = Source(lab), lab.path("new.img")
    full, phrase = source.send("old"), ("--passphrase-file", lab.key(b"a passphrase\n"))
    flags = *phrase, *CHEAP, "--stream-key-file", source.key, image

    error = report("receive", *phrase, image, input=full, status=Exit.USAGE)["error"]
    assert "--stream-key-file" in error
    report("receive", *flags, input=full[:-1], status=Exit.DAMAGED)
    assert not image.exists()
    report("receive", *flags, input=full)

    assert run_mlsctl("export", *phrase, image, "-").stdout[: len(OLD)] == OLD


def test_each_member_of_a_mirror_has_the_snapshots(lab: Lab) -> None:
    second = lab.path("second.img")
    source = Source(lab, "--mirror", second)
    source.image = second
    assert source.read(len(OLD), "--snapshot", "old") == OLD


def test_an_open_volume_is_backed_up_while_it_serves(lab: Lab) -> None:
    volume = Volume(lab)
    served, twin = Served(volume), twin_of(volume)

    def send(*args: Any, **options: Any) -> bytes:
        flags = "--stream-key-file", volume.key
        return run_mlsctl("send", *flags, *args, env=served.env, **options).stdout

    for name, data in ("old", OLD), ("new", NEW):
        served.write(0, data)
        receipt = report("snapshot", "data", name, env=served.env)["receipt"]
    served.write(0, pattern(2 * MIB, "later"))
    twin("receive", input=send("data", "old"))
    twin("receive", "--receipt", receipt, input=send("--from", "old", "data", "new"))
    assert twin.read(len(NEW)) == NEW

    assert send("data", "absent", status=Exit.USAGE) == b""
    report("delete-snapshot", "data", "old", env=served.env)
    listed = report("snapshots", "data", env=served.env)["snapshots"]
    assert [(snapshot["name"], snapshot["receipt"]) for snapshot in listed] == [("new", receipt)]


def test_an_open_volume_outlives_a_send_that_fails(lab: Lab) -> None:
    volume = Volume(lab)
    volume.fill(pattern(16 * MIB, "data"))
    served = Served(volume)
    report("snapshot", "data", "s", env=served.env)
    command = mlsctl("send", "--key-file", volume.key, "data", "s")

    with Path("/dev/full").open("wb") as full:
        assert subprocess.run(command, stdout=full, env=served.env).returncode == Exit.OTHER

    wait_until(lambda: served.stats()["send"]["state"] == "failed", "the stream to end")
    served.write(0, OLD)
    assert len(subprocess.check_output(command, env=served.env)) > 16 * MIB
