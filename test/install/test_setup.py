# SPDX-License-Identifier: BSD-3-Clause
"""The cache and the build folder. `make test-release` runs the whole set-up from nothing."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest
from harness import wait_until
from install_support import BUILD, REPO, configured, environment, make, refused, run


def fill_entry(cache, commands):
    """Starts filling one cache entry with these shell commands."""
    script = f"""
        set -e
        source scripts/deps/common.sh
        fill() {{ mkdir -p "$cache/entry"; cd "$cache/entry"; {commands}; }}
        once "$cache/entry" fill
    """
    return subprocess.Popen(
        ["bash", "-c", script],
        cwd=REPO,
        env=environment(MLS_CACHE=cache),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_a_second_make_waits_for_the_first_and_uses_its_work(tmp_path):
    with fill_entry(tmp_path, "echo begun; read -r; echo first >>by") as first:
        assert first.stderr.readline() == "begun\n"
        with fill_entry(tmp_path, "echo second >>by") as second:
            notice = second.stderr.readline()
            first.communicate("\n")
    assert "waiting for another make" in notice
    assert (first.returncode, second.returncode) == (0, 0)
    assert (tmp_path / "entry/by").read_text() == "first\n"


def test_an_entry_whose_build_was_killed_or_failed_is_built_again(tmp_path):
    with fill_entry(tmp_path, "echo begun; read -r") as killed:
        assert killed.stderr.readline() == "begun\n"
        os.killpg(killed.pid, signal.SIGKILL)
    with fill_entry(tmp_path, "false; echo failed >>by") as failed:
        assert failed.wait() == 1
    with fill_entry(tmp_path, "echo last >>by") as last:
        assert last.wait() == 0
    assert (tmp_path / "entry/by").read_text() == "last\n"


# Stand-ins for the scripts around deps/spdk. Until "go" exists, its makefile stops halfway through
# an archive and an object, which it treats as SPDK's does.
MAKEFILE = """
all: lib.a y.o
lib.a: x.o
\t@echo half >$@; [ -e $$MLS_CACHE/go ] || { touch $$MLS_CACHE/half.a; sleep 120; }
\t@echo whole >$@
y.o:
\t@touch y.d.tmp; echo half >$@; [ -e $$MLS_CACHE/go ] || { touch $$MLS_CACHE/half.o; sleep 120; }
\t@echo whole >$@; mv y.d.tmp y.d
x.o:
\t@echo compiled >>$$MLS_CACHE/compilations; touch $@
.PRECIOUS: x.o y.o
"""
STAND_INS = {
    "packages": "",
    "stage-spdk": 'mkdir "$2"',
    "compile-spdk": """
        [ -e "$1/configured" ] || touch -d '1 second ago' "$1/configured"
        make -j2 -C "$1/spdk" -f "$(dirname "$0")/Makefile"
        ! rm "$MLS_CACHE/fail" 2>/dev/null || { echo "the reason"; exit 1; }""",
}


def interrupt_spdk(folder, number):
    """Returns a deps/spdk whose build got this signal, and its cache."""
    deps, cache = shutil.copytree(REPO / "scripts/deps", folder / "deps"), folder / "cache"
    (deps / "Makefile").write_text(MAKEFILE)
    for name, text in STAND_INS.items():
        (deps / name).write_text(f"#!/bin/sh -e\n{text}\n")
    script = (deps / "spdk").read_text()
    empty_tree = 'unpack() { rm -rf "$dir"; mkdir -p "$dir/spdk"; }\nbuild() {'
    (deps / "spdk").write_text(script.replace("build() {", empty_tree))
    command, env = ["env", "--default-signal", deps / "spdk"], environment(MLS_CACHE=cache)
    with subprocess.Popen(command, env=env, start_new_session=True) as build:
        try:
            wait_until(lambda: len(list(cache.glob("half.*"))) == 2, "both files to be begun")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(build.pid, number)
    (cache / "go").touch()
    return deps / "spdk", cache


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_an_interrupted_spdk_keeps_its_objects_and_no_half_written_file(tmp_path, number):
    script, cache = interrupt_spdk(tmp_path, number)
    assert "afresh" not in run(script, MLS_CACHE=cache)
    (tree,) = cache.glob("*/spdk")
    assert (tree / "lib.a").read_text() == (tree / "y.o").read_text() == "whole\n"
    assert (cache / "compilations").read_text() == "compiled\n"


def test_an_spdk_that_cannot_go_on_starts_afresh_and_keeps_the_log(tmp_path):
    script, cache = interrupt_spdk(tmp_path, signal.SIGINT)
    (cache / "fail").touch()
    output = run(script, MLS_CACHE=cache)
    (log,) = cache.glob("*.failed.log")
    assert f"{log}): starting afresh" in output and "the reason" in log.read_text()
    assert (cache / "compilations").read_text() == "compiled\n" * 2


def test_a_recipe_fails_if_the_start_of_its_pipeline_does():
    rule = "--eval=piped: ; false | cat"
    assert "piped] Error 1" in refused(*make(BUILD, rule, "piped"))


def test_a_cache_that_make_cannot_name_is_refused(tmp_path):
    assert "MLS_CACHE" in refused(*make(tmp_path / "build"), MLS_CACHE=tmp_path / "my cache")


def test_libaegis_is_the_systems_if_pkg_config_finds_one(tmp_path):
    facts = "Name: libaegis\nDescription:\nVersion: 1\nCflags: -I/its/include\nLibs: -laegis\n"
    (tmp_path / "libaegis.pc").write_text(facts)
    run(*make(tmp_path / "build", "packages-build"), PKG_CONFIG_PATH=tmp_path, MLS_AEGIS="yes")
    assert configured(tmp_path / "build", "AEGIS_LIBS").split() == ["-laegis"]
    assert configured(tmp_path / "build", "AEGIS_CFLAGS").split() == ["-I/its/include"]


def test_a_build_folder_remembers_to_leave_aegis_out(tmp_path, monkeypatch):
    monkeypatch.delenv("MLS_AEGIS", raising=False)
    assert "must be yes or no" in refused(*make(tmp_path, "packages-build", "MLS_AEGIS=off"))
    run(*make(tmp_path, "packages-build", "MLS_AEGIS=no"))
    run(*make(tmp_path, "packages-build"))
    assert configured(tmp_path, "AEGIS_CFLAGS") == "-DMLS_WITHOUT_AEGIS"
    assert "libaegis" not in (tmp_path / "config.mk").read_text()


def test_clean_removes_only_a_folder_that_make_set_up(tmp_path):
    (tmp_path / "notes").touch()
    run(*make(tmp_path / "build", "packages-build"))
    for folder in (tmp_path, tmp_path / "build"):
        run(*make(folder, "clean"))
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
