# SPDX-License-Identifier: BSD-3-Clause
"""Each long operation, while fio writes, reads and verifies over NVMe/TCP."""

import json
import os
import struct

from harness import BLOCK, MIB, fio, wait_until
from harness.offline import Volume

CLEAN = 3
COLD = 24 * MIB
# What fio's verify_pattern=%o expects: every block filled with its offset.
COLD_DATA = b"".join(struct.pack("<Q", at) * (BLOCK // 8) for at in range(0, COLD, BLOCK))


class Load:
    """One job keeps checking old data that only the operations move. The other overwrites."""

    def __init__(self, lab, target):
        self.target, self.export, self.output = target, target.export(), lab.path("fio.json")
        attach = "bdev_nvme_attach_controller", {"name": "nvme", **self.export.attach_params}
        self.process = lab.start(
            fio(
                lab.config(bdev=[("bdev_nvme_set_options", {"enable_flush": True}), attach]),
                *("--output-format=json", f"--output={self.output}", "--exitall_on_error"),
                *("--filename=nvmen1", "--time_based", "--runtime=600", "--verify_fatal=1"),
                *("--name=cold", "--rw=randread", "--iodepth=32", "--bs=4k", f"--size={COLD}"),
                *("--verify=pattern", "--verify_pattern=%o"),
                *("--name=hot", "--rw=randwrite", "--iodepth=32", "--bs=16k", f"--offset={COLD}"),
                *("--size=16m", "--verify=crc32c", "--verify_backlog=512", "--fsync=256"),
            )
        )

    def wait_for(self, condition, what):
        def ready():
            assert self.process.running, self.process.log
            return condition(self.target.stats())

        wait_until(ready, what)

    def let_run(self):
        before = self.target.stats()["host"]["write_bytes"]
        self.wait_for(lambda stats: stats["host"]["write_bytes"] > before + 8 * MIB, "fio")

    def finish(self):
        self.process.stop()
        text = self.output.read_text()
        jobs = json.loads(text[text.index("{") :])["jobs"]
        assert [job["error"] for job in jobs] == [0, 0], self.process.log
        assert all(job["read"]["io_bytes"] > 0 for job in jobs)


def test_keys_rekey_scrub_and_growth_disturb_no_host(lab):
    volume, target, new = Volume(lab), lab.target(), lab.key()
    volume.fill(COLD_DATA)
    target.create(target.add_image(volume.image), volume.key)
    load, rpc = Load(lab, target), target.rpc

    def rekey():
        before = target.stats()["written"]["rekey_bytes"]
        rpc.bdev_mls_rekey(name="mls0", rate_mib=32)
        load.wait_for(lambda stats: not stats["rekey"]["running"], "the rekey")
        # The first block is all zeroes, so the import left it a hole.
        assert target.stats()["written"]["rekey_bytes"] >= before + COLD - BLOCK

    def scrub():
        before = target.stats()["scrub"]["completed"]
        rpc.bdev_mls_scrub(name="mls0", rate_mib=32)
        load.wait_for(lambda stats: stats["scrub"]["completed"] > before, "the scrub")

    def defrag():
        rpc.bdev_mls_defrag(name="mls0")
        load.wait_for(lambda stats: not stats["defrag"]["running"], "the defragmentation")
        assert target.stats()["defrag"]["status"] == CLEAN

    def grow():
        before = target.stats()["space"]["size_bytes"]
        os.truncate(volume.image, 2 * volume.image.stat().st_size)
        rpc.bdev_aio_rescan(name="base")
        rpc.bdev_mls_grow(name="mls0")
        assert target.stats()["space"]["size_bytes"] > before

    def change_key():
        rpc.bdev_mls_add_key(name="mls0", key_name=target.add_key(new))
        rpc.bdev_mls_remove_key(name="mls0", key_name=volume.key.stem)

    def all_at_once():
        rpc.bdev_mls_rekey(name="mls0", rate_mib=16)
        grow()
        scrub()
        load.wait_for(lambda stats: not stats["rekey"]["running"], "the rekey")

    load.let_run()
    for operation in change_key, rekey, scrub, defrag, grow, all_at_once:
        operation()
        load.let_run()
    load.finish()

    stats = target.stats()
    assert stats["state"] == "online" and not any(stats["failed"].values())
    assert stats["scrub"]["bad_metadata_blocks"] == 0 and stats["host"]["flushes"] > 0
    target.kill()
    assert volume.read(COLD, key=new) == COLD_DATA and volume("check", key=new)["sound"]
