# SPDX-License-Identifier: BSD-3-Clause
"""4K random writes on one RBD image: bdev_mls against bdev_crypto, at depths 1 and 32.

The contenders take the image in turn, and each writes its part in full before it is measured.
"""

import os
import statistics
from unittest import mock

from cluster import MODULE, POOL, Ceph
from harness import Lab
from rig import Perf, crypto, mls, windowed

IMAGE_MIB = 512
DEPTHS = (1, 32)
ROUNDS, SECONDS = 3, 2


def base(ceph):
    cluster = {"name": "ceph", "config_file": ceph.conf, "config_param": {"rbd_cache": "false"}}
    image = {"name": "base", "cluster_name": "ceph", "pool_name": POOL, "rbd_name": "disk"}
    return [
        ("bdev_rbd_register_cluster", cluster),
        ("bdev_rbd_create", image | {"block_size": 4096}),
    ]


def measure(lab, ceph, stack, share):
    """Returns the median IOPS at each depth."""
    with mock.patch.dict(os.environ, LD_PRELOAD=str(MODULE)):
        perf = Perf(lab, windowed(stack), 384, base=base(ceph))
    perf.use(share)
    perf.fill(passes=1)
    # Uses up the free segments, as far as a few seconds can.
    perf.run("randwrite", 2 * SECONDS)
    found = {}
    for perf.depth in DEPTHS:
        runs = [perf.run("randwrite", SECONDS) for _ in range(ROUNDS)]
        found[perf.depth] = 256 * statistics.median(runs)
    with perf.running():
        perf.stop()
    return found


def main():
    with Lab() as lab:
        ceph = Ceph(lab)
        ceph.run("rbd", "create", "--size", IMAGE_MIB, f"{POOL}/disk")
        contenders = {
            "bdev_crypto": (crypto(), 0.5),
            "half full": (mls(lab, format="force"), 0.5),
            "full": (mls(lab, format="force"), 1),
            "half full, write_through": (mls(lab, format="force", sync_mode="write_through"), 0.5),
        }
        peer = None
        for name, contender in contenders.items():
            found = measure(lab, ceph, *contender)
            peer = peer or found
            cells = (f"depth {d}: {found[d]:6.0f} IOPS, {found[d] / peer[d]:5.2f}" for d in DEPTHS)
            print(f"{name:26}", "   ".join(cells), flush=True)


if __name__ == "__main__":
    main()
