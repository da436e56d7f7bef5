# SPDX-License-Identifier: BSD-3-Clause
"""An etcd anchor and the space quota of its cluster, which other users may share."""

import base64
import http.client
from errno import ENOSPC

import pytest
from anchor_support import AnchorError, Probe, failure
from harness import MIB, wait_until
from harness.offline import Volume, run_mlsctl
from harness.servers import Etcd

QUOTA = MIB
# Each revision holds the key, so with a long one these updates come to 1.5 times the quota.
KEY = "/" + "k" * 3000
UPDATES = 3 * QUOTA // 2 // len(KEY)


@pytest.fixture
def cluster(lab):
    # The metrics follow the database's commits: the default of 100 ms is too late for this quota.
    flags = "--quota-backend-bytes", QUOTA, "--backend-batch-limit", 10, "--unsafe-no-fsync"
    return Etcd(lab, tls=False, flags=flags)


class Updater:
    """Advances an anchor, and keeps its warnings."""

    def __init__(self, lab, spec):
        self.anchor, self.count, self.warnings = Probe(lab, spec), 0, []
        self.anchor.swap(None, "0")

    def update(self, times=1):
        for _ in range(times):
            if warning := self.anchor.swap(str(self.count), str(self.count + 1)):
                self.warnings.append(warning)
            self.count += 1

    def can_update(self, times=1):
        try:
            self.update(times)
        except AnchorError:
            return False
        return True


def alarms(member):
    return member.call("maintenance/alarm", action="GET").get("alarms", [])


def share(member):
    """Gives the cluster another user. Returns a function that reads that user's first value."""
    first = member.call("kv/put", key=b"/z/setting", value=b"old")["header"]["revision"]
    member.call("kv/put", key=b"/z/setting", value=b"new")

    def read_first():
        (pair,) = member.call("kv/range", key=b"/z/setting", revision=first)["kvs"]
        return base64.b64decode(pair["value"])

    return read_first


def add_anchors(lab, cluster):
    """More of them than one request lists."""
    (member,) = cluster.members
    Probe(lab, cluster.anchor("/a")).swap(None, "one")
    (pair,) = member.call("kv/range", key=b"/a")["kvs"]
    for i in range(40):
        member.call("kv/put", key=b"/a%d" % i, value=pair["value"])


def test_a_cluster_of_anchors_alone_is_compacted(lab, cluster):
    add_anchors(lab, cluster)
    updater = Updater(lab, cluster.anchor(KEY))
    updater.update(UPDATES)
    assert (
        updater.anchor.read() == str(UPDATES) and Probe(lab, cluster.anchor("/a")).read() == "one"
    )
    assert not updater.warnings and not alarms(cluster.members[0])


def test_a_shared_cluster_keeps_its_history_and_room_to_write(lab, cluster):
    (member,) = cluster.members
    add_anchors(lab, cluster)
    read_first = share(member)
    updater = Updater(lab, cluster.anchor(KEY))
    stopped = failure(updater.update, UPDATES)
    assert stopped.errno == ENOSPC and "compact" in str(stopped)
    (warning,) = updater.warnings
    assert "etcd uses 5" in warning and "compact=true" in warning
    assert not updater.can_update() and updater.anchor.read() == str(updater.count)
    assert read_first() == b"old"
    revision = member.call("kv/put", key=b"/z/more", value=b"room")["header"]["revision"]
    assert not alarms(member)

    member.call("kv/compaction", revision=revision, physical=True)
    # Until etcd counts the freed pages its size wavers about the limit, and one update may pass.
    wait_until(lambda: updater.can_update(30), "updates to go on")
    updater.update(30)


def test_a_shared_cluster_is_compacted_on_request(lab, cluster):
    read_first = share(cluster.members[0])
    Updater(lab, cluster.anchor(KEY, compact="true")).update(UPDATES)
    assert not alarms(cluster.members[0])
    with pytest.raises(http.client.HTTPException, match="compacted"):
        read_first()


def test_compact_false_leaves_even_a_cluster_of_anchors_alone(lab, cluster):
    stopped = failure(Updater(lab, cluster.anchor(KEY, compact="false")).update, UPDATES)
    assert stopped.errno == ENOSPC and "compact is false" in str(stopped)
    assert cluster.members[0].call("kv/range", key=KEY.encode(), revision=2)["kvs"]


def test_a_cluster_that_others_filled_is_named_with_the_way_out(lab, cluster):
    updater = Updater(lab, cluster.anchor())
    with pytest.raises(http.client.HTTPException, match="space exceeded"):
        for _ in range(100):
            cluster.members[0].call("kv/put", key=b"/z", value=bytes(QUOTA // 8))
    assert "disarm" in str(failure(updater.update))


def test_a_volume_passes_the_warning_on(lab, cluster):
    (member,) = cluster.members
    # In small steps, since etcd copies the page that it changes, and a few large values share one.
    while int(member.call("maintenance/status")["dbSizeInUse"]) < QUOTA * 0.6:
        for _ in range(8):
            member.call("kv/put", key=b"/z", value=bytes(3000))
        # Makes etcd commit the puts to its database.
        member.call("maintenance/hash")
    volume = Volume(lab)
    done = run_mlsctl("rekey", "--key-file", volume.key, "--anchor", cluster.anchor(), volume.image)
    assert b"of its quota" in done.stderr
