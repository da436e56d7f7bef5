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


def check_a_reconnection(guest, target, config, connect):
    """The fsync is waiting when the target returns, so Linux sends it before it looks around."""
    guest.run(f"{connect} --reconnect-delay 1; await_disk; head -c 4096 /dev/urandom >/block")
    guest.run("dd if=/block of=$disk bs=4096 oflag=direct")
    target.kill()
    fsync = guest.start("sync $disk")
    target.start(config)
    assert (list(fsync), guest.status) == ([], 0)
    guest.run("dd if=$disk bs=4096 count=1 iflag=direct | cmp - /block")
    guest.run("disconnect")


@pytest.mark.follows("docs/deployment/clients.md")
def test_a_linux_guest_keeps_every_acknowledged_transaction(reader, lab):
    guest = Guest(lab)
    reader.provide(mib=192)
    target, config = reader.target("file-nvme-tcp"), reader.config("file-nvme-tcp")
    command = reader.take("Linux").strip().replace("127.0.0.1", guest.HOST).replace("\n", "; ")
    # An emulated guest on a busy machine can be silent for longer than the default keep-alive.
    command += " --keep-alive-tmo 300"
    check_a_reconnection(guest, target, config, command)

    # The rest is a power failure: only flushes commit, and the host does not come back by itself.
    config.write_text(config.read_text().replace("write_through", "ordered"))
    target.restart(config)
    connect = f"{command} --ctrl-loss-tmo 0; await_disk"
    guest.run(connect)
    guest.run("prepare")
    acknowledged = set()

    for _ in range(ROUNDS):
        acknowledged.update(values(work_until_killed(guest, target), "entry"))
        guest.run("disconnect")
        target.start(config)
        guest.run(connect)

        found = guest.run("check")
        assert values(found, "integrity") == [("ok",)]
        assert len(acknowledged) >= 4
        assert acknowledged <= set(values(found, "entry"))
        assert {(revision,) for _, revision in acknowledged} <= set(values(found, "revision"))
