/* SPDX-License-Identifier: BSD-3-Clause */

/* The code paths among which ISA-L and libaegis pick by processor. Their headers name none. */

#ifndef MLS_TEST_CIPHER_PATHS_H
#define MLS_TEST_CIPHER_PATHS_H

#include <cpuid.h>

#include "crypto/aead.h"

typedef void gcm_precompute_fn(struct isal_gcm_key_data *key);
typedef void gcm_fn(const struct isal_gcm_key_data *key, struct isal_gcm_context_data *context,
		    uint8_t *out, const uint8_t *in, uint64_t len, const uint8_t *nonce,
		    const uint8_t *associated, uint64_t associated_len, uint8_t *tag,
		    uint64_t tag_len);

#define DECLARE_GCM_PATH(name)                                                                     \
	gcm_precompute_fn precompute_##name __asm__("_aes_gcm_precomp_256_" #name);                \
	gcm_fn encrypt_##name __asm__("_aes_gcm_enc_256_" #name);                                  \
	gcm_fn decrypt_##name __asm__("_aes_gcm_dec_256_" #name)

/* The start of libaegis's table of functions, which is alike for every variant. */
struct aegis_path {
	int (*encrypt)(uint8_t *sealed, uint8_t *tag, size_t tag_len, const uint8_t *plain,
		       size_t len, const uint8_t *associated, size_t associated_len,
		       const uint8_t *nonce, const uint8_t *key);
	int (*decrypt)(uint8_t *plain, const uint8_t *sealed, size_t len, const uint8_t *tag,
		       size_t tag_len, const uint8_t *associated, size_t associated_len,
		       const uint8_t *nonce, const uint8_t *key);
};

/* Only with MLS_BUNDLED_AEGIS: a system's shared library hides the tables. */
#define DECLARE_AEGIS_PATH(name)                                                                   \
	extern const struct aegis_path name __asm__("libaegis_" #name "_implementation")

static inline bool
has_vaes_on_avx2(void)
{
	unsigned a, b, c, d;

	return __builtin_cpu_supports("avx2") && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
	       (c & bit_VAES);
}

#endif
