/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The greedy cleaner. Writes never depend on it, since they can go into gaps. It makes whole free
 * segments where that pays: when the volume is quiet, or when a segment is so nearly empty that
 * moving its blocks takes fewer requests than writing around them.
 */

#include "l2_index/scan.h"
#include "l3_block/space/bvt.h"
#include "l3_block/commit/commit.h"
#include "l3_block/clean/mover.h"
#include "l3_block/services.h"

/* The fullest segment that is worth cleaning, in sixteenths: under load, and when quiet. */
#define BUSY_LIMIT 5u
#define QUIET_LIMIT 12u
#define BUSY_FREE_SEGMENTS 16u
#define QUIET_FREE_SEGMENTS 64u
#define ROUND_SEGMENTS 8u
#define ENTRIES_PER_PAUSE 8192u
#define PAUSE_FOR_READS_NS (10 * MLS_MS)
#define NO_LBA UINT64_MAX

struct victim {
	struct mls_scan scan;
	struct mls_span span;
	/* For each block of the segment, the address that it was last written for. */
	struct mls_candidate candidates[MLS_MAX_SEGMENT_BLOCKS];
	bool poisoned;
};

static int
take_hints(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct victim *victim = MLS_CONTAINER(scan, struct victim, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		if (mls_record_kind(record) == MLS_PUT) {
			victim->candidates[mls_record_key(record) - victim->span.start].lba.block =
				mls_record_word(record);
		} else {
			victim->poisoned = true;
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
list_candidates(struct mls_blocks *blocks, struct victim *victim)
{
	struct mls_memtable *memtables[2] = {blocks->index.frozen, blocks->index.active};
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
					 .visit = take_hints};
	victim->poisoned = false;
	rc = mls_index_scan(&blocks->index, &victim->scan);
	for (unsigned i = 0; i < 2; i++) {
		take_recent_hints(victim, memtables[i]);
		mls_memtable_put(memtables[i]);
	}
	if (victim->poisoned) {
		mls_maintenance_damaged(blocks);
	}
	if (rc == 0) {
		rc = mls_bvt_load(&blocks->space, (mls_hba){span.start});
	}
	for (uint32_t i = 0; i < span.blocks && rc == 0; i++) {
		if (victim->candidates[i].lba.block < blocks->size &&
		    mls_bit_test(mls_space_page(&blocks->space, span.start)->valid,
				 (span.start + i) % MLS_PAGE_BLOCKS)) {
			victim->candidates[count++] = victim->candidates[i];
		}
	}
	return rc != 0 ? rc : count;
}

static bool
is_quiet(const struct mls_blocks *blocks)
{
	return mls_fiber_now() - blocks->order.last_change_ns >= MLS_QUIET_NS;
}

static bool
is_within(const struct mls_segments *segments, struct mls_span span, uint32_t sixteenths)
{
	return 16 * (uint32_t)segments->table[span.number].busy <= span.blocks * sixteenths;
}

/* The segment to clean now, if any, while so many others are on their way to being free. */
static struct mls_span
choose(struct mls_blocks *blocks, uint32_t draining)
{
	const struct mls_segments *segments = &blocks->space.segments;
	uint32_t number = mls_segment_pick_victim(segments, blocks->space.open.number);
	uint64_t whole = segments->free_count + draining;
	bool quiet = is_quiet(blocks);
	struct mls_span span;

	if (number == MLS_NO_SEGMENT || segments->table[number].draining || !blocks->params.clean ||
	    mls_maintenance_rebuilding(blocks)) {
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
give_way(struct mls_blocks *blocks, uint64_t *read_bytes)
{
	uint64_t before = *read_bytes;

	*read_bytes = mls_grace_tally(&blocks->reads);
	if (*read_bytes != before) {
		mls_fiber_sleep(PAUSE_FOR_READS_NS);
	}
	return is_quiet(blocks) ? 0 : -ECANCELED;
}

static int
move_blocks(struct mls_blocks *blocks, struct mls_mover *mover, struct victim *victim)
{
	const bool pays =
		is_within(&blocks->space.segments, victim->span, BUSY_LIMIT) && !is_quiet(blocks);
	uint64_t read_bytes = mls_grace_tally(&blocks->reads);
	int count = list_candidates(blocks, victim);

	for (int at = 0; at < count;) {
		uint32_t moved;
		int taken;

		if ((!pays && give_way(blocks, &read_bytes) != 0) || !mls_blocks_working(blocks)) {
			return -ECANCELED;
		}
		taken = mls_mover_run(mover, victim->candidates + at, count - at, &moved);
		if (taken < 0) {
			return taken;
		}
		blocks->counters.moved_blocks += moved;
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
count_draining(const struct mls_blocks *blocks, const struct round *round, bool with_valid)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < round->count; i++) {
		const struct mls_segment *segment =
			&blocks->space.segments.table[round->spans[i].number];

		count += segment->draining && (segment->valid > 0) == with_valid;
	}
	return count;
}

/* Waits until the maintenance fiber has found the blocks left behind, and a commit has let them go.
 */
static void
await_release(struct mls_blocks *blocks, const struct round *round)
{
	mls_find_dead_blocks(blocks);
	while (mls_is_finding_dead_blocks(blocks) && mls_blocks_working(blocks)) {
		mls_event_wait(&blocks->progress);
	}
	if (count_draining(blocks, round, true) > 0 && is_quiet(blocks)) {
		mls_maintenance_reclaim(blocks);
	}
	while (count_draining(blocks, round, false) > 0 && mls_blocks_working(blocks)) {
		mls_commit_hurry(blocks);
		mls_event_wait(&blocks->progress);
	}
}

/* Returns whether every segment that it took came free. */
static bool
clean_round(struct mls_blocks *blocks, struct mls_mover *mover, struct victim *victim)
{
	struct mls_segments *segments = &blocks->space.segments;
	struct round round = {0};
	uint32_t stuck;
	int rc = 0;

	while (rc == 0 && round.count < ROUND_SEGMENTS &&
	       (victim->span = choose(blocks, round.count)).number != MLS_NO_SEGMENT) {
		round.spans[round.count++] = victim->span;
		mls_segment_set_draining(segments, victim->span, true);
		rc = move_blocks(blocks, mover, victim);
	}
	await_release(blocks, &round);
	stuck = count_draining(blocks, &round, true);
	for (uint32_t i = 0; i < round.count; i++) {
		blocks->counters.cleaned_segments +=
			segments->table[round.spans[i].number].valid == 0;
		mls_segment_set_draining(segments, round.spans[i], false);
	}
	return rc == 0 && round.count > 0 && stuck == 0;
}

static void
clean(struct mls_blocks *blocks)
{
	struct mls_mover *mover = mls_mover_create(blocks, MLS_MOVE_CLEAN);
	struct victim *victim = malloc(sizeof(*victim));

	while (mover && victim && mls_blocks_working(blocks) &&
	       clean_round(blocks, mover, victim)) {
	}
	free(victim);
	mls_mover_destroy(mover);
}

void
mls_cleaner_unmap_base(struct mls_blocks *blocks)
{
	struct mls_space *space = &blocks->space;
	struct mls_segments *segments = &space->segments;

	for (uint32_t number = 1; blocks->params.unmap_base && number <= segments->count &&
				  segments->to_unmap_count > 0 && mls_blocks_writable(blocks);
	     number++) {
		struct mls_span span;

		if (!segments->table[number].to_unmap) {
			continue;
		}
		/* It counts as placed meanwhile, so that no write can race with the unmap. */
		span = mls_segment_span(segments, number);
		if (space->open.number == number) {
			space->next = span.start + span.blocks;
		}
		mls_segment_change(segments, span, 0, (int)span.blocks);
		space->placed_blocks += span.blocks;
		blocks->unmapping_base = true;
		if (mls_disk_unmap(blocks->disk, span.start, span.blocks) != 0) {
			mls_blocks_warn(blocks, "the base failed an unmap at block %" PRIu64,
					span.start);
		}
		blocks->unmapping_base = false;
		space->placed_blocks -= span.blocks;
		mls_segment_change(segments, span, 0, -(int)span.blocks);
		segments->table[number].to_unmap = false;
		segments->to_unmap_count--;
		mls_event_signal(&blocks->order.to_place);
	}
}

void
mls_cleaner_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	/*
	 * A segment with a damaged block never comes free. So after a try, the next is due only
	 * when hosts have written some more, or have fallen quiet.
	 */
	uint64_t due_blocks = 0;
	uint64_t tried_quiet_ns = UINT64_MAX;

	while (mls_blocks_working(blocks)) {
		bool quiet = is_quiet(blocks);
		bool due = quiet ? tried_quiet_ns != blocks->order.last_change_ns
				 : blocks->counters.host_blocks >= due_blocks;
		struct mls_span span = due ? choose(blocks, 0) : (struct mls_span){0};

		if (span.number != MLS_NO_SEGMENT) {
			due_blocks = blocks->counters.host_blocks + span.blocks / 2;
			tried_quiet_ns = quiet ? blocks->order.last_change_ns : UINT64_MAX;
			clean(blocks);
		} else if (blocks->params.unmap_base && blocks->space.segments.to_unmap_count > 0 &&
			   (quiet || blocks->host_unmapped)) {
			/* Under a load of plain writes a free segment is soon filled again. */
			blocks->host_unmapped = false;
			mls_cleaner_unmap_base(blocks);
		} else {
			mls_event_wait_until(&blocks->cleaner_wanted,
					     quiet ? MLS_FOREVER
						   : blocks->order.last_change_ns + MLS_QUIET_NS);
		}
	}
}
