# SPDX-License-Identifier: BSD-3-Clause
"""The golden images, and the independent decoder for tests that aim at a part of an image."""

import json
import sys
import tarfile

from harness import REPO
from harness.offline import Exit, report

sys.path.insert(0, str(REPO / "test/format"))

import decoder
from contents import blocks_of, spans, summary
from recipes import open_params

GOLDEN = REPO / "test/format/golden"


class Sample:
    """A folder with an image and its keys, and the manifest of what it holds."""

    def __init__(self, folder, manifest):
        self.folder, self.manifest, self.image = folder, manifest, folder / "volume.img"
        self.keys = [folder / f"{name}.key" for name in manifest["keys"]]
        self.params = open_params(manifest, folder)
        self.unreadable = manifest.get("unreadable", [])
        self.status = Exit.DAMAGED if self.unreadable else Exit.OK

    def arguments(self, key=None):
        anchor = ("--anchor", self.params["anchor"]) if "anchor" in self.params else ()
        return "--key-file", key or self.keys[0], *anchor, self.image

    def check(self, key=None):
        found = report("check", *self.arguments(key), status=self.status)
        assert found["sound"] == (not self.unreadable)

    def decoded(self):
        volume = decoder.Volume(self.image, self.keys[0])
        decoder.check_space(volume)
        volume.check_parity()
        assert spans(volume.unreadable()) == self.unreadable
        assert volume.anchored == ("anchor" in self.params)
        if volume.anchored:
            text = (self.folder / self.manifest["params"]["anchor"]).read_text()
            live, mark, owner = decoder.read_anchor(text)
            assert live and mark == volume.mark and owner in [epoch.id for epoch in volume.lineage]
        return volume


def golden(lab, name):
    folder = lab.path(name)
    with tarfile.open(GOLDEN / f"{name}.tar.xz") as archive:
        archive.extractall(folder)
    return Sample(folder, json.loads((GOLDEN / f"{name}.json").read_text()))


def parity_of(image, key):
    """The blocks of a closed image that hold live parity."""
    return [place for log in decoder.Volume(image, key).logs for place in log.parity_places()]


def holds_its_contents(lab, sample):
    """Whether mlsctl and the decoder both read all that the manifest lists."""
    plain = lab.path("plain.img")
    report("export", *sample.arguments(), plain)
    decoded = decoder.Volume(sample.image, sample.keys[0]).blocks()
    return summary(blocks_of(plain)) == summary(decoded) == sample.manifest["contents"]
