# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the handling of empty anchors, and in moves from one anchor to another."""

from mutants import Mutant

MUTANTS = {
    "empty_anchor_believed": Mutant("judge_vacant", "!will_fill", "false", "anchor_moves"),
    "move_fills_before_it_retires": Mutant(
        "hand_over",
        "make_record(anchoring, MLS_ANCHOR_RESERVED",
        "make_record(anchoring, MLS_ANCHOR_LIVE",
        "anchor_moves",
    ),
    "move_to_itself_changes_the_anchor": Mutant(
        "retire_duplicate",
        "fresh, before, NULL",
        "fresh, true ? fresh->record : before, NULL",
        "anchor_moves",
    ),
}
