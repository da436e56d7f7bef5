# SPDX-License-Identifier: BSD-3-Clause
"""Running jobs through fio's spdk_bdev engine."""

import contextlib
import json
import os
import time
from pathlib import Path

import rig
from harness import fio

BASE_MIB = 1024
FILL = {"rw": "write", "bs": "128k", "iodepth": 32, "loops": 2}


def flags(name, options):
    return [f"--name={name}", *(f"--{option}={value}" for option, value in options.items())]


def run(lab, config, bdev, set_up, jobs, rounds, one_core=False):
    """One process runs them all, since a malloc base ends with it. Returns MiB/s by job."""
    output = lab.path("fio.json")
    args = [f"--spdk_mem={BASE_MIB + rig.APP_MIB}", f"--filename={bdev}", "--stonewall"]
    args += ["--output-format=json", f"--output={output}", "--norandommap", "--randrepeat=0"]
    # This leaves a CPU to the plugin's own thread, which runs the writer and the compactor.
    args += [f"--cpus_allowed={rig.CPUS[-1]}"]
    for options in set_up:
        args += flags("set-up", options)
    for job, options in jobs.items():
        args += flags(job, options) * rounds
    process = lab.start(fio(config, *args))
    while one_core and process.running:
        confine(process.pid)
    process.finish(timeout=600)
    text = output.read_text()
    mibps = {job: [] for job in jobs}
    for job in json.loads(text[text.index("{") :])["jobs"][len(set_up) :]:
        mibps[job["jobname"]].append((job["read"]["bw_bytes"] + job["write"]["bw_bytes"]) / rig.MIB)
    return mibps


def confine(pid):
    """The plugin lets its thread run on any CPU, whatever fio was started with."""
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(task.name), rig.CPUS[-1:])
    time.sleep(0.1)
