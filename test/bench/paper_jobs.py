# SPDX-License-Identifier: BSD-3-Clause
"""The paper's fio set, and synthetic stand-ins for its workloads, run by fio."""

import configparser
import json
from pathlib import Path

import plots
import rig
from harness import fio
from report import ratio, spread, table

SETS = ("micro", "synthetic")
BASE_MIB = 1024


def jobs_of(name):
    parser = configparser.ConfigParser(default_section="global")
    parser.read_string((Path(__file__).parent / "jobs" / f"{name}.fio").read_text())
    return {job: dict(parser[job]) for job in parser.sections()}


def run_jobs(lab, stack, jobs, settings):
    """One process runs them all, since a malloc base ends with it. Returns MiB/s by job."""
    output = lab.path("fio.json")
    args = [f"--spdk_mem={BASE_MIB + rig.APP_MIB}", f"--filename={stack.top}", "--stonewall"]
    args += ["--output-format=json", f"--output={output}", "--norandommap", "--randrepeat=0"]
    # This leaves a CPU to the plugin's own thread, which runs the writer and the compactor.
    args += [f"--cpus_allowed={rig.CPUS[-1]}"]
    args += ["--name=fill", "--rw=write", "--bs=128k", "--iodepth=32", "--loops=2"]
    for job, options in jobs.items():
        options = options | {"time_based": 1, "runtime": settings.pick("400ms", "100ms")}
        flags = [f"--{option}={value}" for option, value in options.items()]
        args += [f"--name={job}", *flags] * settings.few_rounds
    lab.run(fio(stack.config(lab, rig.malloc(BASE_MIB)), *args), timeout=600)
    text = output.read_text()
    mibps = {job: [] for job in jobs}
    for job in json.loads(text[text.index("{") :])["jobs"][1:]:
        mibps[job["jobname"]].append((job["read"]["bw_bytes"] + job["write"]["bw_bytes"]) / rig.MIB)
    return mibps


def measure(lab, settings):
    stacks = {"crypto": rig.crypto(), "mls10": rig.mls(lab)}
    return {
        name: {who: run_jobs(lab, stack, jobs_of(name), settings) for who, stack in stacks.items()}
        for name in SETS
    }


def tables(data):
    def rows(by):
        for job, theirs in by["crypto"].items():
            ours = by["mls10"][job]
            yield [job, spread(theirs), spread(ours), ratio(ours, theirs)]

    head = ["Job", "`bdev_crypto`, MiB/s", "`bdev_mls`, MiB/s", "Ratio"]
    return {name: table(head, rows(by)) for name, by in data.items()}


def plot(data, folder):
    for name, by in data.items():
        series = {plots.LABELS[who]: list(jobs.values()) for who, jobs in by.items()}
        plots.bars(folder / f"{name}.png", list(by["crypto"]), series, "MiB/s")
