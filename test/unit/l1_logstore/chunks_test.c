/* SPDX-License-Identifier: BSD-3-Clause */

/* The chunk allocator against a model: a flag for each block. */

#include "unit/base/rig.h"

#define END 1200u
#define HOLDERS 24u

static struct mls_chunks g_chunks;
static bool g_free[END];

/* Two regions that touch, and one that lies apart, each with chunks of another size. */
static void
start(void)
{
	static const uint32_t regions[][3] = {{10, 1, 128}, {138, 4, 65}, {500, 16, 40}};

	for (unsigned i = 0; i < MLS_COUNT_OF(regions); i++) {
		CHECK_OK(mls_chunks_add_region(&g_chunks, regions[i][0], regions[i][1],
					       regions[i][2]));
		memset(&g_free[regions[i][0]], true, regions[i][1] * regions[i][2]);
	}
}

static void
mark(uint64_t first, uint64_t end, bool now_free)
{
	for (uint64_t block = first; block < end; block++) {
		CHECK(block < END && g_free[block] != now_free);
		g_free[block] = now_free;
	}
}

/* Takes chunks for a log, or for the parity of `other`. */
static void
take(struct mls_extents *holder, const struct mls_extents *other)
{
	uint64_t wanted = rig_below(10) == 0 ? g_chunks.free_blocks + rig_below(2) : rig_below(150);
	const uint64_t free_blocks = g_chunks.free_blocks;
	int rc = mls_chunks_take_apart(&g_chunks, wanted, other, holder);
	uint64_t taken = 0;

	CHECK(rc == (wanted > free_blocks ? -ENOSPC : 0) || (other && rc == -ENOSPC));
	for (uint32_t i = 0; i < holder->count; i++) {
		const struct mls_extent *extent = &holder->list[i];

		CHECK_EQ(extent->position, taken);
		CHECK(mls_chunks_are_taken(&g_chunks, extent));
		mark(extent->start, extent->start + extent->blocks, false);
		taken += extent->blocks;
		for (uint32_t j = 0; other && j < other->count; j++) {
			CHECK(extent->start >= other->list[j].start + other->list[j].blocks + 16 ||
			      extent->start + extent->blocks + 16 <= other->list[j].start);
		}
	}
	CHECK_EQ(holder->blocks, taken);
	CHECK(rc != 0 || (taken >= wanted && taken < wanted + 16));
}

static void
give(struct mls_extent *extent, uint64_t keep)
{
	uint64_t end = extent->start + extent->blocks;

	mls_chunks_give(&g_chunks, extent, keep);
	CHECK(extent->blocks >= keep && extent->blocks < keep + 16);
	mark(extent->start + extent->blocks, end, true);
}

static void
release(struct mls_extents *holder)
{
	for (uint32_t i = 0; i < holder->count; i++) {
		give(&holder->list[i], 1 + rig_below(holder->list[i].blocks));
		give(&holder->list[i], 0);
	}
	free(holder->list);
	*holder = (struct mls_extents){0};
}

static void
no_block_is_given_twice_and_none_is_lost(void)
{
	struct mls_extents holders[HOLDERS] = {0};

	start();
	for (unsigned i = 0; i < 5000; i++) {
		struct mls_extents *holder = &holders[rig_below(HOLDERS)];
		uint64_t free_blocks = 0;

		if (holder->list) {
			release(holder);
		} else {
			take(holder, holder > holders && rig_below(2) ? holder - 1 : NULL);
		}
		for (unsigned block = 0; block < END; block++) {
			free_blocks += g_free[block];
		}
		CHECK_EQ(g_chunks.free_blocks, free_blocks);
	}
	for (unsigned i = 0; i < HOLDERS; i++) {
		release(&holders[i]);
	}
	CHECK_EQ(g_chunks.free_blocks, g_chunks.total_blocks);
	mls_chunks_destroy(&g_chunks);
}

static void
only_whole_free_chunks_of_one_region_can_be_claimed(void)
{
	static const uint64_t refused[][2] = {
		{9, 1},	  {10, 0},   {137, 5},	 {139, 4},   {138, 6},	       {398, 4},
		{142, 8}, {146, 12}, {1140, 16}, {1124, 32}, {UINT64_MAX, 11}, {500, -UINT64_C(16)},
	};

	start();
	CHECK(mls_chunks_claim(&g_chunks, &(struct mls_extent){.start = 146, .blocks = 8}));
	for (unsigned i = 0; i < MLS_COUNT_OF(refused); i++) {
		struct mls_extent extent = {.start = refused[i][0], .blocks = refused[i][1]};

		CHECK(!mls_chunks_claim(&g_chunks, &extent));
		CHECK(!mls_chunks_are_taken(&g_chunks, &extent));
	}
	CHECK_EQ(g_chunks.free_blocks, g_chunks.total_blocks - 8);
	mls_chunks_destroy(&g_chunks);
}

static void
a_refused_place_is_avoided_until_nothing_else_is_left(void)
{
	struct mls_extents around, rest;

	CHECK_OK(mls_chunks_add_region(&g_chunks, 0, 2, 100));
	mls_chunks_avoid(&g_chunks, &(struct mls_extent){.start = 51, .blocks = 1});
	CHECK_OK(mls_chunks_take(&g_chunks, 160, &around));
	CHECK(around.count == 2 && around.list[0].blocks == 34 && around.list[1].start == 70);
	CHECK_OK(mls_chunks_take(&g_chunks, 40, &rest));
	CHECK_EQ(g_chunks.free_blocks, 0);
	mls_chunks_release(&g_chunks, &around);
	mls_chunks_release(&g_chunks, &rest);
	CHECK_EQ(g_chunks.free_blocks, 200);
	mls_chunks_destroy(&g_chunks);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(no_block_is_given_twice_and_none_is_lost),
		TEST(a_refused_place_is_avoided_until_nothing_else_is_left),
		TEST(only_whole_free_chunks_of_one_region_can_be_claimed),
	};

	return rig_run("chunks", tests, MLS_COUNT_OF(tests));
}
