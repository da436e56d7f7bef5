# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl open and close, with the kernel's two drivers."""

import json

import pytest
from harness import MIB
from harness.offline import Exit

DEVICE = "/dev/mls/data"
NODES = {"ublk": "/dev/ublkb", "nbd": "/dev/nbd"}
OPEN = "mlsctl open --key-file a.key"
DIRECT = "bs=4k count=1 status=none"
each_driver = pytest.mark.parametrize("driver", NODES)


def status(system, exit_status=Exit.OK):
    return json.loads(system.run("mlsctl status --json data 2>/dev/null", exit_status))


def metric(system, name):
    line = system.run(f"mls-metrics --open-volumes | grep -F '{name}'")
    return int(line.split()[-1])


def new_volume(system, driver, image="/dev/vdb", flags=""):
    system.run(f"mlsctl format --force --key-file a.key {flags} {image}")
    system.run(f"{OPEN} --driver {driver} {image} data")


@each_driver
def test_ext4_lives_on_a_volume_and_close_refuses_a_device_in_use(system, driver):
    new_volume(system, driver)
    assert system.run(f"pgrep -x mls_serve >/dev/null; readlink -f {DEVICE}").startswith(
        NODES[driver]
    )
    system.run(f"mkfs.ext4 -q {DEVICE}; mount {DEVICE} /mnt/a; cp -r /usr/share/bdev_mls /mnt/a")
    system.run("yes in the clear | head -c 8M >/mnt/a/large || true; sync")
    assert "mounted" in system.run("mlsctl close data", Exit.IN_USE)
    assert "open already" in system.run(f"{OPEN} /dev/vda data", Exit.IN_USE)
    assert "in use" in system.run(f"{OPEN} /dev/vdb again", Exit.IN_USE)

    used = status(system)["used_bytes"]
    system.run("rm /mnt/a/large; sync; fstrim /mnt/a; umount /mnt/a")
    assert metric(system, "mls_host_unmap_bytes_total{") > 8 * MIB and used > 8 * MIB
    assert "(bash)" in system.run(f"exec 3<{DEVICE}; mlsctl close data 3<&-; :", Exit.IN_USE)
    looped = f"loop=$(losetup -f --show {DEVICE}); trap 'losetup -d $loop' EXIT; mlsctl close data"
    assert "/dev/loop" in system.run(looped, Exit.IN_USE)

    system.run(f"mlsctl close data; test ! -e {DEVICE}; ! pgrep mls_serve")
    assert "no volume is open" in system.run("mlsctl close data", Exit.NO_VOLUME)
    system.run(f"{OPEN} --driver {driver} --read-only /dev/vdb data; e2fsck -fn {DEVICE}")
    system.run(f"mount -o ro {DEVICE} /mnt/a; diff -r /usr/share/bdev_mls /mnt/a/bdev_mls")
    assert system.run(f"blockdev --getro {DEVICE}") == "1"


@each_driver
@pytest.mark.parametrize("victims", ["mls_serve", "mls_serve|mlsctl"])
def test_after_a_death_the_device_gives_errors_and_the_volume_recovers(system, driver, victims):
    new_volume(system, driver)
    system.run(f"mkfs.ext4 -q {DEVICE}; mount {DEVICE} /mnt/a; echo kept >/mnt/a/file; sync")
    assert system.run(f"cat /sys/block/$(basename $(readlink {DEVICE}))/queue/fua") == "1"

    output = system.run(
        f"""
        exec 3<{DEVICE}
        (while dd if=/dev/zero of=/mnt/a/busy bs=1M count=4 conv=fsync; do :; done) &>/dev/null &
        sleep 2
        pids=$(pgrep -x '{victims}'); kill -STOP $pids; kill -KILL $pids
        flock /run/mls/data/alive true
        {"mlsctl close --dead-device data" if "mlsctl" in victims else ""}
        wait
        dd iflag=direct {DIRECT} <&3 2>/dev/null | wc -c || true
        """
    )
    assert output == "0"
    system.run(f"while test -L {DEVICE}; do sleep 0.1; done")
    assert status(system, Exit.OTHER)["state"] == "dead"

    # The dead device is still mounted.
    system.run(f"{OPEN} --driver {driver} /dev/vdb data; umount /mnt/a; mount {DEVICE} /mnt/a")
    assert system.run("cat /mnt/a/file") == "kept"
    system.run(f"umount /mnt/a; e2fsck -fn {DEVICE}; mlsctl check data")


@each_driver
def test_fua_and_flush_both_reach_the_volume(system, driver):
    new_volume(system, driver, "/dev/vda")
    system.run(f"yes first | dd of={DEVICE} oflag=direct {DIRECT} iflag=fullblock || true")
    assert metric(system, "mls_host_flushes_total{") == 0
    system.run(f"yes second | dd of={DEVICE} oflag=direct,dsync {DIRECT} iflag=fullblock || true")
    # Linux follows that write with a flush. The first figure counts both, the second only flushes.
    assert metric(system, "mls_host_flushes_total{") == 2
    assert metric(system, 'seconds_count{volume="data",op="flush"}') == 1


@each_driver
def test_writing_out_a_full_cache_needs_no_free_memory(system, driver):
    new_volume(system, driver)
    system.run(f"mkfs.ext4 -q {DEVICE}; mount {DEVICE} /mnt/a")
    output = system.run(
        """
        sysctl -q vm.dirty_ratio=99 vm.dirty_background_ratio=99 vm.drop_caches=3
        trap 'sysctl -q vm.dirty_ratio=20 vm.dirty_background_ratio=10' EXIT
        python3 - <<'END'
import mmap, os, re
free = int(re.search(r"MemAvailable: *(\\d+)", open("/proc/meminfo").read())[1]) * 1024
# What is left is half of the file, and the serving process takes some of that as it warms up.
hog = b"x" * (free - (48 << 20))
with open("/mnt/a/large", "w+b") as file:
    file.truncate(96 << 20)
    with mmap.mmap(file.fileno(), 0) as pages:
        for at in range(0, len(pages), 4096):
            pages[at : at + 4] = at.to_bytes(4)
        pages.flush()
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    print(all(file.read(4096)[:4] == at.to_bytes(4) for at in range(0, 96 << 20, 4096)))
END
        """
    )
    assert output == "True"
    pid = status(system)["pid"]
    assert system.run(f"cat /proc/{pid}/oom_score_adj") == "-1000"
    assert int(system.run(f"awk '/^VmLck/ {{ print $2 }}' /proc/{pid}/status")) > 0
    # The kernel's PF_MEMALLOC_NOIO and PF_LOCAL_THROTTLE.
    assert int(system.run(f"cut -d' ' -f9 /proc/{pid}/stat")) & 0x180000 == 0x180000
    resident = system.run("ps -C mls_serve,mlsctl -o rss= | paste -sd+")
    assert sum(map(int, resident.split("+"))) * 1024 < 128 * MIB, resident


@each_driver
def test_a_volume_grows_under_its_file_system(system, driver):
    system.run("rm -f small.img")
    new_volume(system, driver, "small.img", "--size 64M --block-size 512")
    system.run(f"mkfs.ext4 -q {DEVICE}; mount {DEVICE} /mnt/a; echo kept >/mnt/a/file")
    assert system.run(f"blockdev --getss {DEVICE}") == "512"

    grown = json.loads(system.run("mlsctl grow --json --size 160M data 2>/dev/null"))

    assert grown["added_bytes"] > 64 * MIB and (grown["device_resized"] or driver == "ublk")
    if not grown["device_resized"]:
        system.run(
            f"umount /mnt/a; mlsctl close data; {OPEN} small.img data; mount {DEVICE} /mnt/a"
        )
    assert int(system.run(f"blockdev --getsize64 {DEVICE}")) == grown["size_bytes"]
    assert system.run(f"resize2fs {DEVICE} &>/dev/null; cat /mnt/a/file") == "kept"


def test_sigterm_closes_a_volume_once_it_is_unmounted(system):
    new_volume(system, "ublk", "/dev/vda")
    system.run(f"mkfs.ext4 -q {DEVICE}; mount {DEVICE} /mnt/a")
    system.run(
        f"""
        kill {status(system)["pid"]}
        until journalctl -qt mls | grep 'closes when'; do sleep 1; done
        echo late >/mnt/a/file; umount /mnt/a
        while pgrep -x mlsctl; do sleep 0.2; done
        """
    )
    system.run("mlsctl status data", Exit.NO_VOLUME)
    assert system.run(f"{OPEN} /dev/vda data >/dev/null; mount {DEVICE} /mnt/a; cat /mnt/a/file")


def test_an_ephemeral_volume_replaces_only_its_own_kind(system):
    system.run("mlsctl format --force --key-file a.key /dev/vda")
    scratch = "mlsctl open --ephemeral /dev/vda data"
    assert "--force" in system.run(scratch, Exit.NOT_CONFIRMED)
    system.run(f"{scratch} --force; echo secret | dd of={DEVICE} status=none; mlsctl close data")
    assert "does not open this volume" in system.run(f"{OPEN} /dev/vda data", Exit.KEY)

    system.run(f"{scratch}; cmp -n 4096 {DEVICE} /dev/zero")
    assert status(system)["ephemeral"]


def test_a_refused_open_leaves_nothing_behind_and_nbd_stands_in_for_ublk(system):
    system.run("mlsctl format --force --key-file a.key --anchor file:a.anchor /dev/vda")
    system.run("mlsctl open --key-file b.key --anchor file:a.anchor /dev/vda data", Exit.KEY)
    assert "anchor" in system.run(f"{OPEN} /dev/vda data", Exit.ROLLBACK)
    system.run(f"! pgrep mls_serve && test ! -e {DEVICE}")
    system.run("mlsctl status data", Exit.NO_VOLUME)

    system.run(
        f"""
        sysctl -q kernel.io_uring_disabled=2
        trap 'sysctl -q kernel.io_uring_disabled=0' EXIT
        {OPEN} --anchor file:a.anchor /dev/vda data
        """
    )
    assert status(system)["device"].startswith(NODES["nbd"]) and status(system)["anchored"]
    nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    assert "Permission denied" in system.run(f"{nobody} mlsctl status data", Exit.OTHER)
    assert system.run("tail -qn+2 /proc/net/tcp /proc/net/tcp6 /proc/net/udp") == ""
