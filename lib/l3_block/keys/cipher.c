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

static void
set_key(struct mls_expanded_key *expanded, const struct mls_data_key *key)
{
	mls_wipe(expanded, sizeof(*expanded));
	expanded->cipher = key->cipher;
	if (expanded->cipher == MLS_CIPHER_AEGIS) {
		memcpy(expanded->aegis.key, key->bytes, MLS_AEGIS_KEY_SIZE);
		memcpy(expanded->aegis.nonce_base, key->bytes + MLS_AEGIS_KEY_SIZE,
		       MLS_AEGIS_NONCE_SIZE);
	} else {
		mls_aead_init(&expanded->gcm, key->bytes);
	}
}

static const uint8_t *
aegis_nonce(struct mls_expanded_key *key, uint64_t counter)
{
	memcpy(key->aegis.nonce, key->aegis.nonce_base, MLS_AEGIS_NONCE_SIZE);
	mls_store(key->aegis.nonce, 8, mls_load(key->aegis.nonce_base, 8) ^ counter);
	return key->aegis.nonce;
}

/* NULL if the key is gone. One that was wiped as it was read might be known, and is never used. */
static struct mls_expanded_key *
expand(struct mls_cipher *cipher, uint32_t id)
{
	const struct mls_data_key *key = mls_keys_get(cipher->keys, id);
	const uint64_t serial = key ? key->serial : 0;
	unsigned slot = id % MLS_EXPANDED_KEYS;

	if (serial != 0 && cipher->serials[slot] != serial) {
		set_key(&cipher->expanded[slot], key);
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
	struct mls_expanded_key *key = expand(cipher, cipher->key_id);
	uint64_t counter = cipher->next++;

	assert(counter < cipher->end);
	mls_store(nonce, 8, counter);
	mls_store(cipher->associated + MLS_UUID_SIZE, 8, mls_key_address(lba.block));
	mls_record_set_head(record->bytes, lba.block, MLS_PUT);
	mls_store(record->bytes + MLS_AT_HBA, 8, (uint64_t)cipher->key_id << 40);
	mls_store(record->bytes + MLS_AT_COUNTER, 4, counter);
	if (key->cipher == MLS_CIPHER_AEGIS) {
		uint8_t *tag = record->bytes + MLS_AT_TAG;

		binding.nonce = aegis_nonce(key, counter);
		mls_aegis_seal(key->aegis.key, &binding, out, in, MLS_BLOCK_SIZE, tag);
		return;
	}
	mls_aead_seal(&key->gcm, &binding, out, in, MLS_BLOCK_SIZE, record->bytes + MLS_AT_TAG);
}

bool
mls_cipher_decrypt(struct mls_cipher *cipher, mls_lba lba, void *out, const void *in,
		   const struct mls_record *record)
{
	uint8_t nonce[MLS_NONCE_SIZE] = {0};
	struct mls_aead_binding binding = {nonce, cipher->associated, sizeof(cipher->associated)};
	struct mls_expanded_key *key = expand(cipher, mls_record_key_id(record));
	const uint64_t counter = mls_load(record->bytes + MLS_AT_COUNTER, 4);
	const uint8_t *tag = record->bytes + MLS_AT_TAG;

	if (!key) {
		memset(out, 0, MLS_BLOCK_SIZE);
		return false;
	}
	mls_store(nonce, 8, counter);
	mls_store(cipher->associated + MLS_UUID_SIZE, 8, mls_key_address(lba.block));
	if (key->cipher == MLS_CIPHER_AEGIS) {
		binding.nonce = aegis_nonce(key, counter);
		return mls_aegis_open(key->aegis.key, &binding, out, in, MLS_BLOCK_SIZE, tag);
	}
	return mls_aead_open(&key->gcm, &binding, out, in, MLS_BLOCK_SIZE, tag);
}
