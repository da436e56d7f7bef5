# SPDX-License-Identifier: BSD-3-Clause
"""The commands of the README and of the deployment pages."""

import pytest
from harness import BLOCK, MIB, contains, pattern, wait_until
from harness.fabric import VOLUME, StorageServer
from harness.servers import Etcd

DATA = pattern(16 * BLOCK, "deployment")


def storage_server(reader, printed_port):
    server = StorageServer(reader.lab)
    reader.assign_port(printed_port, server.port)
    return server


@pytest.mark.follows("README.md", "Over NVMe-oF")
def test_the_export_of_the_readme_serves_a_host_and_opens_again(reader, lab):
    def start(script):
        stop = "trap 'kill %1; wait $!; exit' TERM"
        shell = reader.shell(f"{script}\n{stop}; echo ready; wait $!")
        wait_until(lambda: "ready\n" in shell.log or not shell.running, "the example")
        assert shell.running, shell.log
        return shell

    script = reader.take("Over NVMe-oF")
    shell = start(script)
    reader.export().connect().write(0, DATA)
    shell.stop()
    assert not contains(lab.dir / "disk.img", DATA[:64])

    start(script.partition("\n")[2])
    assert reader.export().connect().read(0, len(DATA)) == DATA


@pytest.mark.follows("docs/deployment.md")
def test_a_configuration_runs(reader, lab):
    reader.serve("Running a configuration")
    portal = f"iscsi://127.0.0.1:{reader.port(3260)}"
    capacity = lab.run(["iscsi-readcapacity16", "-s", f"{portal}/iqn.2016-06.io.spdk:secure0/0"])
    assert int(capacity) > 8 * 1024 * MIB


@pytest.mark.follows("docs/deployment/tee-target.md")
def test_a_target_in_a_tee_admits_a_host_until_it_is_revoked(reader, lab):
    reader.provide()
    reader.serve("Setting up")
    (lab.dir / "report.pdf").write_bytes(DATA[:-100])
    reader.follow("Setting up")
    (volume,) = reader.rpc.bdev_mls_get_stats()
    assert volume["host"]["write_bytes"] == len(DATA)

    reader.follow("Adding a host")
    config = reader.config("nvmf-tls-host")
    config.write_text(config.read_text().replace("host1", "host2"))
    host = lab.target(config=config)
    assert host.export("teen1").connect().read(0, len(DATA))[:-100] == DATA[:-100]

    reader.follow("Revoking a host")
    nqn = reader.export().nqn
    wait_until(lambda: not reader.rpc.nvmf_subsystem_get_controllers(nqn=nqn), "the cut")
    (subsystem,) = reader.rpc.nvmf_get_subsystems(nqn=nqn)
    assert [entry["nqn"] for entry in subsystem["hosts"]] == [reader.export("host1").nqn]


@pytest.mark.follows("docs/deployment/raid.md")
def test_a_volume_opens_on_the_new_mirror(reader):
    reader.provide()
    servers = [storage_server(reader, port) for port in (4421, 4422)]
    target = reader.target("raid1")

    reader.follow("A mirror")

    wait_until(lambda: target.has_bdev(VOLUME), "the volume")
    uuid = bytes.fromhex(target.stats(VOLUME)["uuid"].replace("-", ""))
    assert all(contains(server.image, uuid) for server in servers)


@pytest.mark.follows("docs/deployment/failover.md")
def test_a_standby_takes_over(reader, lab):
    reader.provide()
    storage_server(reader, 4421)
    reader.env["ANCHOR"] = Etcd(lab).anchor()
    target = reader.target("failover")
    script = reader.take("Starting, and taking over")

    reader.shell(script.replace("bdev_mls_create", "bdev_mls_create --format if_blank")).finish()
    reader.export().connect().write(0, DATA)
    target.restart(reader.config("failover"))

    assert "preempted" in reader.shell(script).finish()
    assert reader.export().connect().read(0, len(DATA)) == DATA
    assert target.stats(VOLUME)["anchored"]


@pytest.mark.follows("docs/deployment/lvols.md", "A volume on an lvol")
def test_a_volume_opens_on_the_new_lvol(reader):
    reader.provide(mib=2048)
    target = reader.target("on-lvol")
    reader.follow("A volume on an lvol")
    wait_until(lambda: target.has_bdev(VOLUME), "the volume")
    assert target.stats(VOLUME)["space"]["size_bytes"] > 768 * MIB


@pytest.mark.follows("docs/deployment/lvols.md", "An lvol store on a volume")
def test_an_lvol_store_on_a_volume_is_found_again(reader):
    reader.provide()
    target = reader.target("under-lvols")
    reader.follow("An lvol store on a volume")
    assert target.restart(reader.config("under-lvols")).has_bdev("tenants/payroll")
