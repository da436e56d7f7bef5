/* SPDX-License-Identifier: BSD-3-Clause */

/* Derived keys (OpenSSL's HKDF), digests (BLAKE3) and randomness. */

#ifndef MLS_CRYPTO_DERIVE_H
#define MLS_CRYPTO_DERIVE_H

#include "base/util.h"

#define MLS_DIGEST_SIZE 32u
#define MLS_CONTEXT_MAX 32u
#define MLS_SEED_SIZE 16u

/*
 * HKDF-SHA-256 of `secret`, salted with the volume's UUID. The info is the label, its NUL and the
 * context. Returns 0 or -ENOMEM.
 */
int mls_derive(uint8_t *key, const uint8_t *secret, const uint8_t *uuid, const char *label,
	       const void *context, size_t context_len);

/* The same with no context, from a secret seed to an id that may be shown. Both are that short. */
int mls_derive_id(uint8_t *id, const uint8_t *seed, const uint8_t *uuid, const char *label);

void mls_digest(uint8_t *digest, const void *data, size_t len);
void mls_digest_keyed(uint8_t *digest, const uint8_t *key, const void *data, size_t len);

/* Compares in constant time. */
bool mls_same_secret(const void *a, const void *b, size_t len);

/* From the executor of the fiber that calls. Returns 0 or -EIO. */
int mls_random(void *buf, size_t len);

#endif
