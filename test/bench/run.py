# SPDX-License-Identifier: BSD-3-Clause
"""Runs the benchmarks, prints their tables, and writes JSON and plots.

A suite is a module here with `measure(lab, settings)`, which returns plain data, `tables(data)`,
which returns Markdown by name, and perhaps `plot(data, folder)`.
"""

import argparse
import importlib
import json
import os
import platform
import re
import subprocess
import sys
import time
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))

import costs
import plots
import report
import rig
from harness import BUILD, REPO, Lab, mls_run

NAMES = [
    "replays",
    "one_core",
    "two_cores",
    "shallow",
    "aged",
    "placements",
    "fabric",
    "verify_commits",
    "mirrors",
    "snapshots",
    "latency",
    "large",
    "misses",
    "recovery",
    "costs",
    "anchors",
    "counts",
]
SUITES = {name: importlib.import_module(name) for name in NAMES}
PAGES = sorted((REPO / "docs").rglob("*.md"))
PUBLISHED = REPO / "docs/plots"
# docs/performance.md has a line about each of these tables, in round figures. --show prints them.
SUMMARISED = {
    *("misses", "placements", "fabric", "costs", "ciphers"),
    *("two_cores", "serial", "large", "latency", "recovery"),
}


def first_line(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=REPO, check=False)
    return done.stdout.partition("\n")[0] or "unknown"


def describe_machine():
    cpu = Path("/proc/cpuinfo").read_text()
    model, family, number = (
        re.search(rf"^{field}\s*: (.*)", cpu, re.M)[1]
        for field in ("model name", "cpu family", "model")
    )
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return {
        "Processor": f"{model} (family {family}, model {number})",
        # ISA-L uses VAES only together with AVX-512.
        "VAES with AVX-512": "yes" if rig.has_flag("vaes") and rig.has_flag("avx512f") else "no",
        "Cores": len(rig.CPUS),
        "Memory": f"{memory / rig.GIB:.0f} GiB",
        "Linux": platform.release().partition("-")[0],
        "SPDK": first_line(*mls_run("spdk_tgt", "--version")).split()[1],
        "fio": first_line("fio", "--version").removeprefix("fio-"),
        "Compiler": first_line("cc", "--version"),
        "Commit": first_line("git", "describe", "--always", "--dirty"),
    }


def load(path):
    return json.loads(path.read_text()) if path.exists() else {}


def heading(name):
    return f"\n## {name}: {SUITES[name].__doc__.splitlines()[0]}"


def show(names):
    results = load(PUBLISHED / "results.json")
    for name in names:
        print(heading(name), *SUITES[name].tables(results[name]["data"]).values(), sep="\n\n")


def measure(names, settings, path):
    """Adds each suite to the file as it ends. Returns the names of those that failed."""
    results = load(path)
    machine, failed = describe_machine(), []
    for name in names:
        print(heading(name), flush=True)
        start, busy = time.monotonic(), os.getloadavg()[0]
        results.pop(name, None)
        try:
            with Lab() as lab:
                data = SUITES[name].measure(lab, settings)
            seconds = round(time.monotonic() - start)
            run = {"quick": settings.quick, "seconds": seconds, "load_before": busy}
            results[name] = {"machine": machine, **run, "data": data}
            print("", *SUITES[name].tables(data).values(), f"{seconds} s", sep="\n\n", flush=True)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        path.write_text(json.dumps(results, indent=1) + "\n")
    return failed


def draw(results, folder):
    for name, result in results.items():
        fields = ("Processor", "Cores", "SPDK", "Commit")
        plots.caption = "; ".join(f"{field}: {result['machine'][field]}" for field in fields)
        if hasattr(SUITES[name], "plot"):
            SUITES[name].plot(result["data"], folder)


def describe(results):
    """A sentence about the machine, which must have been the same for every suite."""
    machines = [each["machine"] for each in results.values()]
    if len(processors := {machine["Processor"] for machine in machines}) != 1:
        sys.exit(f"the results must be from one processor, not {len(processors)}")
    facts = (f"{field}: {value}" for field, value in machines[0].items() if field != "Commit")
    return "; ".join(facts) + "."


def publish(fresh):
    """Rewrites the manual's tables and plots for these suites, and keeps their samples."""
    if quick := [name for name, result in fresh.items() if result["quick"]]:
        sys.exit(f"the manual takes no quick results; run these in full: {' '.join(quick)}")
    results = load(PUBLISHED / "results.json") | fresh
    tables = {"machine": describe(results)}
    for name, result in results.items():
        tables |= SUITES[name].tables(result["data"])
    for name in tables.keys() - SUMMARISED:
        report.splice(PAGES, name, tables[name])
    draw(results, PUBLISHED)
    lines = (f"{json.dumps(name)}: {json.dumps(results[name])}" for name in results)
    (PUBLISHED / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def hold(workload, spare, cipher, output):
    """Brings one volume to its steady state and keeps one workload running, for a profiler."""
    with Lab() as lab:
        stack = rig.mls(lab, spare_percent=spare, cipher=cipher) if spare else rig.crypto()
        perf = costs.prepare(lab, stack)
        if workload not in ("write", "read"):
            perf.age()
        ns = costs.record(lab, perf, workload, 3, output)
        print(f"{ns:.0f} ns for 4 KiB, {1e9 / 256 / ns:.0f} MiB/s: perf report -i {output}")


def main():
    listing = "\n".join(f"  {n:<11} {s.__doc__.splitlines()[0]}" for n, s in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0],
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--quick", action="store_true", help="one round and smaller sizes; one_core by CPU time")
    add("--out", type=Path, default=BUILD / "bench", help="folder of results.json and the plots")
    add("--docs", action="store_true", help="measure nothing: put --out's results in the manual")
    add("--show", action="store_true", help="measure nothing: print the published results")
    add("--record", choices=rig.WORKLOADS, help="only run this workload, under perf record")
    add("--spare", type=int, default=25, help="for --record; 0 takes bdev_crypto")
    add("--cipher", default="aes256-gcm", help="for --record")
    args = parser.parse_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"no suite '{unknown[0]}': choose from {', '.join(SUITES)}")
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "results.json"

    if args.record:
        hold(args.record, args.spare, args.cipher, args.out.resolve() / "perf.data")
    elif args.show:
        show(args.suites or SUITES)
    elif args.docs:
        if not path.exists():
            parser.error(f"{path} is not there: run the benchmarks first")
        publish(load(path))
    else:
        failed = measure(args.suites or SUITES, rig.Settings(args.quick), path)
        draw(load(path), args.out)
        print(f"\nResults and plots are in {args.out}")
        if failed:
            sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
