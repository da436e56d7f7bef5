/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/cleaner.h"

#include "l3_block/clean/session.h"

#define RETRY_NS (60 * MLS_SECOND)
#define SEGMENTS_PER_PAUSE 65536u

void
mls_cleaner_unmap_base(struct mls_cleaner *cleaner)
{
	const struct mls_segments *segments = &cleaner->space->segments;

	for (uint32_t number = 1; cleaner->unmaps_base && number <= segments->count &&
				  segments->to_unmap_count > 0 && mls_is_writable(cleaner->common);
	     number++) {
		struct mls_span span;

		if (!segments->table[number].to_unmap) {
			continue;
		}
		span = mls_segment_span(segments, number);
		if (mls_space_unmap_segment(cleaner->space, cleaner->common->disk, span) != 0) {
			mls_warn(cleaner->common, "the base failed an unmap at block %" PRIu64,
				 span.start);
		}
		mls_signal_progress(cleaner->common);
	}
}

/* What could not be read may read by now. */
static void
forget_stuck_segments(struct mls_segments *segments)
{
	for (uint32_t number = 1; number <= segments->count; number++) {
		if (segments->table[number].stuck) {
			mls_segment_set_stuck(segments, number, false);
		}
		if (number % SEGMENTS_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
}

static bool
has_work(const struct mls_cleaner *cleaner, bool due)
{
	const struct mls_supply *supply = &cleaner->order->supply;

	if (mls_supply_is_short(supply)) {
		return due || supply->flowing;
	}
	return due && mls_cleaner_choose_to_tidy(cleaner).number != MLS_NO_SEGMENT;
}

void
mls_cleaner_main(void *arg)
{
	struct mls_cleaner *cleaner = arg;
	struct mls_segments *segments = &cleaner->space->segments;
	const struct mls_supply *supply = &cleaner->order->supply;
	/*
	 * A try may fail, or find nothing to do. So the next is due only when hosts have written
	 * some more, or have fallen quiet, or after a minute.
	 */
	uint64_t due_blocks = 0;
	uint64_t tried_quiet_ns = UINT64_MAX;
	uint64_t retry_ns = MLS_FOREVER;
	uint64_t seen_unmaps = 0;

	while (mls_is_working(cleaner->common)) {
		bool quiet = mls_is_quiet(cleaner->common);
		bool due = quiet ? tried_quiet_ns != cleaner->common->last_change_ns
				 : cleaner->order->stats.host_blocks >= due_blocks;

		if (!mls_supply_is_wanted(supply)) {
			mls_space_park_head(cleaner->space, MLS_HEAD_WARM);
			mls_space_park_head(cleaner->space, MLS_HEAD_COLD);
		}
		if (mls_fiber_now() >= retry_ns) {
			retry_ns = MLS_FOREVER;
			tried_quiet_ns = UINT64_MAX;
			due_blocks = 0;
			cleaner->stats.status = MLS_WORK_IDLE;
			forget_stuck_segments(segments);
		} else if (has_work(cleaner, due)) {
			tried_quiet_ns = quiet ? cleaner->common->last_change_ns : UINT64_MAX;
			mls_cleaner_run_session(cleaner);
			due_blocks =
				cleaner->order->stats.host_blocks + mls_segments_size(segments) / 2;
			retry_ns = cleaner->stats.status == MLS_WORK_WAITING
					   ? mls_fiber_now() + RETRY_NS
					   : retry_ns;
		} else if (cleaner->unmaps_base && segments->to_unmap_count > 0 &&
			   (quiet || seen_unmaps != cleaner->order->stats.unmaps)) {
			/* Under a load of plain writes a free segment is soon filled again. */
			seen_unmaps = cleaner->order->stats.unmaps;
			mls_cleaner_unmap_base(cleaner);
		} else {
			mls_event_wait_until(&cleaner->common->progress,
					     quiet ? retry_ns : mls_quiet_from_ns(cleaner->common));
		}
	}
}
