# SPDX-License-Identifier: BSD-3-Clause
"""fio on configs/remote-base.json, with and without verify_commits."""

import json
from statistics import median

from harness import MIB, Lab, fio
from harness.fabric import VOLUME, StorageServer, shipped
from report import ratio, table

WORKLOADS = {
    "4 KiB write and flush, depth 1": "--rw=randwrite --bs=4k --iodepth=1 --fsync=1",
    "4 KiB random writes, depth 32": "--rw=randwrite --bs=4k --iodepth=32",
    "128 KiB sequential writes, depth 8": "--rw=write --bs=128k --iodepth=8",
}
SECONDS = 2


def run(workload, verify):
    """Returns MiB/s, and the bytes that the server read and wrote.

    The server polls, so each run has a lab of its own, which ends it.
    """
    with Lab() as lab:
        server, report = StorageServer(lab, mib=512), lab.path("report.json")
        files, volume = {"disk.key": lab.key()}, {"verify_commits": verify}
        config = shipped(lab, "remote-base", files, [server.port], bdev_mls_create=volume)
        job = f"--name=cost --filename={VOLUME} --time_based --runtime={SECONDS} --end_fsync=1"
        output = ("--output-format=json", f"--output={report}")
        lab.run(fio(config, *output, *job.split(), *workload.split()))
        (result,) = json.loads(report.read_text())["jobs"]
        (base,) = server.target.rpc.bdev_get_iostat()["bdevs"]
        return result["write"]["bw_bytes"] / MIB, base["bytes_read"], base["bytes_written"]


def measure(_lab, settings):
    data = {}
    for title, workload in WORKLOADS.items():
        by = data[title] = {"plain": [], "verified": [], "read_back": []}
        for _ in range(settings.few_rounds):
            plain, read_at_open, _ = run(workload, False)
            verified, read, written = run(workload, True)
            by["plain"].append(plain)
            by["verified"].append(verified)
            by["read_back"].append((read - read_at_open) / written)
    return data


def tables(data):
    head = ["Workload", "Throughput with it, over without", "Bytes read back for each written"]
    rows = [
        [title, ratio(by["verified"], by["plain"]), f"{median(by['read_back']):.2f}"]
        for title, by in data.items()
    ]
    return {"verify_commits": table(head, rows)}
