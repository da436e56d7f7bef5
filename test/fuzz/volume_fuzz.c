/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The input is a way to open (1), and changes to the metadata of a volume that crashed at work,
 * each a block (2), an offset (2) and a byte. The engine may refuse or fail, but must stay within
 * its memory and its base, and neither abort nor hang.
 */

#include "fuzz/harness.h"
#include "volume/extents.h"

#define MOST_CHANGES 8u
#define PIECE (32 * (uint64_t)MLS_BLOCK_SIZE)

enum {
	READ_ONLY = 1,
	SALVAGE = 2,
	ATOMIC = 4,
	SCRUB = 8
};

static struct sim_volume g_v;
static struct sim_image g_image;
static uint8_t g_buffer[PIECE];

/* The blocks that hold metadata, and how much of each is not padding. */
static struct target {
	uint64_t block;
	uint32_t used;
} g_targets[SIM_TINY_BLOCKS];
static uint32_t g_target_count;

static void
add_targets(void *arg, enum mls_role role, uint64_t first, uint64_t count)
{
	for (uint64_t block = first; role != MLS_ROLE_DATA && block < first + count; block++) {
		const struct sim_page *page = sim_image_get(&g_image, block);
		uint32_t used = page ? MLS_BLOCK_SIZE : 0;

		while (used > 0 && page->bytes[used - 1] == 0) {
			used--;
		}
		if (used > 0) {
			g_targets[g_target_count++] = (struct target){
				block,
				role == MLS_ROLE_HEADER ? 320 : mls_min(used + 8, MLS_BLOCK_SIZE)};
		}
	}
}

static void
sample(struct mls_encoder *input)
{
	sim_volume_init(&g_v, 1, SIM_TINY_BLOCKS, NULL);
	g_v.tuning.memtable_entries = 160;
	FUZZ_REQUIRE(sim_volume_format(&g_v) == 0);
	for (unsigned i = 0; i < 170; i++) {
		uint64_t offset = mls_bytes(sim_below(&g_v.executor.rng, 250));

		FUZZ_REQUIRE((i % 9 ? sim_volume_write(&g_v, offset, g_buffer, mls_bytes(4))
				    : sim_volume_unmap(&g_v, offset, mls_bytes(4))) == 0);
		FUZZ_REQUIRE(i % 13 != 0 || sim_volume_flush(&g_v) == 0);
	}
	g_image = sim_image_clone(&g_v.device.image);
	mls_volume_list_extents(g_v.volume, add_targets, NULL);
	sim_volume_fini(&g_v);
	mls_encode(input, 1, 0);
	mls_encode(input, 5, 0xff << 16);
}

static void
change_metadata(struct mls_decoder *input)
{
	for (unsigned i = 0; i < MOST_CHANGES && input->left >= 5; i++) {
		const struct target *target = &g_targets[mls_decode(input, 2) % g_target_count];
		uint32_t offset = mls_decode(input, 2) % target->used;
		uint8_t block[MLS_BLOCK_SIZE];

		sim_image_read(&g_v.device.image, target->block, block);
		block[offset] ^= mls_decode(input, 1);
		sim_device_poke(&g_v.device, target->block, block);
	}
}

static int
use_volume(unsigned way)
{
	uint64_t end = mls_min(sim_volume_size(&g_v), 8 * PIECE);
	int rc = 0;

	for (uint64_t offset = 0; offset + PIECE <= end; offset += PIECE) {
		rc |= sim_volume_read(&g_v, offset, g_buffer, PIECE);
	}
	if (way & SCRUB) {
		mls_volume_scrub_start(g_v.volume, 0);
		sim_run_for(&g_v.executor, SIM_SECOND);
	}
	rc |= sim_volume_check(&g_v);
	for (uint64_t offset = 0; offset + PIECE <= end; offset += 2 * PIECE) {
		rc |= sim_volume_write(&g_v, offset, g_buffer, PIECE);
	}
	rc |= sim_volume_unmap(&g_v, 0, end / 2);
	return rc | sim_volume_flush(&g_v);
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_decoder input = {.data = data, .left = size};
	unsigned way = mls_decode(&input, 1);
	int rc;

	sim_volume_init(&g_v, 2, SIM_TINY_BLOCKS, &g_image);
	g_v.params.read_only = way & READ_ONLY;
	g_v.params.salvage = (way & READ_ONLY) && (way & SALVAGE);
	g_v.params.sync_mode = way & ATOMIC ? MLS_SYNC_ATOMIC : MLS_SYNC_ORDERED;
	change_metadata(&input);
	rc = sim_volume_open(&g_v);
	FUZZ_REQUIRE(rc == 0 || g_v.error.message[0] != '\0');
	rc = rc != 0 ? rc : use_volume(way);
	sim_volume_fini(&g_v);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
