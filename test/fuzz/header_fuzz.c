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
	FUZZ_REQUIRE(mls_header_encode(&header, g_key, block) == 0);
	mls_encode_bytes(input, block, 352);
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
	shape = mls_geometry_index_shape(&header.geometry);
	FUZZ_REQUIRE(mls_index_needs(&shape, header.geometry.scale.merkle_fanout, 1).blocks > 0);
	mls_geometry_grow(&header.geometry, 2 * header.geometry.base_blocks, &error);
	return 0;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
