/* SPDX-License-Identifier: BSD-3-Clause */

/* The data keys, their log, and the counters that cores lease. */

#include "l3_block/keys/cipher.h"
#include "unit/base/rig.h"

#define LIMIT 150u
#define CORES 3u

static const uint8_t g_uuid[MLS_UUID_SIZE] = {1};
static const uint8_t g_plain[MLS_BLOCK_SIZE] = {42};
static struct mls_store g_store;
static struct mls_keys g_keys;
static struct mls_cipher g_ciphers[CORES];

static int
add_key(uint32_t generation)
{
	struct mls_log *fresh;

	if (mls_keys_log_is_full(&g_keys)) {
		CHECK_OK(mls_store_create(&g_store, MLS_BUCKET_KEYS, 2,
					  mls_keys_log_bytes(LIMIT) + MLS_KEY_RECORD_SIZE, 0,
					  &fresh));
		CHECK_OK(mls_keys_rewrite(&g_keys, &g_rig.disk, fresh));
		mls_log_put(fresh);
	}
	return mls_keys_add(&g_keys, &g_rig.disk, generation,
			    rig_below(2) ? MLS_CIPHER_AEGIS : MLS_CIPHER_AES256_GCM);
}

static void
start(void)
{
	rig_store_init(&g_store, 3, 100);
	memset(&g_keys, 0, sizeof(g_keys));
	memset(g_ciphers, 0, sizeof(g_ciphers));
	CHECK_OK(mls_keys_init(&g_keys, LIMIT, 256));
	CHECK_OK(add_key(0));
	for (unsigned i = 0; i < CORES; i++) {
		mls_cipher_init(&g_ciphers[i], &g_keys, g_uuid);
	}
}

static void
stop(void)
{
	mls_keys_destroy(&g_keys);
	mls_store_destroy(&g_store);
}

static void
drop_key(uint32_t id)
{
	g_keys.table[id].pinned = false;
	g_keys.blocks[id] = 0;
	mls_keys_drop_if_idle(&g_keys, id);
	CHECK(!mls_keys_get(&g_keys, id) && mls_is_zero(g_keys.table[id].bytes, MLS_KEY_SIZE));
}

static void
the_log_and_the_note_bring_back_the_keys_in_use(void)
{
	struct mls_encoder note = {0};
	struct mls_keys loaded = {0};

	start();
	for (uint32_t i = 1; i < 900; i++) {
		drop_key(rig_below(MLS_KEY_IDS(LIMIT)));
		drop_key(rig_below(MLS_KEY_IDS(LIMIT)));
		CHECK_OK(add_key(i));
		g_keys.blocks[g_keys.current] = i;
	}
	drop_key(0);
	mls_keys_encode_note(&g_keys, &note);
	CHECK_OK(mls_keys_init(&loaded, LIMIT, 256));
	CHECK_OK(mls_keys_load(&loaded, &g_store, &g_rig.disk));
	CHECK_EQ(mls_keys_decode_note(&loaded, note.data, note.len - 1), -EBADMSG);
	CHECK_OK(mls_keys_decode_note(&loaded, note.data, note.len));
	mls_keys_drop_idle(&loaded);
	CHECK_EQ(loaded.count, g_keys.count);
	for (uint32_t id = 0; id < MLS_KEY_IDS(LIMIT); id++) {
		CHECK_SAME(loaded.table[id].bytes, g_keys.table[id].bytes, MLS_KEY_SIZE);
		CHECK_EQ(loaded.table[id].generation, g_keys.table[id].generation);
		CHECK_EQ(loaded.blocks[id], g_keys.blocks[id]);
	}
	CHECK(!mls_keys_replay(&loaded, MLS_KEY_IDS(LIMIT), 1));
	while (g_keys.count < MLS_KEY_IDS(LIMIT)) {
		CHECK_OK(add_key(0));
	}
	CHECK_EQ(add_key(0), -ENOSPC);
	mls_encoder_free(&note);
	mls_keys_destroy(&loaded);
	stop();
}

static int
by_value(const void *a, const void *b)
{
	return memcmp(a, b, 16);
}

/* One plaintext throughout, so a key and nonce that come twice give the same ciphertext. */
static void
no_nonce_comes_twice_across_cores_and_reused_ids(void)
{
	static uint8_t starts[4000][16];

	start();
	for (unsigned i = 0; i < MLS_COUNT_OF(starts); i++) {
		struct mls_cipher *cipher = &g_ciphers[rig_below(CORES)];
		uint8_t block[MLS_BLOCK_SIZE];
		struct mls_record record;

		if (rig_below(500) == 0) {
			drop_key(g_keys.current);
			CHECK_OK(add_key(0));
		}
		CHECK(mls_cipher_lease(cipher, 1 + rig_below(64)));
		mls_cipher_encrypt(cipher, (mls_lba){7}, block, g_plain, &record);
		memcpy(starts[i], block, 16);
		CHECK(mls_cipher_decrypt(&g_ciphers[0], (mls_lba){7}, block, block, &record));
		CHECK_SAME(block, g_plain, sizeof(block));
	}
	qsort(starts, MLS_COUNT_OF(starts), 16, by_value);
	for (unsigned i = 1; i < MLS_COUNT_OF(starts); i++) {
		CHECK(by_value(starts[i - 1], starts[i]) != 0);
	}
	stop();
}

static void
a_key_that_is_used_up_leases_no_more(void)
{
	start();
	g_keys.table[0].leased = MLS_COUNTER_LIMIT - 128;
	CHECK(mls_cipher_lease(&g_ciphers[0], 64));
	CHECK(!mls_cipher_lease(&g_ciphers[1], 1));
	CHECK(!mls_cipher_lease(&g_ciphers[1], 1));
	CHECK_OK(add_key(0));
	CHECK(mls_cipher_lease(&g_ciphers[1], 1));
	stop();
}

static void
a_block_is_bound_to_its_volume_and_address_but_not_its_place(void)
{
	uint8_t sealed[MLS_BLOCK_SIZE], out[MLS_BLOCK_SIZE];
	struct mls_record record;

	start();
	CHECK(mls_cipher_lease(&g_ciphers[0], 1));
	mls_cipher_encrypt(&g_ciphers[0], (mls_lba){7}, sealed, g_plain, &record);
	CHECK(!mls_cipher_decrypt(&g_ciphers[0], (mls_lba){8}, out, sealed, &record));
	mls_cipher_init(&g_ciphers[1], &g_keys, (uint8_t[MLS_UUID_SIZE]){2});
	CHECK(!mls_cipher_decrypt(&g_ciphers[1], (mls_lba){7}, out, sealed, &record));
	for (unsigned at = MLS_AT_HBA; at < MLS_RECORD_SIZE; at++) {
		record.bytes[at] ^= 1;
		CHECK_EQ(mls_cipher_decrypt(&g_ciphers[0], (mls_lba){7}, out, sealed, &record),
			 at < MLS_AT_KEY_ID);
		CHECK_EQ(mls_is_zero(out, sizeof(out)), at >= MLS_AT_KEY_ID);
		record.bytes[at] ^= 1;
	}
	stop();
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(the_log_and_the_note_bring_back_the_keys_in_use),
		TEST(no_nonce_comes_twice_across_cores_and_reused_ids),
		TEST(a_key_that_is_used_up_leases_no_more),
		TEST(a_block_is_bound_to_its_volume_and_address_but_not_its_place),
	};

	return rig_run_in_fiber("keys", tests, MLS_COUNT_OF(tests));
}
