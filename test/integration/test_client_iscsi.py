# SPDX-License-Identifier: BSD-3-Clause
"""libiscsi's conformance suite, through SPDK's iSCSI target: configs/iscsi.json."""

from xml.etree import ElementTree

from harness import BLOCK, Lab
from harness.fabric import VOLUME, shipped


def start_suite(lab, port, node):
    url = f"iscsi://127.0.0.1:{port}/iqn.2016-06.io.spdk:{node}/0"
    return lab.start(["iscsi-test-cu", "--dataloss", "--xml", "--test=ALL", url])


def passed(lab, suite):
    """Returns the names of the cases that passed."""
    suite.wait(timeout=600)
    report = ElementTree.parse(lab.dir / "CUnitAutomated-Results.xml")
    return {
        f"{group.findtext('SUITE_NAME').strip()}.{case.findtext('TEST_NAME').strip()}"
        for group in report.iter("CUNIT_RUN_SUITE_SUCCESS")
        for case in group.iter("CUNIT_RUN_TEST_SUCCESS")
    }


def test_a_volume_passes_every_case_that_malloc_passes(lab):
    port = lab.port()
    files = {"disk.key": lab.key(), "disk.img": lab.image()}
    target = lab.target(config=shipped(lab, "iscsi", files, [port]))
    (volume,) = target.rpc.bdev_get_bdevs(name=VOLUME)
    target.rpc.bdev_malloc_create(name="plain", num_blocks=volume["num_blocks"], block_size=BLOCK)
    target.rpc.iscsi_create_target_node(
        name="plain",
        alias_name="plain",
        pg_ig_maps=[{"pg_tag": 1, "ig_tag": 1}],
        luns=[{"bdev_name": "plain", "lun_id": 0}],
        queue_depth=64,
        disable_chap=True,
    )

    # The suite mostly sleeps, so the two runs overlap. Each writes its report into its folder.
    with Lab() as other:
        suites = start_suite(other, port, "plain"), start_suite(lab, port, VOLUME)
        on_malloc, on_volume = passed(other, suites[0]), passed(lab, suites[1])

    assert {"Read10.Simple", "Write16.Simple", "Unmap.VPD"} <= on_malloc
    assert on_malloc - on_volume == set()
    assert target.stats(VOLUME)["state"] == "online"
    target.stop()
