/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * AEGIS-128X2 (RFC 10032) with a tag of 16 bytes, by libaegis, which picks the best code for the
 * processor at run time. It has no key schedule, so any thread may use a key.
 *
 * The ciphertext may lie in memory that the base can change at any time, if it is a whole block:
 * libaegis loads each part of it once, never loads its output, and stores only final bytes. It does
 * not promise that, so a test watches every access. Its software AES does load twice, and so is
 * given a copy. All else must be in private memory. While it opens, `out` holds unchecked
 * plaintext, which would give away the cipher's state: nobody may see `out` before the call
 * returns.
 */

#ifndef MLS_CRYPTO_AEGIS_H
#define MLS_CRYPTO_AEGIS_H

#include "crypto/aead.h"

#define MLS_AEGIS_KEY_SIZE 16u
#define MLS_AEGIS_NONCE_SIZE 16u
/* libaegis leaves its state on the stack, so this much of that is wiped after each call. */
#define MLS_AEGIS_STACK_BYTES 1536u
#define MLS_AEGIS_SOFTWARE_STACK_BYTES 8192u

/* False in a build without libaegis, where the other two must not be called. */
bool mls_aegis_available(void);

/* `out` may be `in`. */
void mls_aegis_seal(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
		    const void *in, size_t len, uint8_t *tag);

/* Returns false, with `out` wiped, if the tag does not match. */
bool mls_aegis_open(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
		    const void *in, size_t len, const uint8_t *tag);

#endif
