/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/cleaner.h"

#include "l2_index/scan.h"
#include "l3_block/clean/mover.h"
#include "l3_block/space/bvt.h"

/* The fullest segment that is worth cleaning, in sixteenths: under load, and when quiet. */
#define BUSY_LIMIT 5u
#define QUIET_LIMIT 12u
#define BUSY_FREE_SEGMENTS 16u
#define QUIET_FREE_SEGMENTS 64u
#define ROUND_SEGMENTS 8u
#define ENTRIES_PER_PAUSE 8192u
#define PAUSE_FOR_READS_NS (10 * MLS_MS)
#define RETRY_NS (60 * MLS_SECOND)
#define NO_LBA UINT64_MAX

struct victim {
	struct mls_scan scan;
	struct mls_span span;
	/* For each block of the segment, the address that it was last written for. */
	struct mls_candidate candidates[MLS_MAX_SEGMENT_BLOCKS];
	/* Some of its blocks, or of their addresses, could not be read. */
	bool unreadable;
};

static int
take_hints(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct victim *victim = MLS_CONTAINER(scan, struct victim, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		if (mls_record_kind(record) == MLS_PUT) {
			victim->candidates[mls_record_key(record) - victim->span.start].lba.block =
				mls_record_word(record);
		}
	}
	return 0;
}

static void
take_recent_hints(struct victim *victim, const struct mls_memtable *memtable)
{
	for (uint32_t i = 0; memtable && i < memtable->count; i++) {
		const struct mls_record *record = &memtable->entries[i].record;
		uint64_t offset = mls_record_hba(record).block - victim->span.start;

		if (offset < victim->span.blocks && mls_record_is_put(record)) {
			victim->candidates[offset].lba = mls_record_lba(record);
		}
		if (i % ENTRIES_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
}

/* Lists the segment's valid blocks with their likely addresses. Returns how many, or an errno. */
static int
list_candidates(struct mls_cleaner *cleaner, struct victim *victim)
{
	struct mls_memtable *memtables[2] = {cleaner->common->index.frozen,
					     cleaner->common->index.active};
	const struct mls_span span = victim->span;
	int count = 0;
	int rc;

	for (uint32_t i = 0; i < span.blocks; i++) {
		victim->candidates[i] = (struct mls_candidate){{NO_LBA}, {span.start + i}};
	}
	for (unsigned i = 0; i < 2; i++) {
		mls_memtable_get_ref(memtables[i]);
	}
	victim->scan = (struct mls_scan){.family = MLS_FAMILY_REVERSE,
					 .first = span.start,
					 .end = span.start + span.blocks,
					 .visit = take_hints,
					 .repair = true};
	rc = mls_index_scan(&cleaner->common->index, &victim->scan);
	for (unsigned i = 0; i < 2; i++) {
		take_recent_hints(victim, memtables[i]);
		mls_memtable_put(memtables[i]);
	}
	if (victim->scan.met_damage) {
		victim->unreadable = true;
		mls_maintenance_request(cleaner->maintenance,
					(struct mls_work){.kind = MLS_WORK_DUE});
	}
	if (rc == 0) {
		rc = mls_bvt_load(cleaner->space, (mls_hba){span.start});
	}
	for (uint32_t i = 0; i < span.blocks && rc == 0; i++) {
		if (victim->candidates[i].lba.block < cleaner->common->size &&
		    mls_bit_test(mls_space_page(cleaner->space, span.start)->valid,
				 (span.start + i) % MLS_PAGE_BLOCKS)) {
			victim->candidates[count++] = victim->candidates[i];
		}
	}
	return rc != 0 ? rc : count;
}

static bool
is_within(const struct mls_segments *segments, struct mls_span span, uint32_t sixteenths)
{
	return 16 * (uint32_t)segments->table[span.number].busy <= span.blocks * sixteenths;
}

/* The segment to clean now, if any, while so many others are on their way to being free. */
static struct mls_span
choose(struct mls_cleaner *cleaner, uint32_t draining)
{
	const struct mls_segments *segments = &cleaner->space->segments;
	uint32_t number = mls_segment_pick_victim(segments, cleaner->space->open.number);
	uint64_t whole = segments->free_count + draining;
	bool quiet = mls_is_quiet(cleaner->common);
	struct mls_span span;

	if (number == MLS_NO_SEGMENT || segments->table[number].draining ||
	    !cleaner->moves_blocks || mls_is_rebuilding(cleaner->maintenance)) {
		return (struct mls_span){0};
	}
	span = mls_segment_span(segments, number);
	/* At most until half of the free space is in whole segments. */
	if (whole >= (quiet ? QUIET_FREE_SEGMENTS : BUSY_FREE_SEGMENTS) ||
	    (whole + 1) * span.blocks > mls_segments_room(segments) / 2 ||
	    !is_within(segments, span, quiet ? QUIET_LIMIT : BUSY_LIMIT)) {
		return (struct mls_span){0};
	}
	return span;
}

/* Work begun only because of the quiet ends at a host's write, and pauses for a host's reads. */
static int
give_way(struct mls_cleaner *cleaner, uint64_t *read_bytes)
{
	uint64_t before = *read_bytes;

	*read_bytes = mls_grace_tally(&cleaner->common->reads);
	if (*read_bytes != before) {
		mls_fiber_sleep(PAUSE_FOR_READS_NS);
	}
	return mls_is_quiet(cleaner->common) ? 0 : -ECANCELED;
}

static int
move_blocks(struct mls_cleaner *cleaner, struct mls_mover *mover, struct victim *victim)
{
	const bool pays = is_within(&cleaner->space->segments, victim->span, BUSY_LIMIT) &&
			  !mls_is_quiet(cleaner->common);
	uint64_t read_bytes = mls_grace_tally(&cleaner->common->reads);
	int count = list_candidates(cleaner, victim);

	for (int at = 0; at < count;) {
		struct mls_moved moved;
		int taken;

		if ((!pays && give_way(cleaner, &read_bytes) != 0) ||
		    !mls_is_working(cleaner->common)) {
			return -ECANCELED;
		}
		taken = mls_mover_run(mover, victim->candidates + at, count - at, &moved);
		if (taken < 0) {
			return taken;
		}
		cleaner->stats.moved_blocks += moved.progress.done;
		victim->unreadable |= moved.progress.failed > 0;
		at += taken;
	}
	return count < 0 ? count : 0;
}

/* Segments that are emptied together, so that they share one commit. */
struct round {
	struct mls_span spans[ROUND_SEGMENTS];
	uint32_t count;
};

/* Counts those not yet free or opened for writes: the ones with valid blocks, or those without. */
static uint32_t
count_draining(const struct mls_cleaner *cleaner, const struct round *round, bool with_valid)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < round->count; i++) {
		const struct mls_segment *segment =
			&cleaner->space->segments.table[round->spans[i].number];

		count += segment->draining && (segment->valid > 0) == with_valid;
	}
	return count;
}

/* Waits until maintenance has found the blocks left behind, and a commit has let them go. */
static void
await_release(struct mls_cleaner *cleaner, const struct round *round)
{
	mls_maintenance_request(cleaner->maintenance,
				(struct mls_work){.kind = MLS_WORK_FIND_DEAD});
	while (mls_is_finding_dead(cleaner->maintenance) && cleaner->maintenance->failures == 0 &&
	       mls_is_working(cleaner->common)) {
		mls_await_progress(cleaner->common);
	}
	if (count_draining(cleaner, round, true) > 0 && mls_is_quiet(cleaner->common)) {
		mls_maintenance_request(
			cleaner->maintenance,
			(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
	}
	while (count_draining(cleaner, round, false) > 0 && mls_is_working(cleaner->common)) {
		mls_commit_hurry(cleaner->commit);
		mls_await_progress(cleaner->common);
	}
}

/* Returns whether every segment that it took came free. */
static bool
clean_round(struct mls_cleaner *cleaner, struct mls_mover *mover, struct victim *victim)
{
	struct mls_segments *segments = &cleaner->space->segments;
	struct round round = {0};
	uint32_t stuck;
	int rc = 0;

	while (rc == 0 && round.count < ROUND_SEGMENTS &&
	       (victim->span = choose(cleaner, round.count)).number != MLS_NO_SEGMENT) {
		round.spans[round.count++] = victim->span;
		mls_segment_set_draining(segments, victim->span, true);
		rc = move_blocks(cleaner, mover, victim);
	}
	await_release(cleaner, &round);
	stuck = count_draining(cleaner, &round, true);
	for (uint32_t i = 0; i < round.count; i++) {
		cleaner->stats.cleaned_segments +=
			segments->table[round.spans[i].number].valid == 0;
		mls_segment_set_draining(segments, round.spans[i], false);
	}
	if (victim->unreadable || (rc != 0 && rc != -ECANCELED)) {
		cleaner->stats.status = MLS_WORK_WAITING;
	} else if (rc != 0) {
		cleaner->stats.status = MLS_WORK_IDLE;
	}
	return rc == 0 && !victim->unreadable && round.count > 0 && stuck == 0;
}

static void
clean(struct mls_cleaner *cleaner)
{
	struct mls_mover *mover = mls_mover_create(cleaner->order, MLS_MOVE_CLEAN);
	struct victim *victim = calloc(1, sizeof(*victim));

	cleaner->stats.status = mover && victim ? MLS_WORK_RUNNING : MLS_WORK_WAITING;
	while (mover && victim && mls_is_working(cleaner->common) &&
	       clean_round(cleaner, mover, victim)) {
	}
	if (cleaner->stats.status == MLS_WORK_RUNNING) {
		cleaner->stats.status = MLS_WORK_CLEAN;
	}
	free(victim);
	mls_mover_destroy(mover);
}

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

void
mls_cleaner_main(void *arg)
{
	struct mls_cleaner *cleaner = arg;
	/*
	 * A segment with a damaged block never comes free. So after a try, the next is due only
	 * when hosts have written some more, or have fallen quiet, or after a minute.
	 */
	uint64_t due_blocks = 0;
	uint64_t tried_quiet_ns = UINT64_MAX;
	uint64_t retry_ns = MLS_FOREVER;
	uint64_t seen_unmaps = 0;

	while (mls_is_working(cleaner->common)) {
		bool quiet = mls_is_quiet(cleaner->common);
		bool due = quiet ? tried_quiet_ns != cleaner->common->last_change_ns
				 : cleaner->order->stats.host_blocks >= due_blocks;
		struct mls_span span;

		if (mls_fiber_now() >= retry_ns) {
			due = true;
			retry_ns = MLS_FOREVER;
			cleaner->stats.status = MLS_WORK_IDLE;
		}
		span = due ? choose(cleaner, 0) : (struct mls_span){0};
		if (span.number != MLS_NO_SEGMENT) {
			due_blocks = cleaner->order->stats.host_blocks + span.blocks / 2;
			tried_quiet_ns = quiet ? cleaner->common->last_change_ns : UINT64_MAX;
			clean(cleaner);
			retry_ns = cleaner->stats.status == MLS_WORK_WAITING
					   ? mls_fiber_now() + RETRY_NS
					   : MLS_FOREVER;
		} else if (cleaner->unmaps_base && cleaner->space->segments.to_unmap_count > 0 &&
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
