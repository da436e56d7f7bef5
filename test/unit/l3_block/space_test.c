/* SPDX-License-Identifier: BSD-3-Clause */

/* Free space against a model: for each block, the reasons why it may not be written. */

#include "l3_block/space/bvt.h"
#include "unit/base/rig.h"

/* The regions lie around the border between two pages of the validity table. */
#define FIRST (MLS_PAGE_BLOCKS - 512)
#define SPAN 2048u

enum reason {
	OUTSIDE = 1,
	VALID = 2,
	PLACED = 4,
	IN_DURABLE_CUT = 8,
	IN_PENDING_CUT = 16,
};

static struct mls_space g_space;
static uint8_t g_reasons[SPAN];

static void
add_region(uint32_t offset, uint32_t segment_blocks, uint32_t count)
{
	CHECK_OK(mls_space_add_region(&g_space, FIRST + offset, segment_blocks, count));
	memset(&g_reasons[offset], 0, segment_blocks * count);
}

static void
start(void)
{
	memset(&g_space, 0, sizeof(g_space));
	memset(g_reasons, OUTSIDE, sizeof(g_reasons));
	add_region(0, 64, 12);
}

static unsigned
count(uint32_t first, uint32_t blocks, unsigned reasons)
{
	unsigned found = 0;

	for (uint32_t i = first; i < first + blocks; i++) {
		found += (g_reasons[i] & reasons) != 0;
	}
	return found;
}

static void
check_counts(void)
{
	const struct mls_segments *segments = &g_space.segments;
	uint32_t victim = mls_segment_pick_victim(segments, MLS_NO_SEGMENT);
	unsigned free_segments = 0;
	unsigned free_blocks = 0;
	unsigned best = 0;
	unsigned chosen = 0;

	for (uint32_t number = 1; number <= segments->count; number++) {
		struct mls_span span = mls_segment_span(segments, number);
		unsigned busy = count(span.start - FIRST, span.blocks, UINT8_MAX);
		unsigned class =
			busy % span.blocks ? 1 + (span.blocks - busy) * 64 / span.blocks : 0;

		class = segments->table[number].heads > 0 ? mls_min(class, 1) : class;
		free_blocks += busy == 0 ? span.blocks : 0;
		CHECK_EQ(segments->table[number].busy, busy);
		CHECK_EQ(segments->table[number].valid,
			 count(span.start - FIRST, span.blocks, VALID));
		free_segments += busy == 0;
		best = mls_max(best, class);
		chosen = number == victim ? class : chosen;
	}
	CHECK_EQ(chosen, best);
	CHECK_EQ(segments->free_count, free_segments);
	CHECK_EQ(segments->free_blocks, free_blocks);
	CHECK_EQ(segments->valid_blocks, count(0, SPAN, VALID));
	CHECK_EQ(mls_segments_room(segments), SPAN - count(0, SPAN, UINT8_MAX));
	CHECK_EQ(g_space.placed_blocks, count(0, SPAN, PLACED));
}

/* Returns the first block that was given, or 0 if there is no room. */
static uint64_t
place(uint32_t wanted)
{
	const enum mls_head head = wanted % MLS_HEADS;
	struct mls_record records[64] = {0};
	int placed;

	while ((placed = mls_space_place(&g_space, head, records, wanted)) == -EAGAIN) {
		CHECK_OK(mls_bvt_load(&g_space, mls_space_next(&g_space, head)));
	}
	CHECK(placed == -ENOSPC || (placed > 0 && placed <= (int)wanted));
	CHECK_EQ(placed == -ENOSPC, count(0, SPAN, UINT8_MAX) == SPAN);
	for (int i = 0; i < placed; i++) {
		uint64_t at = mls_record_hba(&records[i]).block - FIRST;

		CHECK(at < SPAN && g_reasons[at] == 0);
		g_reasons[at] = PLACED;
	}
	return mls_record_hba(&records[0]).block;
}

/* Ends the writes to some blocks, a few of them in failure; or frees them. */
static void
change(uint32_t first, uint32_t end, bool freeing)
{
	static struct mls_record written[SPAN];
	uint32_t confirmed = 0;

	for (uint32_t i = first; i < mls_min(end, SPAN); i++) {
		mls_hba hba = {FIRST + i};

		if (freeing && (g_reasons[i] & VALID)) {
			CHECK_OK(mls_space_set(&g_space, hba, false));
			CHECK_EQ(mls_space_set(&g_space, hba, false), -EALREADY);
			g_reasons[i] &= ~VALID;
		} else if (!freeing && g_reasons[i] == PLACED && rig_below(20) == 0) {
			mls_space_unplace(&g_space, hba);
			g_reasons[i] = 0;
		} else if (!freeing && g_reasons[i] == PLACED) {
			mls_record_set_hba(&written[confirmed++], hba);
			g_reasons[i] = VALID;
		}
	}
	CHECK_OK(mls_space_confirm(&g_space, written, confirmed));
}

static void
advance_commit(bool pending)
{
	(pending ? mls_space_durable : mls_space_cut)(&g_space);
	for (uint32_t i = 0; i < SPAN; i++) {
		if (pending) {
			g_reasons[i] = (g_reasons[i] & ~(IN_DURABLE_CUT | IN_PENDING_CUT)) |
				       (g_reasons[i] & IN_PENDING_CUT ? IN_DURABLE_CUT : 0);
		} else if (g_reasons[i] & VALID) {
			g_reasons[i] |= IN_PENDING_CUT;
		}
	}
}

static void
a_block_is_given_out_only_when_no_commit_needs_it(void)
{
	bool pending = false;

	start();
	for (unsigned i = 0; i < 6000; i++) {
		uint32_t first = rig_below(SPAN);

		if (i == 2000) {
			add_region(1024, 256, 3);
		}
		place(1 + rig_below(64));
		change(first, first + rig_below(i / 500 % 2 ? 400 : 30), true);
		change(rig_below(SPAN), SPAN, false);
		if (rig_below(4) == 0) {
			change(0, SPAN, false);
		}
		if (rig_below(5) == 0) {
			advance_commit(pending);
			pending = !pending;
		}
		check_counts();
	}
	CHECK(g_space.gap_segments > 0);
	mls_space_destroy(&g_space);
}

static void
whole_segments_are_filled_before_gaps(void)
{
	start();
	for (uint32_t i = 0; i < 12; i++) {
		CHECK_EQ(place(64), FIRST + 64 * i);
	}
	for (uint32_t i = 0; i < 12 * 64; i++) {
		if (i == 5 || (i >= 130 && i < 140) || i / 64 == 7) {
			mls_space_unplace(&g_space, (mls_hba){FIRST + i});
			g_reasons[i] = 0;
		}
	}
	CHECK_EQ(place(64), FIRST + 7 * 64);
	/* The emptiest would be next, but the cleaner is at work on it. */
	mls_segment_set_draining(&g_space.segments, mls_segment_span(&g_space.segments, 3), true);
	CHECK_EQ(place(64), FIRST + 5);
	CHECK_EQ(place(64), FIRST + 130);
	CHECK_EQ(place(64), 0);
	mls_space_destroy(&g_space);
}

static void
only_the_data_area_has_segments(void)
{
	const struct mls_segments *segments = &g_space.segments;

	start();
	add_region(1024, 256, 3);
	for (uint32_t i = 0; i < SPAN; i++) {
		struct mls_span span = mls_segment_of(segments, (mls_hba){FIRST + i});

		CHECK_EQ(span.number == MLS_NO_SEGMENT, g_reasons[i] == OUTSIDE);
		CHECK(span.number == MLS_NO_SEGMENT ||
		      FIRST + i - mls_segment_span(segments, span.number).start < span.blocks);
	}
	CHECK_EQ(mls_segment_of(segments, (mls_hba){FIRST - 1}).number, MLS_NO_SEGMENT);
	CHECK_EQ(mls_segment_from(segments, FIRST + 800).start, FIRST + 1024);
	CHECK_EQ(mls_segment_from(segments, FIRST + SPAN).number, MLS_NO_SEGMENT);
	mls_space_destroy(&g_space);
}

static void
a_page_is_evicted_only_once_the_tables_have_it(void)
{
	const mls_hba changed = {MLS_PAGE_BLOCKS + 70};
	struct mls_run run = {0};

	memset(&g_space, 0, sizeof(g_space));
	CHECK_OK(mls_space_add_region(&g_space, MLS_PAGE_BLOCKS, 4096, 300 * 32));
	for (uint64_t page = 1; page <= 300; page++) {
		CHECK_OK(mls_bvt_load(&g_space, (mls_hba){page * MLS_PAGE_BLOCKS}));
	}
	g_space.replaying = true;
	CHECK_OK(mls_space_set(&g_space, changed, true));
	mls_bvt_evict(&g_space);
	CHECK(g_space.loaded_pages < 300 && mls_space_page(&g_space, changed.block));

	/* The block's word, and its segment's count. */
	CHECK_OK(mls_bvt_take_changes(&g_space, &run));
	CHECK(run.count == 2 && mls_run_key(&run, 0) == changed.block / 64);
	CHECK_EQ(mls_record_word(run.records), mls_bit(changed.block));
	CHECK_EQ(mls_record_word(run.records + MLS_WORD_RECORD_SIZE), 1);
	mls_run_free(&run);
	CHECK_OK(mls_bvt_load(&g_space, (mls_hba){2 * (uint64_t)MLS_PAGE_BLOCKS}));
	mls_bvt_evict(&g_space);
	CHECK(!mls_space_page(&g_space, changed.block));
	mls_space_destroy(&g_space);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_block_is_given_out_only_when_no_commit_needs_it),
		TEST(whole_segments_are_filled_before_gaps),
		TEST(only_the_data_area_has_segments),
		TEST(a_page_is_evicted_only_once_the_tables_have_it),
	};

	return rig_run_in_fiber("space", tests, MLS_COUNT_OF(tests));
}
