# SPDX-License-Identifier: BSD-3-Clause
"""A Ceph cluster on loopback: one monitor and one OSD, with cephx, and BlueStore in a file."""

import json
import uuid

from harness import BUILD, wait_until
from harness.target import LOOPBACK

MODULE = BUILD / "lib/libspdk_bdev_rbd.so"
POOL = "volumes"

CONFIG = """\
[global]
fsid = {fsid}
mon_host = v2:{address}:{port}
public_addr = {address}
cluster_addr = {address}
ms_bind_msgr1 = false
run_dir = {dir}
crash_dir = {dir}
admin_socket =
log_file =
mon_cluster_log_to_file = false
keyring = {dir}/keyring
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
[mon]
mon_data = {dir}/mon
mon_data_avail_crit = 1
paxos_propose_interval = 0.1
[osd]
osd_data = {dir}/osd
bluestore_block_size = 3G
bluestore_cache_autotune = false
bluestore_cache_size = 128M
"""

ENTITIES = {
    "mon.": {"mon": "allow *"},
    "client.admin": {"mon": "allow *", "osd": "allow *", "mgr": "allow *"},
    "osd.0": {"mon": "allow profile osd", "osd": "allow *", "mgr": "allow profile osd"},
    "client.mls": {"mon": "profile rbd", "osd": f"profile rbd pool={POOL}"},
}


class Ceph:
    """Running when it is made, and ended with the lab. It has the pool POOL."""

    def __init__(self, lab):
        self.lab, self.dir = lab, lab.path("ceph")
        self.conf, self.keyring = self.dir / "ceph.conf", self.dir / "keyring"
        self.env = {"CEPH_CONF": str(self.conf), "CEPH_ARGS": ""}
        fsid, osd_uuid, port = uuid.uuid4(), uuid.uuid4(), lab.port()
        (self.dir / "osd").mkdir(parents=True)
        self.conf.write_text(CONFIG.format(fsid=fsid, address=LOOPBACK, port=port, dir=self.dir))
        self.keyring.touch()
        for name, caps in ENTITIES.items():
            flags = [word for cap in caps.items() for word in ("--cap", *cap)]
            self.run("ceph-authtool", self.keyring, "--gen-key", "-n", name, *flags)

        monmap = self.dir / "monmap"
        monitor = ("--addv", "a", f"[v2:{LOOPBACK}:{port}]")
        self.run("monmaptool", "--create", "--fsid", fsid, *monitor, monmap)
        self.run("ceph-mon", "-i", "a", "--mkfs", "--monmap", monmap)
        lab.start(["ceph-mon", "-i", "a", "-f"], self.env)
        self.run("ceph", "osd", "create", osd_uuid)
        self.run("ceph-osd", "-i", "0", "--mkfs", "--osd-uuid", osd_uuid)
        self.start_osd()
        self.run("ceph", "osd", "pool", "create", POOL, "8")
        self.run("rbd", "pool", "init", POOL)

    def run(self, *command):
        return self.lab.run(command, self.env)

    def ask(self, *command):
        return json.loads(self.run(*command, "--format", "json"))

    def _osd_state(self):
        return self.ask("ceph", "osd", "dump")["osds"][0]

    def start_osd(self):
        before = self._osd_state()["up_from"]
        self.osd = self.lab.start(["ceph-osd", "-i", "0", "-f"], self.env)

        def is_up():
            assert self.osd.running, self.osd.log
            return self._osd_state()["up_from"] > before

        wait_until(is_up, "the OSD")

    def used(self, image):
        """The size of the image's objects."""
        return self.ask("rbd", "du", f"{POOL}/{image}")["images"][0]["used_size"]

    @property
    def files(self):
        """For `shipped`."""
        return {"ceph.conf": self.conf, "ceph.client.mls.keyring": self.keyring}
