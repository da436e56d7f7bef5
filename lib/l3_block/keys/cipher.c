/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/keys/cipher.h"

#include "base/secret.h"

#define LARGEST_LEASE 65536u

void
mls_cipher_init(struct mls_cipher *cipher, struct mls_keys *keys, const uint8_t *uuid)
{
	cipher->keys = keys;
	memcpy(cipher->associated, uuid, MLS_UUID_SIZE);
}

bool
mls_cipher_lease(struct mls_cipher *cipher, uint32_t blocks)
{
	uint32_t id = atomic_load(&cipher->keys->current);
	struct mls_data_key *key = &cipher->keys->table[id];
	uint64_t size;

	if (key->serial == cipher->key_serial && cipher->end - cipher->next >= blocks) {
		return true;
	}
	size = mls_clamp(cipher->keys->key_blocks / 2, blocks, LARGEST_LEASE);
	cipher->key_id = id;
	cipher->key_serial = key->serial;
	cipher->next = atomic_fetch_add(&key->leased, size);
	cipher->end = cipher->next + size;
	if (cipher->end > MLS_COUNTER_LIMIT) {
		cipher->end = cipher->next;
		return false;
	}
	return true;
}

/* NULL if the key is gone. One that was wiped as it was read might be known, and is never used. */
static struct mls_aead *
expand(struct mls_cipher *cipher, uint32_t id)
{
	const struct mls_data_key *key = mls_keys_get(cipher->keys, id);
	const uint64_t serial = key ? key->serial : 0;
	unsigned slot = id % MLS_EXPANDED_KEYS;

	if (serial != 0 && cipher->serials[slot] != serial) {
		mls_aead_init(&cipher->expanded[slot], key->bytes);
		atomic_thread_fence(memory_order_acquire);
		cipher->serials[slot] = key->serial == serial ? serial : 0;
	}
	return serial != 0 && cipher->serials[slot] == serial ? &cipher->expanded[slot] : NULL;
}

void
mls_cipher_forget(struct mls_cipher *cipher)
{
	mls_wipe(cipher->expanded, sizeof(cipher->expanded));
	memset(cipher->serials, 0, sizeof(cipher->serials));
}

void
mls_cipher_encrypt(struct mls_cipher *cipher, mls_lba lba, void *out, const void *in,
		   struct mls_record *record)
{
	uint8_t nonce[MLS_NONCE_SIZE] = {0};
	struct mls_aead_binding binding = {nonce, cipher->associated, sizeof(cipher->associated)};
	uint64_t counter = cipher->next++;

	assert(counter < cipher->end);
	mls_store(nonce, 8, counter);
	mls_store(cipher->associated + MLS_UUID_SIZE, 8, lba.block);
	mls_record_set_head(record->bytes, lba.block, MLS_PUT);
	mls_store(record->bytes + MLS_AT_HBA, 8, (uint64_t)cipher->key_id << 40);
	mls_store(record->bytes + MLS_AT_COUNTER, 4, counter);
	mls_aead_seal(expand(cipher, cipher->key_id), &binding, out, in, MLS_BLOCK_SIZE,
		      record->bytes + MLS_AT_TAG);
}

bool
mls_cipher_decrypt(struct mls_cipher *cipher, mls_lba lba, void *out, const void *in,
		   const struct mls_record *record)
{
	uint8_t nonce[MLS_NONCE_SIZE] = {0};
	struct mls_aead_binding binding = {nonce, cipher->associated, sizeof(cipher->associated)};
	struct mls_aead *aead = expand(cipher, mls_record_key_id(record));

	if (!aead) {
		memset(out, 0, MLS_BLOCK_SIZE);
		return false;
	}
	mls_store(nonce, 8, mls_load(record->bytes + MLS_AT_COUNTER, 4));
	mls_store(cipher->associated + MLS_UUID_SIZE, 8, lba.block);
	return mls_aead_open(aead, &binding, out, in, MLS_BLOCK_SIZE, record->bytes + MLS_AT_TAG);
}
