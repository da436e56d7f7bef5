/* SPDX-License-Identifier: BSD-3-Clause */

/* How bases of every size are divided, and how they grow. */

#include "unit/base/rig.h"
#include "volume/format/geometry.h"

#include <inttypes.h>

#define SMALLEST (MLS_MIN_BASE_BYTES / MLS_BLOCK_SIZE)
#define LARGEST (MLS_MAX_BASE_BYTES / MLS_BLOCK_SIZE)
#define GIB (1024 * MLS_MIB / MLS_BLOCK_SIZE)

static struct mls_error g_error;

static int
try_plan(struct mls_geometry *geometry, uint64_t blocks, uint32_t spare_percent)
{
	*geometry = (struct mls_geometry){.block_size = 4096, .spare_percent = spare_percent};
	return mls_geometry_plan(geometry, blocks, NULL, &g_error);
}

static struct mls_geometry
plan(uint64_t blocks, uint32_t spare_percent)
{
	struct mls_geometry geometry;

	if (try_plan(&geometry, blocks, spare_percent) != 0 || !mls_geometry_is_valid(&geometry)) {
		rig_fail(__FILE__, __LINE__, "no geometry for %" PRIu64 " blocks", blocks);
	}
	return geometry;
}

/* Every size at first, and then steps of up to a 4096th. */
static uint64_t
next_size(uint64_t blocks)
{
	return blocks == LARGEST ? 0 : mls_min(LARGEST, blocks + 1 + rig_below(blocks / 4096 - 3));
}

static void
every_size_has_a_valid_geometry(void)
{
	for (uint64_t blocks = SMALLEST; blocks != 0; blocks = next_size(blocks)) {
		struct mls_geometry geometry = plan(blocks, 5 + rig_below(46));
		struct mls_index_shape shape = mls_geometry_index_shape(&geometry);
		const struct mls_region *region = &geometry.regions[0];
		uint64_t data = (uint64_t)region->segment_count * region->segment_blocks;

		CHECK(geometry.size * 100 <= data * (100 - geometry.spare_percent));
		CHECK(blocks - region->data_start - data <
		      2 * region->segment_blocks + blocks / 50);
		CHECK(mls_wal_bytes(&shape) / MLS_BLOCK_SIZE <= MLS_MAX_LOG_BLOCKS);
		CHECK(geometry.journal.area_blocks <= UINT32_MAX);
		CHECK(mls_geometry_guarantees_parity(&geometry));
	}
}

static void
hosts_get_85_percent_from_2_gib_up(void)
{
	for (uint64_t blocks = 2 * GIB; blocks != 0; blocks = next_size(blocks)) {
		uint64_t size = plan(blocks, MLS_DEFAULT_SPARE_PERCENT).size;

		if (size * 100 < blocks * 85) {
			rig_fail(__FILE__, __LINE__, "%" PRIu64 " of %" PRIu64 " blocks", size,
				 blocks);
		}
	}
}

static void
a_size_past_the_limits_is_refused_by_name(void)
{
	struct mls_geometry geometry;

	CHECK_EQ(try_plan(&geometry, SMALLEST - 1, 10), -EINVAL);
	CHECK(strstr(g_error.message, "64 MiB"));
	CHECK_EQ(try_plan(&geometry, LARGEST + 1, 10), -EINVAL);
	CHECK(strstr(g_error.message, "1 PiB"));
	geometry = plan(SMALLEST, 10);
	CHECK_EQ(mls_geometry_grow(&geometry, LARGEST + 1, &g_error), -EINVAL);
	CHECK(strstr(g_error.message, "1 PiB"));
}

/* Grows to `blocks` or, if that is too little, to what the refusal asks for. */
static void
grow(struct mls_geometry *geometry, uint64_t blocks)
{
	struct mls_geometry old;
	uint64_t reserved = 0;
	struct mls_index_shape shape;
	struct mls_index_needs needs;

	memcpy(&old, geometry, sizeof(old));
	if (mls_geometry_grow(geometry, blocks, &g_error) != 0) {
		const char *advice = strstr(g_error.message, "at least ");

		CHECK(advice && geometry->size == old.size);
		CHECK_OK(mls_geometry_grow(geometry, strtoull(advice + 9, NULL, 10) * 256,
					   &g_error));
	}
	CHECK(mls_geometry_is_valid(geometry) && geometry->size > old.size);
	CHECK_SAME(geometry->regions, old.regions, old.region_count * sizeof(old.regions[0]));
	for (uint32_t i = 0; i < geometry->region_count; i++) {
		reserved += (uint64_t)geometry->regions[i].chunk_count *
			    geometry->regions[i].chunk_blocks;
	}
	shape = mls_geometry_index_shape(geometry);
	needs = mls_index_needs(&shape, geometry->scale.merkle_fanout, 1);
	CHECK(reserved >= 2 * needs.blocks - needs.unfinished_blocks);
	CHECK(mls_geometry_guarantees_parity(geometry));
}

static void
growth_moves_nothing_and_keeps_the_reserve_large_enough(void)
{
	struct mls_geometry geometry = plan(SMALLEST, 10);

	grow(&geometry, LARGEST);
	for (unsigned round = 0; round < 300; round++) {
		geometry = plan(SMALLEST + rig_below(SMALLEST << rig_below(12)), 5 + rig_below(46));
		while (geometry.region_count < MLS_MAX_REGIONS &&
		       geometry.base_blocks < LARGEST / 8) {
			grow(&geometry,
			     geometry.base_blocks + 1 +
				     rig_below(4 * geometry.base_blocks >> rig_below(16)));
		}
		CHECK(geometry.region_count < MLS_MAX_REGIONS ||
		      mls_geometry_grow(&geometry, LARGEST, &g_error) == -EINVAL);
	}
}

/* The figures are those of release 1.0. */
static void
version_1_is_divided_as_it_was_and_growth_makes_room_for_its_parity(void)
{
	static const uint64_t sizes[][3] = {
		{SMALLEST, 13132, 1334}, {2 * GIB, 447897, 24544}, {20 * GIB, 4482662, 255360}};

	for (unsigned i = 0; i < MLS_COUNT_OF(sizes); i++) {
		struct mls_geometry geometry = {
			.version = 1, .block_size = 4096, .spare_percent = 10};
		const struct mls_region *region = &geometry.regions[0];

		CHECK_OK(mls_geometry_plan(&geometry, sizes[i][0], NULL, &g_error));
		CHECK_EQ(geometry.size, sizes[i][1]);
		CHECK_EQ((uint64_t)region->chunk_count * region->chunk_blocks, sizes[i][2]);
		geometry.version = 2;
		CHECK(mls_geometry_is_valid(&geometry) &&
		      !mls_geometry_guarantees_parity(&geometry));
		grow(&geometry, geometry.base_blocks + 1);
	}
}

#define CHECK_INVALID(field, value)                                                                \
	do {                                                                                       \
		struct mls_geometry changed = sound;                                               \
		changed.field = (value);                                                           \
		CHECK(!mls_geometry_is_valid(&changed));                                           \
	} while (0)

static void
parts_that_overlap_or_stick_out_are_invalid(void)
{
	const struct mls_geometry sound = plan(GIB, 10);
	const struct mls_region *region = &sound.regions[0];

	CHECK_INVALID(block_size, 1024);
	CHECK_INVALID(first_version, 0);
	CHECK_INVALID(first_version, 3);
	CHECK_INVALID(size, 0);
	CHECK_INVALID(size, sound.size + 1);
	CHECK_INVALID(base_blocks, GIB - 1);
	CHECK_INVALID(region_count, 2);
	CHECK_INVALID(region_count, MLS_MAX_REGIONS + 1);
	CHECK_INVALID(scale.merkle_fanout, MLS_MAX_FANOUT + 1);
	CHECK_INVALID(journal.copy[0], MLS_HEADER_B_BLOCK);
	CHECK_INVALID(journal.copy[1], UINT64_MAX);
	CHECK_INVALID(journal.area_blocks, sound.journal.area_blocks + 1);
	CHECK_INVALID(journal.area_blocks, UINT64_C(1) << 63);
	CHECK_INVALID(retired_journal, sound.journal);
	CHECK_INVALID(regions[0].chunk_count, region->chunk_count + 1);
	CHECK_INVALID(regions[0].chunk_blocks, 0);
	CHECK_INVALID(regions[0].data_start, region->data_start - 1);
	CHECK_INVALID(regions[0].segment_count, region->segment_count + 1);
	CHECK_INVALID(regions[0].segment_blocks, 0);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(every_size_has_a_valid_geometry),
		TEST(hosts_get_85_percent_from_2_gib_up),
		TEST(a_size_past_the_limits_is_refused_by_name),
		TEST(growth_moves_nothing_and_keeps_the_reserve_large_enough),
		TEST(version_1_is_divided_as_it_was_and_growth_makes_room_for_its_parity),
		TEST(parts_that_overlap_or_stick_out_are_invalid),
	};

	return rig_run("geometry", tests, MLS_COUNT_OF(tests));
}
