/* SPDX-License-Identifier: BSD-3-Clause */

/* The header and its key slots. */

#include "crypto/agree.h"
#include "unit/base/rig.h"
#include "volume/format/header.h"

#define AT_DIGEST (MLS_BLOCK_SIZE - MLS_DIGEST_SIZE)

static struct mls_header g_header, g_decoded;
static uint8_t g_volume_key[MLS_KEY_SIZE];
static uint8_t g_block[MLS_BLOCK_SIZE];
static struct mls_error g_error;

/* Every slot and every region is in use. The kinds of slot take turns. */
static void
make_header(void)
{
	struct mls_geometry *geometry = &g_header.geometry;

	memset(&g_header, 0, sizeof(g_header));
	g_header.generation = 0x0102030405;
	g_header.write_features = 0x80;
	sim_fill(&g_rig.rng, g_header.uuid, MLS_UUID_SIZE);
	sim_fill(&g_rig.rng, g_volume_key, MLS_KEY_SIZE);
	geometry->block_size = 512;
	geometry->spare_percent = 20;
	CHECK_OK(mls_geometry_plan(geometry, 20000, NULL, NULL));
	while (geometry->region_count < MLS_MAX_REGIONS) {
		CHECK_OK(mls_geometry_grow(geometry, geometry->base_blocks * 3 / 2, NULL));
	}
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		struct mls_key key = sim_key(i);
		struct mls_slot_info *info = &g_header.slots[i].info;

		info->kind = i % 3;
		if (info->kind == MLS_SLOT_PASSPHRASE) {
			info->passes = 4;
			info->memory_mib = MLS_KDF_MAX_MEMORY_MIB;
			sim_fill(&g_rig.rng, info->salt, MLS_KDF_SALT_SIZE);
		}
		mls_slot_name(&g_header.slots[i], &key);
		CHECK_OK(mls_slot_seal(&g_header, i, &key, g_volume_key));
	}
	CHECK_OK(mls_header_encode(&g_header, g_volume_key, g_block));
}

static int
decode(void)
{
	return mls_header_decode(g_block, &g_decoded, &g_error);
}

static void
a_header_comes_back_as_it_was(void)
{
	uint8_t again[MLS_BLOCK_SIZE];
	struct mls_info info;

	make_header();
	CHECK(!memmem(g_block, sizeof(g_block), g_volume_key, 8));
	CHECK_OK(decode());
	CHECK_OK(mls_header_authenticate(g_block, g_volume_key));
	CHECK_SAME(&g_decoded.geometry.scale, &g_header.geometry.scale, sizeof(struct mls_scale));
	CHECK_OK(mls_header_encode(&g_decoded, g_volume_key, again));
	CHECK_SAME(again, g_block, sizeof(again));
	CHECK_OK(mls_header_inspect(g_block, &info, NULL));
	CHECK(info.generation == 0x0102030405 && info.block_size == 512 &&
	      info.spare_percent == 20);
	CHECK_EQ(info.size_bytes, mls_bytes(g_header.geometry.size));
	CHECK(info.slots[15].used && strcmp(info.slots[15].name, "key15") == 0);
}

static void
every_byte_is_authenticated(void)
{
	make_header();
	for (unsigned at = 0; at < MLS_BLOCK_SIZE; at++) {
		g_block[at] ^= 1 << at % 8;
		CHECK_EQ(decode(), at < 8 ? -ENODATA : at < 12 ? -ENOTSUP : -EBADMSG);
		/* Anyone can make the plain digest fit. */
		if (at < AT_DIGEST) {
			mls_digest(g_block + AT_DIGEST, g_block, AT_DIGEST);
			CHECK_EQ(mls_header_authenticate(g_block, g_volume_key), -EBADMSG);
		}
		g_block[at] ^= 1 << at % 8;
		mls_digest(g_block + AT_DIGEST, g_block, AT_DIGEST);
	}
}

static void
an_unknown_version_or_required_flag_is_refused_by_name(void)
{
	make_header();
	mls_store(g_block + 12, 4, 0x400);
	mls_digest(g_block + AT_DIGEST, g_block, AT_DIGEST);
	CHECK(decode() == -ENOTSUP && strstr(g_error.message, "0x400"));
	mls_store(g_block + 8, 4, 77);
	CHECK(decode() == -ENOTSUP && strstr(g_error.message, "version 77"));
}

static void
a_key_opens_its_own_slot_in_its_own_volume(void)
{
	uint8_t opened[MLS_KEY_SIZE];
	struct mls_key key;

	make_header();
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		key = sim_key(i);
		CHECK_EQ(mls_slot_find(&g_header, &key, opened), i);
		CHECK_SAME(opened, g_volume_key, sizeof(opened));
	}
	g_header.uuid[15] ^= 1;
	CHECK_EQ(mls_slot_find(&g_header, &key, opened), -EKEYREJECTED);
	CHECK(mls_is_zero(opened, sizeof(opened)));
	g_header.uuid[15] ^= 1;
	key.bytes[31] ^= 1;
	CHECK_EQ(mls_slot_find(&g_header, &key, NULL), -EKEYREJECTED);
}

static void
sealing_twice_shares_no_key_stream(void)
{
	struct mls_key key = sim_key(0);
	struct mls_slot first;

	make_header();
	first = g_header.slots[0];
	CHECK_OK(mls_slot_seal(&g_header, 0, &key, g_volume_key));
	CHECK(memcmp(first.sealed_key, g_header.slots[0].sealed_key, MLS_KEY_SIZE) != 0);
}

static void
a_slot_takes_a_new_volume_key_without_its_users_key(void)
{
	uint8_t next[MLS_KEY_SIZE], opened[MLS_KEY_SIZE];

	make_header();
	for (unsigned round = 0; round < 3; round++) {
		sim_fill(&g_rig.rng, next, MLS_KEY_SIZE);
		for (unsigned i = MLS_SLOT_PASSPHRASE; i <= MLS_SLOT_RECOVERY; i++) {
			const struct mls_slot before = g_header.slots[i];
			struct mls_key key = sim_key(i);

			CHECK_OK(mls_slot_reseal(&g_header, i, g_volume_key, next));
			CHECK(memcmp(before.salt, g_header.slots[i].salt, MLS_SALT_SIZE) != 0);
			CHECK_EQ(mls_slot_find(&g_header, &key, opened), i);
			CHECK_SAME(opened, next, sizeof(opened));
		}
		memcpy(g_volume_key, next, MLS_KEY_SIZE);
	}
}

static void
nobody_seals_to_a_passphrase_without_the_volume_key(void)
{
	static const uint8_t guess[MLS_KEY_SIZE], small_order[MLS_KEY_SIZE] = {1};
	struct mls_key key = sim_key(1);
	uint8_t shared[MLS_KEY_SIZE];

	make_header();
	CHECK_OK(mls_slot_reseal(&g_header, 1, guess, guess));
	CHECK_EQ(mls_slot_find(&g_header, &key, NULL), -EKEYREJECTED);

	/*
	 * Such a point makes the shared secret known to all. It must not hide later slots either.
	 */
	CHECK_EQ(mls_agree(shared, key.bytes, small_order), -EKEYREJECTED);
	memcpy(g_header.slots[1].salt, small_order, MLS_SALT_SIZE);
	key = sim_key(2);
	CHECK_EQ(mls_slot_find(&g_header, &key, NULL), 2);
}

static void
costs_beyond_the_limits_are_damage(void)
{
	static const struct mls_slot_info bad[] = {
		{.kind = 3},
		{.kind = MLS_SLOT_RECOVERY, .passes = 1},
		{.kind = MLS_SLOT_PASSPHRASE, .passes = 0, .memory_mib = 8},
		{.kind = MLS_SLOT_PASSPHRASE, .passes = 65, .memory_mib = 8},
		{.kind = MLS_SLOT_PASSPHRASE, .passes = 1, .memory_mib = 7},
		{.kind = MLS_SLOT_PASSPHRASE, .passes = 1, .memory_mib = 4097},
		{.kind = MLS_SLOT_PASSPHRASE, .passes = 5, .memory_mib = 4096},
	};
	struct mls_slot_info slots[MLS_KEY_SLOTS];

	make_header();
	CHECK_OK(mls_header_inspect_slots(g_block, slots, NULL));
	CHECK_SAME(&slots[13], &g_header.slots[13].info, sizeof(slots[13]));
	for (size_t i = 0; i < MLS_COUNT_OF(bad); i++) {
		g_header.slots[13].info = bad[i];
		CHECK_OK(mls_header_encode(&g_header, g_volume_key, g_block));
		CHECK_EQ(mls_header_inspect_slots(g_block, slots, &g_error), -EBADMSG);
		CHECK(strstr(g_error.message, "slot 13") != NULL);
	}
}

static void
erasing_leaves_no_slot_even_in_a_damaged_header(void)
{
	struct mls_key key = sim_key(9);

	for (unsigned damaged = 0; damaged < 2; damaged++) {
		make_header();
		g_block[200] ^= damaged;
		mls_header_erase_slots(g_block);
		for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
			CHECK(!memmem(g_block, sizeof(g_block), g_header.slots[i].sealed_key, 8));
		}
		CHECK_EQ(decode(), damaged ? -EBADMSG : 0);
		CHECK(damaged || mls_slot_find(&g_decoded, &key, NULL) == -EKEYREJECTED);
	}
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_header_comes_back_as_it_was),
		TEST(every_byte_is_authenticated),
		TEST(an_unknown_version_or_required_flag_is_refused_by_name),
		TEST(a_key_opens_its_own_slot_in_its_own_volume),
		TEST(sealing_twice_shares_no_key_stream),
		TEST(a_slot_takes_a_new_volume_key_without_its_users_key),
		TEST(nobody_seals_to_a_passphrase_without_the_volume_key),
		TEST(costs_beyond_the_limits_are_damage),
		TEST(erasing_leaves_no_slot_even_in_a_damaged_header),
	};

	return rig_run_in_fiber("header", tests, MLS_COUNT_OF(tests));
}
