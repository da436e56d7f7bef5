/* SPDX-License-Identifier: BSD-3-Clause */

/* Where the copies of the header and the journal lie, on bases of every size and after growth. */

#include "unit/base/rig.h"
#include "volume/format/geometry.h"

/* 64 KiB that are not aligned touch this many blocks. */
#define STRETCH 17u
#define FIRST_MIB (MLS_MIB / MLS_BLOCK_SIZE)
#define LEAST (MLS_MIN_BASE_BYTES / MLS_BLOCK_SIZE)
#define MOST (MLS_MAX_BASE_BYTES / MLS_BLOCK_SIZE)

_Static_assert(MLS_HEADER_B_BLOCK >= FIRST_MIB, "header B outlasts the first MiB");
_Static_assert(MLS_HEADER_A_BLOCK + STRETCH <= MLS_FLOOR_BLOCK &&
		       MLS_FLOOR_BLOCK + MLS_FLOORS + STRETCH <= MLS_HEADER_SPARE_BLOCK &&
		       MLS_HEADER_SPARE_BLOCK + STRETCH <= MLS_HEADER_B_BLOCK,
	       "no 64 KiB touch two of these");

static void
check_places(const struct mls_geometry *geometry)
{
	const struct mls_journal_layout *journal = &geometry->journal;

	CHECK(journal->copy[0] > MLS_HEADER_B_BLOCK);
	CHECK(journal->copy[1] >= journal->copy[0] + STRETCH);
	for (uint32_t i = 0; i < geometry->region_count; i++) {
		CHECK(geometry->regions[i].chunk_start > MLS_HEADER_B_BLOCK);
	}
}

static void
neither_64_kib_nor_the_first_mib_holds_both_copies_of_a_block(void)
{
	unsigned moves = 0;

	for (uint64_t blocks = LEAST; blocks <= MOST; blocks += 1 + rig_below(blocks / 8)) {
		struct mls_geometry geometry = {.block_size = MLS_BLOCK_SIZE,
						.spare_percent = 5 + rig_below(46)};
		uint64_t grown = blocks;

		CHECK_OK(mls_geometry_plan(&geometry, blocks, NULL, NULL));
		check_places(&geometry);
		for (unsigned i = 0; i < 6; i++) {
			const uint64_t before = geometry.journal.copy[0];

			grown += 1 + (rig_below(4 * grown) >> rig_below(10));
			if (mls_geometry_grow(&geometry, grown, NULL) == 0) {
				check_places(&geometry);
				moves += geometry.journal.copy[0] != before;
			}
		}
	}
	CHECK(moves > 100);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(neither_64_kib_nor_the_first_mib_holds_both_copies_of_a_block),
	};

	return rig_run("roots", tests, MLS_COUNT_OF(tests));
}
