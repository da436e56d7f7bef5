# SPDX-License-Identifier: BSD-3-Clause
"""Command lines for the built programs and SPDK's tools, on a machine with no hugepages."""

import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("MLS_BUILD", REPO / "build")).resolve()


def env_flags(cores=1, memory_mib=1024, by_mask=False):
    """Flags for an SPDK application. Its reactors may run on any CPU, so several can coexist."""
    cpus = sorted(os.sched_getaffinity(0))
    anywhere = ",".join(f"{core}@({','.join(map(str, cpus))})" for core in range(cores))
    return [
        *("--no-huge", "-s", str(memory_mib), "--no-pci", "--disable-cpumask-locks"),
        *(("-m", f"[{cpus[-1]}]") if by_mask else ("--lcores", anywhere)),
        # A killed application would leave its trace buffer in /dev/shm.
        *("--num-trace-entries", "0"),
    ]


def mls_run(tool, *args):
    return [REPO / "scripts/mls-run", tool, *args]


def mlsctl(*args):
    return [BUILD / "bin/mlsctl", *args]


def _application(tool, config, args, **options):
    socket = Path(config).with_suffix(".sock")
    return mls_run(tool, *env_flags(**options), "-r", socket, "--json", config, *args)


def bdevperf(config, *args, cores=1):
    """The configuration comes from `Lab.config`: the RPC socket is made beside it."""
    return _application("bdevperf", config, args, cores=cores)


def spdk_dd(config, *args):
    """The configuration comes from `Lab.config`: the RPC socket is made beside it."""
    # spdk_dd has a core mask of its own, which rules out --lcores.
    return _application("spdk_dd", config, args, by_mask=True)


def fio(config, *args):
    """The arguments go on with global options, then `--name=JOB` and `--filename=BDEV`."""
    return mls_run(
        "fio",
        "--ioengine=spdk_bdev",
        f"--spdk_json_conf={config}",
        "--env_context=--no-huge",
        "--spdk_mem=1024",
        "--thread=1",
        *args,
    )
