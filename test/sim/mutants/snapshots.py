# SPDX-License-Identifier: BSD-3-Clause
"""Faults in snapshots and streams."""

from mutants import Mutant

MUTANTS = {
    "snapshot_block_freed": Mutant(
        "add_first_change",
        "preserver->out_count += 2;",
        "preserver->out_count += 2; pair[1].bytes[0] &= ~MLS_SETTLED;",
        "snapshot_life",
    ),
    "snapshot_key_dropped": Mutant(
        "index_records",
        "mls_deltas_note_puts(",
        """
        for (uint32_t i = 0; i < count; i++) {
            if (mls_record_inherited(records[i].bytes)) {
                mls_keys_remove_block(order->keys, mls_record_key_id(&records[i]));
                mls_keys_drop_if_idle(order->keys, mls_record_key_id(&records[i]));
            }
        }
        mls_deltas_note_puts(""",
        "snapshot_rekey",
    ),
    "cut_between_two_owners": Mutant(
        "mls_order_put",
        "now -= now > 0 && mls_record_inherited(records[*done + now - 1].bytes);",
        "",
        "snapshot_pressure",
    ),
    "snapshot_takes_a_later_version": Mutant(
        "coverage_of", "if (preserver->complete)", "if (true)", "snapshot_life"
    ),
    "range_delete_ignores_snapshots": Mutant(
        "unmap_range", "mls_deltas_newest(order->deltas) >= 0", "false", "snapshot_pressure"
    ),
    "fold_frees_what_older_ones_need": Mutant(
        "fold_record", "if (rc > 0)", "if (rc >= 0)", "snapshot_life"
    ),
    "walk_leaves_snapshots_out": Mutant(
        "mls_walk_goes_on",
        "return walk->position < MLS_KEY_LIMIT",
        "return walk->position < common->size",
        "snapshot_mirror",
    ),
    "walks_do_not_hear_of_a_fold": Mutant(
        "mls_order_put", "if (!from_host)", "if (false)", "snapshot_mirror"
    ),
    "kept_snapshot_dropped": Mutant(
        "mls_deltas_droppable",
        "!(delta->snapshot.flags & MLS_SNAPSHOT_KEEP)",
        "true",
        "snapshot_space",
    ),
    "deletion_not_anchored": Mutant(
        "change_and_anchor", "mls_snapshots_anchor(admin, error)", "0", "snapshot_attacks"
    ),
    "revert_not_resumed": Mutant(
        "open_volume", "mls_revert_resume_or_stall(&volume->admin)", "0", "snapshot_crashes"
    ),
    "frames_in_any_order": Mutant(
        "mls_frame_open",
        "return mls_aead_open(&framing->aead, &binding, body, sealed, body_len, sealed + body_len)",
        """
        for (unsigned i = 0; i < 2; i++, nonce[0]++) {
            if (mls_aead_open(&framing->aead, &binding, body, sealed, body_len,
                              sealed + body_len)) {
                framing->frames += i;
                return true;
            }
        }
        return false""",
        "stream_refusals",
    ),
    "cut_stream_accepted": Mutant(
        "take_stream", "receiver->part == PART_NONE", "receiver->guarded", "stream_refusals"
    ),
    "changed_target_accepted": Mutant(
        "require_continuation",
        "mls_blocks_snapshot_use(blocks, from->id).changed",
        "false",
        "stream_refusals",
    ),
}
