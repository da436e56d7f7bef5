# SPDX-License-Identifier: BSD-3-Clause
"""Runs commands as a user would: from a shell that make has not touched."""

import os
import shlex
import subprocess
from pathlib import Path

from harness.manual import SHELL

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]
BUILD = os.environ.get("MLS_RELEASE_BUILD", "build")

SET_BY_MAKE = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "MLS_BUILD", "SPDK_DIR", "FLAVOUR", "BUILD")


def environment(**changes):
    inherited = {name: value for name, value in os.environ.items() if name not in SET_BY_MAKE}
    return inherited | {name: str(value) for name, value in changes.items()}


def attempt(*command, cwd=None, **env):
    """Returns the ended process, with all it printed in .stdout."""
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(**env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def refused(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode != 0, result.stdout
    return result.stdout


def make(build, *arguments):
    return ("make", "-C", REPO, f"BUILD={build}", *arguments)


def follow(reader, title, changes=None, build=BUILD, flags=(), **env):
    """Runs the next block of the manual, in whose `make` the build folder is this one."""
    script = f"""
        make() {{ command {shlex.join(map(str, make(build, *flags)))} "$@"; }}
        {reader.prelude}
        {reader.take(title, changes)}"""
    return run(*SHELL, script, cwd=reader.lab.dir, **env)


def configured(build, name):
    """One of the facts that make found out for this build folder."""
    lines = (REPO / build / "config.mk").read_text().splitlines()
    return dict(line.split(" := ", 1) for line in lines)[name]


def main_job(prefix, folder, **env):
    output = run(HERE / "main-job", folder, PATH=f"{prefix}/bin:/usr/bin:/bin", **env)
    assert "main-job: passed" in output
