# SPDX-License-Identifier: BSD-3-Clause
"""A volume over several storage servers: configs/raid0.json and configs/raid1.json."""

from harness import MIB, changed_blocks, copy_image, pattern, wait_until
from harness.fabric import VOLUME, StorageServer, shipped
from harness.load import Ledger
from harness.relay import Relay


def test_a_stripe_uses_and_flushes_every_server(lab):
    servers = [StorageServer(lab, mib=32) for _ in range(3)]
    links = [Relay(lab, server.port) for server in servers]
    config = shipped(lab, "raid0", {"disk.key": lab.key()}, [link.port for link in links])
    target = lab.target(config=config)
    host = target.export(VOLUME).connect()
    blank = [copy_image(server.image, lab.path("blank.img")) for server in servers]
    ledger = Ledger("stripe")

    ledger.run(host, 100)
    before = [link.flushes for link in links]
    ledger.run(host, 1)

    assert host.size > 64 * MIB
    assert all(link.flushes >= count + 2 for link, count in zip(links, before, strict=True))
    for server, image in zip(servers, blank, strict=True):
        assert len(changed_blocks(image, server.image)) > 100
    ledger.check(target.restart(config).export(VOLUME).connect())


def test_a_mirror_survives_the_loss_of_a_server_under_load(lab):
    first, second = StorageServer(lab), StorageServer(lab)
    config = shipped(lab, "raid1", {"disk.key": lab.key()}, [first.port, second.port])
    target = lab.target(config=config)
    target.rpc.bdev_raid_create(
        name="mirror", raid_level="raid1", base_bdevs=["firstn1", "secondn1"], superblock=True
    )
    wait_until(lambda: target.has_bdev(VOLUME), "the volume to open on the mirror")
    host = target.export(VOLUME).connect()
    ledger = Ledger("mirror")
    ledger.run(host, 50)

    def members():
        (mirror,) = target.rpc.bdev_raid_get_bdevs(category="all")
        return mirror["num_base_bdevs_discovered"]

    data = pattern(4 * MIB, "in flight")
    step = host.max_transfer
    load = [host.submit_write(8 * MIB + at, data[at : at + step]) for at in range(0, 4 * MIB, step)]
    host.wait(load[0])
    load.append(host.submit_flush())
    first.kill()
    for command in load:
        host.wait(command)
    ledger.run(host, 50)

    wait_until(lambda: members() == 1, "the mirror to drop the server")
    ledger.run(host, 50)
    ledger.check(host)
    assert target.stats(VOLUME)["state"] == "online"

    # The lost server comes back with old data, which must not be read.
    first.restart()
    target.restart(config)
    wait_until(lambda: target.has_bdev(VOLUME), "the volume to open again")
    host = target.export(VOLUME).connect()
    ledger.check(host)
    assert host.read(8 * MIB, 4 * MIB) == data
    assert target.stats(VOLUME)["failed"]["data_checks"] == 0
