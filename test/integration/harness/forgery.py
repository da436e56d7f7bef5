# SPDX-License-Identifier: BSD-3-Clause
"""What the owner of a base can write over its first MiB, for SPDK's other modules to find."""

import struct
import uuid
import zlib

from .data import BLOCK, MIB

KINDS = ("gpt", "lvol", "raid")
# A raid superblock names its member by the bdev's UUID, which a remote base chooses for itself.
BASE_UUID = "3f0c2a64-9b1d-4e57-8a36-c5d7e1f2b480"
SPDK_PARTITION_TYPE = uuid.UUID("6527994e-2c5a-4eec-9613-8f5944074e8b")


def gpt(blocks):
    """A protective MBR, the header and the entries, with one partition that SPDK takes."""
    first, last = 256, blocks - 8
    mbr = struct.pack("<446x4xB3xII48xH", 0xEE, 1, blocks - 1, 0xAA55)
    entry = SPDK_PARTITION_TYPE.bytes_le + uuid.uuid4().bytes + struct.pack("<QQ", first, last)
    entries = entry.ljust(128 * 128, b"\0")

    def header(checksum):
        start = struct.pack("<8sIII4xQQ", b"EFI PART", 0x10000, 92, checksum, 1, blocks - 1)
        return start + struct.pack("<QQ16xQIII", first, last, 2, 128, 128, zlib.crc32(entries))

    signed = header(zlib.crc32(header(0)))
    return (mbr.ljust(BLOCK, b"\0") + signed.ljust(BLOCK, b"\0") + entries).ljust(MIB, b"\0")


def forgeries(lab, mib, name):
    """Returns the first MiB of each kind, for a base of that size. The raid has that name."""
    target, images = lab.target(), {kind: lab.image(mib) for kind in ("lvol", "raid")}
    target.rpc.bdev_lvol_create_lvstore(bdev_name=target.add_image(images["lvol"]), lvs_name="bait")
    member = target.add_image(images["raid"], "member", uuid=BASE_UUID)
    target.rpc.bdev_raid_create(
        name=name, raid_level="raid0", strip_size_kb=64, base_bdevs=[member], superblock=True
    )
    target.stop()
    found = {"gpt": gpt(mib * MIB // BLOCK)}
    for kind, image in images.items():
        with open(image, "rb") as file:
            found[kind] = file.read(MIB)
    return found


def plant(image, forgery, offset=0):
    with open(image, "r+b") as file:
        file.seek(offset)
        file.write(forgery)
