# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the handling of thin bases, and in seeks."""

from mutants import Mutant

MUTANTS = {
    "thin_has_no_limit": Mutant(
        "mls_thin_limit", "doubled - doubled / 8", "20 * live", "thin_shrinks"
    ),
    "thin_grows_past_its_limit": Mutant(
        "data_may_grow", "mls_thin_limit(thin, live)", "UINT64_MAX - live", "thin_load"
    ),
    "grain_lent_without_storage": Mutant(
        "lend", "mls_grain_allocate(&thin->grains, grain)", "0", "thin_runs_out"
    ),
    "storage_is_tried_on_a_live_block": Mutant(
        "touch_unit", "mls_space_is_free(grains->space, (mls_hba){block})", "true", "thin_churn"
    ),
    "held_grain_is_returned": Mutant(
        "mls_grain_is_free",
        "mls_grain_data(grains, grain).busy",
        "mls_grain_data(grains, grain).valid",
        "thin_shrinks",
    ),
    "grain_with_a_log_counts_as_unused": Mutant(
        "mls_grains_add_regions", "withhold_chunk(grains, chunk, true);", "", "thin_load"
    ),
    "no_sweep_after_a_crash": Mutant("step", "|| sweep(thin)", "", "thin_shrinks"),
    "new_data_takes_the_last_room": Mutant(
        "mls_order_refuse_excess", "!mls_record_is_put(&current)", "false", "thin_runs_out"
    ),
    "withheld_room_is_acknowledged": Mutant(
        "mls_order_update_allowance",
        "room - mls_min(room, order->moving)",
        "room + 500",
        "thin_runs_out",
    ),
    "seek_skips_the_buffer": Mutant("run_seek", "mls_order_drain(order)", "0", "seeks"),
    "seek_outlasts_an_unmap": Mutant("run_seek", "seeker->unmaps == unmaps", "true", "seeks"),
}
