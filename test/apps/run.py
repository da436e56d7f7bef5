# SPDX-License-Identifier: BSD-3-Clause
"""Runs real applications in an emulated guest, and counts what reaches the base.

Each run adds to the results in --out. A run on bdev_crypto also records the applications' block
traces there.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

sys.path.extend(
    str(Path(__file__).resolve().parents[1] / name) for name in ("integration", "bench")
)

import report
import tables
import traces
from applications import APPLICATIONS
from contenders import CONTENDERS
from harness import BUILD, REPO, Lab
from harness.guest import Guest

MODULES = (
    "dm-crypt",
    "dm-integrity",
    "aesni-intel",
    "xts",
    "authenc",
    "algif_skcipher",
    "algif_aead",
)
TOOLS = ("cryptsetup", "dmsetup", "mke2fs")
# QEMU must pass on each request as the guest made it.
VIRTIO = ("request-merging=off", "logical_block_size=4096", "physical_block_size=4096")
PAGE = REPO / "docs/performance.md"
PUBLISHED = REPO / "docs/plots/applications.json"


def make_kit(lab, applications):
    """Returns the image of a file system with the applications' data and steps.sh."""
    folder, image = lab.path("kit"), lab.image(512)
    for application in applications:
        (folder / application.name).mkdir(parents=True)
        application.prepare(folder / application.name)
    shutil.copy(REPO / "test/apps/steps.sh", folder)
    lab.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-b", 4096, "-d", folder, image])
    return image


class Machine:
    """A guest with ext4 on a contender, mounted at /mnt."""

    def __init__(self, lab, contender, kit, applications):
        self._contender, self._way_out = contender, lab.image(64)
        self._guest = Guest(
            lab,
            programs=[*TOOLS, *(program for each in applications for program in each.programs)],
            disks=[contender.drive, kit, f"{self._way_out},cache=unsafe"],
            memory_mib=1024,
            modules=MODULES,
            options=[word for each in VIRTIO for word in ("-global", f"virtio-blk-device.{each}")],
        )
        self._guest.run("mkdir /kit; mount -t ext4 -o ro /dev/vdb /kit")
        self.run(f"modprobe -a {' '.join(MODULES)}; set_up")
        contender.set_up(self)
        self.run(f"make_ext4 {contender.device} {traces.FILE_SYSTEM_MIB}")

    def run(self, step):
        return self._guest.run(f". /kit/steps.sh; {step}")

    def trace(self, step):
        """Returns the requests that the step sent to the guest's disk, and its output."""
        output = self.run(f"start_trace; {step}; save_trace")
        return traces.from_kernel(self._way_out.read_bytes().partition(b"\0")[0].decode()), output

    def measure(self, workload):
        """From empty caches until all is on the base. Returns the counts and the trace."""
        self.run(f"{workload.before}; empty_caches")
        self._contender.settle(self)
        trace, output = self.trace(f"{workload.step}; sync")
        counts = self._contender.count(self, trace)
        return {"transactions": workload.transactions or int(output[-1]), **counts}, trace


def load(path):
    return json.loads(path.read_text()) if path.exists() else {}


def save(path, results):
    lines = (f"{json.dumps(name)}: {json.dumps(results[name])}" for name in results)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def measure(name, kit, applications, out):
    with Lab() as lab:
        machine = Machine(lab, CONTENDERS[name](lab), kit, applications)
        for application in applications:
            machine.run(f"install_data {application.name}")
            for workload in application.workloads():
                start = time.monotonic()
                counts, trace = machine.measure(workload)
                seconds = time.monotonic() - start
                print(f"{name} {workload.name}: {counts}, {seconds:.0f} s", flush=True)
                results = load(out / "counts.json")
                results.setdefault(workload.name, {})[name] = counts
                save(out / "counts.json", results)
                if name == "crypto":
                    traces.save(out / f"{workload.name}.xz", trace)


def publish(out):
    results = load(out / "counts.json")
    workloads = [workload for each in APPLICATIONS.values() for workload in each.workloads()]
    for workload in workloads:
        if missing := [name for name in CONTENDERS if name not in results.get(workload.name, ())]:
            sys.exit(f"the manual needs every run; {workload.name} lacks {', '.join(missing)}")
    for name, body in tables.of_counts(workloads, results).items():
        report.splice([PAGE], name, body)
    save(PUBLISHED, {workload.name: results[workload.name] for workload in workloads})
    traces.FOLDER.mkdir(exist_ok=True)
    index = {}
    for workload in workloads:
        shutil.copy(out / f"{workload.name}.xz", traces.FOLDER)
        index[workload.name] = {
            "title": workload.title,
            "write_heavy": workload.write_heavy,
            "transactions": results[workload.name]["crypto"]["transactions"],
        }
    save(traces.FOLDER / "index.json", index)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--on", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default: all")
    add("--apps", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS), help="default: all")
    add("--out", type=Path, default=BUILD / "apps", help="folder of counts.json and the traces")
    add("--docs", action="store_true", help="run nothing: publish --out's counts and traces")
    args = parser.parse_args()
    if args.docs:
        publish(args.out)
        return
    args.out.mkdir(parents=True, exist_ok=True)
    applications = [each for name, each in APPLICATIONS.items() if name in args.apps]
    with Lab() as lab:
        kit = make_kit(lab, applications)
        for name in args.on:
            measure(name, kit, applications, args.out)
    print(f"The counts are in {args.out / 'counts.json'}")


if __name__ == "__main__":
    main()
