# SPDX-License-Identifier: BSD-3-Clause
"""scripts/mls-metrics and configs/alerts.yml, judged by Prometheus's own promtool."""

import contextlib
import http.client
import json
import re
import subprocess

import pytest
from harness import BLOCK, REPO, pattern, wait_until
from harness.offline import Volume
from module_support import CONFIGS, add_malloc, new_volume, shared_target
from serve_support import Served

target = pytest.fixture(shared_target, name="target")

METRICS = REPO / "scripts/mls-metrics"
ODD_NAME = 'an "odd" \\ näme'


def samples(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def test_the_metrics_are_well_formed_and_true(target):
    new_volume(target)
    target.export().connect().write(0, pattern(1024 * BLOCK), fua=True)
    target.create("later", target.lab.key(), ODD_NAME)
    members = [add_malloc(target, name) for name in ("left", "right")]
    target.create("left", target.lab.key(), "both", format="force", mirror_bdev_names=members[1:])
    target.rpc.bdev_malloc_delete(name="right")
    text = target.lab.run([METRICS, "-s", target.rpc.path])

    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    found = samples(text)
    assert found['mls_host_write_bytes_total{volume="mls0"}'] == str(1024 * BLOCK)
    assert found['mls_state{volume="mls0",state="online"}'] == "1"
    assert found['mls_state{volume="mls0",state="failed"}'] == "0"
    assert found[r'mls_state{volume="an \"odd\" \\ näme",state="waiting"}'] == "1"
    assert found['mls_redundancy_unprotected_bytes{volume="mls0"}'] == "0"
    assert int(found['mls_redundancy_protected_bytes{volume="mls0"}']) > 0
    assert found['mls_mirror_degraded{volume="both"}'] == "1"
    assert found['mls_member_state{volume="both",member="right",state="missing"}'] == "1"
    assert found['mls_member_drops_total{volume="both",member="left"}'] == "0"
    write = 'mls_request_duration_seconds_%s{volume="mls0",op="write"%s}'
    assert found[write % ("bucket", ',le="+Inf"')] == found[write % ("count", "")] != "0"
    assert found[write % ("bucket", ',le="0.000016"')] != found[write % ("count", "")]
    assert float(found[write % ("sum", "")]) > 0
    assert found['mls_request_duration_seconds_count{volume="mls0",op="unmap"}'] == "0"
    used = set(re.findall(r"\bmls_\w+", (CONFIGS / "alerts.yml").read_text()))
    assert used <= {name.partition("{")[0] for name in found}

    output = target.lab.path("mls.prom")
    target.lab.run([METRICS, "-s", target.rpc.path, "--output", output])
    assert samples(output.read_text()).keys() == found.keys()


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        try:
            link.request("GET", path)
        except ConnectionRefusedError:
            return None
        reply = link.getresponse()
        return reply.status, reply.read().decode()


def test_the_server_follows_the_target(lab):
    target, port = lab.target(), lab.port()
    new_volume(target)
    lab.start([METRICS, "-s", target.rpc.path, "--listen", f"127.0.0.1:{port}"])
    status, text = wait_until(lambda: get(port, "/metrics"), "the server")
    assert status == 200 and samples(text)['mls_anchored{volume="mls0"}'] == "0"
    assert get(port, "/")[0] == 404

    output = lab.path("mls.prom")
    lab.run([METRICS, "-s", target.rpc.path, "--output", output])
    assert "online" in output.read_text()

    target.stop()
    assert get(port, "/metrics")[0] == 503
    once = lab.start([METRICS, "-s", target.rpc.path, "--output", output])
    assert once.wait() == 1 and "no answer" in once.log
    assert "online" not in output.read_text()
    assert samples(output.read_text())[f'mls_up{{socket="{target.rpc.path}"}}'] == "0"


def test_a_dead_volume_is_reported_and_hides_no_other(lab):
    alive, dead = Served(Volume(lab), "alive"), Served(Volume(lab), "dead")
    dead.kill()
    port = lab.port()
    lab.start([METRICS, "--open-volumes", "--listen", f"127.0.0.1:{port}"], alive.env)
    status, text = wait_until(lambda: get(port, "/metrics"), "the server")

    found = samples(text)
    assert status == 200 and found['mls_state{volume="alive",state="online"}'] == "1"
    assert [found[f'mls_up{{socket="{each.rpc.path}"}}'] for each in (alive, dead)] == ["1", "0"]


HEALTHY = {
    'mls_up{socket="s"}': "1x20",
    "mls_scrape_time_seconds": "0+60x20",
    'mls_state{volume="v",state="fenced"}': "0x20",
    'mls_state{volume="v",state="failed"}': "0x20",
    'mls_state{volume="v",state="refused"}': "0x20",
    'mls_state{volume="v",state="online"}': "1x20",
    'mls_failed_data_checks_total{volume="v"}': "0x20",
    'mls_failed_metadata_checks_total{volume="v"}': "0x20",
    'mls_member_state{volume="v",member="m",state="current"}': "1x20",
    'mls_member_state{volume="v",member="m",state="failed"}': "0x20",
    'mls_member_bad_blocks_total{volume="v",member="m"}': "0x20",
    'mls_member_resyncs_total{volume="v",member="m"}': "0x20",
    'mls_index_status{volume="v"}': "3x20",
    'mls_rekey_status{volume="v"}': "1x20",
    'mls_scrub_status{volume="v"}': "3x20",
    'mls_anchor_errors_total{volume="v"}': "3x20",
    'mls_space_size_bytes{volume="v"}': "100x20",
    'mls_space_live_bytes{volume="v"}': "99x20",
    'mls_space_unsettled_bytes{volume="v"}': "10x20",
}


@pytest.mark.parametrize(
    ("change", "alert"),
    [
        ({}, None),
        ({'mls_up{socket="s"}': "1x9 0x10"}, "MlsProcessDown"),
        ({'mls_state{volume="v",state="online"}': "1x9 stale"}, "MlsVolumeGone"),
        ({"mls_scrape_time_seconds": "0x20"}, "MlsMetricsStale"),
        ({'mls_failed_data_checks_total{volume="v"}': "1x20"}, "MlsFailedChecks"),
        ({'mls_failed_metadata_checks_total{volume="v"}': "1x20"}, "MlsFailedChecks"),
        ({'mls_index_status{volume="v"}': "2x20"}, "MlsWorkWaits"),
        ({'mls_rekey_status{volume="v"}': "2x20"}, "MlsWorkWaits"),
        ({'mls_scrub_status{volume="v"}': "4x20"}, "MlsScrubNotClean"),
        ({'mls_state{volume="v",state="fenced"}': "1x20"}, "MlsFenced"),
        ({'mls_state{volume="v",state="failed"}': "1x20"}, "MlsTurnedReadOnly"),
        ({'mls_state{volume="v",state="full"}': "1x20"}, "MlsPoolFull"),
        ({'mls_state{volume="v",state="refused"}': "1x20"}, "MlsNotOpen"),
        ({'mls_member_state{volume="v",member="m",state="failed"}': "1x20"}, "MlsMemberNotCurrent"),
        ({'mls_member_bad_blocks_total{volume="v",member="m"}': "1x20"}, "MlsMemberBadBlocks"),
        ({'mls_member_resyncs_total{volume="v",member="m"}': "1x20"}, "MlsMemberWasBehind"),
        ({'mls_anchor_errors_total{volume="v"}': "0+1x20"}, "MlsAnchorErrors"),
        ({'mls_space_unsettled_bytes{volume="v"}': "0x20"}, "MlsLowSpace"),
        ({'mls_snapshots_low{volume="v"}': "1x20"}, "MlsSnapshotSpaceLow"),
        ({'mls_snapshots_dropped_total{volume="v"}': "0x9 1x10"}, "MlsSnapshotLost"),
        ({'mls_snapshots_damaged{volume="v"}': "1x20"}, "MlsSnapshotLost"),
    ],
)
def test_each_alert_fires_for_its_cause_alone(lab, change, alert):
    series = [{"series": name, "values": values} for name, values in (HEALTHY | change).items()]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    path = lab.path("alerts-test.yml")
    path.write_text(json.dumps({"rule_files": [str(CONFIGS / "alerts.yml")], "tests": [case]}))
    assert "SUCCESS" in lab.run(["promtool", "test", "rules", path])
