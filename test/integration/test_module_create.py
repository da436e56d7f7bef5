# SPDX-License-Identifier: BSD-3-Clause
"""bdev_mls_create and bdev_mls_delete: what they make, what they refuse, and creates that wait."""

import base64
import fcntl
import json
import os
import socket

import pytest
from harness import (
    BLOCK,
    MIB,
    NvmeError,
    Status,
    changed_blocks,
    copy_image,
    flip_bit,
    mls_run,
    pattern,
    wait_until,
)
from harness.process import PATIENCE
from module_support import add_malloc, delay_params, new_uuid, new_volume, refusal, shared_target

target = pytest.fixture(shared_target, name="target")


def send(target, *calls):
    """Sends requests all at once. Parameters that are bytes go as they are."""
    text = b"".join(
        b'{"jsonrpc": "2.0", "id": 1, "method": "%s", "params": %s}'
        % (method.encode(), params if isinstance(params, bytes) else json.dumps(params).encode())
        for method, params in calls
    )
    with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as stream:
        link.settimeout(PATIENCE)
        link.connect(str(target.rpc.path))
        link.sendall(text)
        return [json.loads(stream.readline()) for _ in calls]


@pytest.mark.parametrize("base_block", [512, 4096])
@pytest.mark.parametrize("block", [512, 4096])
def test_any_block_size_works_on_any_base(target, base_block, block):
    image, key, uuid = target.lab.image(mib=64), target.lab.key(), new_uuid()
    base = target.add_image(image, block_size=base_block)
    assert target.create(base, key, format="if_blank", block_size=block, uuid=uuid) == "mls0"

    (bdev,) = target.rpc.bdev_get_bdevs(name="mls0")
    assert (bdev["block_size"], bdev["uuid"]) == (block, uuid)
    assert bdev["num_blocks"] * block == target.stats()["space"]["size_bytes"]
    assert bdev["driver_specific"]["mls"]["key_slots"] == [key.stem]
    host = target.export().connect()
    assert host.identify_namespace().atomic_size == block
    host.write(host.size - 9 * block, pattern(9 * block, "end"))
    host.write_zeroes(host.size - 8 * block, block)
    host.deallocate(host.size - block, block)
    expected = bytearray(pattern(9 * block, "end"))
    expected[block : 2 * block] = expected[-block:] = bytes(block)

    target.rpc.bdev_mls_delete(name="mls0")
    assert not target.has_bdev("mls0")
    host = target.export(target.create(base, key)).connect()
    assert host.read(host.size - 9 * block, 9 * block) == expected


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("name", None),
        ("name", ""),
        ("name", "x" * 256),
        ("name", "a\0b"),
        ("name", "base"),
        ("base_bdev_name", 7),
        ("key_name", None),
        ("format", "yes"),
        ("uuid", "1234"),
        ("uuid", "00000000-0000-0000-0000-000000000000"),
        ("block_size", 0),
        ("block_size", 1024),
        ("block_size", "4096"),
        ("spare_percent", 0),
        ("spare_percent", 4),
        ("spare_percent", 51),
        ("spare_percent", 10.5),
        ("cache_mib", -1),
        ("cache_mib", 2**32),
        ("sync_mode", ["ordered"]),
        ("ignore_fua", "true"),
        ("anchor", "floppy:a"),
        ("previous_anchor", "floppy:a"),
        ("receipt", "not one"),
        ("read_only", True),
        ("writer_core", 63),
        ("compactor_core", 65535),
        ("colour", {"a": [1]}),
        ("é" * 40 + "x", 1),
    ],
)
def test_a_bad_parameter_is_refused_by_name(target, parameter, value):
    good = {
        "name": "mls0",
        "base_bdev_name": target.add_image(target.lab.image(mib=64)),
        "key_name": target.add_key(target.lab.key()),
        "format": "force",
    }
    assert parameter[:20] in refusal(target.rpc.bdev_mls_create, **{**good, parameter: value})
    assert target.rpc.bdev_mls_get_stats() == []


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (b'["mls0"]', "object"),
        (b'{"name": "a", "name": "b"}', "twice"),
        (b'{"x' + "é".encode() * 40 + b'": 1}', "é?'"),
    ],
)
def test_a_malformed_request_gets_a_well_formed_refusal(target, params, words):
    (reply,) = send(target, ("bdev_mls_create", params))
    error = reply["error"]
    assert error["code"] == -32602 and words in error["message"]


def test_nothing_is_formatted_unless_asked(target):
    image, key = target.lab.image(mib=64), target.lab.key()
    base = target.add_image(image)
    assert "format" in refusal(target.create, base, key)
    with open(image, "r+b") as file:
        file.write(b"somebody's file system")
    before = copy_image(image, target.lab.path("before.img"))
    assert "blank" in refusal(target.create, base, key, format="if_blank")
    assert changed_blocks(before, image) == []
    assert target.create(base, key, format="Force", sync_mode="ATOMIC", anchor=None) == "mls0"


def test_what_disagrees_with_the_volume_is_refused(target):
    image, key = new_volume(target)
    target.rpc.bdev_mls_delete(name="mls0")
    before = copy_image(image, target.lab.path("before.img"))
    for parameter, value in {"uuid": new_uuid(), "block_size": 512, "spare_percent": 20}.items():
        assert parameter in refusal(target.create, "mls0_base", key, **{parameter: value})
    assert "key" in refusal(target.create, "mls0_base", target.lab.key(), format="if_blank")
    assert changed_blocks(before, image) == []


def test_a_key_opens_in_every_spelling(target):
    raw = pattern(32, "key")
    new_volume(target, key=target.lab.key(raw))
    for text in (b"\xef\xbb\xbf" + raw.hex().upper().encode() + b"\r\n", base64.encodebytes(raw)):
        target.rpc.bdev_mls_delete(name="mls0")
        assert target.create("mls0_base", target.lab.key(text)) == "mls0"


def test_a_key_that_cannot_be_used_is_refused_by_name(target):
    create = {"name": "mls0", "base_bdev_name": "later"}
    assert "'absent'" in refusal(target.rpc.bdev_mls_create, key_name="absent", **create)
    for content in (b"", b"hunter2\n", b"a" * 5000):
        key = target.lab.key(content)
        message = refusal(target.create, "later", key)
        assert key.stem in message and "hunter2" not in message
    key = target.lab.key()
    target.add_key(key)
    key.chmod(0o644)
    assert "0600" in refusal(target.create, "later", key)


@pytest.mark.parametrize(
    ("base", "words"),
    [
        ({"num_blocks": 16383, "block_size": 4096}, "at least 64 MiB"),
        ({"num_blocks": 16384, "block_size": 8192}, "block size"),
        ({"num_blocks": 16384, "block_size": 4096, "md_size": 8}, "metadata"),
        ({"num_blocks": 16384, "block_size": 4096, "md_size": 8, "dif_type": 1}, "protection"),
    ],
)
def test_an_unfit_base_is_refused_and_let_go(target, base, words):
    target.rpc.bdev_null_create(name="base", **base)
    assert words in refusal(target.create, "base", target.lab.key(), format="force")
    assert not target.rpc.bdev_get_bdevs(name="base")[0]["claimed"]


def test_a_base_that_is_still_being_examined_is_not_in_use(target):
    """Requests that arrive together run back to back, as those of a configuration file do."""
    base = {"name": "base", "filename": str(target.lab.image(mib=64)), "block_size": 4096}
    volume = {"name": "mls0", "base_bdev_name": "base", "format": "if_blank"}
    volume["key_name"] = target.add_key(target.lab.key())
    for _ in range(10):
        replies = send(target, ("bdev_aio_create", base), ("bdev_mls_create", volume))
        assert [reply.get("result") for reply in replies] == ["base", "mls0"], replies
        target.rpc.bdev_aio_delete(name="base")


def test_a_zoned_base_is_refused(target):
    zones = {"zone_capacity": 1024, "optimal_open_zones": 1}
    target.rpc.bdev_zone_block_create(name="zoned", base_bdev=add_malloc(target), **zones)
    assert "zoned" in refusal(target.create, "zoned", target.lab.key(), format="force")


def test_a_base_in_use_is_refused(target):
    _, key = new_volume(target)
    assert "in use" in refusal(target.create, "mls0_base", key, "second")
    assert "in use" in refusal(target.create, "mls0_base", key, "second", read_only=True)
    assert "exists" in refusal(target.create, "elsewhere", key, "mls0")
    target.rpc.bdev_passthru_create(name="other", base_bdev_name=add_malloc(target))
    assert "in use" in refusal(target.create, "base", key, "second", format="force")


def can_lock(path, kind):
    with open(path, "r+b") as file:
        try:
            fcntl.lockf(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_the_image_is_locked_while_the_volume_is_open(target):
    image, key = target.lab.image(mib=64), target.lab.key()
    image = image.rename(image.with_name('an "odd" \\ näme.img'))
    target.create(target.add_image(image), key, format="if_blank")
    assert not can_lock(image, fcntl.LOCK_SH)
    target.rpc.bdev_mls_delete(name="mls0")

    target.create("base", key, read_only=True)
    assert can_lock(image, fcntl.LOCK_SH) and not can_lock(image, fcntl.LOCK_EX)
    target.rpc.bdev_mls_delete(name="mls0")

    with open(image, "rb") as file:
        fcntl.lockf(file, fcntl.LOCK_SH)
        assert "in use" in refusal(target.create, "base", key)


def test_a_copy_is_refused_before_it_can_fence_its_original(target):
    anchor = f"file:{target.lab.path('anchor')}"
    image, key = new_volume(target, anchor=anchor)
    copy = copy_image(image, target.lab.path("copy.img"))
    flip_bit(copy, 100)
    before = copy_image(copy, target.lab.path("before.img"))
    target.add_image(copy, "copy")
    assert "uuid" in refusal(target.create, "copy", key, "second", anchor=anchor)
    uuid = target.stats()["uuid"]
    assert "uuid" in refusal(target.create, "copy", key, "second", format="force", uuid=uuid)

    assert changed_blocks(before, copy) == []
    target.export().connect().write(0, pattern(BLOCK), fua=True)
    assert [volume["state"] for volume in target.rpc.bdev_mls_get_stats()] == ["online"]


def test_a_read_only_volume_refuses_writes_and_leaves_the_base_alone(target):
    image, key = new_volume(target)
    target.export().connect().write(0, pattern(BLOCK, 1))
    target.rpc.bdev_mls_delete(name="mls0")
    before = copy_image(image, target.lab.path("before.img"))

    host = target.export(target.create("mls0_base", key, read_only=True)).connect()
    with pytest.raises(NvmeError) as caught:
        host.write(0, pattern(BLOCK, 2))
    assert caught.value.status == Status.WRITE_PROTECTED
    host.flush()
    assert host.read(0, BLOCK) == pattern(BLOCK, 1)
    assert target.stats()["state"] == "read_only"
    target.rpc.bdev_mls_delete(name="mls0")
    assert changed_blocks(before, image) == []


@pytest.mark.parametrize("ignore_fua", [False, True])
def test_only_a_fua_write_commits_in_atomic_mode(target, ignore_fua):
    _, key = new_volume(target, sync_mode="atomic", ignore_fua=ignore_fua)
    host = target.export().connect()
    host.write(0, pattern(BLOCK, "forced"), fua=True)
    host.write(BLOCK, pattern(BLOCK, "plain"))
    target.rpc.bdev_mls_delete(name="mls0")
    host = target.export(target.create("mls0_base", key)).connect()
    first = bytes(BLOCK) if ignore_fua else pattern(BLOCK, "forced")
    assert host.read(0, 2 * BLOCK) == first + bytes(BLOCK)


def test_the_fua_of_a_write_to_another_bdev_commits_nothing(target):
    """SPDK turns a Copy into a plain write, in a bdev_io that has served those writes."""
    _, key = new_volume(target, sync_mode="atomic")
    target.rpc.bdev_delay_create(**delay_params(add_malloc(target), 50_000))
    host, other = target.export().connect(), target.export("slow").connect()
    host.write(0, pattern(BLOCK))
    for command in [other.submit_write(0, bytes(BLOCK), fua=True) for _ in range(32)]:
        other.wait(command)
    host.copy(0, BLOCK, BLOCK)
    assert host.read(BLOCK, BLOCK) == pattern(BLOCK)

    target.rpc.bdev_mls_delete(name="mls0")
    host = target.export(target.create("mls0_base", key)).connect()
    assert host.read(0, 2 * BLOCK) == bytes(2 * BLOCK)


def test_too_much_unflushed_data_exceeds_the_capacity(target):
    new_volume(target, sync_mode="atomic")
    host = target.export().connect()
    data = pattern(MIB) * (host.size // MIB)
    host.write(0, data)
    host.flush()
    with pytest.raises(NvmeError) as caught:
        host.write(0, data)
    assert caught.value.status == Status.CAPACITY_EXCEEDED
    host.flush()


def test_a_create_waits_for_its_base_and_goes_away_with_it(target):
    key = target.lab.key()
    assert target.create("base", key, format="if_blank") == "mls0"
    assert target.stats()["state"] == "waiting"
    assert "'base', which is not there" in refusal(target.rpc.bdev_mls_wait, name="mls0")
    assert "not open" in refusal(target.rpc.bdev_mls_get_receipt, name="mls0")
    os.remove(key)

    add_malloc(target)
    target.rpc.bdev_wait_for_examine()
    assert target.has_bdev("mls0") and target.stats()["state"] == "online"
    target.rpc.bdev_malloc_delete(name="base")
    assert target.rpc.bdev_mls_get_stats() == []


def test_a_create_with_a_mistyped_base_says_so_and_can_be_corrected(target):
    create = (
        "bdev_mls_create",
        "mls0",
        "-k",
        target.add_key(target.lab.key()),
        "--format",
        "force",
    )

    def rpc_py(base):
        return target.lab.run(mls_run("rpc.py", "-s", target.rpc.path, *create, "-b", base))

    base = add_malloc(target)
    assert "waiting for base 'bsae'" in rpc_py("bsae")
    assert rpc_py(base) == "mls0\n"
    assert target.stats()["state"] == "online"


def test_a_waiting_create_can_be_dropped(target):
    target.create("base", target.lab.key(), format="force")
    target.rpc.bdev_mls_delete(name="mls0")
    add_malloc(target)
    target.rpc.bdev_wait_for_examine()
    assert not target.has_bdev("mls0")
    assert "mls0" in refusal(target.rpc.bdev_mls_delete, name="mls0")


def test_a_waiting_create_that_fails_says_why_and_can_be_replaced(target):
    key = target.lab.key()
    target.create("base", key)
    add_malloc(target)
    target.rpc.bdev_wait_for_examine()
    stats = target.stats()
    assert stats["state"] == "refused" and "format" in stats["last_error"]
    assert refusal(target.rpc.bdev_mls_wait, name="mls0") == stats["last_error"]
    target.create("base", key, format="if_blank")
    assert target.stats()["state"] == "online"


def test_a_create_can_wait_for_the_alias_of_an_lvol(target):
    target.create("store/inner", target.lab.key(), format="force")
    target.rpc.bdev_lvol_create_lvstore(bdev_name=add_malloc(target, mib=96), lvs_name="store")
    target.rpc.bdev_lvol_create(lvs_name="store", lvol_name="inner", size_in_mib=64)
    wait_until(lambda: target.stats()["state"] not in ("waiting", "opening"), "the volume")
    assert (target.stats()["last_error"], target.stats()["state"]) == ("", "online")
    assert "'store/inner' offers no flush" in target.log
