# SPDX-License-Identifier: BSD-3-Clause
"""What was written against the last release works with this build."""

import os
import re
import subprocess
import sys

import pytest
from harness import BUILD, REPO

# The release's own tests of its RPCs, flags, shipped configurations and recipes.
OLD_TESTS = [
    "anchor_receipts",
    "anchor_volume",
    "lifecycle_keys",
    "mlsctl_volume",
    "module_admin",
    "module_configs",
    "module_create",
    "module_metrics",
    "operations",
    "target_config",
]
# Those among them that expect something which is no part of the interface.
OUTDATED = {
    "test_the_target_the_plugin_and_the_manual_agree": "there are more methods now",
    "test_a_create_waits_for_its_base_and_goes_away_with_it": "a create replaces a waiting one",
}


def headers(tree):
    return sorted((tree / "include/mls").glob("*.h"))


def layouts(lab, tree):
    """The size of each public struct, and the offset and type of each of its members."""
    source = lab.path("all.c")
    source.write_text("".join(f"#include <mls/{path.name}>\n" for path in headers(tree)))
    dump = ["-fsyntax-only", "-Xclang", "-fdump-record-layouts-complete"]
    facts = set()
    for record in lab.run(["clang", *dump, f"-I{tree}/include", source]).split("***"):
        if name := re.search(r"\| struct (mls_\w+)\n", record):
            lines = re.sub(r"\((unnamed|anonymous)[^)]*\)", "", record).splitlines()[2:]
            facts |= {(name[1], line.strip()) for line in lines if not line.endswith(" unused")}
    return facts


def enumerators(tree):
    text = re.sub(r"/\*.*?\*/", "", "".join(p.read_text() for p in headers(tree)), flags=re.S)
    bodies = re.findall(r"enum (mls_\w+) \{(.*?)\}", text, re.S)
    return {(name, *item) for name, body in bodies for item in enumerate(body.split())}


def test_structs_keep_their_layout_and_enums_their_values(lab, released):
    assert len(layouts(lab, released)) > 100 and len(enumerators(released)) > 10
    assert layouts(lab, released) - layouts(lab, REPO) == set()
    assert enumerators(released) - enumerators(REPO) == set()


@pytest.mark.parametrize("library", ["libmls.so", "libspdk_bdev_mls.so"])
def test_every_exported_name_stays(lab, released, library):
    def names(build):
        return set(lab.run(["nm", "-Dj", "--defined-only", build / "lib" / library]).split())

    assert names(released / "build") - names(BUILD) == set()


@pytest.mark.parametrize("compiled_again", [False, True])
def test_the_example_reads_its_old_note_with_the_new_library(lab, released, compiled_again):
    image, key = lab.image(64), lab.key()

    def compiled(tree, build):
        program, source = lab.path("notebook"), released / "examples/notebook.c"
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{tree}/include", f"-L{build}/lib"]
        lab.run(["cc", source, *flags, "-lmls", "-o", program])
        return program

    def run(program, build, *note):
        env = {"LD_LIBRARY_PATH": build / "lib"}
        command = [program, image, *note]
        return subprocess.check_output(command, input=key.read_text(), text=True, env=env)

    old = compiled(released, released / "build")
    run(old, released / "build", "from the release")
    program = compiled(REPO, BUILD) if compiled_again else old
    assert run(program, BUILD) == "from the release\n"
    run(program, BUILD, "from this build")
    assert run(program, BUILD) == "from this build\n"


@pytest.mark.parametrize("name", OLD_TESTS)
def test_the_release_s_own_tests_pass_on_this_build(released, name):
    """They bring their own RPC plugin, scripts and configurations, and take only the binaries."""
    command = [sys.executable, "-m", "pytest", "-q", f"test/integration/test_{name}.py"]
    command += ["-k", " and ".join(f"not {test}" for test in OUTDATED)]
    env = os.environ | {"MLS_BUILD": str(BUILD)}
    done = subprocess.run(command, cwd=released, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
