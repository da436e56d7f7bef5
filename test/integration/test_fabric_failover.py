# SPDX-License-Identifier: BSD-3-Clause
"""Two targets on one remote base, with an etcd anchor and a reservation: configs/failover.json."""

import pytest
from harness import BLOCK, REPO, changed_blocks, copy_image, status_of
from harness.fabric import VOLUME, StorageServer, shipped
from harness.load import Ledger
from harness.servers import Etcd


def reserve(target, *args):
    return target.lab.start([REPO / "scripts/mls-reserve", "-s", target.rpc.path, *args])


class Cluster:
    def __init__(self, lab):
        self.lab = lab
        self.key = lab.key()
        self.server = StorageServer(lab)
        self.anchor = Etcd(lab).anchor("failover")

    def standby(self):
        port = self.lab.port()
        config = shipped(self.lab, "failover", {"disk.key": self.key}, [self.server.port, port])
        target = self.lab.target(config=config)
        target.port = port
        return target

    def activate(self, target, **params):
        """Opens and exports the volume, and returns a host on it."""
        target.rpc.bdev_mls_create(
            name=VOLUME,
            base_bdev_name="remoten1",
            key_name="disk-key",
            anchor=self.anchor,
            verify_commits=True,
            **params,
        )
        return target.export(VOLUME).connect()

    def writes_reach_the_base(self, host):
        """Has the host write and flush, which must fail, and tells whether the base changed."""
        before = copy_image(self.server.image, self.lab.path("before.img"))
        assert status_of(host.write, 0, b"stale".ljust(BLOCK), fua=True) != 0
        return bool(changed_blocks(before, self.server.image))


@pytest.fixture
def cluster(lab):
    return Cluster(lab)


def test_the_standby_takes_over_from_a_dead_target_and_back(cluster):
    ledger = Ledger("dead")
    active = cluster.standby()
    reserve(active, "remote").finish()
    host = cluster.activate(active, format="if_blank")

    for _ in range(2):
        standby = cluster.standby()
        ledger.run(host, 30)
        ledger.run(host, 5, flush=False)
        active.kill()

        assert "preempted" in reserve(standby, "remote", "--preempt").finish()
        active, host = standby, cluster.activate(standby)
        ledger.check(host)


def test_a_preempted_target_cannot_touch_the_base(cluster):
    ledger = Ledger("alive")
    old, new = cluster.standby(), cluster.standby()
    reserve(old, "remote").finish()
    old_host = cluster.activate(old, format="if_blank")
    ledger.run(old_host, 30)

    reserve(new, "remote", "--preempt").finish()
    new_host = cluster.activate(new)
    ledger.check(new_host)
    ledger.run(new_host, 30)
    # With the new target stopped, any change to the base would be the old one's.
    new.stop()
    cluster.server.restart()

    assert not cluster.writes_reach_the_base(old_host)
    assert old.stats(VOLUME)["state"] != "online"
    old.stop()
    last = cluster.standby()
    reserve(last, "remote", "--preempt").finish()
    ledger.check(cluster.activate(last))


def test_the_anchor_alone_fails_the_old_targets_flush_but_not_its_writes(cluster):
    old, new = cluster.standby(), cluster.standby()
    old_host = cluster.activate(old, format="if_blank")
    Ledger("unreserved").run(old_host, 5)
    cluster.activate(new)
    new.stop()

    assert cluster.writes_reach_the_base(old_host)
    assert old.stats(VOLUME)["state"] == "fenced"


def test_mls_reserve_names_what_stands_in_its_way(cluster, lab):
    holder, other = cluster.standby(), cluster.standby()
    plain = other.export(other.add_image(lab.image()))
    holder.rpc.bdev_nvme_attach_controller(name="forgetful", **plain.attach_params)
    for args in (["remote"], ["remote"], ["remote", "--preempt"]):
        assert reserve(holder, *args).finish() == "remoten1: reserved\n"

    def refusal(*args):
        script = reserve(*args)
        assert script.wait() > 0
        return script.log

    assert "--preempt" in refusal(other, "remote")
    assert "not attached" in refusal(other, "absent")
    assert "no such namespace" in refusal(other, "remote", "--nsid", "9")
    assert "from 1" in refusal(other, "remote", "--nsid", "0")
    assert "ptpl_file" in refusal(holder, "forgetful")
    other.kill()
    assert "no answer" in refusal(other, "remote")
