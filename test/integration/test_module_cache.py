# SPDX-License-Identifier: BSD-3-Clause
"""One cache budget for the volumes of a target."""

import pytest
from harness import MIB, RpcError, mls_run, wait_until


def test_volumes_share_a_budget_which_the_saved_configuration_keeps(lab):
    target, key = lab.target(), lab.key()

    def create(name, **params):
        base = target.add_image(lab.image(mib=64), f"{name}_base")
        target.create(base, key, name=name, format="if_blank", **params)

    def have(**mib):
        def shares():
            return {name: target.stats(name)["memory"]["cache_budget_bytes"] / MIB for name in mib}

        wait_until(lambda: shares() == mib, f"shares of {mib}")

    for params, problem in ({}, "cache_mib is required"), ({"cache_mib": 2**20 + 1}, "1048576"):
        with pytest.raises(RpcError, match=problem):
            target.rpc.bdev_mls_set_cache_budget(**params)
    lab.run(mls_run("rpc.py", "-s", target.rpc.path, "bdev_mls_set_cache_budget", "2"))
    create("one")
    create("own", cache_mib=5)
    have(one=2, own=5)
    create("two")
    have(one=1, two=1, own=5)
    with pytest.raises(RpcError, match="budget of 2 MiB has no room"):
        create("three")
    with pytest.raises(RpcError, match="'one' has no cache_mib"):
        target.rpc.bdev_mls_set_cache_budget(cache_mib=8)

    target.restart(lab.config(target.rpc.save_config()))
    have(one=1, two=1, own=5)
    target.rpc.bdev_mls_delete(name="two")
    have(one=2)
    target.rpc.bdev_mls_delete(name="one")
    target.rpc.bdev_mls_set_cache_budget(cache_mib=0)
    create("alone")
    have(alone=8)
    target.stop()
