# SPDX-License-Identifier: BSD-3-Clause
"""The commands of the man pages, and of those on RPCs, anchors, monitoring, traces and tests."""

import json
import re
import shutil
import urllib.request
from pathlib import Path

import pytest
from harness import BLOCK, BUILD, MIB, RpcError, pattern, wait_until
from harness.fabric import VOLUME
from harness.manual import IMAGE, KEY, blocks
from harness.servers import Etcd, Swtpm

DATA = pattern(3 * BLOCK, "reference")


def blank_base(reader):
    """Starts a target that has disk-key and base0."""
    reader.provide()
    target = reader.target()
    target.add_key(reader.path(KEY), "disk-key")
    target.add_image(reader.path(IMAGE), "base0")
    return target


def create(target, **params):
    target.rpc.bdev_mls_create(name=VOLUME, base_bdev_name="base0", key_name="disk-key", **params)


def assert_anchored(target):
    target.export(VOLUME).connect().write(0, DATA, fua=True)
    stats = target.stats(VOLUME)
    assert stats["anchored"] and stats["anchor"]["updates"] > 0


def fields(value):
    """The paths of the members of an object, at any depth."""
    members = value.items() if isinstance(value, dict) else []
    return {
        (name, *path) for name, inner in members if name != "..." for path in {(), *fields(inner)}
    }


@pytest.mark.follows("docs/rpc.md")
def test_the_first_calls_make_a_volume_with_the_stats_shown(reader):
    reader.provide()
    target = reader.target()

    output = reader.follow("JSON-RPC")

    (stats,) = json.loads(output[output.index("[") :])
    (sample,) = json.loads(blocks(reader.page, "json")[0].text)
    assert stats["state"] == "online" and fields(sample) <= fields(stats)
    target.add_key(reader.lab.key(), "new-key")
    for words in ("bdev_mls_add_key secure0 new-key", "bdev_mls_scrub secure0 --rate-mib 50"):
        reader.quote(words, before="mls-run rpc.py")
    assert target.stats(VOLUME)["key_slots"] == ["disk-key", "new-key"]


@pytest.mark.follows("docs/anchors.md", "Anchors")
def test_a_file_anchor(reader):
    target = blank_base(reader)
    reader.path("/trusted").mkdir()
    reader.follow("Anchors")
    assert_anchored(target)
    assert reader.path("/trusted/secure0.anchor").stat().st_size > 0


@pytest.mark.follows("docs/anchors.md", "tpm2")
def test_a_tpm_anchor_defines_its_index_or_takes_one_defined_by_hand(reader, lab):
    target, tpm = blank_base(reader), Swtpm(lab)
    reader.env["TPM2TOOLS_TCTI"] = tpm.tcti
    reader.shell(script := reader.take("tpm2", {"?": f"?tcti={tpm.tcti}&"})).finish()
    assert_anchored(target)

    target.rpc.bdev_mls_delete(name=VOLUME)
    tpm.tool("nvundefine", "0x01000100")
    reader.follow("tpm2")
    anchor = re.search("'(tpm2:.*)'", script)[1]
    create(target, format="force", anchor=f"{anchor}&define=false")
    assert_anchored(target)


@pytest.mark.follows("docs/anchors.md", "etcd")
def test_an_etcd_anchor(reader, lab):
    target, etcd = blank_base(reader), Etcd(lab, members=2)
    reader.path("/etc/mls").mkdir(parents=True)
    names = ["/etc/mls/ca.pem", "/etc/mls/client.pem", "/run/keys/client.key"]
    for file, name in zip([etcd.authority.cert, *etcd.client], names, strict=True):
        shutil.copy(file, reader.path(name))
    first, second = etcd.members
    urls = {"https://10.0.0.1:2379": first.url, "https://10.0.0.2:2379": second.url}

    reader.follow("etcd", urls)

    assert_anchored(target)
    assert second.call("kv/range", key=b"/mls/secure0")["count"] == "1"


@pytest.mark.follows("docs/anchors.md", "Receipts")
def test_a_receipt_opens_its_volume_and_no_older_copy(reader, lab):
    target = blank_base(reader)
    create(target, format="if_blank")
    old = shutil.copy(reader.path(IMAGE), lab.path("old.img"))
    target.export(VOLUME).connect().write(0, DATA, fua=True)
    reader.follow("Receipts")
    target.rpc.bdev_mls_delete(name=VOLUME)

    reader.follow("Receipts")

    target.rpc.bdev_mls_delete(name=VOLUME)
    target.rpc.bdev_aio_delete(name="base0")
    target.add_image(old, "base0")
    with pytest.raises(RpcError, match="rollback"):
        create(target, receipt=(lab.dir / "secure0.receipt").read_text().strip())


@pytest.mark.follows("docs/monitoring.md")
def test_metrics_and_traces_show_a_write(reader, lab):
    reader.provide()
    target = reader.target("malloc", ["--num-trace-entries", "4096", "-e", "bdev_mls"])
    lab.defer(Path(target.rpc.trace_get_info()["tpoint_shm_path"]).unlink)
    target.export(VOLUME).connect().write(0, DATA)
    shell = reader.shell(reader.take("Prometheus"))

    def scrape():
        assert shell.running, shell.log
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return direct.open(f"http://127.0.0.1:{reader.port(9470)}/metrics").read().decode()
        except OSError:
            return None

    for text in (wait_until(scrape, "the server"), shell.log, (lab.dir / "mls.prom").read_text()):
        assert f'mls_host_write_bytes_total{{volume="secure0"}} {len(DATA)}\n' in text
    assert "live_bytes" in reader.quote("mls-run rpc.py bdev_mls_describe_stats")
    trace = reader.quote("mls-run spdk_trace -s mls_tgt -p PID", {"PID": target.process.pid})
    assert "MLS_IO_START" in trace


@pytest.mark.follows("docs/performance.md", "Replaying your own trace")
def test_fio_replays_the_trace(reader, lab):
    reader.provide()
    title = "Replaying your own trace"
    (trace,) = [block for block in blocks(reader.page, "text") if block.title == title]
    (lab.dir / "trace.log").write_text(trace.text)

    replay = reader.follow(title).partition("replay: (groupid=1")[2]

    assert re.search(r"read: IOPS=.*\(4096B/", replay), replay
    assert re.search(r"write: IOPS=.*\(8192B/", replay), replay


def test_the_simulators_replay_line_runs_its_scenario(lab):
    (sample,) = blocks("docs/testing.md", "")
    words = sample.text.partition("Replay: build/")[2].split()
    assert words[-1] in lab.run([BUILD / words[0], *words[1:]])


@pytest.mark.follows("docs/man/mlsctl.1")
def test_the_examples_of_mlsctl(reader, lab):
    (lab.dir / "plain.img").write_bytes(DATA)
    reader.follow("EXAMPLES")
    with open(lab.dir / "copy.img", "rb") as copy:
        assert copy.read(MIB) == DATA.ljust(MIB, b"\0")


@pytest.mark.follows("docs/man/mls_tgt.1")
def test_the_examples_of_mls_tgt(reader, lab):
    reader.provide()
    shutil.copy(reader.config("malloc"), lab.dir / "volume.json")
    output = reader.shell(f"{reader.take('EXAMPLES')}\nkill $!; wait $!").finish()
    assert '"state": "online"' in output


@pytest.mark.follows("docs/man/mls-run.1")
def test_the_examples_of_mls_run(reader, lab):
    reader.provide()
    shutil.copy(reader.config("malloc"), lab.dir / "volume.json")
    output = reader.follow("EXAMPLES", {"-t 10": "-t 1"})
    assert "--base-bdev-name" in output
    assert float(re.search(r"secure0 +: +[\d.]+ +([\d.]+)", output)[1]) > 0
