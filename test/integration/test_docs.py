# SPDX-License-Identifier: BSD-3-Clause
"""Every shell block of the manual is run by a test, and its links and make targets exist."""

import ast
import re
import shlex

import pytest
from harness import REPO, mls_run
from harness.manual import PAGES, blocks, shell_blocks

# The blocks that `make test` cannot run, by page and first line.
NOT_RUN = {
    ("README.md", "make demo"): "it runs `make test`; test_demo.py runs the demo",
    ("docs/install.md", "make deb"): "it needs root; `make test-release` does it in a clean root",
    ("docs/install.md", "sudo install"): "it needs systemd; test/install runs the unit's commands",
    ("docs/install.md", "MLS_TGT_OPTIONS="): "a setting, for hugepages and an NVMe drive",
    ("docs/performance.md", "make bench"): "the benchmarks take long, and need an idle machine",
    ("docs/testing.md", "make sim"): "`make test` runs the first line; the others take long",
}
MARKDOWN = [page for page in PAGES if page.endswith(".md")]
COMMAND = r"^(\$ |sudo |make\b|mlsctl |mls_tgt |mls-[a-z-]+ |scripts/|build/)"


def text_of(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in REPO.glob(pattern))


def excused(page, start):
    (block,) = [block for block in blocks(page, "sh") if block.text.startswith(start)]
    return block


def followed_blocks():
    """Reads the marks from the source, so that it does not matter which tests were chosen."""
    for path in REPO.glob("test/*/test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.follows":
                yield from shell_blocks(*map(ast.literal_eval, node.args))


def test_every_shell_block_is_run_by_a_test_or_listed_with_a_reason():
    followed, listed = set(followed_blocks()), {excused(*entry) for entry in NOT_RUN}
    assert followed & listed == set()
    everything = {block for page in PAGES for block in blocks(page, "sh")}
    assert everything - followed - listed == set(), "harness/manual.py says how to run a block"


def test_no_command_is_in_a_block_of_another_kind():
    for block in (block for page in PAGES for block in blocks(page) if block.language != "sh"):
        assert block.language in ("", "c", "json", "text"), block
        assert not re.search(COMMAND, block.text, re.M), block


def check_make(words):
    """The makefiles must use each variable. ARGS are the benchmarks'."""
    for name, _, value in (word.partition("=") for word in words if "=" in word):
        assert f"$({name})" in text_of("mk/*.mk"), name
        for word in value.split() if name == "ARGS" else []:
            assert f'"{word}"' in text_of("test/bench/run.py", "test/bench/rig.py"), word


@pytest.mark.parametrize(("page", "start"), NOT_RUN)
def test_a_block_that_is_not_run_is_sound(lab, page, start):
    """Its make targets are checked with those of the whole page."""
    text = excused(page, start).text
    assert lab.run(["bash", "-n", "-c", text]) == ""
    unit = text_of("packaging/mls_tgt.service.in")
    for line in text.replace("\\\n", "").splitlines():
        match shlex.split(line.removeprefix("sudo "), comments=True):
            case ["make", *words]:
                check_make(words)
            case ["mls-run", "rpc.py", "-s", socket, *words]:
                assert f"-r {socket} " in unit
                assert words[0] in lab.run(mls_run("rpc.py", "--dry-run", *words))
            case ["install", *_, config]:
                assert f"MLS_TGT_CONFIG={config}\n" in unit
            case ["systemctl", *_, name]:
                assert (REPO / f"packaging/{name}.service.in").exists()
            case ["apt", "install", package]:
                assert package.removeprefix("./build/").partition("*")[0] in text_of("mk/*.mk")
            case [setting] if "=" in setting:
                assert f"${setting.partition('=')[0]}" in unit
            case _:
                pytest.fail(f"nothing checks this line: {line}")


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", MARKDOWN)
def test_links_and_make_targets_exist(name):
    page = REPO / name
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
    makefiles = text_of("Makefile", "mk/*.mk")
    for target in re.findall(r"(?:`|^)make ([a-z][a-z-]*)\b", text, re.M):
        assert re.search(rf"^([\w-]+ )*{target}( [\w-]+)*:", makefiles, re.M), target
