# SPDX-License-Identifier: BSD-3-Clause
"""Faults by which background work takes a passing fault for damage, or hides how it ended."""

from mutants import Mutant

MUTANTS = {
    "rekey_gives_up": Mutant(
        "add_outcome",
        "mover->move == MLS_MOVE_GIVE_UP",
        "mover->move == MLS_MOVE_REKEY",
        "misreads",
    ),
    "compaction_drops_needed_leaf": Mutant(
        "refuse_if_needed", "return -EBADMSG;", "", "damage_passes"
    ),
    "index_block_not_derived": Mutant(
        "mls_table_read", "derive_index_block(reader, block, out)", "rc", "lost_index_blocks"
    ),
    "unmap_takes_promised_room": Mutant(
        "mls_buffer_claim", "atomic_load(&buffer->unmapping)", "0", "index_fills_beside_damage"
    ),
    "poison_ignores_filter": Mutant("show_poison", "is_leaf &&", "false &&", "sparse_leaf"),
    "scrub_lists_at_once": Mutant(
        "list_suspects", "mls_scrub_confirm(run, try_suspects, NULL)", "0", "misread_scrub"
    ),
    "scrub_forgets_damage": Mutant(
        "mls_survey_create",
        "return create(",
        "mls_damage_clear(&order->common->damage); return create(",
        "damage_passes",
    ),
    "damaged_scrub_called_clean": Mutant(
        "scrub_once", "return MLS_WORK_DAMAGED;", "return MLS_WORK_CLEAN;", "damage_passes"
    ),
    "failed_repair_ignored": Mutant(
        "try_findings", "run->scrub->unrepaired = total;", "", "sparse_leaf"
    ),
    "loss_accepted_while_base_lies": Mutant(
        "mls_admin_accept_loss",
        "rc = confirm_listed(state, error);",
        "mls_blocks_suspect_listed(state->blocks);",
        "accept_loss",
    ),
    "key_kept_at_the_limit": Mutant(
        "key_is_due", "keys.nearly_exhausted", "false", "rekey_at_key_limit"
    ),
}
