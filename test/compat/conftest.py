# SPDX-License-Identifier: BSD-3-Clause

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def released():
    """The built tree of the last release."""
    return Path(os.environ["MLS_RELEASED"])


@pytest.fixture
def old_target(lab, released):
    return lab.target(program=[released / "build/bin/mls_tgt"])
