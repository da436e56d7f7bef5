# SPDX-License-Identifier: BSD-3-Clause
"""Linux's nvme-tcp, ext4, git and SQLite on a volume whose target is killed while they work.

MLS_GUEST_ROUNDS sets the number of kills.
"""

import os
import random
import time

import pytest
from harness.guest import Guest

ROUNDS = int(os.environ.get("MLS_GUEST_ROUNDS", "1"))


def values(lines, word):
    return [tuple(line.split()[1:]) for line in lines if line.startswith(f"{word} ")]


def work_until_killed(guest, target):
    """Kills the target some time after one whole pass, and returns all that the guest printed."""
    output, lines = guest.start("work"), []
    while lines[-1:] != ["trimmed"]:
        line = next(output, None)
        assert line is not None, "\n".join(["the workload failed by itself:", *lines])
        lines.append(line)
    time.sleep(random.uniform(0, 3))
    assert target.stats("secure0")["host"]["unmap_bytes"] > 0
    target.kill()
    return [*lines, *output]


@pytest.mark.follows("docs/deployment/clients.md")
def test_a_linux_guest_keeps_every_acknowledged_transaction(reader, lab):
    guest = Guest(lab)
    reader.provide(mib=192)
    target = reader.target("file-nvme-tcp")
    # An emulated guest on a busy machine can be silent for longer than the default keep-alive.
    command = reader.take("Linux").strip().replace("127.0.0.1", guest.HOST)
    connect = f"{command} --keep-alive-tmo 300; await_disk"
    guest.run(connect)
    guest.run("prepare")
    acknowledged = set()

    for _ in range(ROUNDS):
        acknowledged.update(values(work_until_killed(guest, target), "entry"))
        guest.run("disconnect")
        target.start(reader.config("file-nvme-tcp"))
        guest.run(connect)

        found = guest.run("check")
        assert values(found, "integrity") == [("ok",)]
        assert len(acknowledged) >= 4
        assert acknowledged <= set(values(found, "entry"))
        assert {(revision,) for _, revision in acknowledged} <= set(values(found, "revision"))
