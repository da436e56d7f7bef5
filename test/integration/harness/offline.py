# SPDX-License-Identifier: BSD-3-Clause
"""Volumes in image files, worked on with mlsctl."""

import enum
import json
import subprocess

from .data import BLOCK, changed_blocks, copy_image
from .process import PATIENCE
from .tools import mlsctl

HEADERS = (0, 256 * BLOCK)


class Exit(enum.IntEnum):
    OK = 0
    DAMAGED = 1
    USAGE = 2
    KEY = 3
    ROLLBACK = 4
    IN_USE = 5
    NOT_CONFIRMED = 6
    NO_VOLUME = 7
    OTHER = 8


def run_mlsctl(*args, status=Exit.OK, input=b"", **options):
    """Asserts the exit status, unless that is None, and returns the `CompletedProcess`."""
    done = subprocess.run(
        mlsctl(*map(str, args)), input=input, capture_output=True, timeout=PATIENCE, **options
    )
    # A sanitiser's report ends with status 1 too.
    assert b"Sanitizer" not in done.stderr and b"runtime error" not in done.stderr, done.stderr
    assert status in (done.returncode, None), done.stderr.decode(errors="replace")
    return done


def report(*args, **options):
    """Returns what a command prints with --json."""
    return json.loads(run_mlsctl(*args, "--json", **options).stdout)


class Volume:
    """A new volume. Calling it runs a command with its key and image, and returns the report."""

    def __init__(self, lab, *flags, size="64M"):
        self.lab, self.key, self.image = lab, lab.key(), lab.path("volume.img")
        self.size = self("format", "--size", size, *flags)["size_bytes"]

    def __call__(self, command, *args, key=None, **options):
        return report(command, "--key-file", key or self.key, *args, self.image, **options)

    def fill(self, data, *flags):
        return self("import", "--force", *flags, "-", input=data)

    def export(self, path, *flags, key=None, **options):
        return report("export", "--key-file", key or self.key, *flags, self.image, path, **options)

    def read(self, length, *flags, key=None):
        path = self.lab.path("plain.img")
        self.export(path, *flags, key=key)
        with open(path, "rb") as file:
            return file.read(length)

    def snapshot(self):
        return copy_image(self.image, self.lab.path("snapshot.img"))

    def changes_since(self, snapshot):
        """The offsets of the changed blocks. Data lies behind metadata, so it comes last."""
        return changed_blocks(snapshot, self.image)
