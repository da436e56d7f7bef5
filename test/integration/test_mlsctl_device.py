# SPDX-License-Identifier: BSD-3-Clause
"""mlsctl on block devices. They are a guest's, since making one on this machine would need root."""

from harness import MIB, contains, mlsctl, pattern
from harness.guest import Guest
from harness.offline import Exit, report

DATA = pattern(MIB, "on a device")
VOLUME, PLAIN, COPY, SMALL = "/dev/vda", "/dev/vdb", "/dev/vdc", "/dev/vdd"


def test_mlsctl_works_on_block_devices_and_spares_a_mounted_one(lab):
    images = {VOLUME: lab.image(64), PLAIN: lab.image(2), COPY: lab.image(64), SMALL: lab.image(16)}
    for name, data in [(PLAIN, DATA), (COPY, b"old" * MIB)]:
        with open(images[name], "r+b") as file:
            file.write(data)
    key, guest = lab.key(), Guest(lab, [*mlsctl(), "mke2fs"], images.values())
    guest.run(f"echo {key.read_text().strip()} >/key")

    def run(words, status=Exit.OK):
        output = "\n".join(guest.start(f"mlsctl {words} --key-file /key"))
        assert guest.status == status, output
        return output

    assert "needs a base of" in run(f"import {COPY} {VOLUME}", Exit.USAGE)
    assert "needs a base of" in run(f"format --volume-size 64M {VOLUME}", Exit.USAGE)
    run(f"import {PLAIN} {VOLUME}")
    run(f"format --force {VOLUME}")
    run(f"import {PLAIN} {VOLUME}")
    run(f"check {VOLUME}")
    run(f"export {VOLUME} {COPY}", Exit.NOT_CONFIRMED)
    run(f"export --force {VOLUME} {COPY}")

    size = report("export", "--key-file", key, images[VOLUME], lab.dir / "plain")["size_bytes"]
    for path in (lab.dir / "plain", images[COPY]):
        assert path.read_bytes()[:size] == DATA.ljust(size, b"\0")
    assert not contains(images[VOLUME], DATA[:64])

    assert "at least" in run(f"format {SMALL}", Exit.USAGE)
    assert "at least" in run(f"export --force {VOLUME} {SMALL}", Exit.USAGE)
    guest.run(f"mknod /alias b $(tr : ' ' </sys/block/{VOLUME.removeprefix('/dev/')}/dev)")
    assert "own image" in run(f"export --force {VOLUME} /alias", Exit.USAGE)

    guest.run(f"/usr/bin/mke2fs -q -t ext4 {COPY}; mount -t ext4 {COPY} /mnt; echo kept >/mnt/file")
    assert "mounted" in run(f"format --force {COPY}", Exit.IN_USE)
    assert "mounted" in run(f"export --force {VOLUME} {COPY}", Exit.IN_USE)
    for source in COPY, f"- <{COPY}":
        assert "unmount it" in run(f"import --force {source} {VOLUME}", Exit.IN_USE)
    guest.run(f"modprobe loop; head -c 8192 {PLAIN} >/plain; losetup /dev/loop0 /plain")
    assert "loop device" in run(f"import --force /plain {VOLUME}", Exit.IN_USE)
    assert guest.run(f"umount /mnt; mount -t ext4 {COPY} /mnt; cat /mnt/file") == ["kept"]
