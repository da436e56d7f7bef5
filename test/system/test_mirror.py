# SPDX-License-Identifier: BSD-3-Clause
"""A mirror as a block device."""

import json

from harness.offline import Exit
from harness.system import System


def test_a_mirror_opens_by_hand_and_from_the_table_and_outlasts_a_member(system: System) -> None:
    def states(status: Exit) -> list[str]:
        result = json.loads(system.run("mlsctl status --json both 2>/dev/null", status))
        return [member["state"] for member in result["members"]]

    system.run(
        """
        mlsctl format --key-file a.key --size 64M --mirror two.img one.img
        head -c 1M /dev/urandom >content
        mlsctl open --key-file a.key --mirror two.img one.img both
        dd if=content of=/dev/mls/both bs=1M oflag=direct conv=fsync status=none
        """
    )
    assert states(Exit.OK) == ["current", "current"]
    system.run("mlsctl close both; rm one.img")
    assert "--allow-degraded" in system.run("mlsctl open --key-file a.key two.img both", Exit.OTHER)

    system.run(
        """
        echo "both $PWD/one.img $PWD/a.key mirror=$PWD/two.img,allow-degraded" >table
        MLS_TABLE=table mlsctl start both >/dev/null 2>&1 &
        until test -b /dev/mls/both; do kill -0 $!; sleep 0.2; done
        cmp -n 1M content /dev/mls/both
        """
    )
    assert states(Exit.DAMAGED) == ["missing", "current"]
    system.run("mlsctl add-mirror both one.img")
    assert states(Exit.OK) == ["current", "current"]
    system.run("mlsctl close both; rm one.img two.img content table")
