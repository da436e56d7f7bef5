# SPDX-License-Identifier: BSD-3-Clause
"""Reads, writes and deallocation, as an NVMe/TCP host sees them."""

import concurrent.futures
import random

import pytest
from harness import BLOCK, MIB, Status, changed_blocks, copy_image, pattern, status_of, wait_until

SECTOR = 512


def allocated(image):
    return image.stat().st_blocks * 512


def fill(host, seed):
    data = pattern(host.size, seed)
    host.write(0, data)
    host.flush()
    return data


@pytest.mark.parametrize(
    ("block_size", "base_block"), [(BLOCK, BLOCK), (SECTOR, BLOCK), (BLOCK, SECTOR)]
)
def test_any_mix_of_commands_matches_a_plain_array(lab, block_size, base_block):
    """Two hosts on two cores take turns, so each read must see the other core's last write."""
    image, key, target = lab.image(64), lab.key(), lab.target(cores=2)
    target.add_image(image, "mls0_base", base_block)
    hosts = [target.serve(image, key, format="if_blank", block_size=block_size)]
    hosts.append(target.export_of().connect())
    model, dice = bytearray(2 * MIB), random.Random(block_size)
    assert hosts[0].read(0, len(model)) == model
    assert hosts[0].read(hosts[0].size - BLOCK, BLOCK) == bytes(BLOCK)

    for step in range(150):
        writer, reader = hosts[step % 2], hosts[1 - step % 2]
        length = dice.choice([1, 2, 3, 9, 31, 100]) * block_size
        offset = dice.randrange(BLOCK, len(model) - length - BLOCK, block_size)
        clear = dice.choice([None, None, None, writer.deallocate, writer.write_zeroes])
        model[offset : offset + length] = data = bytes(length) if clear else pattern(length, step)
        if clear:
            clear(offset, length)
        else:
            writer.write(offset, data)
        around = slice(offset - BLOCK, offset + length + BLOCK)
        assert reader.read(around.start, length + 2 * BLOCK) == model[around], f"step {step}"
    hosts[0].flush()

    assert target.restart().serve(image, key).read(0, len(model)) == model


def test_hosts_that_write_sectors_of_one_block_at_once_lose_none(lab):
    image, key, target = lab.image(), lab.key(), lab.target(cores=2)
    target.serve(image, key, format="if_blank", block_size=SECTOR)
    hosts = [target.export_of().connect() for _ in range(4)]
    sectors, rounds = 128, 10

    def work(number):
        host, own = hosts[number], range(number, sectors, len(hosts))
        for version in range(rounds):
            writes = [host.submit_write(at * SECTOR, pattern(SECTOR, at, version)) for at in own]
            for write in writes:
                host.wait(write)
            found = host.read(0, sectors * SECTOR)
            assert all(found[at * SECTOR :][:SECTOR] == pattern(SECTOR, at, version) for at in own)
        host.flush()

    with concurrent.futures.ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(work, range(len(hosts))))

    expected = b"".join(pattern(SECTOR, at, rounds - 1) for at in range(sectors))
    assert target.restart().serve(image, key).read(0, sectors * SECTOR) == expected


def test_a_full_volume_takes_overwrites_and_deallocation(lab):
    image, key, target = lab.image(64), lab.key(), lab.target()
    host = target.serve(image, key, format="if_blank")
    fill(host, "first")
    model = bytearray(fill(host, "second"))
    ranges = [(at, 3 * BLOCK) for at in range(0, 256 * 8 * BLOCK, 8 * BLOCK)]
    ranges[-1] = (20 * MIB, len(model) - 20 * MIB)

    host.wait(host.submit_deallocate(*ranges))
    host.flush()

    for offset, length in ranges:
        model[offset : offset + length] = bytes(length)
    host = target.restart().serve(image, key)
    assert host.read(0, len(model)) == model
    data = fill(host, "third")
    assert host.read(0, len(data)) == data


def test_a_flood_of_deallocations_of_a_huge_volume_writes_little(lab):
    target = lab.target()
    host = target.serve(lab.image(1024 * 1024), lab.key(), format="if_blank")
    size = host.size
    host.write(size - MIB, pattern(MIB))
    host.flush()
    before = sum(target.stats()["written"].values())

    for command in [host.submit_deallocate((0, size)) for _ in range(500)]:
        host.wait(command)
    host.flush()

    assert host.read(size - MIB, MIB) == bytes(MIB)
    assert sum(target.stats()["written"].values()) - before < 4 * MIB


@pytest.mark.parametrize("base_unmap", [True, False])
def test_freed_segments_are_unmapped_on_the_base_unless_that_is_off(lab, base_unmap):
    image, target = lab.image(64), lab.target()
    target.add_image(image, "mls0_base", fallocate=True)
    host = target.serve(image, lab.key(), format="if_blank", base_unmap=base_unmap)
    size, kept = host.size, fill(host, "full")[:MIB]
    full = allocated(image)

    host.deallocate(MIB, size - MIB)
    host.flush()

    wait_until(lambda: target.stats()["space"]["free_bytes"] > size * 0.9, "the space to be free")
    if base_unmap:
        wait_until(lambda: allocated(image) < full / 4, "the image to shrink")
    assert (target.stats()["base"]["unmap_bytes"] > 0) == base_unmap
    assert host.read(0, 2 * MIB) == kept + bytes(MIB)
    target.stop()
    assert (allocated(image) >= full) != base_unmap


def test_a_read_only_volume_recovers_and_serves_without_writing(lab):
    image, key, target = lab.image(64), lab.key(), lab.target()
    data = pattern(MIB, "read only")
    target.serve(image, key, format="if_blank").write(0, data, fua=True)
    target.restart()
    before = copy_image(image, lab.path("before.img"))

    host = target.serve(image, key, read_only=True)

    assert status_of(host.write, 0, bytes(BLOCK)) == Status.WRITE_PROTECTED
    assert status_of(host.deallocate, 0, BLOCK) != 0
    assert status_of(host.write_zeroes, 0, BLOCK) != 0
    host.flush()
    assert host.read(0, MIB) == data
    assert target.stats()["state"] == "read_only"
    target.stop()
    assert changed_blocks(before, image) == []
