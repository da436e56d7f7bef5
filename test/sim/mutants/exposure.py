# SPDX-License-Identifier: BSD-3-Clause
"""Faults in the use of memory that the base can change, and with copies that refuse writes."""

from mutants import Mutant

MUTANTS = {
    "nonce_read_back": Mutant(
        "mls_cipher_encrypt",
        "mls_aead_seal(",
        "binding.nonce = memcpy(out, nonce, sizeof(nonce)); mls_aead_seal(",
        "exposed_buffers",
    ),
    "field_read_twice": Mutant(
        "open_block",
        "mls_digest(scan->digest, raw, MLS_BLOCK_SIZE);",
        "mls_digest(scan->digest, raw, MLS_BLOCK_SIZE);"
        "mls_copy_exposed(&scan->block.commit.sync_id,"
        " scan->journal->window[copy] + mls_bytes(index - scan->first) + MLS_EPOCH_SIZE, 8);",
        "exposed_buffers",
    ),
    "checked_bytes_copied_later": Mutant(
        "mls_fetch_open",
        "return mls_cipher_decrypt(cipher, lba, out, sealed, record) ? 0 : -EBADMSG;",
        "int rc = mls_cipher_decrypt(cipher, lba, out, sealed, record) ? 0 : -EBADMSG;"
        "if (fetch->copy)"
        " mls_copy_exposed(fetch->copy, mls_fetch_ciphertext(fetch, i), MLS_BLOCK_SIZE);"
        "return rc;",
        "exposed_buffers",
    ),
    "leftovers_shown": Mutant(
        "mls_disk_alloc", "memset(buf, 0, mls_bytes(blocks))", "buf", "exposed_buffers"
    ),
    "cipher_reads_twice": Mutant(
        "mls_aead_open",
        "return true;",
        "return !isal_aes_gcm_dec_256(&aead->key, &aead->context, out, in, len, binding->nonce,"
        " binding->associated, binding->associated_len, computed, MLS_TAG_SIZE);",
        "exposed_buffers",
    ),
    "cipher_works_in_place": Mutant(
        "mls_aead_seal", "out, in, len,", "out, memmove(out, in, len), len,", "exposed_buffers"
    ),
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
