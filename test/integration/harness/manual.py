# SPDX-License-Identifier: BSD-3-Clause
"""Runs the manual's commands as they are printed.

A test names a page, and the headings whose shell blocks it runs; with none, it takes them all:

    @pytest.mark.follows("docs/rpc.md", "JSON-RPC")
    def test_the_first_calls_make_a_volume(reader):
        target = reader.target()
        reader.follow("JSON-RPC")       # the next block under that heading
        assert target.stats("secure0")["state"] == "online"

It fails if it leaves one of those blocks out, and test_docs.py fails if no test names a block.

What a block names on the reader's machine is moved into the lab first: absolute paths, ports and
SPDK's default socket. The same is done to each file of configs/ that it uses.
"""

import contextlib
import os
import re
import shlex
from typing import NamedTuple

import pytest

from .process import wait_until
from .rpc import Rpc
from .target import LOOPBACK, NQN_PREFIX, Export
from .tools import BUILD, REPO, env_flags

PAGES = [
    str(path.relative_to(REPO))
    for pattern in ("*.md", "docs/**/*.md", "docs/man/*")
    for path in sorted(REPO.glob(pattern))
]
SHELL = ("bash", "-euo", "pipefail", "-c")
DEFAULT_SOCKET = "/var/tmp/spdk.sock"
KEY, IMAGE = "/run/keys/disk.key", "/var/lib/bdev_mls/disk.img"

MARKDOWN = re.compile(r"^#+ (?P<title>.*)|^ *```(?P<language>.*)\n(?P<text>(?s:.*?))^ *```", re.M)
ROFF = re.compile(r"^\.SH (?P<title>.*)|^\.EX\n(?P<text>(?s:.*?))^\.EE", re.M)
PATH = r"(?<![\w/.*})])(?<!etcd:)/(?!dev/null)[a-z][\w./-]*"
PORT = r"\b(?:3260|442\d|9470)\b"


class Block(NamedTuple):
    page: str
    title: str
    language: str
    text: str


def blocks(page, language=None):
    """A page's code blocks, each with the heading above it. A man page's examples are `sh`."""
    markdown, title, found = page.endswith(".md"), "", []
    for match in (MARKDOWN if markdown else ROFF).finditer((REPO / page).read_text()):
        if match["title"]:
            title = match["title"]
        elif markdown:
            found.append(Block(page, title, match["language"], match["text"]))
        else:
            found.append(Block(page, title, "sh", re.sub(r"\\([-\\])", r"\1", match["text"])))
    return [block for block in found if language in (None, block.language)]


def shell_blocks(page, *titles):
    found = [block for block in blocks(page, "sh") if block.title in titles or not titles]
    missing = set(titles) - {block.title for block in found}
    assert found and not missing, f"{page} has no shell block under {missing or 'any heading'}"
    return found


class Reader:
    """Someone at a shell in the lab's folder, with the programs on PATH and one page open.

    `env` adds to the shell's environment, and `prelude` runs before each block.
    """

    def __init__(self, lab, page, *titles):
        self.lab, self.page = lab, page
        self.unread = shell_blocks(page, *titles)
        self.env = {"PATH": f"{BUILD}/bin:{REPO}/scripts:{os.environ['PATH']}"}
        self.prelude = ""
        self.rpc = Rpc(lab.path("spdk.sock"))
        self._ports = {}

    def path(self, printed):
        """Where an absolute path of the page is here."""
        return self.rpc.path if printed == DEFAULT_SOCKET else self.lab.dir / f"root{printed}"

    def assign_port(self, printed, port):
        """Has a port of the page lead to a server that is already there."""
        assert self._ports.setdefault(printed, port) == port

    def port(self, printed):
        if printed not in self._ports:
            self._ports[printed] = self.lab.port()
        return self._ports[printed]

    def config(self, name):
        """Returns the local copy of configs/NAME.json, which is made at its first use."""
        copy = self.lab.dir / f"configs/{name}.json"
        if not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            copy.write_text(self._relocate((REPO / "configs" / copy.name).read_text(), {}))
        return copy

    def provide(self, mib=128):
        """Makes the key and the image that the pages and configs/ take for granted."""
        for name, file in [(KEY, self.lab.key()), (IMAGE, self.lab.image(mib))]:
            self.path(name).parent.mkdir(parents=True)
            file.rename(self.path(name))

    def export(self, name="secure0"):
        """The subsystem that the page's target has at port 4420."""
        return Export(self.lab, NQN_PREFIX + name, self.port(4420))

    def target(self, config=None, flags=()):
        """Starts a target with a file of configs/, or none. It now has the default socket."""
        target = self.lab.target(*flags, config=config and self.config(config))
        self.rpc = target.rpc
        return target

    def _relocate(self, text, changes):
        def replace(match):
            if match[0] in changes:
                return str(changes[match[0]])
            return str(self.port(int(match[0])) if match[0].isdigit() else self.path(match[0]))

        for old in changes:
            assert old in text, f"{self.page} no longer has '{old}' in:\n{text}"
        return re.sub("|".join([*map(re.escape, changes), PATH, PORT]), replace, text)

    def _localise(self, text, changes):
        for name in re.findall(r"\bconfigs/([\w-]+)\.json", text):
            self.config(name)
        text = self._relocate(text, changes or {})
        assert set(re.findall(r"\b\d+(?:\.\d+){3}\b", text)) <= {LOOPBACK}, text
        assert "tpm2:" not in text or "tcti=swtpm:" in text, text
        assert "tpm2_" not in text or "TPM2TOOLS_TCTI" in self.env, text

        def share_the_machine(match):
            own = not match[1].endswith("_tgt")
            socket = self.lab.path("tool.sock") if own else self.rpc.path
            _, _, _, *flags = env_flags(by_mask=match[1] == "spdk_dd")
            return shlex.join([match[1], *flags, "-r", str(socket)])

        text = re.sub(r"(?<=\s)(spdk_tgt|spdk_dd|bdevperf)(?=\s)", share_the_machine, text)
        text = re.sub(r"^(mls_tgt)(?= )", share_the_machine, text, flags=re.M)
        text = re.sub(r"(rpc\.py|mls-reserve|mls-metrics)(?! -s )", rf"\1 -s {self.rpc.path}", text)
        # A server must not outlive its shell.
        return re.sub(r"^(?=mls_tgt |mls-metrics )", "setpriv --pdeathsig KILL ", text, flags=re.M)

    def take(self, title, changes=None):
        """Returns the next block under a heading, made local. `changes` replaces text in it."""
        block = next((block for block in self.unread if block.title == title), None)
        assert block, f"no block of {self.page} is left under '{title}'"
        self.unread.remove(block)
        return self._localise(block.text, changes)

    def shell(self, script):
        """Starts a script, which stops at the first command that fails."""
        return self.lab.start([*SHELL, f"{self.prelude}\n{script}"], self.env)

    def follow(self, title, changes=None):
        """Runs the next block under a heading, which must succeed, and returns its output."""
        return self.shell(self.take(title, changes)).finish()

    def serve(self, title):
        """Starts a block that ends by running a target, and waits for that to answer."""
        shell = self.shell(self.take(title))

        def answers():
            assert shell.running, shell.log
            with contextlib.suppress(ConnectionError, FileNotFoundError):
                return self.rpc.framework_wait_init()

        wait_until(answers, "the page's target")

    def quote(self, words, changes=None, before=""):
        """Runs a command that the page gives within a sentence, and returns its output."""
        assert f"`{words}`" in (REPO / self.page).read_text(), f"{self.page} lacks `{words}`"
        return self.shell(self._localise(f"{before} {words}", changes)).finish()


@pytest.fixture
def reader(request, lab):
    failures = request.session.testsfailed
    reader = Reader(lab, *request.node.get_closest_marker("follows").args)
    yield reader
    if request.session.testsfailed == failures:
        assert reader.unread == [], "the test names blocks that it does not run"
