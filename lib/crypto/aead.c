/* SPDX-License-Identifier: BSD-3-Clause */

#include "crypto/aead.h"

#include <openssl/crypto.h>

#include "base/secret.h"

static const uint8_t g_zero_nonce[MLS_NONCE_SIZE];

const struct mls_aead_binding mls_aead_single_use = {.nonce = g_zero_nonce};

bool
mls_aead_supported(void)
{
	return __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
}

/* ISA-L fails only on a null pointer or a length out of range, which would be our own fault. */
void
mls_aead_init(struct mls_aead *aead, const uint8_t *key)
{
	int status = isal_aes_gcm_pre_256(key, &aead->key);

	assert(status == 0);
}

void
mls_aead_seal(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
	      const void *in, size_t len, uint8_t *tag)
{
	int status = isal_aes_gcm_enc_256(&aead->key, &aead->context, out, in, len, binding->nonce,
					  binding->associated, binding->associated_len, tag,
					  MLS_TAG_SIZE);

	assert(status == 0);
}

bool
mls_aead_open(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
	      const void *in, size_t len, const uint8_t *tag)
{
	uint8_t computed[MLS_TAG_SIZE];
	int status = isal_aes_gcm_dec_256(&aead->key, &aead->context, out, in, len, binding->nonce,
					  binding->associated, binding->associated_len, computed,
					  MLS_TAG_SIZE);

	if (status != 0 || CRYPTO_memcmp(computed, tag, MLS_TAG_SIZE) != 0) {
		mls_wipe(out, len);
		/* The right tag for a forged block would let its maker pass it off. */
		mls_wipe(computed, sizeof(computed));
		return false;
	}
	return true;
}
