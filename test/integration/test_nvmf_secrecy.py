# SPDX-License-Identifier: BSD-3-Clause
"""What the owner of the storage, or a reader of logs and dumps, can learn or change."""

import base64
import json
import os
import re
import secrets
from pathlib import Path

import pytest
from harness import (
    BLOCK,
    MIB,
    RpcError,
    Status,
    changed_blocks,
    contains,
    copy_image,
    flip_bit,
    pattern,
    status_of,
    wait_until,
)

COUNT = 64


def spellings(key):
    """Halves too, since an allocator overwrites the start of what it frees."""
    whole = [key, key.hex().encode(), key.hex().upper().encode(), base64.b64encode(key)]
    return [half for text in whole for half in (text[: len(text) // 2], text[len(text) // 2 :])]


def test_the_image_holds_no_plaintext_and_no_repeated_ciphertext(lab):
    raw = secrets.token_bytes(32)
    image, target = lab.image(64), lab.target()
    host = target.serve(image, lab.key(raw), format="if_blank", block_size=512)
    blank = copy_image(image, lab.path("blank.img"))
    line = b"sixteen bytes!!\n"

    for _ in range(2):
        host.write(0, line * (MIB // len(line)))
        host.write(2 * MIB + 512, line * 32, fua=True)
    target.stop()

    assert not any(contains(image, text) for text in [line, *spellings(raw)])
    content = image.read_bytes()
    written = [content[at : at + BLOCK] for at in changed_blocks(blank, image)]
    assert len(set(written)) >= 2 * MIB // BLOCK


def longest_run(offsets):
    runs = [[]]
    for offset in offsets:
        if runs[-1] and offset != runs[-1][-1] + BLOCK:
            runs.append([])
        runs[-1].append(offset)
    return max(runs, key=len)


def write_and_locate(host, image, lab, data):
    """Returns places in the image that this write filled: data is the longest run to change."""
    before = copy_image(image, lab.path("before.img"))
    host.write(0, data)
    host.flush()
    return longest_run(changed_blocks(before, image))


@pytest.mark.parametrize("change", ["bit", "zeroes", "neighbour", "older version"])
def test_a_changed_data_block_is_a_media_error_and_no_other_suffers(lab, change):
    image, target = lab.image(64), lab.target()
    host = target.serve(image, lab.key(), format="if_blank")
    data = pattern(COUNT * BLOCK, "new")
    old = write_and_locate(host, image, lab, pattern(COUNT * BLOCK, "old"))
    old_content = image.read_bytes()
    new = write_and_locate(host, image, lab, data)
    place = new[len(new) // 2]
    substitutes = {
        "zeroes": bytes(BLOCK),
        "neighbour": image.read_bytes()[place - BLOCK : place],
        "older version": old_content[old[len(old) // 2] :][:BLOCK],
    }

    if change == "bit":
        flip_bit(image, place + 1000)
    else:
        with open(image, "r+b") as file:
            file.seek(place)
            file.write(substitutes[change])

    offsets = range(0, len(data), BLOCK)
    statuses = {at: status_of(host.read, at, BLOCK) for at in offsets}
    (bad,) = [at for at in offsets if statuses[at] != 0]
    assert statuses[bad] == Status.UNRECOVERED_READ_ERROR
    assert target.stats()["failed"]["data_checks"] == 1
    assert status_of(host.read, 0, len(data)) == Status.UNRECOVERED_READ_ERROR
    assert all(host.read(at, BLOCK) == data[at : at + BLOCK] for at in offsets if at != bad)
    host.write(bad, data[bad : bad + BLOCK])
    assert host.read(0, len(data)) == data


def test_no_log_reply_or_saved_configuration_holds_a_key(lab):
    raw = [secrets.token_bytes(32) for _ in range(4)]
    first, second, wrong = lab.key(raw[0].hex().encode()), lab.key(raw[1]), lab.key(raw[2])
    malformed = lab.key(raw[3].hex().encode() + b"0")
    target = lab.target()
    base, said = target.add_image(lab.image()), []
    target.create(base, first, format="if_blank")
    target.rpc.bdev_mls_delete(name="mls0")
    for key in (wrong, malformed):
        with pytest.raises(RpcError, match="key") as refusal:
            target.create(base, key)
        said.append(refusal.value.message)
    target.export(target.create(base, first)).connect().write(0, pattern(MIB), fua=True)
    target.rpc.bdev_mls_add_key(name="mls0", key_name=target.add_key(second))
    target.rpc.bdev_mls_rekey(name="mls0")

    said += [
        target.rpc.save_config(),
        target.rpc.bdev_get_bdevs(),
        target.rpc.bdev_mls_get_stats(),
        target.rpc.bdev_mls_get_receipt(name="mls0"),
    ]
    target.stop()

    text = json.dumps(said).encode() + target.process.log_path.read_bytes()
    assert first.stem.encode() in text
    assert not any(spelling in text for key in raw for spelling in spellings(key))


def found_in_memory(pid, needles):
    """Searches a child's writable memory. Returns "dumped", "left out", both or neither."""
    mappings = re.findall(
        r"^([0-9a-f]+)-([0-9a-f]+) rw.*?^Rss: +(\d+).*?^VmFlags: (.*?)$",
        Path(f"/proc/{pid}/smaps").read_text(),
        re.M | re.S,
    )
    found, step = set(), MIB
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for first, last, resident, flags in mappings:
            start, end = int(first, 16), int(last, 16)
            # A sanitizer's shadow spans terabytes, and holds none of the program's bytes.
            if resident == "0" or end - start > 4096 * MIB:
                continue
            for at in range(start, end, step):
                memory.seek(at)
                piece = memory.read(min(step + BLOCK, end - at))
                if piece != bytes(len(piece)) and any(needle in piece for needle in needles):
                    found.add("left out" if "dd" in flags.split() else "dumped")
    return found


def test_a_core_dump_would_hold_no_key_and_opening_wipes_it(lab):
    raw = secrets.token_bytes(32)
    # ASan never hands a freed block straight back, so there it must do the wiping itself.
    options = f"{os.environ.get('ASAN_OPTIONS', '')}:max_free_fill_size=8192"
    text, target = raw.hex().encode(), lab.target(env={"ASAN_OPTIONS": options})
    pid, needles = target.process.pid, [raw[:16], raw[16:], text[:32], text[32:]]

    # A create holds the user's key for as long as it waits for its base.
    target.create("base", lab.key(text), format="if_blank")
    assert found_in_memory(pid, needles) == {"left out"}

    target.add_image(lab.image())
    wait_until(lambda: target.has_bdev("mls0"), "the volume to open")
    target.export().connect().write(0, pattern(MIB), fua=True)
    assert found_in_memory(pid, needles) == set()
