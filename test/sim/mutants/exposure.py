# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the use of memory that the base can change, and with copies that refuse writes."""

from mutants import Mutant

MUTANTS = {
    "refused_commit_counts": Mutant(
        "write_somewhere", "refused[0] & refused[1]", "0", "refusing_roots"
    ),
    "stale_journal_has_no_floor": Mutant(
        "go_on_reduced",
        "mls_journal_write_floor(",
        "0 && mls_journal_write_floor(",
        "refusing_roots",
    ),
    "stale_header_has_no_floor": Mutant(
        "fence_off",
        "return mls_journal_write_floor(",
        "return 0 && mls_journal_write_floor(",
        "refusing_roots",
    ),
    "slot_left_in_silence": Mutant("removes_a_key", "return true;", "", "refusing_roots"),
    "last_header_overwritten": Mutant(
        "mls_header_copies_begin_change", "continue;", "", "refusing_roots"
    ),
    "change_without_the_spare": Mutant(
        "mls_header_copies_begin_change", "copies->current & SPARE", "true", "crash_lost_root"
    ),
    "unfinished_switch_refused": Mutant(
        "is_before_unfinished_switch", "contents->ends_with_snapshot", "false", "crash_lost_root"
    ),
    "finished_switch_passed_over": Mutant(
        "retire_header", "mls_journal_takes_edit(state->journal, 0)", "false", "crash_keys"
    ),
    "newest_header_of_any_volume": Mutant(
        "next_candidate", "same_volume(copy, best)", "true", "foreign_header"
    ),
}
