/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One thread's way to encrypt and decrypt data blocks. The associated data is the UUID and the
 * logical address, but not the place on the base. With GCM the nonce is the counter and eight
 * zeroes. AEGIS takes the first half of the data key as its key, and the second, with the counter
 * XORed in, as its nonce: so one guess at a key cannot be tried against the blocks of many.
 */

#ifndef MLS_BLOCK_CIPHER_H
#define MLS_BLOCK_CIPHER_H

#include "crypto/aegis.h"
#include "l3_block/common/address.h"
#include "l3_block/keys/keys.h"

#define MLS_EXPANDED_KEYS 8u

struct mls_expanded_key {
	enum mls_data_cipher cipher;
	struct {
		uint8_t key[MLS_AEGIS_KEY_SIZE];
		uint8_t nonce_base[MLS_AEGIS_NONCE_SIZE];
		uint8_t nonce[MLS_AEGIS_NONCE_SIZE];
	} aegis;
	struct mls_aead gcm;
};

/* It belongs in secret memory. */
struct mls_cipher {
	struct mls_expanded_key expanded[MLS_EXPANDED_KEYS];
	uint64_t serials[MLS_EXPANDED_KEYS];
	struct mls_keys *keys;
	uint8_t associated[MLS_UUID_SIZE + 8];

	/* The counters [next, end) of one key are this thread's alone. */
	uint32_t key_id;
	uint64_t key_serial;
	uint64_t next;
	uint64_t end;
};

void mls_cipher_init(struct mls_cipher *cipher, struct mls_keys *keys, const uint8_t *uuid);

/* Wipes the key schedules, which would otherwise outlive their keys. They are made again on use. */
void mls_cipher_forget(struct mls_cipher *cipher);

/*
 * Makes sure of counters for `blocks` under the current key. The caller must be in a section of the
 * volume's write grace, until the blocks are in the order. False if the key is used up.
 */
bool mls_cipher_lease(struct mls_cipher *cipher, uint32_t blocks);

/* Fills in all of the record but the host address. */
void mls_cipher_encrypt(struct mls_cipher *cipher, mls_lba lba, void *out, const void *in,
			struct mls_record *record);

/* `record` is a put for `lba`. False, with `out` wiped, if the block is not what it names. */
bool mls_cipher_decrypt(struct mls_cipher *cipher, mls_lba lba, void *out, const void *in,
			const struct mls_record *record);

#endif
