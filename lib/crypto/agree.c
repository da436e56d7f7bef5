/* SPDX-License-Identifier: BSD-3-Clause */

#include "crypto/agree.h"

#include <openssl/err.h>
#include <openssl/evp.h>

int
mls_agree_public(uint8_t *public_key, const uint8_t *private_key)
{
	EVP_PKEY *own =
		EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, private_key, MLS_KEY_SIZE);
	size_t len = MLS_KEY_SIZE;
	bool made = own && EVP_PKEY_get_raw_public_key(own, public_key, &len) == 1;

	EVP_PKEY_free(own);
	return made ? 0 : -ENOMEM;
}

int
mls_agree(uint8_t *shared, const uint8_t *private_key, const uint8_t *peer)
{
	EVP_PKEY *own =
		EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, private_key, MLS_KEY_SIZE);
	EVP_PKEY *other = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, peer, MLS_KEY_SIZE);
	EVP_PKEY_CTX *ctx = own && other ? EVP_PKEY_CTX_new(own, NULL) : NULL;
	size_t len = MLS_KEY_SIZE;
	int rc = -ENOMEM;

	if (ctx && EVP_PKEY_derive_init(ctx) == 1 && EVP_PKEY_derive_set_peer(ctx, other) == 1) {
		/* The thread's TLS connections must not find our failure in its queue of errors. */
		ERR_set_mark();
		rc = EVP_PKEY_derive(ctx, shared, &len) == 1 ? 0 : -EKEYREJECTED;
		ERR_pop_to_mark();
	}
	EVP_PKEY_CTX_free(ctx);
	EVP_PKEY_free(other);
	EVP_PKEY_free(own);
	return rc;
}
