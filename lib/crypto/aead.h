/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * AES-256-GCM, by ISA-L crypto, which picks the best code for the processor at run time.
 *
 * The ciphertext may lie in memory that the base can change at any time, if it is a whole
 * block: each of ISA-L's code paths loads its input once, never loads its output, and stores only
 * final bytes. ISA-L does not promise that, so a test watches every access. The plaintext, the
 * binding and the tag must be in private memory.
 */

#ifndef MLS_CRYPTO_AEAD_H
#define MLS_CRYPTO_AEAD_H

#include <isa-l_crypto/aes_gcm.h>

#include "base/util.h"

#define MLS_NONCE_SIZE 12u
#define MLS_TAG_SIZE 16u

/* An expanded key with room to work, so one thread at a time. It belongs in secret memory. */
struct mls_aead {
	struct isal_gcm_key_data key;
	struct isal_gcm_context_data context;
};

/* What a message is bound to besides its key. */
struct mls_aead_binding {
	const uint8_t *nonce;
	const void *associated;
	size_t associated_len;
};

/* For a key that seals one message only: a nonce of zeroes and no associated data. */
extern const struct mls_aead_binding mls_aead_single_use;

/* Whether this processor has the instructions that the cipher needs. */
bool mls_aead_supported(void);

void mls_aead_init(struct mls_aead *aead, const uint8_t *key);

/* `out` may be `in`. */
void mls_aead_seal(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
		   const void *in, size_t len, uint8_t *tag);

/* Returns false, with `out` wiped, if the tag does not match. */
bool mls_aead_open(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
		   const void *in, size_t len, const uint8_t *tag);

#endif
