# SPDX-License-Identifier: BSD-3-Clause
"""The paper's fio set, and synthetic stand-ins for its workloads, run by fio."""

import configparser
from pathlib import Path

import fio_jobs
import plots
import rig
from report import ratio, spread, table

SETS = ("micro", "synthetic")


def jobs_of(name):
    parser = configparser.ConfigParser(default_section="global")
    parser.read_string((Path(__file__).parent / "jobs" / f"{name}.fio").read_text())
    return {job: dict(parser[job]) for job in parser.sections()}


def run_jobs(lab, stack, jobs, settings):
    timed = {"time_based": 1, "runtime": settings.pick("400ms", "100ms")}
    jobs = {job: options | timed for job, options in jobs.items()}
    config = stack.config(lab, rig.malloc(fio_jobs.BASE_MIB))
    return fio_jobs.run(lab, config, stack.top, [fio_jobs.FILL], jobs, settings.few_rounds)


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
