# SPDX-License-Identifier: BSD-3-Clause
"""mls_serve, the process behind /dev/mls/NAME; and sleeping when idle."""

import errno
import re
import threading
from pathlib import Path

import pytest
from harness import BLOCK, BUILD, KIB, MIB, flip_bit, pattern, wait_until
from harness.offline import Volume
from serve_support import FUA, Nbd, Served, sleeps


@pytest.mark.parametrize("way", ["flush", "fua", "disconnect", "sigterm"])
def test_a_write_is_durable_after(lab, way):
    volume, data = Volume(lab), pattern(3 * BLOCK, way)
    served = Served(volume)
    commits = served.stats()["commit"]["count"]
    served.write(BLOCK, data, FUA if way == "fua" else 0)
    if way == "flush":
        assert served.do(Nbd.FLUSH) == 0
    if way in ("flush", "fua"):
        stats = served.stats()
        assert stats["host"]["flushes"] == 1 and stats["commit"]["count"] > commits
        served.kill()
    else:
        served.send(Nbd.DISCONNECT) if way == "disconnect" else served.process.terminate()
        assert served.process.wait() == 0
    assert volume.read(4 * BLOCK) == bytes(BLOCK) + data


def test_more_requests_than_slots_and_larger_ones_than_buffers_are_served(lab):
    served = Served(Volume(lab))
    sizes = [MIB if n % 50 < 2 else 4 * KIB * (1 + n % 9) for n in range(200)]
    offsets = [sum(sizes[:n]) for n in range(len(sizes))]
    data = pattern(sum(sizes))

    def send_all(command):
        for handle, (offset, size) in enumerate(zip(offsets, sizes, strict=True)):
            payload = data[offset : offset + size] if command == Nbd.WRITE else b""
            served.send(command, offset, size, payload, handle)

    for command in (Nbd.WRITE, Nbd.READ):
        sender = threading.Thread(target=send_all, args=[command])
        sender.start()
        seen = set()
        for _ in sizes:
            handle, error, _ = served.reply()
            assert error == 0
            seen.add(handle)
            if command == Nbd.READ:
                start, size = offsets[handle], sizes[handle]
                assert served.payload(size) == data[start : start + size]
        sender.join()
        assert len(seen) == len(sizes)


def test_discards_read_as_zeroes_and_bad_requests_get_errors(lab):
    volume = Volume(lab)
    served = Served(volume)
    before = volume.snapshot()
    served.write(0, pattern(4 * BLOCK), FUA)
    assert served.do(Nbd.TRIM, 0, BLOCK) == served.do(Nbd.WRITE_ZEROES, BLOCK, BLOCK) == 0
    assert served.read(0, 4 * BLOCK) == bytes(2 * BLOCK) + pattern(4 * BLOCK)[2 * BLOCK :]

    assert served.do(Nbd.WRITE, volume.size, data=pattern(BLOCK)) == errno.EINVAL
    assert served.do(Nbd.READ, 512, BLOCK) == errno.EINVAL
    flip_bit(volume.image, volume.changes_since(before)[-1])
    assert served.read(0, 4 * BLOCK) is None
    assert served.read(0, BLOCK) == bytes(BLOCK)
    served.send(Nbd.READ, 0, 33 * MIB)
    assert served.process.wait() == 1


def test_an_idle_volume_sleeps_in_little_memory_and_listens_on_no_port(lab):
    served = Served(Volume(lab, size="1G"))
    for offset in range(0, 32 * MIB, MIB):
        served.write(offset, pattern(MIB))
    assert served.do(Nbd.FLUSH) == 0
    process = Path(f"/proc/{served.process.pid}")

    wait_until(lambda: sleeps(served.process.pid), "the process to sleep", timeout=30)
    resident = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) * KIB
    # AddressSanitizer's own memory is about as much again.
    limit = (128 if BUILD.name != "asan" else 512) * MIB
    assert resident < limit + served.stats()["memory"]["cache_bytes"]
    subsystems = {entry["subsystem"] for entry in served.rpc.framework_get_subsystems()}
    assert subsystems.isdisjoint({"nvmf", "iscsi", "nbd"})


def test_a_target_in_interrupt_mode_sleeps_until_iscsi_is_used(lab):
    target, port = lab.target("--interrupt-mode", cores=2), lab.port()
    target.serve(lab.image(), lab.key(), format="if_blank").write(0, pattern(BLOCK), fua=True)
    wait_until(lambda: sleeps(target.process.pid), "the target to sleep", timeout=30)

    target.rpc.bdev_malloc_create(name="plain", num_blocks=256, block_size=BLOCK)
    target.rpc.iscsi_create_portal_group(tag=1, portals=[{"host": "127.0.0.1", "port": str(port)}])
    target.rpc.iscsi_create_initiator_group(tag=1, initiators=["ANY"], netmasks=["127.0.0.1/32"])
    target.rpc.iscsi_create_target_node(
        name="plain",
        alias_name="plain",
        pg_ig_maps=[{"pg_tag": 1, "ig_tag": 1}],
        luns=[{"bdev_name": "plain", "lun_id": 0}],
        queue_depth=8,
        disable_chap=True,
    )
    url = f"iscsi://127.0.0.1:{port}/iqn.2016-06.io.spdk:plain/0"
    assert f"Total size:{256 * BLOCK}" in lab.run(["iscsi-readcapacity16", url])
    target.stop()
