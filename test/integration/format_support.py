# SPDX-License-Identifier: BSD-3-Clause
"""The independent decoder, for tests that aim at a part of an image."""

import sys

from harness import REPO

sys.path.insert(0, str(REPO / "test/format"))

import decoder


def parity_of(image, key):
    """The blocks of a closed image that hold live parity."""
    return [place for log in decoder.Volume(image, key).logs for place in log.parity_places()]
