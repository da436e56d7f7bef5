# SPDX-License-Identifier: BSD-3-Clause
"""Passphrases that are cheap to test with, and mlsctl on a terminal."""

import os
import pty
import re
import select
import subprocess

from harness import mlsctl
from harness.process import PATIENCE

CHEAP = ("--kdf-memory-mib", 8, "--kdf-passes", 1)


def saved(lab, content):
    path = lab.path("phrase.txt")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def add_passphrase(volume, content, *flags, **options):
    """Returns the options that open the volume with the new passphrase."""
    path = saved(volume.lab, content)
    volume("add-key", "--new-passphrase-file", path, *CHEAP, *flags, **options)
    return "--passphrase-file", path


class Terminal:
    """Runs mlsctl with a terminal for all three streams, unless `stdin` is given."""

    def __init__(self, lab, *args, stdin=None):
        self.fd, self.theirs = pty.openpty()
        streams = {"stdin": stdin or self.theirs, "stdout": self.theirs, "stderr": self.theirs}
        # A shell's background job, which the tests may be, ignores SIGINT.
        command = ["env", "--default-signal=INT", *mlsctl(*map(str, args))]
        self.child = subprocess.Popen(command, **streams)
        self.shown, self._matched = b"", 0
        lab.defer(self._close)

    def _close(self):
        self.child.kill()
        self.child.wait()
        os.close(self.fd)
        os.close(self.theirs)

    def _read(self, timeout):
        if ready := select.select([self.fd], [], [], timeout)[0]:
            self.shown += os.read(self.fd, 4096)
        return ready

    def expect(self, text):
        while not (match := re.compile(text).search(self.shown, self._matched)):
            assert self._read(PATIENCE), self.shown
        self._matched = match.end()

    def answer(self, question, line):
        self.expect(question)
        os.write(self.fd, line + b"\n")

    def finish(self):
        """Returns the exit status. `shown` then has all the output."""
        status = self.child.wait(PATIENCE)
        while self._read(0):
            pass
        return status
