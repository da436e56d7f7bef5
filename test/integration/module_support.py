# SPDX-License-Identifier: BSD-3-Clause
"""What the test_module_* files share."""

import contextlib
import functools
import os
import uuid
from pathlib import Path

import pytest
from harness import MIB, REPO, RpcError

ASAN_BUILD = Path(os.environ.get("MLS_ASAN_BUILD", REPO / "build/asan"))
CONFIGS = REPO / "configs"


@functools.cache
def _target_of(lab):
    return lab.target()


def shared_target(module_lab):
    """A fixture: one target for a file's tests. Each finds it with no bdev, export or key."""
    target = _target_of(module_lab)
    yield target
    rpc = target.rpc
    for subsystem in rpc.nvmf_get_subsystems():
        if subsystem["subtype"] == "NVMe":
            rpc.nvmf_delete_subsystem(nqn=subsystem["nqn"])
    for volume in reversed(rpc.bdev_mls_get_stats()):
        rpc.bdev_mls_delete(name=volume["name"])
    # From the top down: a virtual bdev that loses its base would wait for the next test's.
    for bdev in reversed(rpc.bdev_get_bdevs()):
        for kind in ("aio", "delay", "malloc", "null", "passthru", "zone_block"):
            with contextlib.suppress(RpcError):
                rpc.call(f"bdev_{kind}_delete", name=bdev["name"])
                break
    for key in rpc.keyring_get_keys():
        rpc.keyring_file_remove_key(name=key["name"])


def refusal(function, *args, **params):
    """Returns the message of an RPC that must fail."""
    with pytest.raises(RpcError) as caught:
        function(*args, **params)
    return caught.value.message


def add_malloc(target, name="base", mib=64, block_size=4096, **params):
    blocks = mib * MIB // block_size
    return target.rpc.bdev_malloc_create(
        name=name, num_blocks=blocks, block_size=block_size, **params
    )


def new_volume(target, name="mls0", key=None, **params):
    """Formats a volume in a new image file, on the bdev NAME_base. Returns the image and key."""
    image, key = target.lab.image(mib=64), key or target.lab.key()
    target.create(target.add_image(image, f"{name}_base"), key, name, format="if_blank", **params)
    return image, key


def new_uuid():
    return str(uuid.uuid4())


def saved_creates(document):
    """The parameters of each bdev_mls_create in a saved configuration, by name."""
    calls = [call for entry in document["subsystems"] for call in entry["config"] or []]
    return {c["params"]["name"]: c["params"] for c in calls if c["method"] == "bdev_mls_create"}


def malloc_config(lab, delay_us=0, **params):
    """Writes a configuration that formats the volume mls0 in memory, behind a delay if asked."""
    bdevs = [("bdev_malloc_create", {"name": "base", "num_blocks": 32768, "block_size": 4096})]
    if delay_us:
        bdevs.append(("bdev_delay_create", delay_params("base", delay_us)))
    volume = {"name": "mls0", "base_bdev_name": bdevs[-1][1]["name"], "key_name": "key"}
    return lab.config(
        keyring=[("keyring_file_add_key", {"name": "key", "path": lab.key()})],
        bdev=[*bdevs, ("bdev_mls_create", {**volume, "format": "force", **params})],
    )


def delay_params(base, microseconds):
    """For `bdev_delay_create`, of a bdev named "slow"."""
    kinds = ("avg_read", "p99_read", "avg_write", "p99_write")
    return {"name": "slow", "base_bdev_name": base} | {f"{k}_latency": microseconds for k in kinds}


def thread_ids(process, name):
    found = []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found += [int(task.name)] if (task / "comm").read_text() == f"{name}\n" else []
    return found
