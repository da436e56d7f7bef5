/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is the start of a header. One that decodes must survive encoding, and growth. */

#include "fuzz/harness.h"
#include "volume/format/header.h"

static const uint8_t g_key[MLS_KEY_SIZE];

static void
sample(struct mls_encoder *input)
{
	struct mls_header header = {.geometry = {.block_size = 512, .spare_percent = 10}};
	uint8_t block[MLS_BLOCK_SIZE];

	FUZZ_REQUIRE(mls_geometry_plan(&header.geometry, 20000, NULL, NULL) == 0);
	FUZZ_REQUIRE(mls_geometry_grow(&header.geometry, 900000, NULL) == 0);
	header.slots[0].salt[0] = 9;
	header.slots[0].info = (struct mls_slot_info){MLS_SLOT_PASSPHRASE, 4, 256, {1}};
	FUZZ_REQUIRE(mls_header_encode(&header, g_key, block) == 0);
	mls_encode_bytes(input, block, 3752);
}

/* Whatever is passed on to Argon2id is affordable. The fuzzers' cipher lets any key open a slot. */
static void
check_slots(const uint8_t *block)
{
	struct mls_slot_info slots[MLS_KEY_SLOTS];
	int found;

	FUZZ_REQUIRE(mls_header_inspect_slots(block, slots, NULL) == 0);
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		FUZZ_REQUIRE(slots[i].memory_mib <= MLS_KDF_MAX_MEMORY_MIB &&
			     (uint64_t)slots[i].memory_mib * slots[i].passes <=
				     MLS_KDF_MAX_WORK_MIB);
	}
	found = mls_header_find_slot(block, &(struct mls_key){.bytes = {7}});
	FUZZ_REQUIRE(found == -EKEYREJECTED || (found >= 0 && found < (int)MLS_KEY_SLOTS));
}

static int
run(const uint8_t *data, size_t size)
{
	uint8_t block[MLS_BLOCK_SIZE] = {0};
	struct mls_header header, again;
	struct mls_index_shape shape;
	struct mls_error error;
	struct mls_info info;

	memcpy(block, data, mls_min(size, sizeof(block)));
	if (mls_header_inspect(block, &info, &error) != 0) {
		return -1;
	}
	FUZZ_REQUIRE(info.size_bytes > 0 && info.size_bytes < info.base_bytes);
	FUZZ_REQUIRE(mls_header_decode(block, &header, NULL) == 0);
	FUZZ_REQUIRE(mls_header_encode(&header, g_key, block) == 0);
	FUZZ_REQUIRE(mls_header_decode(block, &again, NULL) == 0);
	FUZZ_REQUIRE(memcmp((uint8_t *)&header, (uint8_t *)&again, sizeof(header)) == 0);
	check_slots(block);
	shape = mls_geometry_index_shape(&header.geometry);
	FUZZ_REQUIRE(mls_index_needs(&shape, header.geometry.scale.merkle_fanout, 1).blocks > 0);
	mls_geometry_grow(&header.geometry, 2 * header.geometry.base_blocks, &error);
	return 0;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
