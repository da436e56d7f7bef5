# SPDX-License-Identifier: BSD-3-Clause
"""The cache and the build folder. `make test-release` runs the whole set-up from nothing."""

import os
import signal
import subprocess

from install_support import REPO, environment, make, refused, run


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


def test_a_cache_that_make_cannot_name_is_refused(tmp_path):
    assert "MLS_CACHE" in refused(*make(tmp_path / "build"), MLS_CACHE=tmp_path / "my cache")


def test_clean_removes_only_a_folder_that_make_set_up(tmp_path):
    (tmp_path / "notes").touch()
    run(*make(tmp_path / "build", "packages-build"))
    for folder in (tmp_path, tmp_path / "build"):
        run(*make(folder, "clean"))
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
