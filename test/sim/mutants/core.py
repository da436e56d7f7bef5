# SPDX-License-Identifier: BSD-3-Clause
"""Faults in commits, space, the index, the ciphers and the anchor."""

from mutants import Mutant

MUTANTS = {
    "no_flush_before_commit": Mutant(
        "mls_journal_commit", "mls_disk_flush(journal->disk)", "0", "crash_commits"
    ),
    "failed_flush_ignored": Mutant(
        "mls_disk_flush", "submit_and_wait(", "0 * submit_and_wait(", "failing_base"
    ),
    "failed_write_ignored": Mutant("write_done", "if (status != 0)", "if (false)", "failing_base"),
    "flush_ends_before_its_commit": Mutant(
        "mls_commit_flush", "(commit->flushing)", "(false)", "crash_commits"
    ),
    "wal_not_drained": Mutant(
        "take_cut", "mls_index_sync(&commit->common->index)", "0", "crash_random"
    ),
    "indexed_before_written": Mutant(
        "start_writes",
        "batch->writes_pending = count;",
        "batch->writes_pending = count; batch->written = true;",
        "crash_commits",
    ),
    "snapshot_overwrites_itself": Mutant(
        "mls_journal_commit",
        "rc = write_parts(",
        "journal->area ^= snapshot; rc = write_parts(",
        "crash_commits",
    ),
    "journal_written_once": Mutant(
        "mls_journal_write_window", "(layout, 1, area", "(layout, 0, area", "damage_root"
    ),
    "data_freed_early": Mutant(
        "take_cut",
        "mls_space_cut(commit->space);",
        "mls_space_cut(commit->space); mls_space_durable(commit->space);",
        "crash_full",
    ),
    "chunks_freed_early": Mutant(
        "take_cut",
        "mls_store_cut(commit->common->store);",
        "mls_store_cut(commit->common->store); mls_store_durable(commit->common->store);",
        "crash_compaction",
    ),
    "freed_under_a_read": Mutant(
        "prepare_to_free", "mls_await_readers(maintenance->common);", "", "slow_reads"
    ),
    "freed_twice": Mutant("take_key", "if (!settled)", "if (true)", "full_volume"),
    "hole_dropped_early": Mutant("take_key", "!merge->bottom ||", "", "clean_run"),
    "stale_write_counts": Mutant(
        "check_condition", "batch->outdated |= mls_bit(i);", "", "racing_writes"
    ),
    "tag_unchecked": Mutant(
        "mls_aead_open", "CRYPTO_memcmp(computed, tag, MLS_TAG_SIZE)", "0", "tamper_closed"
    ),
    "bad_block_not_wiped": Mutant("mls_aead_open", "mls_wipe(out, len);", "", "damage_data"),
    "lost_leaf_reads_as_hole": Mutant("mls_index_get", "MLS_POISON", "MLS_HOLE", "damage_table"),
    "lost_leaf_falls_through": Mutant(
        "add_poison", "MLS_POISON | MLS_SETTLED", "MLS_HOLE | MLS_SETTLED", "damage_table"
    ),
    "lease_not_advanced": Mutant(
        "mls_cipher_lease", "(&key->leased, size)", "(&key->leased, size - 1)", "clean_run"
    ),
    "journal_key_ignores_epoch": Mutant(
        "use_epoch", "epoch, MLS_EPOCH_SIZE); if (rc == 0)", "epoch, 0); if (rc == 0)", "receipts"
    ),
    "cut_journal_taken_for_a_crash": Mutant(
        "refuse_later_commits", "return -EBADMSG;", "continue;", "cut_journal"
    ),
    "headers_not_mended": Mutant("spread", "copies->current >> copy & 1", "true", "damage_root"),
    "recovery_trusts_the_cache": Mutant(
        "open_volume", "mls_disk_flush(&volume->disk)", "0", "anchor_faults"
    ),
    "replay_skips_frees": Mutant("replay_reported", "i < count", "false", "crash_compaction"),
    "space_not_awaited": Mutant(
        "wait_for_space", "!space_is_coming(order, batch)", "true", "full_volume"
    ),
    "plaintext_to_the_base": Mutant(
        "mls_cipher_encrypt",
        "record->bytes + MLS_AT_TAG);",
        "record->bytes + MLS_AT_TAG); memcpy(out, in, 16);",
        "clean_run",
    ),
    "secrets_not_wiped": Mutant("mls_secret_free", "mls_wipe(secret, len);", "", "crash_commits"),
    "formats_what_is_not_blank": Mutant("is_blank", "return -ENODATA;", "", "refusals"),
    "old_header_accepted": Mutant(
        "names", "memcmp(&contents->stamp, &stamp, sizeof(stamp))", "0", "crash_keys"
    ),
    "flush_skips_the_anchor": Mutant(
        "mls_anchoring_flushed", "!anchoring->state->params->anchor", "true", "rollback"
    ),
    "fork_accepted": Mutant("mls_lineage_judge", "return MLS_FORK;", "", "receipts"),
    "takeover_unnoticed": Mutant(
        "read_again", "memcmp(record.owner, anchoring->owner, MLS_EPOCH_SIZE)", "0", "fencing"
    ),
    "rekey_keeps_the_volume_key": Mutant(
        "reseal_slots", "mls_random(change->volume_key, MLS_KEY_SIZE)", "0", "revocation"
    ),
    "epoch_id_is_its_seed": Mutant(
        "derive_id",
        'mls_derive_id(id, seed, uuid, "epoch")',
        "!memcpy(id, seed, MLS_SEED_SIZE)",
        "forgery",
    ),
    "rekey_keeps_the_epoch": Mutant(
        "begin_generation",
        "mls_state_enter_epoch(state)",
        "mls_blocks_new_key(state->blocks, meta.key_generation, meta.cipher)",
        "forgery",
    ),
    "seed_under_the_old_key": Mutant(
        "switch_keys",
        "mls_admin_change_header(admin, &change, error)",
        "(mls_blocks_commit(admin->state->blocks, &change.extra),"
        "change.extra.before_cut = NULL, mls_admin_change_header(admin, &change, error))",
        "forgery",
    ),
    "rekey_skips_the_anchor": Mutant(
        "mls_admin_rekey", "return update_anchor(", "return 0 && update_anchor(", "forgery"
    ),
    "rekeys_outrun_the_anchor": Mutant(
        "mls_admin_rekey",
        "admin->anchoring->sync_id < admin->state->epoch_first_sync_id",
        "false",
        "rekey_anchor",
    ),
    "age_from_the_next_epoch": Mutant(
        "mls_last_mark", "earlier_first_sync_id", "epoch_first_sync_id", "crash_epochs"
    ),
    "failed_forced_write_commits": Mutant(
        "apply", "rc == 0 && (item->type", "(item->type", "failed_forced_write"
    ),
    "atomic_commits_by_itself": Mutant("may_cut", "commit->unflushed", "false", "crash_atomic"),
}
