# SPDX-License-Identifier: BSD-3-Clause
"""Runs fio on configs/remote-base.json with and without verify_commits, and prints the ratios."""

import json
import statistics

from harness import MIB, Lab, fio
from harness.fabric import VOLUME, StorageServer, shipped

WORKLOADS = {
    "4 KiB write and flush, depth 1": "--rw=randwrite --bs=4k --iodepth=1 --fsync=1",
    "4 KiB random writes, depth 32": "--rw=randwrite --bs=4k --iodepth=32",
    "128 KiB sequential writes, depth 8": "--rw=write --bs=128k --iodepth=8",
}
PAIRS = 3
SECONDS = 2


def measure(workload, verify):
    """Returns MiB/s, and the bytes that the server read and wrote."""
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


def main():
    print("| Workload | MiB/s without | MiB/s with | Ratio | Bytes read back per byte written |")
    print("|---|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        rows = []
        for _ in range(PAIRS):
            plain, read_at_open, _ = measure(workload, False)
            verified, read, written = measure(workload, True)
            rows.append((plain, verified, verified / plain, (read - read_at_open) / written))
        medians = (f"{statistics.median(column):.2f}" for column in zip(*rows, strict=True))
        print(f"| {name} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
