# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the second cipher, and in look-ups that cores serve by themselves."""

from mutants import Mutant

MUTANTS = {
    "aegis_nonce_stands_still": Mutant("aegis_nonce", "^ counter", "", "clean_run"),
    "aegis_tag_ignored": Mutant(
        "mls_aegis_open", "return status == 0;", "return true;", "damage_data"
    ),
    "key_forgets_its_cipher": Mutant(
        "append_keys", "keys->table[id].cipher - FIRST_CIPHER", "0", "crash_cipher"
    ),
    "volume_forgets_its_cipher": Mutant(
        "mls_state_set_meta", "? META_AEGIS", "? 0", "crash_cipher"
    ),
    "older_leaf_wins": Mutant("mls_leaf_apply", "&& ref->level + 1u > ranks[i]", "", "small_cache"),
    "bad_leaf_passed_over": Mutant("leaves_were_read", "+ leaves->spoiled", "", "small_cache"),
    "leaf_cached_in_any_table": Mutant(
        "mls_index_adopt_leaf",
        "slice->table->log->id == ref->log_id",
        "ref->index < slice->table->leaves",
        "small_cache",
    ),
}
