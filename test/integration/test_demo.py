# SPDX-License-Identifier: BSD-3-Clause
"""scripts/demo, which checks the outcome of each of its steps itself."""

from harness import REPO


def test_the_demo_shows_every_step_and_leaves_nothing_behind(lab):
    scratch = lab.path("scratch folder")
    scratch.mkdir()

    output = lab.run([REPO / "scripts/demo"], env={"TMPDIR": str(scratch)}, timeout=600)

    for outcome in (
        "kill -9",
        "All flushed data is back",
        "nowhere in the image",
        "The changed block is refused",
        "The old image is refused",
    ):
        assert outcome in output
    assert list(scratch.iterdir()) == []
