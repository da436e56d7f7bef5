#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Makes the golden image of each recipe that has none. It never replaces one."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))

from harness import Lab
from recipes import RECIPES, Maker

GOLDEN = Path(__file__).resolve().parent / "golden"


def make(name):
    with Lab() as lab:
        maker = Maker(lab)
        manifest = maker.make(name)
        files = sorted(path.name for path in maker.folder.iterdir() if path.suffix != ".lock")
        flags = ["--sparse", "--xz", "--owner=0", "--group=0", "--numeric-owner"]
        archive = GOLDEN / f"{name}.tar.xz"
        subprocess.run(["tar", *flags, "-cf", archive, "-C", maker.folder, *files], check=True)
    (GOLDEN / f"{name}.json").write_text(json.dumps(manifest, indent=1) + "\n")
    print(f"{archive.name}: {archive.stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        if not (GOLDEN / f"{name}.json").exists():
            make(name)
