# SPDX-License-Identifier: BSD-3-Clause
"""How each golden image was made. A recipe also asserts that it reached the state it is for."""

import os
import random
import uuid

import decoder
from contents import spans, summary
from harness import BLOCK, KIB, MIB, copy_image, flip_bit, mls_run, pattern, wait_until
from harness.offline import report, run_mlsctl

RECIPES = {}
# The recipes that have a golden image of each format version.
VERSION_1 = [
    "anchored",
    "atomic",
    "clean",
    "crashed",
    "damaged",
    "grown",
    "levels",
    "merged",
    "merging",
    "nodes",
    "rekeying",
    "tables",
    "torn",
]
VERSION_2 = ["aegis", "clean", "grown", "migrated", "nodes", "rekeying", "snapshots", "tables"]
GOLDEN_NAMES = VERSION_1 + [f"v2_{name}" for name in VERSION_2]
FOLDER_IN_CONFIG = "@FOLDER@"


def recipe(function):
    RECIPES[function.__name__] = function
    return function


class Maker:
    """Makes a volume in a folder of its own, and keeps a model of what it must hold."""

    def __init__(self, lab):
        self.lab, self.folder = lab, lab.path("volume")
        self.folder.mkdir()
        self.image, self.key = self.folder / "volume.img", self.folder / "first.key"
        self.target = lab.target()
        self.facts = {"uuid": str(uuid.uuid4()), "keys": ["first"], "params": {}, "receipts": {}}
        self._model, self._unreadable, self._random = {}, set(), random.Random(1)

    def make(self, name):
        """Follows a recipe, and returns the manifest."""
        RECIPES[name](self)
        self.target.kill()
        if self._unreadable:
            self.facts["unreadable"] = spans(self._unreadable)
        return {**self.facts, "contents": summary(sorted(self._model.items()))}

    def format(self, size, block_size=4096, **params):
        run_mlsctl("keygen", self.key)
        flags = ("--size", size, "--block-size", block_size, "--uuid", self.facts["uuid"])
        made = report("format", "--key-file", self.key, *flags, self.image)
        self.facts |= {"size": made["size_bytes"], "block_size": block_size, "params": params}
        self.open()

    def open(self, image=None, **overrides):
        params = open_params(self.facts, self.folder) | overrides
        self.host = self.target.serve(image or self.image, self.key, **params)

    def close(self):
        self.target.rpc.bdev_mls_delete(name="mls0")
        self.target.rpc.bdev_aio_delete(name="mls0_base")

    def decoded(self):
        return decoder.Volume(self.image, self.key)

    def _put(self, offset, data):
        for at in range(0, len(data), 512):
            number, within = divmod(offset + at, BLOCK)
            self._unreadable.discard(number)
            block = self._model.setdefault(number, bytearray(BLOCK))
            block[within : within + 512] = data[at : at + 512]

    def write(self, offset, length, fua=False):
        data = self._random.randbytes(length)
        self.host.write(offset, data, fua)
        self._put(offset, data)

    def unmap(self, offset, length):
        self.host.deallocate(offset, length)
        self._put(offset, bytes(length))

    def damage(self, place, numbers):
        """Spoils a block of the closed base, which costs these logical blocks."""
        flip_bit(self.image, place * BLOCK)
        self._unreadable.update(numbers)
        for number in numbers:
            self._model.pop(number, None)

    def sample(self):
        """Both ends of the volume, an overwrite and an unmap."""
        self.write(0, 32 * KIB)
        self.write(self.facts["size"] - BLOCK, BLOCK)
        self.host.flush()
        self.write(BLOCK, BLOCK)
        self.unmap(3 * BLOCK, 2 * BLOCK)
        self.host.flush()

    def churn(self, rounds):
        """Each round writes 128 KiB and unmaps it, or all but a block: some 64 records."""
        for _ in range(rounds):
            offset = self._random.randrange(1, 320) * 128 * KIB
            kept = BLOCK if self._random.random() < 0.2 else 0
            self.write(offset, 128 * KIB)
            self.unmap(offset + kept, 128 * KIB - kept)
        self.host.flush()

    def snapshot(self, name, **params):
        self.target.rpc.bdev_mls_snapshot(name="mls0", snapshot=name, **params)
        self.facts.setdefault("snapshots", {})[name] = summary(sorted(self._model.items()))

    def send(self, snapshot, **params):
        """Leaves SNAPSHOT.stream beside the image."""
        path = self.folder / f"{snapshot}.stream"
        self.target.rpc.bdev_mls_send(name="mls0", snapshot=snapshot, path=path, **params)
        wait_until(lambda: self.target.stats()["send"]["state"] == "clean", "the stream")
        self.facts.setdefault("streams", []).append(snapshot)

    def grow(self, mib):
        os.truncate(self.image, mib * MIB)
        self.target.rpc.bdev_aio_rescan(name="mls0_base")
        self.target.rpc.bdev_mls_grow(name="mls0")
        self.facts["size"] = self.host.size

    def receipt(self, verdict):
        receipt = self.target.rpc.bdev_mls_get_receipt(name="mls0")["receipt"]
        self.facts["receipts"][receipt] = verdict

    def branch(self, verdict):
        """Takes a receipt from a copy of the closed volume that goes on without it."""
        copy = copy_image(self.image, self.lab.path("copy.img"))
        self.open(copy, anchor=f"file:{self.lab.path('anchor')}", accept_rollback=True)
        self.receipt(verdict)
        self.close()

    def save_config(self, **params):
        """Opens the closed volume in a target that exports nothing, and saves that."""
        target = self.target.restart()
        params |= open_params(self.facts, self.folder)
        target.create(target.add_image(self.image, "mls0_base"), self.key, **params)
        saved = self.lab.run(mls_run("rpc.py", "-s", target.rpc.path, "save_config"))
        (self.folder / "config.json").write_text(saved.replace(str(self.folder), FOLDER_IN_CONFIG))
        self.close()

    def blank_dead_blocks(self):
        """Ciphertext does not compress, so this leaves out data and chunks that are not in use."""
        volume = self.decoded()
        header = volume.header
        newest = (records[-1] for records in volume.history.values())
        kept = {0, 256, *(put.block_ref.block for put in newest if put.kind == decoder.index.PUT)}
        kept.update(place for log in volume.logs for place in log.places() + log.parity_places())
        for start in header.journal_copies:
            kept.update(range(start, start + 2 * header.area_blocks))
        with open(self.image, "r+b", buffering=0) as file:
            blocks = {number: os.pread(file.fileno(), BLOCK, number * BLOCK) for number in kept}
            file.truncate(0)
            file.truncate(header.base_blocks * BLOCK)
            for number, block in blocks.items():
                if any(block):
                    os.pwrite(file.fileno(), block, number * BLOCK)


def open_params(manifest, folder):
    """The parameters of `bdev_mls_create` for the volume in this folder."""
    params = dict(manifest["params"])
    if "anchor" in params:
        params["anchor"] = f"file:{folder / params['anchor']}"
    return params


@recipe
def clean(maker):
    """Blocks of 512 bytes, and three key slots, one for each encoding."""
    maker.format("64M", block_size=512)
    maker.sample()
    maker.write(MIB + 512, 512)
    maker.write(2 * MIB - 1024, 3 * BLOCK)
    maker.unmap(2 * MIB + 512, 1024)
    maker.close()
    for name, encoding in ("second", "base64"), ("third", "raw"):
        key = maker.folder / f"{name}.key"
        run_mlsctl("keygen", "--encoding", encoding, key)
        run_mlsctl("add-key", "--key-file", maker.key, "--new-key-file", key, maker.image)
        maker.facts["keys"].append(name)


@recipe
def crashed(maker):
    """Killed with all its records in a WAL, which has a block on the base and a tail."""
    maker.format("64M")
    maker.sample()
    maker.churn(2)
    maker.write(MIB, BLOCK, fua=True)
    maker.target.kill()
    volume = maker.decoded()
    assert not volume.tables and len(volume.commits) > 2 and len(volume.wals[0].entries) > 113


@recipe
def tables(maker):
    """Tables of all three families, under a WAL that supersedes some of their records."""
    maker.format("64M")
    maker.sample()
    maker.churn(120)
    maker.write(0, BLOCK)
    maker.unmap(BLOCK, BLOCK)
    maker.close()
    maker.blank_dead_blocks()
    assert {256, 512, 768} <= {log.bucket for log in maker.decoded().logs}


@recipe
def migrated(maker):
    """Formatted as version 1 and given tables; then migrated, written to and killed."""
    maker.format("64M")
    maker.close()
    maker.open(format="force", format_version=1, uuid=maker.facts["uuid"])
    maker.facts["size"] = maker.host.size
    maker.sample()
    maker.churn(60)
    maker.close()
    assert maker.decoded().header.version == 1 and maker.decoded().tables
    maker.open()
    wait_until(lambda: not maker.target.stats()["redundancy"]["lacking"], "parity for all logs")
    maker.churn(4)
    maker.target.kill()
    maker.blank_dead_blocks()
    header = maker.decoded().header
    assert (header.version, header.first_version) == (2, 1)


@recipe
def levels(maker):
    """Two levels. The upper has filters, and a table of more than one group."""
    maker.format("64M")
    maker.sample()
    maker.churn(60)
    # Only a large base has a second level, and only a rekey empties its long WAL early.
    maker.grow(24 * 1024)
    maker.churn(200)
    maker.target.rpc.bdev_mls_rekey(name="mls0", rate_mib=1)

    def has_two_groups():
        maker.write(0, BLOCK, fua=True)
        return any(log.bucket == 257 and log.entries(0) > 34 for log in maker.decoded().logs)

    wait_until(has_two_groups, "a table of two groups")
    maker.target.kill()
    maker.blank_dead_blocks()
    assert {table.level for table in maker.decoded().tables} == {0, 1}


def crash_with_two_wals(maker, merged_below):
    maker.format("64M")
    maker.sample()
    maker.churn(88)
    maker.close()
    target = maker.target
    # A slow base makes the merge last for several commits.
    delays = {
        f"{which}_{io}_latency": 50_000 for which in ("avg", "p99") for io in ("read", "write")
    }
    target.rpc.bdev_delay_create(
        name="slow", base_bdev_name=target.add_image(maker.image), **delays
    )
    maker.host = target.export(target.create("slow", maker.key)).connect()

    def reached():
        return [wal.merged_below for wal in maker.decoded().wals] == [merged_below, 0]

    for _ in range(40):
        maker.write(MIB, 64 * KIB, fua=True)
        if reached():
            break
    target.kill()
    maker.blank_dead_blocks()
    assert reached()


@recipe
def merging(maker):
    """Killed with two WALs, before the older has reached the tables."""
    crash_with_two_wals(maker, 0)


@recipe
def merged(maker):
    """Killed with two WALs, after the older has reached the logical table."""
    crash_with_two_wals(maker, 2**44)


@recipe
def nodes(maker):
    """Killed with a WAL that is long enough for a Merkle node."""
    maker.format("256M")
    maker.sample()
    maker.churn(160)
    maker.target.kill()
    maker.blank_dead_blocks()
    assert any(log.entries(1) for log in maker.decoded().logs)


@recipe
def grown(maker):
    """Three regions, and a journal that has moved."""
    maker.format("64M")
    maker.sample()
    journal = maker.decoded().header.journal_copies
    for mib in 100, 2048:
        maker.grow(mib)
        maker.write(maker.facts["size"] - 2 * BLOCK, 2 * BLOCK)
    maker.close()
    header = maker.decoded().header
    assert len(header.regions) == 3 and header.journal_copies != journal


@recipe
def rekeying(maker):
    """Killed in a rekey, with data under keys of both generations and a receipt from each."""
    maker.format("64M")
    maker.sample()
    maker.write(MIB, 256 * KIB)
    maker.churn(60)
    maker.receipt("descends")
    maker.target.rpc.bdev_mls_rekey(name="mls0", rate_mib=1)
    maker.write(2 * MIB + BLOCK, BLOCK, fua=True)
    maker.receipt("descends")
    maker.target.kill()
    maker.blank_dead_blocks()
    volume = maker.decoded()
    generations = {volume.data_keys[put.block_ref.key_id].generation for _, put in volume.puts()}
    assert volume.rekeying and generations == {0, 1}


@recipe
def aegis(maker):
    """Killed in a rekey from AES-256-GCM to AEGIS, with data under both."""
    maker.format("64M")
    maker.sample()
    maker.write(MIB, 384 * KIB)
    maker.target.rpc.bdev_mls_rekey(name="mls0", rate_mib=1, cipher="aegis")
    maker.write(2 * MIB, 4 * BLOCK, fua=True)
    maker.target.kill()
    maker.blank_dead_blocks()
    volume = maker.decoded()
    ciphers = {volume.data_keys[put.block_ref.key_id].cipher for _, put in volume.puts()}
    assert volume.cipher == "aegis" and ciphers == {"aes256-gcm", "aegis"}


@recipe
def anchored(maker):
    """With its anchor, receipts that it must take or refuse, and a saved configuration."""
    maker.format("64M", anchor="volume.anchor")
    maker.sample()
    maker.receipt("descends")
    maker.close()
    maker.branch("fork")
    maker.save_config(
        sync_mode="write_through",
        cache_mib=8,
        anchor_interval_ms=10,
        verify_commits=True,
        base_unmap=False,
        cleaner=False,
        writer_core=0,
        compactor_core=0,
    )
    maker.open()
    maker.write(MIB, BLOCK, fua=True)
    maker.receipt("descends")
    maker.close()
    maker.branch("rollback")


@recipe
def atomic(maker):
    """Killed with writes and an unmap since the last flush, which must not show."""
    maker.format("64M", sync_mode="atomic")
    maker.sample()
    written = maker.target.stats()["written"]
    maker.host.write(0, pattern(64 * KIB, "unflushed"))
    maker.host.deallocate(maker.facts["size"] - BLOCK, BLOCK)
    wait_until(lambda: maker.target.stats()["written"] != written, "writes to the base")


@recipe
def damaged(maker):
    """After a rekey that met a bad leaf and a bad data block, with the anchor that it left."""
    maker.format("64M", anchor="volume.anchor")
    maker.write(MIB, 64 * KIB)
    maker.churn(60)
    maker.close()
    maker.open()
    maker.sample()
    maker.close()
    volume = maker.decoded()
    (table,), (wal,) = volume.tables, volume.wals
    (log,) = (log for log in volume.logs if log.bucket == 256)
    assert log.entries(0) == 3, "one leaf, and its index twice"
    maker.damage(log.places()[0], set(range(table.first, table.end)) - dict(wal.items()).keys())
    maker.damage(log.parity_places()[0], [])
    last, put = list(volume.puts())[-1]
    maker.damage(put.block_ref.block, [last])
    maker.open()
    maker.target.rpc.bdev_mls_rekey(name="mls0")
    wait_until(lambda: not maker.target.stats()["rekey"]["running"], "the rekey")
    maker.write(MIB + BLOCK, BLOCK)
    maker.close()
    maker.blank_dead_blocks()
    volume = maker.decoded()
    kinds = {records[-1].kind for records in volume.history.values()}
    assert {decoder.index.LOST, decoder.index.POISON} <= kinds
    anchor = decoder.read_anchor((maker.folder / "volume.anchor").read_text())
    assert anchor.owner == volume.lineage[-2].id


@recipe
def torn(maker):
    """The power failed in a commit of two parts, of which only half of the second was written."""
    maker.format("64M")
    maker.sample()
    # A snapshot holds the WAL's tail.
    while next(log for log in maker.decoded().logs if log.bucket == 1).length < 3600:
        maker.write(MIB, 32 * KIB)
        maker.unmap(MIB, 32 * KIB)
        maker.host.flush()
    maker.receipt("descends")
    maker.close()
    maker.blank_dead_blocks()
    before = maker.decoded()
    copy = copy_image(maker.image, maker.lab.path("copy.img"))
    maker.open(copy)
    maker.receipt("rollback")
    maker.target.kill()
    after = decoder.Volume(copy, maker.key)
    header = after.header
    with open(copy, "rb") as source, open(maker.image, "r+b") as image:
        for start in header.journal_copies:
            for offset in start * BLOCK, (start + header.area_blocks) * BLOCK:
                landed = os.pread(source.fileno(), BLOCK + BLOCK // 2, offset)
                os.pwrite(image.fileno(), landed, offset)
    assert len(after.commits[0].operations) > 4012
    assert after.commits[0].sync_id == before.mark.sync_id + 1
    assert maker.decoded().mark == before.mark


@recipe
def snapshots(maker):
    """Three snapshots and a deleted one, in a table and in the WAL; and their streams."""
    maker.format("64M")
    maker.sample()
    maker.snapshot("first", keep=True)
    maker.write(0, 16 * KIB)
    maker.snapshot("deleted")
    maker.write(2 * BLOCK, 16 * KIB)
    maker.write(MIB, 264 * KIB)
    maker.snapshot("second")
    maker.unmap(MIB + BLOCK, 2 * BLOCK)
    maker.target.rpc.bdev_mls_delete_snapshot(name="mls0", snapshot="deleted")
    del maker.facts["snapshots"]["deleted"]
    maker.target.rpc.bdev_mls_rekey(name="mls0")
    wait_until(lambda: not maker.target.stats()["rekey"]["running"], "the rekey")
    maker.write(7 * BLOCK, 8 * KIB)
    maker.snapshot("third")
    maker.write(6 * BLOCK, 16 * KIB)
    maker.send("first")
    maker.send("second", **{"from": "first"})
    maker.send("third", **{"from": "second"})
    maker.close()
    maker.blank_dead_blocks()
    volume = maker.decoded()
    for source in volume.tables[-1], volume.wals[-1]:
        assert any(key >= decoder.index.SLOT_KEYS for key, _ in source.items())
