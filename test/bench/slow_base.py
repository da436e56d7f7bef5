# SPDX-License-Identifier: BSD-3-Clause
"""bdev_crypto on a base that is limited in IOPS."""

import rig

IOPS = 20000


class Crypto:
    """A new process for each turn: QoS lives on the first job's thread, which then cannot end.

    It writes in place, so what the base holds makes no difference to it.
    """

    def __init__(self, lab, depth=rig.DEPTH):
        self._lab, self._depth = lab, depth

    def speed(self, load):
        perf = rig.Perf(self._lab, rig.crypto(), rig.BASE_MIB)
        # At these speeds, the first touch of each page of the base would hold it back.
        if load in ("write", "read"):
            perf.fill()
        perf.limit("base", rw_ios_per_sec=IOPS)
        perf.depth = self._depth
        mibps = perf.run(load, last=True)
        perf.kill()
        return mibps
