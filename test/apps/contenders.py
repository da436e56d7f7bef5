# SPDX-License-Identifier: BSD-3-Clause
"""What lies between ext4 and the base, and how the base's requests are counted.

The guest always has a virtio disk with a write cache. For the kernel's contenders that disk is the
base. For SPDK's it is the bdev, which QEMU reaches by iSCSI, and the target counts at the base.
"""

import re
import time

import replays
import rig
import traces
from harness.target import LOOPBACK

# From this size up, dm-integrity has its largest journal: 64 MiB.
BASE_MIB = 8448
# Where `luks` in steps.sh puts the data.
LUKS_BLOCKS = 4096


class Luks:
    device, options = "/dev/mapper/luks", ""

    def __init__(self, lab):
        self.drive = f"{lab.image(BASE_MIB)},cache=unsafe"

    def set_up(self, machine):
        machine.run(f"luks {self.options}")

    def settle(self, machine):
        pass

    def count(self, machine, trace):
        """What has reached the base since `settle`, given the trace of the guest's disk."""
        return traces.tally(trace)


class Integrity(Luks):
    # Without the wipe, a sector fails until it is written. ext4 reads only what it wrote.
    options = "--integrity hmac-sha256 --integrity-no-wipe"
    _DRAIN = "/usr/bin/dmsetup suspend --nolockfs luks_dif"
    _RESUME = "/usr/bin/dmsetup resume luks_dif"

    def set_up(self, machine):
        super().set_up(machine)
        (table,) = machine.run("/usr/bin/dmsetup table luks_dif")
        if " J " not in table:
            raise RuntimeError(f"dm-integrity has no journal: {table}")
        journal = int(re.search(r"journal_sectors:(\d+)", table)[1]) // traces.SECTORS
        self._journal_end = LUKS_BLOCKS + 1 + journal

    def settle(self, machine):
        machine.run(f"{self._DRAIN}; {self._RESUME}")

    def count(self, machine, trace):
        """Adds the copies from the journal that are still owed.

        A suspend makes them. It also clears the journal, which is no part of the work.
        """
        owed, _ = machine.trace(self._DRAIN)
        machine.run(self._RESUME)
        return traces.tally(trace + [each for each in owed if each[1] >= self._journal_end])


class Spdk:
    device = "/dev/vda"

    def __init__(self, lab, stack):
        self._target = target = lab.target("-N", program=[rig.helper("replay")])
        replays.build(target, stack, BASE_MIB)
        portal = {"host": LOOPBACK, "port": str(target.port)}
        target.rpc.iscsi_create_portal_group(tag=1, portals=[portal])
        target.rpc.iscsi_create_initiator_group(tag=1, initiators=["ANY"], netmasks=[LOOPBACK])
        target.rpc.iscsi_create_target_node(
            name="disk",
            alias_name="disk",
            pg_ig_maps=[{"pg_tag": 1, "ig_tag": 1}],
            luns=[{"bdev_name": stack.top, "lun_id": 0}],
            queue_depth=64,
            disable_chap=True,
        )
        self.drive = f"iscsi://{LOOPBACK}:{target.port}/iqn.2016-06.io.spdk:disk/0"

    def set_up(self, machine):
        pass

    def _when_quiet(self):
        """A volume commits again within a second, to free what was overwritten."""
        last = None
        while (counts := self._target.rpc.disk_get_counts()) != last:
            last = counts
            time.sleep(self._quiet_seconds)
        return counts

    def settle(self, machine):
        self._start = self._when_quiet()

    def count(self, machine, trace):
        return traces.rise(self._start, self._when_quiet())


class Crypto(Spdk):
    _quiet_seconds = 0

    def __init__(self, lab):
        super().__init__(lab, rig.crypto())


class Mls(Spdk):
    _quiet_seconds = 1.2

    def __init__(self, lab):
        super().__init__(lab, rig.mls(lab))


CONTENDERS = {"crypto": Crypto, "luks": Luks, "integrity": Integrity, "mls": Mls}
