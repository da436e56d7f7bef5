# SPDX-License-Identifier: BSD-3-Clause
"""What the test_mirror_* files share."""

import os
from pathlib import Path
from typing import Any

from harness import BLOCK, Target, wait_until


def members(target: Target, volume: str = "mls0") -> dict[str, Any]:
    return {member["name"]: member for member in target.stats(volume)["mirror"]["members"]}


def await_state(target: Target, member: str, state: str = "current", volume: str = "mls0") -> Any:
    """Returns the member's stats."""
    wait_until(lambda: members(target, volume)[member]["state"] == state, f"{member}: {state}")
    return members(target, volume)[member]


def spoil(image: Path, parity: int) -> None:
    """Overwrites every other block that is in use: headers, journal, index and data alike."""
    with open(image, "r+b", buffering=0) as file:
        for at in range(parity * BLOCK, image.stat().st_size, 2 * BLOCK):
            if os.pread(file.fileno(), BLOCK, at) != bytes(BLOCK):
                os.pwrite(file.fileno(), b"\xa5" * BLOCK, at)
