# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the mirror."""

from . import Mutant

MUTANTS = {
    "mirror_journal_before_data": Mutant(
        "start_change",
        "mls_seat_has_commits(seat) || seat->joining",
        "mls_seat_takes_writes(seat)",
        "mirror_crashes",
    ),
    "mirror_keeps_failed_member": Mutant(
        "settle", "taken || !mls_seat_has_commits(seat)", "false", "mirror_crashes"
    ),
    "mirror_one_copy_of_metadata": Mutant(
        "open_any_copy", "rc != 0 && mls_disk_copies(reader->disk)", "false", "mirror_scattered"
    ),
    "mirror_one_copy_of_data": Mutant(
        "deliver", "is_mirrored(piece) && !piece->mended", "false", "mirror_scattered"
    ),
    "mirror_one_copy_of_parity": Mutant(
        "parity_is_right", "mls_disk_copies(reader->disk)", "false", "mirror_stale"
    ),
    "mirror_journals_not_merged": Mutant("elect", "present > 1", "false", "mirror_scattered"),
    "mirror_left_uneven": Mutant(
        "mls_journal_spread_last", "index-- > journal->mirrored_length", "false", "mirror_twice"
    ),
    "mirror_anchor_ahead": Mutant("claim", "anchoring->claim_keeps_mark", "false", "mirror_twice"),
    "mirror_misses_unmaps": Mutant("mls_thin_unmap_again", "thin->swept = 0;", "", "mirror_thin"),
    "mirror_misses_moves": Mutant(
        "mls_order_drain", "order->bypasses_ended < bypasses", "false", "mirror_overtaken"
    ),
    "mirror_copies_blind": Mutant(
        "judge_block",
        "mending->check(mending, i, copy_at(repair, seat, i))",
        "(mending->check(mending, i, copy_at(repair, seat, i)) || true)",
        "mirror_adversary",
    ),
    "mirror_first_member_wins": Mutant(
        "newest",
        "outcome->found.contents.last.sync_id > best->found.contents.last.sync_id",
        "false",
        "mirror_stale",
    ),
    "mirror_trusts_one_behind": Mutant(
        "place", "own == last &&", "own + 1 >= last &&", "mirror_stale"
    ),
    "mirror_skips_logs": Mutant("run_pass", "compare_logs(pass)", "0", "mirror_stale"),
    "mirror_takes_fork": Mutant("judge_commit", "rc == MLS_DESCENDS", "true", "mirror_refusals"),
    "mirror_opens_alone": Mutant("mls_muster", "allow_degraded ? 0", "true ? 0", "mirror_refusals"),
    "mirror_member_passes_as_plain": Mutant(
        "mls_roster_require_plain", "rc != 0 ||", "true ||", "mirror_refusals"
    ),
    "mirror_overwrites_unread": Mutant(
        "mls_judge_findings", "if (findings->incomplete)", "if (false)", "mirror_refusals"
    ),
    "mirror_overwrites_stranger": Mutant(
        "mls_judge_findings", "named && !findings->other_is_users", "true", "mirror_refusals"
    ),
    "mirror_believes_returned_member": Mutant(
        "mls_milestones_time", "milestones->list[i].sync_id <= sync_id", "true", "mirror_outage"
    ),
    "mirror_believes_failed_flush": Mutant(
        "maybe_volatile", "return mask;", "return 0;", "mirror_outage"
    ),
    "mirror_copies_everything": Mutant(
        "mls_milestones_time", "milestones->list[i].sync_id <= sync_id", "false", "mirror_outage"
    ),
    "mirror_reads_slow_member": Mutant(
        "choose_reader", "cost <= 2 * least", "true", "mirror_reads"
    ),
    "mirror_misses_earlier_writes": Mutant(
        "run_pass", "mls_blocks_await_writes(mirroring->state->blocks);", "", "mirror_outage"
    ),
}
