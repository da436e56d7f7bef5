/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Ciphertext lies where the base can change it, which is safe only while ISA-L treats it as aead.h
 * says. This watches every access to it, in each of ISA-L's code paths that the processor can run.
 */

#include "crypto/aead.h"
#include "support/cipher_paths.h"
#include "support/watch.h"
#include "unit/base/rig.h"

#define LANE 16u

#define PATH(name) precompute_##name, encrypt_##name, decrypt_##name

DECLARE_GCM_PATH(sse);
DECLARE_GCM_PATH(avx_gen2);
DECLARE_GCM_PATH(avx_gen4);
DECLARE_GCM_PATH(vaes_avx512);

struct path {
	gcm_precompute_fn *precompute;
	gcm_fn *encrypt;
	gcm_fn *decrypt;
	bool runs;
};

static _Alignas(MLS_BLOCK_SIZE) uint8_t g_exposed[MLS_BLOCK_SIZE];
static uint8_t g_plain[MLS_BLOCK_SIZE], g_sealed[MLS_BLOCK_SIZE], g_tag[MLS_TAG_SIZE];
static uint8_t g_nonce[MLS_NONCE_SIZE], g_associated[24];
static struct mls_aead g_aead;
static struct seen {
	unsigned loads, stores, right_lanes, wrong_lanes;
} g_seen;

/* Takes away whatever was stored, which must be final ciphertext. */
static void
after_sealing_access(void *arg, size_t offset, bool store)
{
	g_seen.loads += !store;
	for (size_t at = 0; at < MLS_BLOCK_SIZE; at += LANE) {
		if (memcmp(g_exposed + at, g_sealed + at, LANE) == 0) {
			g_seen.right_lanes++;
		} else {
			g_seen.wrong_lanes += !mls_is_zero(g_exposed + at, LANE);
		}
	}
	memset(g_exposed, 0, MLS_BLOCK_SIZE);
}

/* Destroys all that has been loaded. */
static void
after_opening_access(void *arg, size_t offset, bool store)
{
	g_seen.loads += !store;
	g_seen.stores += store;
	memset(g_exposed, 0, offset + LANE);
}

static void
run_watched(gcm_fn *gcm, uint8_t *out, const uint8_t *in, size_t len, sim_watch_fn after)
{
	uint8_t tag[MLS_TAG_SIZE];

	g_seen = (struct seen){0};
	sim_watch(g_exposed, MLS_BLOCK_SIZE, after, NULL);
	gcm(&g_aead.key, &g_aead.context, out, in, len, g_nonce, g_associated, sizeof(g_associated),
	    tag, MLS_TAG_SIZE);
	sim_watch_end();
	CHECK_SAME(tag, g_tag, MLS_TAG_SIZE);
}

static void
check_path(const struct path *path)
{
	const size_t len = MLS_BLOCK_SIZE;
	const struct mls_aead_binding binding = {g_nonce, g_associated, sizeof(g_associated)};
	uint8_t key[MLS_KEY_SIZE], opened[MLS_BLOCK_SIZE];

	sim_fill(&g_rig.rng, key, sizeof(key));
	sim_fill(&g_rig.rng, g_plain, sizeof(g_plain));
	mls_aead_init(&g_aead, key);
	mls_aead_seal(&g_aead, &binding, g_sealed, g_plain, len, g_tag);
	path->precompute(&g_aead.key);

	memset(g_exposed, 0, MLS_BLOCK_SIZE);
	run_watched(path->encrypt, g_exposed, g_plain, len, after_sealing_access);
	CHECK_EQ(g_seen.loads, 0);
	CHECK_EQ(g_seen.wrong_lanes, 0);
	CHECK_EQ(g_seen.right_lanes, len / LANE);

	memcpy(g_exposed, g_sealed, MLS_BLOCK_SIZE);
	run_watched(path->decrypt, opened, g_exposed, len, after_opening_access);
	CHECK_EQ(g_seen.stores, 0);
	CHECK(g_seen.loads >= len / 64);
	CHECK_SAME(opened, g_plain, len);
}

static void
the_cipher_loads_ciphertext_once_and_stores_nothing_else(void)
{
	const struct path paths[] = {
		{PATH(sse), true},
		{PATH(avx_gen2), __builtin_cpu_supports("avx")},
		{PATH(avx_gen4), __builtin_cpu_supports("avx2")},
		{PATH(vaes_avx512), __builtin_cpu_supports("avx512vl") &&
					    __builtin_cpu_supports("avx512vbmi2") &&
					    __builtin_cpu_supports("vpclmulqdq")},
	};

	for (size_t i = 0; i < MLS_COUNT_OF(paths) && paths[i].runs; i++) {
		check_path(&paths[i]);
	}
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(the_cipher_loads_ciphertext_once_and_stores_nothing_else),
	};

	return rig_run("exposed", tests, MLS_COUNT_OF(tests));
}
