/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking storage from a thin base ahead of the writes, and giving back what falls free. */

#include "l3_block/thin/thin.h"

#define SLACK_BLOCKS (32 * MLS_MIB / MLS_BLOCK_SIZE)
#define SLACK_GRAINS 4u
#define FLOOR_BLOCKS 256u
/* A log's parity, and the gap that keeps the two apart. */
#define PARITY_BLOCKS (3 * MLS_DAMAGE_BLOCKS)
#define LONGEST_UNMAP_BLOCKS (256 * MLS_MIB / MLS_BLOCK_SIZE)
#define RETRY_NS MLS_SECOND
/* A search for free grains looks at all in use, so the more there are, the rarer it is. */
#define SEARCH_GAP_NS (20 * MLS_MS)
#define SEARCH_GAP_PER_GRAIN_NS (4 * MLS_US)
#define GRAINS_PER_PAUSE 1024u

static struct mls_segments *
segments_of(const struct mls_thin *thin)
{
	return &thin->order->space->segments;
}

/* Free chunks to keep: the next WAL, the tables that two memtables make, and a few more. */
static uint64_t
index_headroom(const struct mls_thin *thin)
{
	const struct mls_index_shape *shape = &thin->common->index.params.shape;

	return 3 * (mls_wal_bytes(shape) / MLS_BLOCK_SIZE + PARITY_BLOCKS) +
	       4 * ((uint64_t)shape->table_leaves + PARITY_BLOCKS);
}

static bool
index_wants_room(const struct mls_thin *thin)
{
	return thin->common->store->chunks.free_blocks < index_headroom(thin) &&
	       thin->grains.withheld_chunk_blocks > 0;
}

/* Whether more writes could leave too little for the unmaps that lead out of a full pool. */
static bool
index_is_short(const struct mls_thin *thin)
{
	const struct mls_store *store = thin->common->store;
	const struct mls_log *ending = thin->common->index.frozen_wal;
	const uint64_t lent = store->chunks.total_blocks - thin->grains.withheld_chunk_blocks;
	const uint64_t needed = store->table_blocks - (ending ? ending->extents.blocks : 0);

	return thin->for_index.retry_ns != 0 && lent < needed + index_headroom(thin) * 2 / 3;
}

uint64_t
mls_thin_limit(const struct mls_thin *thin, uint64_t live)
{
	const uint64_t held =
		mls_commit_is_free(thin->order->commit) ? 0 : mls_space_stale(thin->order->space);
	/* Held blocks cannot be moved together, so no more of them are doubled than are live. */
	const uint64_t doubled = live + mls_min(held, live);

	return live + held + doubled - doubled / 8 + thin->slack;
}

static bool
data_may_grow(const struct mls_thin *thin)
{
	const uint64_t valid = segments_of(thin)->valid_blocks;
	const uint64_t live = valid - mls_min(valid, mls_index_unsettled(&thin->common->index));

	return mls_thin_data_blocks(thin) + thin->grains.grain_blocks <= mls_thin_limit(thin, live);
}

static void
publish(struct mls_thin *thin)
{
	struct mls_backing *backing = &thin->order->space->backing;
	const bool full = thin->for_index.retry_ns != 0 || thin->for_data.retry_ns != 0;

	if (full && !backing->full) {
		mls_warn(thin->common, "the base has no more storage to give, so new data will be "
				       "refused; grow its pool, free space there, or unmap");
	}
	backing->full = full;
	backing->index_is_short = index_is_short(thin);
	if (thin->serving) {
		mls_order_update_allowance(thin->order);
	}
}

static bool
is_due(const struct mls_thin_demand *demand)
{
	return mls_fiber_now() >= demand->retry_ns;
}

static void
retry_now(struct mls_thin *thin)
{
	struct mls_thin_demand *demands[] = {&thin->for_index, &thin->for_data, &thin->for_gaps};

	for (size_t i = 0; i < MLS_COUNT_OF(demands); i++) {
		demands[i]->retry_ns = mls_min(demands[i]->retry_ns, 1);
	}
}

static bool
lend(struct mls_thin *thin, struct mls_thin_demand *demand, uint64_t grain)
{
	int rc = mls_grain_allocate(&thin->grains, grain);

	if (rc == 0) {
		mls_grain_set_state(&thin->grains, grain, MLS_GRAIN_LENT);
		demand->retry_ns = 0;
	} else if (rc == -ENOSPC || demand == &thin->for_gaps) {
		thin->stats.refusals += rc == -ENOSPC;
		demand->retry_ns = mls_fiber_now() + RETRY_NS;
		/* The part of it that got storage is of no use, and the index may need that. */
		if (thin->unmaps_base &&
		    thin->grains.base->unit_blocks < thin->grains.grain_blocks &&
		    !mls_grain_is_in_use(&thin->grains, grain) &&
		    mls_grain_is_inner(&thin->grains, grain) &&
		    !mls_is_rebuilding(thin->order->maintenance)) {
			mls_grains_return(&thin->grains, grain, 1);
		}
	}
	publish(thin);
	return rc == 0;
}

/* The lowest first: a base that takes no unmaps then has the same grains used again. */
static bool
lend_new(struct mls_thin *thin, struct mls_thin_demand *demand)
{
	struct mls_grains *grains = &thin->grains;

	for (; is_due(demand) && demand->cursor < grains->count; demand->cursor++) {
		const uint64_t grain = demand->cursor;

		if (demand == &thin->for_index ? grains->states[grain] != MLS_GRAIN_LENT &&
							 mls_grain_has_chunks(grains, grain)
					       : !mls_grain_is_in_use(grains, grain) &&
							 mls_grain_data(grains, grain).blocks > 0) {
			return lend(thin, demand, grain);
		}
	}
	demand->retry_ns = demand->cursor < grains->count ? demand->retry_ns : 0;
	return false;
}

static bool
lend_gaps(struct mls_thin *thin, enum mls_grain_state state)
{
	struct mls_thin_demand *demand = &thin->for_gaps;
	struct mls_grains *grains = &thin->grains;

	for (uint64_t i = 1; is_due(demand) && i <= grains->top; i++) {
		const uint64_t grain = (demand->cursor + i) % grains->top;
		struct mls_grain_data data;

		if (grains->states[grain] != state) {
			continue;
		}
		data = mls_grain_data(grains, grain);
		if (data.busy < data.blocks) {
			demand->cursor = grain;
			return lend(thin, demand, grain);
		}
	}
	return false;
}

static uint64_t
next_search_ns(const struct mls_thin *thin)
{
	return mls_fiber_now() + SEARCH_GAP_NS + thin->grains.top * SEARCH_GAP_PER_GRAIN_NS;
}

/* Lends one grain if any is wanted: the index first. */
static bool
top_up(struct mls_thin *thin)
{
	const uint64_t wanted = thin->slack / 2;

	if (!index_wants_room(thin)) {
		thin->for_index.retry_ns = 0;
	} else if (lend_new(thin, &thin->for_index)) {
		return true;
	}
	if (mls_is_rebuilding(thin->order->maintenance)) {
		return false;
	}
	if (segments_of(thin)->free_blocks >= wanted ||
	    (!data_may_grow(thin) && mls_segments_room(segments_of(thin)) >= wanted)) {
		thin->for_data.retry_ns = 0;
	} else if (data_may_grow(thin) && thin->for_index.retry_ns == 0 &&
		   lend_new(thin, &thin->for_data)) {
		return true;
	}
	if (mls_segments_room(segments_of(thin)) >= wanted ||
	    mls_fiber_now() < thin->next_gap_search_ns) {
		return false;
	}
	if (lend_gaps(thin, MLS_GRAIN_TAKEN)) {
		return true;
	}
	thin->next_gap_search_ns = next_search_ns(thin);
	return false;
}

bool
mls_thin_withdraw(struct mls_thin *thin, uint64_t grain)
{
	const enum mls_grain_state state = thin->grains.states[grain];
	const struct mls_order *order = thin->order;

	if (order->space->backing.holding && thin->for_index.retry_ns == 0) {
		return false;
	}
	mls_grain_set_state(&thin->grains, grain, MLS_GRAIN_LEAVING);
	/* First, so that no core acknowledges more than is counted below. */
	mls_order_update_allowance(thin->order);
	if (state == MLS_GRAIN_LENT && mls_grain_data(&thin->grains, grain).blocks > 0 &&
	    mls_segments_room(segments_of(thin)) + order->space->placed_blocks <
		    mls_buffer_fill(order->buffer) + order->moving + order->space->backing.floor) {
		mls_grain_set_state(&thin->grains, grain, state);
		mls_order_update_allowance(thin->order);
		return false;
	}
	return true;
}

static bool
may_return(const struct mls_thin *thin)
{
	return thin->unmaps_base && mls_is_writable(thin->common) &&
	       !mls_is_rebuilding(thin->order->maintenance);
}

static void
give_back(struct mls_thin *thin, uint64_t first, uint64_t count)
{
	if (mls_grains_return(&thin->grains, first, count) != 0) {
		mls_warn(thin->common, "the base failed an unmap at block %" PRIu64,
			 first * thin->grains.grain_blocks);
	}
	thin->for_index.cursor = mls_min(thin->for_index.cursor, first);
	thin->for_data.cursor = mls_min(thin->for_data.cursor, first);
	retry_now(thin);
}

/* Unmaps the next run of grains that were free at the open. A crash may have left them mapped. */
static bool
sweep(struct mls_thin *thin)
{
	const struct mls_grains *grains = &thin->grains;
	uint64_t count = 0;

	for (; may_return(thin) && thin->swept < grains->count &&
	       count * grains->grain_blocks < LONGEST_UNMAP_BLOCKS;
	     thin->swept++) {
		if (grains->states[thin->swept] == MLS_GRAIN_DIRTY &&
		    mls_grain_is_inner(grains, thin->swept) &&
		    mls_grain_is_free(grains, thin->swept)) {
			count++;
		} else if (count > 0) {
			break;
		}
	}
	if (count > 0) {
		give_back(thin, thin->swept - count, count);
	}
	return count > 0;
}

void
mls_thin_unmap_again(struct mls_thin *thin)
{
	if (mls_is_thin(thin)) {
		mls_grains_doubt_returned(&thin->grains);
		thin->swept = 0;
		mls_signal_progress(thin->common);
	}
}

/* Under a load of plain writes a free grain is soon filled again, so it stays unless `eager`. */
static bool
can_spare(const struct mls_thin *thin, uint64_t grain, bool eager)
{
	const uint64_t size = thin->grains.grain_blocks;

	if (thin->grains.states[grain] != MLS_GRAIN_LENT) {
		return true;
	}
	if (mls_grain_has_chunks(&thin->grains, grain)) {
		return thin->common->store->chunks.free_blocks >=
		       (eager ? 1 : 2) * index_headroom(thin) + 2 * size;
	}
	return thin->for_index.retry_ns != 0 ||
	       (eager && segments_of(thin)->free_blocks >= thin->slack / 2 + 2 * size) ||
	       mls_thin_data_blocks(thin) > mls_thin_limit(thin, segments_of(thin)->valid_blocks);
}

/* Gives back the highest free grain below `*below` that can be spared, and is not of use `kept`. */
static bool
return_next(struct mls_thin *thin, uint64_t *below, bool eager, enum mls_backing_use kept)
{
	struct mls_grains *grains = &thin->grains;

	while (*below > 0 && may_return(thin)) {
		const uint64_t grain = --*below;

		if (mls_grain_is_in_use(grains, grain) && can_spare(thin, grain, eager) &&
		    (kept == MLS_BACKING_NONE ||
		     mls_grain_has_chunks(grains, grain) != (kept == MLS_BACKING_INDEX)) &&
		    mls_grain_is_inner(grains, grain) && mls_grain_is_free(grains, grain) &&
		    mls_thin_withdraw(thin, grain)) {
			give_back(thin, grain, 1);
			return true;
		}
		if (grain % GRAINS_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
	*below = 0;
	return false;
}

/* The limit gives way, and before that the shrinking does. */
static bool
lend_for_data(struct mls_thin *thin)
{
	return top_up(thin) ||
	       (!mls_is_rebuilding(thin->order->maintenance) &&
		(lend_gaps(thin, MLS_GRAIN_TAKEN) || lend_gaps(thin, MLS_GRAIN_LEAVING) ||
		 (thin->for_index.retry_ns == 0 && lend_new(thin, &thin->for_data))));
}

/* For a write that cannot go on without. What one side gives back, the other may get. */
static bool
extend(void *arg, enum mls_backing_use use)
{
	struct mls_thin *thin = arg;
	uint64_t below;
	bool lent;

	mls_mutex_lock(&thin->lock);
	below = thin->serving ? thin->grains.top : 0;
	retry_now(thin);
	do {
		lent = use == MLS_BACKING_INDEX ? lend_new(thin, &thin->for_index)
						: lend_for_data(thin);
	} while (!lent && (sweep(thin) || return_next(thin, &below, true, use)));
	mls_mutex_unlock(&thin->lock);
	publish(thin);
	mls_signal_progress(thin->common);
	return lent;
}

/* The limit follows the live data, so dead blocks are looked for long before space is short. */
static void
find_dead_blocks(struct mls_thin *thin)
{
	struct mls_maintenance *maintenance = thin->order->maintenance;
	const struct mls_index *index = &thin->common->index;
	const uint64_t in_tables = index->trees[MLS_FAMILY_MAIN].version->unsettled;
	const bool quiet = mls_is_quiet(thin->common);

	if (maintenance->failures > 0) {
		return;
	}
	if (in_tables > thin->slack / 4 + segments_of(thin)->valid_blocks / (quiet ? 32 : 4) &&
	    !maintenance->find_all_dead) {
		mls_maintenance_request(maintenance,
					(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD});
	} else if (index->active->count - index->active->settled > (quiet ? 0 : thin->slack / 8) &&
		   !mls_is_finding_dead(maintenance)) {
		mls_maintenance_request(maintenance, (struct mls_work){.kind = MLS_WORK_FIND_DEAD});
	}
}

static uint64_t
next_retry_ns(const struct mls_thin *thin)
{
	const struct mls_backing *backing = &thin->order->space->backing;

	return backing->full || thin->for_gaps.retry_ns > mls_fiber_now()
		       ? mls_fiber_now() + RETRY_NS
		       : MLS_FOREVER;
}

/* A search of the grains in use for those that can be given back. */
struct search {
	uint64_t below;
	bool eager;
	/* Something may have changed since the last one began. */
	bool wanted;
};

static bool
step(struct mls_thin *thin, struct search *search)
{
	if (search->wanted && search->below == 0 && mls_fiber_now() >= thin->next_search_ns) {
		*search = (struct search){thin->grains.top,
					  mls_is_quiet(thin->common) ||
						  thin->seen_unmaps != thin->order->stats.unmaps,
					  false};
		thin->seen_unmaps = thin->order->stats.unmaps;
		thin->next_search_ns = next_search_ns(thin);
	}
	return top_up(thin) || return_next(thin, &search->below, search->eager, MLS_BACKING_NONE) ||
	       sweep(thin);
}

void
mls_provisioner_main(void *arg)
{
	struct mls_thin *thin = arg;
	struct mls_common *common = thin->common;
	struct search search = {.wanted = true};

	thin->serving = true;
	while (!common->stopping && mls_is_writable(common)) {
		const bool quiet = mls_is_quiet(common);
		const uint64_t commits = thin->order->commit->stats.commits;
		bool worked;

		find_dead_blocks(thin);
		mls_mutex_lock(&thin->lock);
		worked = step(thin, &search);
		mls_mutex_unlock(&thin->lock);
		publish(thin);
		if (worked || commits != thin->order->commit->stats.commits) {
			mls_signal_progress(common);
			search.wanted = true;
			mls_fiber_pause();
		} else if (!common->stopping && mls_is_writable(common)) {
			const bool searches = search.wanted;
			uint64_t due_ns = mls_min(next_retry_ns(thin),
						  quiet ? MLS_FOREVER : mls_quiet_from_ns(common));

			mls_event_wait_until(&common->progress,
					     searches ? mls_min(due_ns, thin->next_search_ns)
						      : due_ns);
			search.wanted = true;
		}
	}
}

int
mls_thin_grow(struct mls_thin *thin)
{
	struct mls_grains *grains = &thin->grains;
	const uint64_t last = grains->count > 0 ? grains->count - 1 : 0;
	int rc = mls_is_thin(thin) ? mls_grains_add_regions(grains) : 0;

	if (rc != 0 || !mls_is_thin(thin)) {
		return rc;
	}
	thin->slack =
		mls_max(SLACK_GRAINS * (uint64_t)mls_max(grains->grain_blocks,
							 mls_segments_size(segments_of(thin))),
			mls_min(SLACK_BLOCKS, segments_of(thin)->total_blocks / 32));
	thin->order->space->backing.extend = extend;
	thin->order->space->backing.arg = thin;
	thin->order->space->backing.floor = mls_min(FLOOR_BLOCKS, thin->slack / 4);
	thin->for_index.cursor = mls_min(thin->for_index.cursor, last);
	thin->for_data.cursor = mls_min(thin->for_data.cursor, last);
	mls_signal_progress(thin->common);
	return 0;
}

int
mls_thin_open(struct mls_thin *thin)
{
	struct mls_grains *grains = &thin->grains;
	int rc;

	if (!mls_is_thin(thin) || grains->count > 0) {
		return 0;
	}
	rc = mls_thin_grow(thin);
	/* A copy of a sparse file has no storage behind the part of the WAL that is to come. */
	for (uint64_t grain = 0; rc == 0 && grain < grains->top; grain++) {
		if (grains->states[grain] == MLS_GRAIN_LENT) {
			const uint64_t first = grain * grains->grain_blocks;

			mls_grains_allocate_fixed(
				grains, first, mls_min(grains->grain_blocks, grains->end - first),
				false);
		}
	}
	/* The room for overwrites comes first: with a full pool, the index would take it. */
	while (rc == 0 &&
	       mls_segments_room(segments_of(thin)) < thin->order->space->backing.floor &&
	       !mls_is_rebuilding(thin->order->maintenance) &&
	       (lend_gaps(thin, MLS_GRAIN_TAKEN) || lend_new(thin, &thin->for_data) ||
		sweep(thin))) {
	}
	while (rc == 0 && index_wants_room(thin) &&
	       (lend_new(thin, &thin->for_index) || sweep(thin))) {
	}
	return rc;
}

int
mls_thin_hold(struct mls_thin *thin, uint64_t block, uint64_t count, bool blank)
{
	/* The next open asks again for what is blank now. */
	thin->fixed_blocks += blank ? 0 : count;
	return mls_is_thin(thin) ? mls_grains_allocate_fixed(&thin->grains, block, count, blank)
				 : 0;
}

/* A grain that is lent has storage only up to the volume's end. */
int
mls_thin_prepare_growth(struct mls_thin *thin, uint64_t base_blocks)
{
	const struct mls_grains *grains = &thin->grains;
	const uint64_t end = mls_min(grains->count * grains->grain_blocks, base_blocks);

	return end > grains->end ? mls_thin_hold(thin, grains->end, end - grains->end, true) : 0;
}

void
mls_thin_get_stats(const struct mls_thin *thin, struct mls_stats *stats)
{
	const struct mls_grains *grains = &thin->grains;

	if (grains->count == 0) {
		return;
	}
	if (stats->state == MLS_STATE_ONLINE && thin->order->space->backing.full) {
		stats->state = MLS_STATE_FULL;
	}
	stats->space_reserved_used_bytes -= mls_bytes(grains->withheld_chunk_blocks);
	stats->space_free_segments += segments_of(thin)->withheld_free_count;
	stats->thin_grain_bytes = mls_bytes(grains->grain_blocks);
	stats->thin_taken_bytes =
		mls_bytes(grains->in_use * grains->grain_blocks + thin->fixed_blocks);
	stats->thin_refusals = thin->stats.refusals;
	stats->cleaner_moved_blocks += thin->stats.moved_blocks;
}

void
mls_thin_return_spare(struct mls_thin *thin)
{
	uint64_t below = thin->grains.top;

	while (return_next(thin, &below, true, MLS_BACKING_NONE)) {
	}
}
