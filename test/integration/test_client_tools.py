# SPDX-License-Identifier: BSD-3-Clause
"""fio, spdk_dd, spdk_nvme_perf and spdk_nvme_identify on a volume."""

import json
import re
import uuid

import pytest
from harness import MIB, contains, fio, mls_run, pattern, spdk_dd

NO_HUGEPAGES = ("--no-huge", "-s", "512")

FIO_JOBS = """
[global]
filename=mls0
size=8m
iodepth=16
verify=crc32c
verify_fatal=1
verify_state_save=0
loops=2

[mixed]
rw=randwrite
bsrange=4k-256k
fsync=32

[small]
offset=8m
rw=randrw
bs=4k
fsync=256

[doomed]
offset=16m
rw=write
bs=128k

[trim then write]
offset=24m
rw=trimwrite
bs=64k

[trim]
stonewall
offset=16m
rw=randtrim
bs=12k
size=6m
verify=0

[zeroes]
stonewall
offset=16m
rw=read
bs=64k
size=6m
verify=pattern
verify_pattern=0x00
"""


def test_fio_verifies_several_jobs_with_fsync_and_trim(lab):
    jobs, report = lab.path("jobs.fio"), lab.path("report.json")
    jobs.write_text(FIO_JOBS)
    config = lab.volume_config(lab.image(), lab.key(), format="if_blank")

    lab.run(fio(config, "--output-format=json", f"--output={report}", jobs), timeout=600)

    results = {job["jobname"]: job for job in json.loads(report.read_text())["jobs"]}
    assert [job["error"] for job in results.values()] == [0] * 6
    assert all(job["read"]["io_bytes"] > 0 for name, job in results.items() if name != "trim")
    assert results["mixed"]["sync"]["lat_ns"]["N"] > 0
    assert results["trim then write"]["trim"]["io_bytes"] >= 8 * MIB


def test_spdk_dd_copies_a_file_in_and_out(lab):
    image, source, copy = lab.image(), lab.path("source"), lab.path("copy")
    config = lab.volume_config(image, lab.key(), format="if_blank")
    data = pattern(20 * MIB, "dd")
    source.write_bytes(data)

    lab.run(spdk_dd(config, "--if", source, "--ob", "mls0", "--bs", MIB, "--seek", 1, "--qd", 4))
    lab.run(spdk_dd(config, "--ib", "mls0", "--of", copy, "--bs", 65536, "--count", 21 * 16))

    assert copy.read_bytes() == bytes(MIB) + data
    assert not contains(image, data[:32])


def test_spdk_nvme_perf_runs_without_an_error(lab):
    target = lab.target()
    target.serve(lab.image(), lab.key(), format="if_blank")
    load = ("-q", 32, "-o", 16384, "-w", "randrw", "-M", 50, "-t", 2)

    output = lab.run(mls_run("spdk_nvme_perf", *NO_HUGEPAGES, "-r", target.export_of().trid, *load))

    stats = target.stats()
    assert float(re.search(r"^Total\s*:\s*(\S+)", output, re.M)[1]) > 0
    assert "completed with error" not in output
    assert stats["host"]["read_bytes"] > 0
    assert stats["host"]["write_bytes"] > 0
    assert stats["state"] == "online"


@pytest.mark.parametrize("block_size", [4096, 512])
def test_identify_tells_the_truth(lab, block_size):
    image, key, target = lab.image(), lab.key(), lab.target()
    chosen = str(uuid.uuid4())
    target.serve(image, key, format="if_blank", uuid=chosen, block_size=block_size)
    host = target.restart().serve(image, key)

    controller, namespace = host.identify_controller(), host.identify_namespace()

    assert namespace.uuid == chosen
    assert namespace.size == target.stats()["space"]["size_bytes"]
    assert namespace.block_size == block_size
    # A longer write may straddle two 4 KiB blocks, which a crash can part.
    assert namespace.atomic_size == block_size
    assert controller.deallocate
    assert controller.write_zeroes
    assert controller.write_cache


def test_spdk_nvme_identify_shows_the_volume(lab):
    target = lab.target()
    target.serve(lab.image(), lab.key(), format="if_blank")

    output = lab.run(
        mls_run("spdk_nvme_identify", "--no-huge", "-d", 512, "-r", target.export_of().trid)
    )

    assert re.search(rf"^UUID:\s+{target.stats()['uuid']}$", output, re.M)
    assert re.search(r"^Deallocate:\s+Supported$", output, re.M)
