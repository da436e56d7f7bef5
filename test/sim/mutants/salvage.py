# SPDX-License-Identifier: BSD-3-Clause
"""Faults that make a salvage give less than it could, or claim more than it knows."""

from mutants import Mutant

MUTANTS = {
    "salvage_hides_a_wal_gap": Mutant("judge_survivor", "survivor->wal_gap ||", "", "salvage_wal"),
    "salvage_trusts_records_before_a_gap": Mutant(
        "note_gap", "= span->memtable->count", "= 0", "salvage_wal"
    ),
    "salvage_stops_at_a_wal_gap": Mutant(
        "mls_wal_scan",
        "parse_frames(&span, resynchronise(&span), true)",
        "note_gap(&span, span.end - span.start)",
        "salvage_wal",
    ),
    "salvage_understates_the_loss": Mutant(
        "note_gap", "bytes / MLS_RECORD_SIZE + 2", "2", "salvage_wal"
    ),
    "salvage_hides_a_lost_leaf": Mutant(
        "judge_survivor", "|| survivor->table_gap ||", "||", "salvage_tables"
    ),
    "salvage_needs_the_index_block": Mutant(
        "rebuild_index_block",
        "rc == 0 ? mls_record_key(scan->leaf_block) : least",
        "0",
        "salvage_tables",
    ),
    "salvage_trusts_a_guessed_boundary": Mutant(
        "rebuild_index_block", "mls_bit_set(scan->guessed, i);", "", "salvage_tables"
    ),
    "salvage_passes_bad_data": Mutant(
        "open_block", "pass->verdicts[i] = MLS_SALVAGE_LOST;", "", "salvage_wreck"
    ),
    "salvage_reads_once": Mutant(
        "decrypt_patiently", "? RETRIES : 0", "? 0 : 0", "salvage_bad_sectors"
    ),
    "salvage_stops_at_a_lost_key": Mutant(
        "mls_keys_load", "rc = 0; continue;", "break;", "salvage_epochs"
    ),
    "salvage_hides_an_unchecked_receipt": Mutant(
        "mls_require_descent", "| MLS_SALVAGE_FRESHNESS", "", "salvage_epochs"
    ),
    "salvage_searches_too_little": Mutant(
        "try_candidate", "rc == 0 && volume->params.salvage", "false", "salvage_journal"
    ),
    "salvage_hides_a_cut_journal": Mutant(
        "try_candidate", "journal_cut = true", "journal_cut = false", "salvage_journal"
    ),
}
