# SPDX-License-Identifier: BSD-3-Clause
"""The golden images of each format version open whole, and docs/format.md describes them."""

import json
import sys
import uuid

import pytest
from format_support import GOLDEN, Sample, golden
from harness import BLOCK, REPO, NvmeError, flip_bit, pattern
from harness.offline import Exit, report, run_mlsctl

sys.path.insert(0, str(REPO / "test/format"))

import decoder
from contents import blocks_of, ranges, split, summary
from recipes import FOLDER_IN_CONFIG, GOLDEN_NAMES, Maker

NAMES = sorted({*GOLDEN_NAMES, *(path.stem for path in GOLDEN.glob("*.json"))})
every_image = pytest.mark.parametrize("name", NAMES)


def read_runs(host, contents):
    return [block for at, size in ranges(contents) for block in split(at, host.read(at, size))]


def assert_decodes(sample):
    volume, manifest = sample.decoded(), sample.manifest
    header = volume.header
    assert summary(volume.blocks()) == manifest["contents"]
    assert (header.size * BLOCK, header.block_size) == (manifest["size"], manifest["block_size"])
    assert (header.uuid, header.key_names) == (uuid.UUID(manifest["uuid"]).bytes, manifest["keys"])
    assert not volume.needs_rebuild
    held = {name: summary(volume.blocks(name)) for name in volume.snapshots}
    assert list(held.items()) == list(manifest.get("snapshots", {}).items())
    blocks, base = {}, None
    for name in manifest.get("streams", []):
        stream = decoder.Stream((sample.folder / f"{name}.stream").read_bytes(), sample.keys[0])
        assert (stream.name, stream.mark, stream.base) == (name, volume.snapshots[name].mark, base)
        blocks, base = blocks | stream.changes, stream.mark
        assert summary(sorted(item for item in blocks.items() if item[1])) == held[name]
    for key in sample.keys[1:]:
        assert decoder.Volume(sample.image, key).mark == volume.mark
    assert decoder.read_receipt(report("info", *sample.arguments())["receipt"]) == volume.mark
    for receipt, verdict in manifest["receipts"].items():
        assert volume.judge(decoder.read_receipt(receipt)) == verdict


@every_image
def test_the_decoder_reads_a_golden_image(lab, name):
    assert_decodes(golden(lab, name))


@pytest.mark.parametrize("name", ["clean", "snapshots", "tables"])
def test_the_decoder_reads_what_this_build_writes(lab, name):
    maker = Maker(lab)
    assert_decodes(Sample(maker.folder, maker.make(name)))


@every_image
def test_mlsctl_checks_and_exports_a_golden_image(lab, name):
    sample, plain = golden(lab, name), lab.path("plain.img")
    for key in sample.keys:
        sample.check(key)
    salvage = ["--salvage"] if sample.unreadable else []
    exported = report("export", *salvage, *sample.arguments(), plain, status=sample.status)
    lost = [(entry["offset"], entry["length"]) for entry in exported.get("lost_ranges", [])]
    assert lost == ranges(sample.unreadable)
    assert plain.stat().st_size == sample.manifest["size"]
    assert summary(blocks_of(plain)) == sample.manifest["contents"]
    for receipt, verdict in sample.manifest["receipts"].items():
        status = Exit.OK if verdict == "descends" else Exit.ROLLBACK
        done = run_mlsctl("check", "--receipt", receipt, *sample.arguments(), status=status)
        assert status == Exit.OK or verdict in done.stderr.decode()


def test_the_golden_streams_are_received(lab):
    sample, image = golden(lab, "v2_snapshots"), lab.path("restored.img")
    arguments = "--key-file", sample.keys[0], image
    for name in sample.manifest["streams"]:
        report("receive", *arguments, input=(sample.folder / f"{name}.stream").read_bytes())
    for name, contents in sample.manifest["snapshots"].items():
        for source in arguments, sample.arguments():
            report("export", "--snapshot", name, *source, plain := lab.path("plain.img"))
            assert summary(blocks_of(plain)) == contents


@pytest.fixture(scope="module")
def target(module_lab):
    return module_lab.target()


@every_image
def test_a_target_reads_and_writes_a_golden_image(module_lab, target, name):
    sample = golden(module_lab, name)
    manifest = sample.manifest
    key = sample.keys[0].rename(sample.folder / f"{name}.key")
    sample.keys[0] = key
    host = target.serve(sample.image, key, name, uuid=manifest["uuid"], **sample.params)
    assert (host.size, host.block_size) == (manifest["size"], manifest["block_size"])
    blocks = read_runs(host, manifest["contents"])
    assert summary(blocks) == manifest["contents"]
    for offset, _ in ranges(sample.unreadable):
        with pytest.raises(NvmeError):
            host.read(offset, BLOCK)

    data = pattern(16 * BLOCK, name)
    host.write(BLOCK, data)
    host.flush()
    target.rpc.bdev_mls_delete(name=name)
    sample.check()
    volume = sample.decoded()
    assert dict(volume.blocks()) == dict(blocks + split(BLOCK, data))
    assert (volume.header.version, volume.header.size * BLOCK) == (2, manifest["size"])


def test_the_saved_configuration_loads(lab):
    sample = golden(lab, "anchored")
    saved = (sample.folder / "config.json").read_text()
    config = json.loads(saved.replace(FOLDER_IN_CONFIG, str(sample.folder)))
    target = lab.target(config=lab.config(config))
    stats, contents = target.stats(), sample.manifest["contents"]
    assert (stats["state"], stats["sync_mode"]) == ("online", "write_through") and stats["anchored"]
    assert summary(read_runs(target.export().connect(), contents)) == contents


def test_the_decoder_knows_the_three_states_of_an_anchor(lab):
    sample = golden(lab, "anchored")
    text = (sample.folder / sample.manifest["params"]["anchor"]).read_text()
    states = [text.replace(b"MLS\1".hex(), f"{b'MLS'.hex()}{n:02x}", 1) for n in range(1, 5)]
    assert [decoder.read_anchor(each).live for each in states[:3]] == [True, False, False]
    with pytest.raises(decoder.Refused, match="not an anchor's record"):
        decoder.read_anchor(states[3])


def test_the_decoder_refuses_a_wrong_key_and_changed_blocks(lab):
    sample = golden(lab, "nodes")
    with pytest.raises(decoder.Refused, match="opens no slot"):
        decoder.Volume(sample.image, lab.key())
    volume = sample.decoded()
    header = volume.header
    wal = next(log for log in volume.logs if log.entries(1)).places()
    for blocks, problem in (
        ([0, 256], "digest"),
        ([next(volume.puts())[1].block_ref.block], "block 0 fails"),
        (wal[:1], "level 0"),
        (wal[header.fanout :][:2], "level 1"),
    ):
        for block in blocks:
            flip_bit(sample.image, block * BLOCK + 2000)
        with pytest.raises(decoder.Refused, match=problem):
            list(sample.decoded().blocks())
        for block in blocks:
            flip_bit(sample.image, block * BLOCK + 2000)


def test_the_decoder_notices_a_block_that_is_valid_for_no_reason(lab):
    volume = golden(lab, "nodes").decoded()
    del volume.history[0]
    with pytest.raises(decoder.Refused, match="validity table"):
        decoder.check_space(volume)
