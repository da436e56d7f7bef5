# SPDX-License-Identifier: BSD-3-Clause
"""Faults in parity, in moving logs, and in the migration from version 1."""

from mutants import Mutant

MUTANTS = {
    "no_parity_written": Mutant(
        "mls_parity_write", "mls_log_write(log, &parity->ring, slot, count, io)", "0", "sweep"
    ),
    "table_parity_not_summed": Mutant(
        "seal", "if (sums)", "if (sums && mls_bucket_grows(appender->log->bucket))", "sweep"
    ),
    "parity_group_too_narrow": Mutant(
        "take_in_region",
        "const uint32_t first_here = taken->count;",
        "const uint32_t first_here = taken->count; other = NULL;",
        "sweep",
    ),
    "parity_overwrites_the_last_commits": Mutant(
        "mls_parity_blocks", "2 * MLS_COLUMNS", "MLS_COLUMNS", "crash_parity"
    ),
    "parity_restarts_after_an_open": Mutant(
        "replay_wal", "mls_reader_sum_reads(reader, sums);", "", "crash_parity"
    ),
    "rebuilt_block_not_written_anew": Mutant("made_up_for", "!reader->verifying", "false", "sweep"),
    "refused_write_is_fatal": Mutant(
        "evade_refusal", "!mls_bucket_grows(log->bucket)", "true", "refusing_chunks"
    ),
    "refused_place_not_avoided": Mutant(
        "mls_store_note_refusal", "log->refused.blocks > 0", "false", "refusing_chunks"
    ),
    "migration_frees_chunks_early": Mutant(
        "retire",
        "store->deleted = mls_log_get(holder);",
        "store->deleted = mls_log_get(holder);"
        "mls_chunks_trim(&store->chunks, &holder->extents, 0);",
        "crash_migration",
    ),
    "migration_keeps_the_old_header": Mutant(
        "mls_state_migrate",
        "mls_header_change_init(&change, state);",
        "mls_store_set_policy(state->store, MLS_PARITY_RATIONED, 2); return 0;",
        "crash_migration",
    ),
    "parity_crowds_out_logs": Mutant(
        "excess", "total_blocks / 2", "total_blocks", "rationed_parity"
    ),
}
