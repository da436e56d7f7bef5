# SPDX-License-Identifier: BSD-3-Clause
"""A mirror over NVMe/TCP servers that die, hang and are rolled back: configs/mirror.json."""

import signal
from typing import Any

from harness import BLOCK, MIB, Lab, copy_image, pattern
from harness.fabric import VOLUME, StorageServer, shipped
from harness.load import Ledger
from mirror_support import await_state, members

NAMES = ("firstn1", "secondn1")
COLD = pattern(8 * MIB, "written once")


class Site:
    """Two servers, a target on them, and a host with flushed data. Any failed request raises."""

    def __init__(self, lab: Lab) -> None:
        self.servers = [StorageServer(lab, mib=64) for _ in NAMES]
        ports = [server.port for server in self.servers]
        quick = {"mirror_timeout_ms": 1500}
        self.config = shipped(lab, "mirror", {"disk.key": lab.key()}, ports, bdev_mls_create=quick)
        self.target = lab.target(config=self.config)
        self.host = self.target.export(VOLUME).connect()
        self.host.write(16 * MIB, COLD)
        self.ledger = Ledger("mirror")
        self.ledger.run(self.host, 10)

    def await_state(self, member: int, state: str = "current") -> Any:
        return await_state(self.target, NAMES[member], state, VOLUME)

    def check(self) -> None:
        self.ledger.check(self.host)
        assert self.host.read(16 * MIB, len(COLD)) == COLD

    def restart(self) -> None:
        self.host = self.target.restart(self.config).export(VOLUME).connect()


def test_hosts_see_no_error_while_each_server_in_turn_hangs_or_dies(lab: Lab) -> None:
    site = Site(lab)
    first, second = site.servers

    first.target.process.signal(signal.SIGSTOP)
    site.ledger.run(site.host, 5)
    assert "did not answer in 1500 ms" in site.await_state(0, "failed")["reason"]
    site.check()
    first.target.process.signal(signal.SIGCONT)
    returned = site.await_state(0)
    assert 0 < returned["copied_blocks"] < len(COLD) / BLOCK / 2
    assert site.target.stats(VOLUME)["mirror"]["resync_checked_bytes"] < len(COLD) / 2

    site.ledger.run(site.host, 5, flush=False)
    second.kill()
    site.ledger.run(site.host, 5)
    assert members(site.target, VOLUME)[NAMES[1]]["drops"] == 1
    site.check()
    second.restart()
    site.await_state(1)

    first.kill()
    site.check()
    site.ledger.run(site.host, 5)
    assert site.target.stats(VOLUME)["state"] == "online"
    site.target.stop()


def test_a_server_that_was_rolled_back_is_healed_and_then_does_alone(lab: Lab) -> None:
    site = Site(lab)
    first, second = site.servers
    site.target.kill()
    old = copy_image(first.image, lab.path("old.img"))
    site.restart()
    site.ledger.run(site.host, 20)
    site.target.kill()
    first.kill()
    copy_image(old, first.image)
    first.restart()

    site.restart()

    site.check()
    assert "it was at commit" in site.await_state(0)["reason"]
    assert [each["resyncs"] for each in members(site.target, VOLUME).values()] == [1, 0]
    second.kill()
    site.check()


def test_a_volume_closes_although_a_server_hangs(lab: Lab) -> None:
    site = Site(lab)
    site.servers[1].target.process.signal(signal.SIGSTOP)
    site.ledger.run(site.host, 5, flush=False)

    site.target.rpc.bdev_mls_delete(name=VOLUME)

    site.ledger.settle()
    site.servers[1].target.process.signal(signal.SIGCONT)
    site.target.stop()
    site.restart()
    site.check()
    site.await_state(1)
