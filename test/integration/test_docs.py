# SPDX-License-Identifier: BSD-3-Clause
"""The README's example works, and the pages' links and make targets exist."""

import os
import re

import pytest
from harness import BUILD, REPO, contains

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
SECRET = "a line that the disk must not see"


def test_the_first_volume_of_the_readme_serves_a_host(lab):
    section = (REPO / "README.md").read_text().split("## A first volume")[1]
    example = re.search(r"^```sh\n(.*?)^```", section, re.M | re.S)[1]
    port = lab.port()
    address = f"trtype:TCP adrfam:IPv4 traddr:127.0.0.1 trsvcid:{port}"
    (lab.dir / "plain").write_text(SECRET.ljust(4096))
    script = f"""
        trap 'kill $! 2>/dev/null || true' EXIT
        {example.replace("4420", str(port)).replace("--no-pci", "--no-pci --disable-cpumask-locks")}
        mls-run spdk_nvme_identify --no-huge -d 512 -r '{address} subnqn:nqn.2016-06.io.spdk:secure'
        kill $! && wait $!
        mlsctl import --key-file disk.key plain disk.img
        mlsctl check --key-file disk.key disk.img"""
    env = {"PATH": f"{BUILD}/bin:{REPO}/scripts:{os.environ['PATH']}"}
    assert "Namespace ID:1" in lab.run(["bash", "-euo", "pipefail", "-c", script], env)
    assert not contains(lab.dir / "disk.img", SECRET.encode())


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
    makefiles = "".join(path.read_text() for path in [REPO / "Makefile", *REPO.glob("mk/*.mk")])
    for target in re.findall(r"(?:`|^)make ([a-z][a-z-]*)\b", text, re.M):
        assert re.search(rf"^([\w-]+ )*{target}( [\w-]+)*:", makefiles, re.M), target
