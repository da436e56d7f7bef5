/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Prints the nanoseconds that it takes to seal and to open 4 KiB that are in the cache: with the
 * two ciphers as a volume calls them, and with each variant of AEGIS as libaegis has it. GCM
 * and AEGIS-128X4, which would use AVX-512, are also timed on their AVX2 paths.
 */

#include <aegis.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "crypto/aegis.h"
#include "support/cipher_paths.h"

#define PASSES 20000u

static _Alignas(MLS_BLOCK_SIZE) uint8_t g_plain[MLS_BLOCK_SIZE], g_sealed[MLS_BLOCK_SIZE];
static uint8_t g_key[32], g_nonce[32], g_associated[24], g_tag[MLS_TAG_SIZE];
static const struct mls_aead_binding g_binding = {g_nonce, g_associated, sizeof(g_associated)};
static struct mls_aead g_aead, g_avx2_aead;

/* Each makes one pass, and returns whether it succeeded. */
typedef bool pass_fn(bool seal);

static bool
gcm(bool seal)
{
	if (!seal) {
		return mls_aead_open(&g_aead, &g_binding, g_plain, g_sealed, MLS_BLOCK_SIZE, g_tag);
	}
	mls_aead_seal(&g_aead, &g_binding, g_sealed, g_plain, MLS_BLOCK_SIZE, g_tag);
	return true;
}

static bool
aegis(bool seal)
{
	if (!seal) {
		return mls_aegis_open(g_key, &g_binding, g_plain, g_sealed, MLS_BLOCK_SIZE, g_tag);
	}
	mls_aegis_seal(g_key, &g_binding, g_sealed, g_plain, MLS_BLOCK_SIZE, g_tag);
	return true;
}

#define REST g_associated, sizeof(g_associated), g_nonce, g_key
#define VARIANT(name)                                                                              \
	static bool name(bool seal)                                                                \
	{                                                                                          \
		return (seal ? name##_encrypt_detached(g_sealed, g_tag, MLS_TAG_SIZE, g_plain,     \
						       MLS_BLOCK_SIZE, REST)                       \
			     : name##_decrypt_detached(g_plain, g_sealed, MLS_BLOCK_SIZE, g_tag,   \
						       MLS_TAG_SIZE, REST)) == 0;                  \
	}

VARIANT(aegis128l)
VARIANT(aegis128x2)
VARIANT(aegis128x4)
VARIANT(aegis256)
VARIANT(aegis256x2)
VARIANT(aegis256x4)

DECLARE_GCM_PATH(avx_gen4);

static bool
gcm_on_avx2(bool seal)
{
	gcm_fn *run = seal ? encrypt_avx_gen4 : decrypt_avx_gen4;
	uint8_t tag[MLS_TAG_SIZE];

	run(&g_avx2_aead.key, &g_avx2_aead.context, seal ? g_sealed : g_plain,
	    seal ? g_plain : g_sealed, MLS_BLOCK_SIZE, g_nonce, g_associated, sizeof(g_associated),
	    seal ? g_tag : tag, MLS_TAG_SIZE);
	return seal || memcmp(tag, g_tag, MLS_TAG_SIZE) == 0;
}

#ifdef MLS_BUNDLED_AEGIS
DECLARE_AEGIS_PATH(aegis128x4_avx2);
#define aegis128x4_on_avx2_encrypt_detached aegis128x4_avx2.encrypt
#define aegis128x4_on_avx2_decrypt_detached aegis128x4_avx2.decrypt
VARIANT(aegis128x4_on_avx2)
#endif

static double
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double
time_pass(pass_fn *pass, bool seal)
{
	const double start = now_ns();

	for (unsigned i = 0; i < PASSES; i++) {
		if (!pass(seal)) {
			fprintf(stderr, "mls_ciphers: a block did not open\n");
			exit(1);
		}
	}
	return (now_ns() - start) / PASSES;
}

int
main(void)
{
	const bool avx2 = has_vaes_on_avx2();
	const struct {
		const char *name;
		pass_fn *pass;
	} ciphers[] = {
		{"aes256-gcm", gcm},
		{"aegis", aegis},
		{"AEGIS-128L", aegis128l},
		{"AEGIS-128X2", aegis128x2},
		{"AEGIS-128X4", aegis128x4},
		{"AEGIS-256", aegis256},
		{"AEGIS-256X2", aegis256x2},
		{"AEGIS-256X4", aegis256x4},
		{"GCM, AVX2 path", avx2 ? gcm_on_avx2 : NULL},
#ifdef MLS_BUNDLED_AEGIS
		{"AEGIS-128X4, AVX2 path", avx2 ? aegis128x4_on_avx2 : NULL},
#endif
	};

	mls_aead_init(&g_aead, g_key);
	if (avx2) {
		mls_aead_init(&g_avx2_aead, g_key);
		precompute_avx_gen4(&g_avx2_aead.key);
	}
	for (size_t i = 0; i < MLS_COUNT_OF(ciphers) && ciphers[i].pass; i++) {
		const double seal = time_pass(ciphers[i].pass, true);

		printf("%s\"%s\": {\"seal\": %.1f, \"open\": %.1f}", i == 0 ? "{" : ", ",
		       ciphers[i].name, seal, time_pass(ciphers[i].pass, false));
	}
	puts("}");
	return 0;
}
