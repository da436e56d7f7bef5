# SPDX-License-Identifier: BSD-3-Clause
"""Saved configurations, and the examples in configs/."""

import json

from harness import BLOCK, MIB, REPO, Export, mls_run, pattern
from harness.fabric import shipped
from module_support import CONFIGS, add_malloc, saved_creates


def test_a_saved_configuration_brings_volumes_back_unformatted(lab):
    target, image, key = lab.target(), lab.image(mib=64), lab.key()
    target.create(target.add_image(image), key, format="force", cache_mib=8, base_unmap=False)
    target.rpc.bdev_set_qos_limit(name="mls0", rw_ios_per_sec=100_000)
    target.create("late", key, "waits", format="force", spare_percent=20)
    export = target.export()
    export.connect().write(0, pattern(MIB, "unflushed"))

    document = target.rpc.save_config()
    common = {"key_name": key.stem}
    assert saved_creates(document) == {
        "waits": {"name": "waits", "base_bdev_name": "late", "spare_percent": 20, **common},
        "mls0": {
            "name": "mls0",
            "base_bdev_name": "base",
            "uuid": target.stats()["uuid"],
            "cache_mib": 8,
            "base_unmap": False,
            **common,
        },
    }
    assert key.read_text().strip() not in json.dumps(document)

    target.stop()
    target.restart(lab.config(document))
    assert export.connect().read(0, MIB) == pattern(MIB, "unflushed")
    assert target.stats("waits")["state"] == "waiting"
    assert saved_creates(target.rpc.save_config()) == saved_creates(document)
    target.stop()


def test_a_saved_stack_of_lvols_and_volumes_comes_back(lab):
    target = lab.target()
    target.create(target.add_image(lab.image(mib=192)), lab.key(), "outer", format="force")
    target.rpc.bdev_lvol_create_lvstore(bdev_name="outer", lvs_name="store")
    target.rpc.bdev_lvol_create(lvs_name="store", lvol_name="inner", size_in_mib=64)
    target.create("store/inner", lab.key(), format="force")
    export = target.export()
    export.connect().write(0, pattern(BLOCK))
    document = target.rpc.save_config()

    target.stop()
    assert "claimed bdev" not in target.log
    target.restart(lab.config(document))
    assert export.connect().read(0, BLOCK) == pattern(BLOCK)
    target.stop()


def test_the_malloc_example_works_in_spdks_own_target(lab):
    config = shipped(lab, "malloc", {"disk.key": lab.key()})
    target = lab.target(program=mls_run("spdk_tgt"), config=config)
    assert target.stats("secure0")["state"] == "online"
    target.stop()
    assert "ERROR" not in target.log


def test_the_file_example_keeps_its_data(lab):
    export = Export(lab, "nqn.2016-06.io.spdk:secure0", lab.port())
    files = {"disk.key": lab.key(), "disk.img": lab.image()}
    config = shipped(lab, "file-nvme-tcp", files, [export.port])
    target = lab.target(config=config)
    host = export.connect()
    host.write(0, pattern(3 * BLOCK))
    host.deallocate(BLOCK, BLOCK)
    host.write_zeroes(2 * BLOCK, BLOCK)
    target.restart(config)
    assert export.connect().read(0, 3 * BLOCK) == pattern(3 * BLOCK)[:BLOCK] + bytes(2 * BLOCK)
    assert "reconnects" not in target.log


def test_every_example_that_exports_a_volume_is_write_through():
    exporting = []
    for path in sorted(CONFIGS.glob("*.json")):
        text = path.read_text()
        if "nvmf_subsystem_add_ns" in text or "iscsi_create_target_node" in text:
            exporting += saved_creates(json.loads(text)).values()
    assert [create.get("sync_mode") for create in exporting] == ["write_through"] * 3


def test_the_services_flag_makes_write_through_the_default(lab):
    assert '/mls_tgt" --write-through ' in (REPO / "packaging/mls_tgt.service.in").read_text()
    target, image, key = lab.target("--write-through"), lab.image(64), lab.key()
    host = target.serve(image, key, format="force")
    assert "reconnects" not in target.log
    target.serve(lab.image(64), key, "fast", format="force", sync_mode="ordered")
    assert "fast: exported with sync_mode ordered" in target.log
    saved = saved_creates(target.rpc.save_config())
    assert (saved["mls0"]["sync_mode"], saved["fast"]["sync_mode"]) == ("write_through", "ordered")

    host.write(0, pattern(BLOCK))
    assert target.restart().serve(image, key).read(0, BLOCK) == pattern(BLOCK)


def test_the_drive_example_opens_and_warns_without_enable_flush(lab):
    """The drive is another target's namespace, so only its address differs from the example."""
    server = lab.target()
    drive = server.export(add_malloc(server))
    document = json.loads(shipped(lab, "nvme-drive", {"disk.key": lab.key()}).read_text())
    _, options, attach, *_ = document["subsystems"][1]["config"]
    attach["params"].update(drive.attach_params)

    target = lab.target(config=lab.config(document))
    assert "enable_flush" not in target.log
    target.stop()

    del options["params"]["enable_flush"]
    target = lab.target(config=lab.config(document))
    assert "enable_flush" in target.log
    assert target.stats("secure0")["state"] == "online"


def run_job(lab, name):
    config = shipped(lab, "malloc", {"disk.key": lab.key()})
    env = {"MLS_CONFIG": str(config), "MLS_SECONDS": "200ms"}
    report = lab.path("report.json")
    lab.run(mls_run("fio", "--output-format=json", f"--output={report}", CONFIGS / name), env)
    jobs = json.loads(report.read_text())["jobs"]
    assert all(job["error"] == 0 for job in jobs)
    return jobs


def test_fio_verifies_a_volume_that_it_overwrites_three_times(lab):
    (job,) = run_job(lab, "fio/verify.fio")
    assert job["write"]["io_bytes"] > 2 * 128 * MIB
    assert job["read"]["io_bytes"] == job["write"]["io_bytes"]


def test_the_speed_jobs_all_run(lab):
    jobs = run_job(lab, "fio/speed.fio")
    assert len(jobs) == 5
    assert all(job["read"]["io_bytes"] + job["write"]["io_bytes"] > 0 for job in jobs)
