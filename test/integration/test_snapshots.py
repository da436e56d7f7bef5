# SPDX-License-Identifier: BSD-3-Clause
"""Snapshots and streams in a target: the methods, and the read-only bdev."""

import errno
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from format_support import decoder, golden
from harness import BLOCK, MIB, Host, Lab, NvmeError, RpcError, Status, pattern, wait_until
from harness.load import Ledger
from harness.offline import Exit, Volume, report

OLD, NEW = pattern(4 * MIB, "old"), pattern(4 * MIB, "new")


class Served:
    """A volume that holds OLD, in a target."""

    def __init__(self, lab: Lab, **params: Any) -> None:
        self.lab, self.volume, self.target = lab, Volume(lab), lab.target()
        self.host = self.target.serve(self.volume.image, self.volume.key, **params)
        self.host.write(0, OLD, fua=True)

    def __call__(self, method: str, snapshot: str | None = None, **params: Any) -> Any:
        named = {"snapshot": snapshot} if snapshot else {}
        return self.target.rpc.call(f"bdev_mls_{method}", name="mls0", **named, **params)

    def names(self) -> list[str]:
        return [snapshot["name"] for snapshot in self("list_snapshots")]

    def open(self, snapshot: str) -> Host:
        return self.target.export(self("open_snapshot", snapshot, bdev_name=snapshot)).connect()

    def restart(self) -> None:
        self.host = self.target.restart().serve(self.volume.image, self.volume.key)

    def sent(self) -> dict[str, Any]:
        wait_until(lambda: self.target.stats()["send"]["state"] != "running", "the stream")
        return self.target.stats()["send"]

    def stalled_pipe(self) -> Path:
        os.mkfifo(pipe := self.lab.path("pipe"))
        reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        self.lab.defer(lambda: os.close(reader))
        return pipe


def refusal(call: Callable[..., Any], *args: Any, **params: Any) -> int:
    with pytest.raises(RpcError) as caught:
        call(*args, **params)
    return -caught.value.code


def test_a_snapshot_survives_a_kill_a_growth_and_a_rekey_and_cannot_be_written(lab: Lab) -> None:
    served = Served(lab)
    served.host.write(0, NEW[:BLOCK])
    taken = served("snapshot", "s")
    served.host.write(BLOCK, NEW)
    served.restart()
    served.host.deallocate(0, 8 * MIB)
    os.truncate(served.volume.image, 96 * MIB)
    served.target.rpc.bdev_aio_rescan(name="mls0_base")
    served("grow")
    served("rekey")
    wait_until(lambda: not served.target.stats()["rekey"]["running"], "the rekey")

    host = served.open("s")

    assert host.size == taken["size_bytes"] == served.volume.size
    assert host.read(0, 5 * MIB) == NEW[:BLOCK] + OLD[BLOCK:] + bytes(MIB)
    with pytest.raises(NvmeError):
        host.write(0, NEW[:BLOCK])
    assert served("list_snapshots") == [taken | {"held_bytes": len(OLD)}]
    served.target.stop()
    assert served.volume("check", "--receipt", taken["receipt"])["sound"]


def test_a_snapshot_under_load_is_a_prefix_of_the_writes(lab: Lab) -> None:
    served, ledger, stop = Served(lab), Ledger(seed=1), threading.Event()
    served.host.deallocate(0, len(OLD))

    def write() -> None:
        while not stop.is_set():
            ledger.write(served.host)

    (writer := threading.Thread(target=write)).start()
    wait_until(lambda: served.target.stats()["space"]["live_bytes"] > MIB, "some writes")
    served("snapshot", "s")
    wait_until(lambda: served.target.stats()["snapshots"]["held_bytes"] > 0, "overwrites")
    stop.set()
    writer.join()

    host = served.open("s")
    assert any(host.read(0, len(OLD)))
    ledger.check(host)


def test_names_and_an_open_snapshot_are_guarded(lab: Lab) -> None:
    served = Served(lab)
    served("snapshot", "s")
    served.open("s")

    assert refusal(served, "snapshot", "s") == errno.EEXIST
    assert refusal(served, "snapshot", "a b") == errno.EINVAL
    assert refusal(served, "open_snapshot", "t", bdev_name="t") == errno.ENOENT
    assert refusal(served, "open_snapshot", "s", bdev_name="mls0") == errno.EEXIST
    assert refusal(served, "delete_snapshot", "s") == errno.EBUSY
    served.target.rpc.bdev_mls_delete(name="s")
    served("delete_snapshot", "s")

    served.restart()
    assert served.names() == []


@pytest.mark.parametrize("end", ["delete", "remove the base", "stop"])
def test_a_volume_closes_under_a_reader_and_a_stream(lab: Lab, end: str) -> None:
    served = Served(lab)
    served("snapshot", "s")
    served.open("s").read(0, MIB)
    served("send", "s", path=served.stalled_pipe())

    if end == "delete":
        served("delete")
    elif end == "remove the base":
        served.target.rpc.bdev_aio_delete(name="mls0_base")
    if end != "stop":
        wait_until(lambda: not served.target.has_bdev("s"), "the snapshot's bdev to go")
    served.target.stop()


def test_a_full_volume_drops_its_oldest_snapshot_unless_that_is_kept(lab: Lab) -> None:
    served = Served(lab)
    size = served.host.size
    served.host.write(0, pattern(size, "all"))
    served("snapshot", "s", keep=True)
    reader = served.open("s")

    with pytest.raises(NvmeError) as caught:
        served.host.write(0, pattern(size, "again"))
    assert caught.value.status == Status.CAPACITY_EXCEEDED
    assert served.target.stats()["snapshots"]["low"] and "snapshots hold" in served.target.log
    assert reader.read(0, size) == pattern(size, "all")

    served("keep_snapshot", "s", stop=True)
    served.host.write(0, pattern(size, "again"))
    assert served.names() == [] and served.target.stats()["snapshots"]["dropped"] == 1
    assert "dropped" in served.target.log
    with pytest.raises(NvmeError):
        reader.read(0, BLOCK)


def test_the_smallest_volume_of_format_1_holds_32_snapshots(lab: Lab) -> None:
    sample, target = golden(lab, "clean"), lab.target()
    host = target.serve(sample.image, sample.keys[0])
    for number in range(32):
        host.write(0, pattern(BLOCK, number))
        target.rpc.bdev_mls_snapshot(name="mls0", snapshot=f"s{number}")
    assert refusal(target.rpc.bdev_mls_snapshot, name="mls0", snapshot="more") == errno.EMLINK
    target.stop()

    volume = decoder.Volume(sample.image, sample.keys[0])
    decoder.check_space(volume)
    for number in range(32):
        assert next(volume.blocks(f"s{number}")) == (0, pattern(BLOCK, number))


def test_a_chain_of_streams_reads_only_what_changed_and_restores(lab: Lab) -> None:
    served, other_key = Served(lab), lab.key()
    full, change = lab.path("full.mls"), lab.path("change.mls")
    key_name = served.target.add_key(other_key)
    served("snapshot", "a")
    for offset in range(0, len(OLD), 8 * BLOCK):
        served.host.write(offset, NEW[offset : offset + BLOCK])
    served.host.deallocate(BLOCK, 2 * BLOCK)
    expected, taken = served.host.read(0, len(OLD)), served("snapshot", "b")
    served.host.write(0, NEW)

    def base_reads() -> int:
        return served.target.rpc.bdev_get_iostat(name="mls0_base")["bdevs"][0]["bytes_read"]

    served("send", "a", path=full, key_name=key_name)
    assert served.sent()["state"] == "clean"
    before = base_reads()
    served("send", "b", path=change, key_name=key_name, **{"from": "a"})
    sent = served.sent()

    assert (sent["data_bytes"], sent["unmapped_bytes"]) == (len(OLD) // 8, 2 * BLOCK)
    assert sent["stream_bytes"] == change.stat().st_size < 1.02 * sent["data_bytes"]
    assert base_reads() - before < 1.25 * sent["data_bytes"]
    copy = Volume(lab)
    for stream in full, change:
        result = copy("receive", "--stream-key-file", other_key, input=stream.read_bytes())
    assert result["receipt"] == taken["receipt"] == sent["receipt"]
    assert copy.read(len(OLD)) == expected


def test_a_stream_overwrites_nothing_and_can_be_stopped(lab: Lab) -> None:
    served = Served(lab)
    served("snapshot", "s")

    assert refusal(served, "send", "s", path=served.volume.image) == errno.EEXIST
    assert refusal(served, "send", "t", path=(unused := lab.path("t.mls"))) == errno.ENOENT
    served("send", "s", path=served.stalled_pipe())
    assert refusal(served, "send", "s", path=unused) == errno.EBUSY
    served.host.write(0, NEW, fua=True)
    served("send", stop=True)

    assert served.sent()["state"] == "stopped"
    served("send", "s", path=(path := lab.path("s.mls")))
    assert served.sent()["state"] == "clean"
    arguments = "--key-file", served.volume.key, lab.path("new.img")
    report("receive", *arguments, input=path.read_bytes()[:-1], status=Exit.DAMAGED)
    report("receive", *arguments, input=path.read_bytes())
