# SPDX-License-Identifier: BSD-3-Clause
"""Nothing in the first MiB of a base blocks the open, takes the volume's name or gets plaintext."""

import json

import pytest
from harness import BLOCK, MIB, Export, RpcError, contains, pattern, wait_until
from harness.fabric import VOLUME, StorageServer, shipped
from harness.forgery import BASE_UUID, KINDS, forgeries, gpt, plant
from module_support import CONFIGS, new_volume, refusal, shared_target

BASE_MIB = 96
SPARE_HEADER = 128 * BLOCK
DATA = pattern(4 * BLOCK, "plaintext")
KNOWN_BASE = {"uuid": BASE_UUID}
target = pytest.fixture(shared_target, name="target")


@pytest.fixture(scope="module")
def forged(module_lab):
    return forgeries(module_lab, BASE_MIB, VOLUME)


def assert_serves(target, host, image):
    """The volume has DATA from before, and encrypts what is written now."""
    assert "mls" in target.rpc.bdev_get_bdevs(name=VOLUME)[0]["driver_specific"]
    assert host.read(0, len(DATA)) == DATA
    host.write(MIB, DATA, fua=True)
    assert not contains(image, DATA[:64])


def calls_of(document):
    return [call for entry in document["subsystems"] for call in entry["config"]]


def test_the_file_example_opens_whatever_its_base_starts_with(lab, forged):
    image, export = lab.image(BASE_MIB), Export(lab, f"nqn.2016-06.io.spdk:{VOLUME}", lab.port())
    files = {"disk.key": lab.key(), "disk.img": image}
    config = shipped(lab, "file-nvme-tcp", files, [export.port], bdev_aio_create=KNOWN_BASE)
    target = lab.target(config=config)
    export.connect().write(0, DATA)
    for kind in KINDS:
        target.kill()
        plant(image, forged[kind])
        assert_serves(target.start(config), export.connect(), image)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.json")), ids=lambda path: path.stem)
def test_no_example_lets_spdk_examine_a_base(path):
    calls = calls_of(json.loads(path.read_text()))

    def params(method):
        return [call["params"] for call in calls if call["method"] == method]

    # The one has its base in memory, and the other attaches a volume that is open elsewhere.
    if path.stem not in ("malloc", "nvmf-tls-host"):
        assert params("bdev_set_options") == [{"bdev_auto_examine": False}]
    bases = {create["base_bdev_name"] for create in params("bdev_mls_create")}
    assert bases.isdisjoint(examine["name"] for examine in params("bdev_examine"))


def test_a_saved_configuration_opens_whatever_its_base_starts_with(lab, forged):
    target, image, key = lab.target(), lab.image(BASE_MIB), lab.key()
    target.create(target.add_image(image, **KNOWN_BASE), key, VOLUME, format="force")
    export = target.export(VOLUME)
    export.connect().write(0, DATA, fua=True)
    config = lab.config(target.rpc.save_config())
    for kind in KINDS:
        target.kill()
        plant(image, forged[kind])
        assert_serves(target.start(config), export.connect(), image)

    target.kill()
    key.write_text("ab" * 32)
    with pytest.raises(RuntimeError, match="slot"):
        target.start(config)


def test_a_saved_volume_on_an_lvol_opens_whatever_the_lvol_starts_with(lab, forged):
    target, image = lab.target(), lab.image(128)
    target.rpc.bdev_lvol_create_lvstore(bdev_name=target.add_image(image), lvs_name="pool")
    target.rpc.bdev_lvol_create(lvs_name="pool", lvol_name="disk", size_in_mib=BASE_MIB)
    target.create("pool/disk", lab.key(), VOLUME, format="force")
    export = target.export(VOLUME)
    export.connect().write(0, DATA, fua=True)
    config = lab.config(target.rpc.save_config())
    target.rpc.bdev_mls_delete(name=VOLUME)
    target.export("pool/disk").connect().write(0, forged["gpt"])

    assert_serves(target.restart(config), export.connect(), image)


def test_a_remote_base_cannot_name_a_bdev(lab, forged):
    server = StorageServer(lab, BASE_MIB, BASE_UUID)
    config = shipped(lab, "remote-base", {"disk.key": lab.key()}, [server.port])
    target = lab.target(config=config)
    target.export(VOLUME).connect().write(0, DATA, fua=True)
    target.kill()
    plant(server.image, forged["raid"])

    assert_serves(target.start(config), target.export(VOLUME).connect(), server.image)


def test_a_raid_that_the_disk_below_an_lvol_names_takes_no_plaintext(lab, forged):
    """The lvol store has to be looked for, so the raid is found."""
    image = lab.image(BASE_MIB)
    plant(image, forged["raid"])
    files = {"disk.key": lab.key(), "disk.img": image}
    with pytest.raises(RuntimeError, match="exists"):
        lab.target(config=shipped(lab, "on-lvol", files, bdev_aio_create=KNOWN_BASE))


@pytest.mark.parametrize("kind", KINDS)
def test_the_order_of_the_calls_decides(lab, forged, kind):
    """The first half shows that SPDK takes each forgery."""
    target, image, key = lab.target(), lab.image(BASE_MIB), lab.key()
    target.serve(image, key, VOLUME, format="force").write(0, DATA, fua=True)
    target.rpc.bdev_aio_delete(name=f"{VOLUME}_base")
    plant(image, forged[kind])

    target.add_image(image, **KNOWN_BASE)
    target.rpc.bdev_wait_for_examine()
    assert "before you attach" in refusal(target.create, "base", key, VOLUME)
    with pytest.raises(RpcError):
        target.export(VOLUME)
    target.rpc.bdev_aio_delete(name="base")

    target.create("base", key, VOLUME)
    target.add_image(image, **KNOWN_BASE)
    target.rpc.bdev_mls_wait(name=VOLUME)
    assert_serves(target, target.export(VOLUME).connect(), image)
    target.stop()


def test_a_raid_that_is_open_for_writing_is_guarded_once_it_is_closed(lab, forged):
    """The lvol module has a bdev open for as long as the base delays its reads."""
    target, image = lab.target(), lab.image(BASE_MIB)
    plant(image, forged["raid"])
    target.add_image(image, **KNOWN_BASE)
    target.rpc.bdev_wait_for_examine()
    target.rpc.bdev_passthru_create(base_bdev_name=VOLUME, name="writer")
    assert "raid" in refusal(target.create, "base", lab.key(), VOLUME)
    target.rpc.bdev_passthru_delete(name="writer")

    wait_until(lambda: target.rpc.bdev_get_bdevs(name=VOLUME)[0]["claimed"], "the guard")
    with pytest.raises(RpcError):
        target.export(VOLUME)
    target.stop()


@pytest.mark.parametrize("auto_examine", [True, False])
def test_a_raid_on_another_disk_cannot_stand_in_for_a_waiting_volume(lab, forged, auto_examine):
    config = lab.config(bdev=[("bdev_set_options", {"bdev_auto_examine": auto_examine})])
    target, image = lab.target(config=config), lab.image(BASE_MIB)
    plant(image, forged["raid"])
    target.create("mirror", lab.key(), VOLUME)
    target.add_image(image, "member", **KNOWN_BASE)
    if not auto_examine:
        target.rpc.bdev_examine(name="member")
        wait_until(lambda: target.stats(VOLUME)["state"] == "refused", "the module to notice")
    target.rpc.bdev_wait_for_examine()

    assert target.has_bdev(VOLUME)
    with pytest.raises(RpcError):
        target.export(VOLUME)
    assert "raid" in refusal(target.rpc.bdev_mls_wait, name=VOLUME)
    target.stop()


def test_the_header_of_another_volume_does_not_block_the_open(target):
    other, _ = new_volume(target, "other")
    image, key = new_volume(target, VOLUME)
    target.export(VOLUME).connect().write(0, DATA, fua=True)
    header = other.read_bytes()[:BLOCK]

    # Its UUID is taken the first time, and free the second.
    for leaving in ([VOLUME], [VOLUME, "other"]):
        for name in leaving:
            target.rpc.bdev_mls_delete(name=name)
        plant(image, header)
        plant(image, header, SPARE_HEADER)
        target.create(f"{VOLUME}_base", key, VOLUME)
        assert_serves(target, target.export(VOLUME).connect(), image)


@pytest.mark.parametrize("saved", [False, True])
def test_partitions_on_a_volume_are_found(lab, saved):
    files = {"disk.key": lab.key(), "disk.img": lab.image(160)}
    config = shipped(lab, "under-lvols", files)
    target = lab.target(config=config)
    if saved:
        config = lab.config(target.rpc.save_config())
    host = target.export(VOLUME).connect()
    host.write(0, gpt(host.size // BLOCK))

    assert target.restart(config).has_bdev(f"{VOLUME}p1")
