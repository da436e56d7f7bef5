/* SPDX-License-Identifier: BSD-3-Clause */

/* The list of damaged ranges against a model: a flag for each block. */

#include "l3_block/common/damage.h"
#include "unit/base/rig.h"

#define MOST_BLOCKS (16 * MLS_DAMAGE_MOST)

static struct mls_damage g_damage;
static bool g_bad[MOST_BLOCKS];

static void
change(uint32_t blocks, uint32_t longest)
{
	uint64_t first = rig_below(blocks);
	uint64_t end = mls_min(blocks, first + 1 + rig_below(longest));
	bool adding = rig_below(2);

	(adding ? mls_damage_add : mls_damage_heal)(&g_damage, first, end);
	memset(&g_bad[first], adding, end - first);
	CHECK(g_damage.count <= MLS_DAMAGE_MOST);
}

static void
check_ranges_lie_apart(void)
{
	for (size_t i = 0; i < g_damage.count; i++) {
		CHECK(g_damage.ranges[i].first < g_damage.ranges[i].end);
		CHECK(i == 0 || g_damage.ranges[i - 1].end < g_damage.ranges[i].first);
	}
}

static void
a_short_list_is_exact(void)
{
	for (unsigned i = 0; i < 3000; i++) {
		change(200, i % 10 ? 4 : 60);
		for (uint32_t block = 0; block <= 200; block++) {
			CHECK_EQ(mls_damage_has(&g_damage, block), g_bad[block]);
		}
		check_ranges_lie_apart();
	}
	mls_damage_clear(&g_damage);
}

static void
a_full_list_leaves_ranges_out_and_names_no_sound_block(void)
{
	for (uint64_t block = 0; block < MOST_BLOCKS; block += 16) {
		mls_damage_add(&g_damage, block, block + 8);
		memset(&g_bad[block], true, 8);
	}
	for (unsigned i = 0; i < 500; i++) {
		change(MOST_BLOCKS, 3);
	}
	CHECK(g_damage.count > MLS_DAMAGE_MOST - 10 && g_damage.omitted > 0);
	check_ranges_lie_apart();
	for (uint32_t block = 0; block < MOST_BLOCKS; block++) {
		CHECK(g_bad[block] || !mls_damage_has(&g_damage, block));
	}
	mls_damage_heal(&g_damage, 0, MOST_BLOCKS);
	CHECK_EQ(g_damage.count, 0);
	mls_damage_clear(&g_damage);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_short_list_is_exact),
		TEST(a_full_list_leaves_ranges_out_and_names_no_sound_block),
	};

	return rig_run("damage", tests, MLS_COUNT_OF(tests));
}
