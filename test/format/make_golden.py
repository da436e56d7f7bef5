#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Makes each golden image of the present format version that is missing. It never replaces one."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))

from harness import Lab
from recipes import VERSION_2, Maker

GOLDEN = Path(__file__).resolve().parent / "golden"


def make(recipe, name):
    with Lab() as lab:
        maker = Maker(lab)
        manifest = maker.make(recipe)
        files = sorted(path.name for path in maker.folder.iterdir() if path.suffix != ".lock")
        flags = ["--sparse", "--xz", "--owner=0", "--group=0", "--numeric-owner"]
        archive = GOLDEN / f"{name}.tar.xz"
        subprocess.run(["tar", *flags, "-cf", archive, "-C", maker.folder, *files], check=True)
    (GOLDEN / f"{name}.json").write_text(json.dumps(manifest, indent=1) + "\n")
    print(f"{archive.name}: {archive.stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    for recipe in sys.argv[1:] or VERSION_2:
        if not (GOLDEN / f"v2_{recipe}.json").exists():
            make(recipe, f"v2_{recipe}")
