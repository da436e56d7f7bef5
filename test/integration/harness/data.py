# SPDX-License-Identifier: BSD-3-Clause
"""Test data, and the storage owner's view of an image file."""

import mmap
import random
import subprocess

KIB = 1024
MIB = 1024 * KIB
BLOCK = 4 * KIB


def pattern(length, *seed):
    """Returns bytes that look random and depend on the seed alone."""
    return random.Random(repr(seed)).randbytes(length)


def copy_image(source, destination):
    """Copies an image, keeping its holes, and returns the destination."""
    subprocess.run(["cp", "--sparse=always", "--", source, destination], check=True)
    return destination


def contains(path, needle):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        # Python 3.11.2 reads one byte past the end of a search, which may be unmapped.
        return view.find(needle, 0, len(view) - 1) >= 0 or view[-len(needle) :] == needle


def changed_blocks(before, after):
    """Returns the offsets of the 4 KiB blocks in which two images of one size differ."""
    offsets = []
    with open(before, "rb") as old_file, open(after, "rb") as new_file:
        while old := old_file.read(MIB):
            start, new = new_file.tell(), new_file.read(MIB)
            if old != new:
                offsets += [
                    start + at
                    for at in range(0, len(old), BLOCK)
                    if old[at : at + BLOCK] != new[at : at + BLOCK]
                ]
    return offsets


def flip_bit(path, offset):
    """Changes one bit of the file. A second call puts it back."""
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))
