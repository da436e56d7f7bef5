# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the cleaner, the choice of placement, and defragmentation."""

from mutants import Mutant

MUTANTS = {
    "place_move_undoes_a_write": Mutant(
        "check_all_conditions", "rc = check_condition(order, batch, i);", "", "place_segments"
    ),
    "place_move_indexed_before_it_is_written": Mutant(
        "mls_applier_main",
        "move && mls_batch_of(move)->written",
        "move",
        "place_faults",
    ),
    "place_refused_move_counts": Mutant(
        "apply_bypassing",
        "int rc = apply_batch(order, batch);",
        "batch->item.status = 0; int rc = apply_batch(order, batch);",
        "place_faults",
    ),
    "place_unread_block_is_moved": Mutant("check_block", "status == 0", "true", "place_faults"),
    "place_hosts_outrun_the_cleaner": Mutant(
        "mls_order_try_place", "is_held_back(order, batch)", "false", "place_segments"
    ),
    "place_gaps_cleans_under_load": Mutant(
        "mls_policy_main", "policy->chooses", "true", "place_gaps"
    ),
    "place_auto_ignores_bytes": Mutant(
        "gain_by_cleaning", "(double)policy->costs.large_ns", "request_ns", "place_auto"
    ),
    "place_auto_keeps_cleaning": Mutant(
        "speaks_for_change", "return order->supply.for_hosts;", "return false;", "place_auto"
    ),
    "defrag_ignores_its_rate": Mutant("keep_rate", "pass->asked ?", "false ?", "defrag"),
    "defrag_hides_damage": Mutant("move_all", "pass->left_damage", "false", "defrag_faults"),
    "defrag_after_one_pass": Mutant("threshold", "* 3 / 2", "/ 2", "defrag_unasked"),
}
