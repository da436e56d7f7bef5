/* SPDX-License-Identifier: BSD-3-Clause */

#include "crypto/derive.h"

#include <blake3.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

#include "base/fiber.h"
#include "base/secret.h"

#define LABEL_MAX 32u

static int
hkdf(uint8_t *out, const uint8_t *secret, size_t size, const uint8_t *uuid, const char *label,
     const void *context, size_t context_len)
{
	uint8_t info[LABEL_MAX + MLS_CONTEXT_MAX];
	size_t label_len = strlen(label) + 1;
	OSSL_PARAM params[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, size),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)uuid, MLS_UUID_SIZE),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info,
						  label_len + context_len),
		OSSL_PARAM_construct_end(),
	};
	EVP_KDF *kdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
	EVP_KDF_CTX *ctx = kdf ? EVP_KDF_CTX_new(kdf) : NULL;
	bool derived;

	assert(label_len <= LABEL_MAX && context_len <= MLS_CONTEXT_MAX);
	memcpy(info, label, label_len);
	if (context_len > 0) {
		memcpy(info + label_len, context, context_len);
	}
	derived = ctx && EVP_KDF_derive(ctx, out, size, params) == 1;
	EVP_KDF_CTX_free(ctx);
	EVP_KDF_free(kdf);
	return derived ? 0 : -ENOMEM;
}

int
mls_derive(uint8_t *key, const uint8_t *secret, const uint8_t *uuid, const char *label,
	   const void *context, size_t context_len)
{
	return hkdf(key, secret, MLS_KEY_SIZE, uuid, label, context, context_len);
}

int
mls_derive_id(uint8_t *id, const uint8_t *seed, const uint8_t *uuid, const char *label)
{
	return hkdf(id, seed, MLS_SEED_SIZE, uuid, label, NULL, 0);
}

void
mls_digest(uint8_t *digest, const void *data, size_t len)
{
	blake3_hasher hasher;

	blake3_hasher_init(&hasher);
	blake3_hasher_update(&hasher, data, len);
	blake3_hasher_finalize(&hasher, digest, MLS_DIGEST_SIZE);
}

void
mls_digest_keyed(uint8_t *digest, const uint8_t *key, const void *data, size_t len)
{
	blake3_hasher hasher;

	blake3_hasher_init_keyed(&hasher, key);
	blake3_hasher_update(&hasher, data, len);
	blake3_hasher_finalize(&hasher, digest, MLS_DIGEST_SIZE);
	mls_wipe(&hasher, sizeof(hasher));
}

bool
mls_same_secret(const void *a, const void *b, size_t len)
{
	return CRYPTO_memcmp(a, b, len) == 0;
}

int
mls_system_random(struct mls_executor *executor, void *buf, size_t len)
{
	return RAND_priv_bytes_ex(NULL, buf, len, 0) == 1 ? 0 : -EIO;
}

int
mls_random(void *buf, size_t len)
{
	struct mls_executor *executor = mls_thread_executor(mls_fiber_thread());

	return executor->random(executor, buf, len) == 0 ? 0 : -EIO;
}
