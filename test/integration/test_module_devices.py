# SPDX-License-Identifier: BSD-3-Clause
"""Bases that somebody else has too: the kernel, or a device that can reach the target's memory."""

import json

from harness import BUILD, mls_run, mlsctl
from harness.guest import Guest
from module_support import add_malloc

MOUNTED, MOUNTED_TOO, FREE = "/dev/vda", "/dev/vdb", "/dev/vdc"
LOOPED = "/tmp/image"


def volume(name, base):
    params = {"name": name, "base_bdev_name": base, "key_name": "key", "format": "force"}
    return "bdev_mls_create", params


def aio(name, path):
    return "bdev_aio_create", {"name": name, "filename": path, "block_size": 4096}


def test_a_device_that_the_kernel_has_mounted_is_not_formatted(lab):
    """The devices are a guest's, since mounting one on this machine would need root."""
    programs, disks = (
        [BUILD / "bin/mls_tgt", *mlsctl(), "mke2fs"],
        [lab.image(66) for _ in range(3)],
    )
    guest = Guest(lab, programs, disks, memory_mib=1024)
    config = lab.config(
        keyring=[("keyring_file_add_key", {"name": "key", "path": "/key"})],
        iobuf=[("iobuf_set_options", {"small_pool_count": 1024, "large_pool_count": 128})],
        iscsi=[("iscsi_set_options", {"immediate_data_pool_size": 64, "data_out_pool_size": 64})],
        bdev=[
            ("bdev_set_options", {"bdev_io_pool_size": 2048}),
            *(aio("mounted", MOUNTED), volume("direct", "mounted")),
            aio("below", MOUNTED_TOO),
            ("bdev_split_create", {"base_bdev": "below", "split_count": 1}),
            volume("indirect", "belowp0"),
            *(aio("file", LOOPED), volume("looped", "file")),
            *(aio("free", FREE), volume("control", "free")),
        ],
    )
    guest.run(f"echo '{json.dumps(json.loads(config.read_text()))}' >/config")
    guest.run(f"echo {lab.key().read_text().strip()} >/key; chmod 600 /key")
    for device, folder in [(MOUNTED, "/a"), (MOUNTED_TOO, "/b")]:
        guest.run(f"/usr/bin/mke2fs -q -t ext4 {device}; mkdir {folder}")
        guest.run(f"mount -t ext4 {device} {folder}; echo kept >{folder}/file; sync")
    guest.run(f"truncate -s 66M {LOOPED}; losetup /dev/loop0 {LOOPED}")

    flags = "--no-huge -s 384 --no-pci --num-trace-entries 0 --json-ignore-init-errors"
    guest.run("mkdir -p /var/tmp /var/run")
    guest.run(f"OPENSSL_CONF=/dev/null mls_tgt {flags} --json /config -f /pid >/log 2>&1 &")
    log = "\n".join(guest.run("while [ ! -s /pid ] && pidof mls_tgt; do sleep 1; done; cat /log"))

    assert f"direct: {MOUNTED} is in use: it is mounted" in log, log
    assert f"indirect: {MOUNTED_TOO} is in use: it is mounted" in log
    assert f"looped: {LOOPED} is in use by a loop device" in log
    assert "loop device" in "".join(guest.start(f"mlsctl format --force --key-file /key {LOOPED}"))
    assert guest.run(f"head -c 8 {FREE}; echo") == ["BDEV_MLS"]
    assert "in use" in "".join(guest.start(f"/usr/bin/mke2fs -q -t ext4 {FREE}"))
    for device, folder in [(MOUNTED, "/a"), (MOUNTED_TOO, "/b")]:
        remount = f"umount {folder}; mount -t ext4 {device} {folder}"
        assert guest.run(f"{remount}; cat {folder}/file") == ["kept"]


# This machine has no such hardware. So the link is TCP, and SPDK reports what a file says.
OTHER_TRANSPORT = """
#include <stdio.h>
const char *spdk_nvme_transport_id_trtype_str(int type) {
    static char name[16] = "TCP";
    FILE *file = fopen("transport", "r");
    if (file) { fgets(name, sizeof(name), file); fclose(file); }
    return name;
}
"""


def test_a_base_that_can_reach_memory_gets_a_warning(lab):
    (lab.dir / "shim.c").write_text(OTHER_TRANSPORT)
    lab.run(["cc", "-shared", "-fPIC", "-o", "shim.so", "shim.c"])
    server = lab.target("--interrupt-mode")
    target = lab.target(program=mls_run("spdk_tgt"), env={"LD_PRELOAD": str(lab.dir / "shim.so")})
    drive = server.export(add_malloc(server, mib=96))
    (base,) = target.rpc.bdev_nvme_attach_controller(name="drive", **drive.attach_params)
    key = lab.key()

    def warnings(base, transport):
        (lab.dir / "transport").write_text(transport)
        before = len(target.log)
        target.rpc.bdev_mls_delete(name=target.create(base, key, format="force"))
        return target.log[before:].count(f"'driven1' is reached over {transport}")

    assert [warnings(base, transport) for transport in ("TCP", "RDMA", "PCIe")] == [0, 1, 1]
    target.rpc.bdev_raid_create(
        name="raid", raid_level="raid0", strip_size_kb=64, base_bdevs=[base]
    )
    target.rpc.bdev_lvol_create_lvstore(bdev_name="raid", lvs_name="pool")
    lvol = target.rpc.bdev_lvol_create(lvs_name="pool", lvol_name="disk", size_in_mib=64)
    assert [warnings(lvol, transport) for transport in ("TCP", "RDMA")] == [0, 1]
