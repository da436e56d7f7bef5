/* SPDX-License-Identifier: BSD-3-Clause */

/* What L3 tells of itself: its figures, its damage, and which ranges hold data. */

#include "l3_block/clean/walk.h"
#include "l3_block/delta/preserve.h"
#include "l3_block/order/intake.h"
#include "l3_block/parts.h"

static void
add_space(struct mls_stats *stats, const struct mls_blocks *blocks)
{
	const struct mls_segments *segments = &blocks->space.segments;
	const struct mls_chunks *chunks = &blocks->common.store->chunks;

	stats->space_size_bytes = mls_bytes(blocks->common.size);
	stats->space_data_bytes = mls_bytes(segments->total_blocks);
	stats->space_live_bytes = mls_bytes(segments->valid_blocks);
	stats->space_unsettled_bytes = mls_bytes(
		mls_min(mls_index_unsettled(&blocks->common.index), segments->valid_blocks));
	stats->space_stale_bytes = mls_bytes(mls_space_stale(&blocks->space));
	stats->space_free_bytes =
		stats->space_data_bytes - stats->space_live_bytes - stats->space_stale_bytes;
	stats->space_segments = segments->count;
	stats->space_free_segments = segments->free_count;
	stats->space_reserved_bytes = mls_bytes(chunks->total_blocks);
	stats->space_reserved_used_bytes = mls_bytes(chunks->total_blocks - chunks->free_blocks);
	stats->space_waits = blocks->order.stats.space_waits;
	stats->space_gap_segments = blocks->space.gap_segments;
	stats->space_found_by_lookup = blocks->common.index.found_by_lookup;
	stats->space_found_by_compaction = blocks->common.index.found_by_compaction;
}

static void
add_placement(struct mls_stats *stats, const struct mls_blocks *blocks)
{
	const struct mls_costs *costs = &blocks->policy.costs;

	stats->cleaner_segments = blocks->cleaner.stats.cleaned_segments;
	stats->cleaner_moved_blocks = blocks->cleaner.stats.moved_blocks;
	stats->placement_policy =
		blocks->order.supply.for_hosts ? MLS_PLACEMENT_SEGMENTS : MLS_PLACEMENT_GAPS;
	if (!mls_requests_are_cheap(costs)) {
		stats->placement_base_iops = MLS_SECOND / costs->small_ns;
		stats->placement_base_bandwidth =
			mls_bytes(MLS_DEVICE_MAX_BLOCKS) * MLS_SECOND / costs->large_ns;
	}
	stats->defrag_running = mls_defrag_is_under_way(&blocks->defrag);
	stats->defrag_status = blocks->defrag.status;
	stats->defrag_position_bytes = mls_bytes(blocks->defrag.position);
	stats->defrag_moved_bytes = mls_bytes(blocks->defrag.moved_blocks);
}

static void
add_index(struct mls_stats *stats, const struct mls_blocks *blocks)
{
	const struct mls_index *index = &blocks->common.index;
	const struct mls_node_cache *nodes = &blocks->common.store->nodes;

	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		stats->index_tables += index->trees[family].version->tables;
		for (unsigned level = 0; level < MLS_MAX_LEVELS; level++) {
			stats->index_compactions += index->trees[family].steps[level];
		}
	}
	memcpy(stats->level_compactions, index->trees[MLS_FAMILY_MAIN].steps,
	       sizeof(stats->level_compactions));
	stats->index_levels = index->trees[MLS_FAMILY_MAIN].shape.levels;
	stats->index_replayed_records = blocks->replayed;
	stats->index_checkpoints = index->checkpoints;
	stats->index_range_deletes = blocks->order.stats.range_deletes;
	stats->index_waits = blocks->order.stats.index_waits;
	stats->index_rebuilds = blocks->maintenance.rebuilds;
	stats->cache_table_hits = mls_grace_tally(&index->grace);
	stats->cache_table_misses = index->cache_misses + blocks->leaves.reads;
	stats->base_metadata_read_bytes += mls_bytes(blocks->leaves.reads);
	stats->cache_node_hits = nodes->hits;
	stats->cache_node_misses = nodes->misses;
	stats->memory_cache_budget_bytes =
		mls_bytes((uint64_t)index->cache.capacity + nodes->pages.capacity);
	stats->memory_cache_bytes = mls_cache_bytes(&index->cache) + mls_cache_bytes(&nodes->pages);
	stats->memory_other_bytes = mls_index_memory(index) + mls_space_memory(&blocks->space) +
				    mls_grace_tally(&blocks->common.writes) +
				    mls_buffer_memory(&blocks->buffer) +
				    mls_preserver_memory(&blocks->deltas);
}

/* Gives a range of the list of damage, unless it is past the live content. */
static bool
live_damage(const struct mls_common *common, size_t i, struct mls_range *range)
{
	const struct mls_damage_range *ranges = common->damage.ranges;

	if (i >= common->damage.count || ranges[i].first >= common->size) {
		return false;
	}
	*range = (struct mls_range){
		mls_bytes(ranges[i].first),
		mls_bytes(mls_min(ranges[i].end, common->size) - ranges[i].first)};
	return true;
}

void
mls_blocks_get_stats(const struct mls_blocks *blocks, struct mls_stats *stats)
{
	const struct mls_common *common = &blocks->common;
	struct mls_range range;

	stats->state = common->state;
	stats->last_error = common->last_error;
	stats->host_read_bytes = mls_grace_tally(&common->reads);
	stats->host_write_bytes =
		mls_bytes(blocks->order.stats.host_blocks + mls_buffer_fill(&blocks->buffer));
	stats->host_unmap_bytes = mls_bytes(blocks->order.stats.unmapped_blocks);
	stats->host_flushes = blocks->commit.stats.flushes;
	stats->commit_count = blocks->commit.stats.commits;
	stats->commit_snapshots = blocks->commit.stats.snapshots;
	stats->failed_data_checks = common->failed_checks;
	stats->failed_damaged_bytes = stats->failed_damaged_ranges = 0;
	while (live_damage(common, stats->failed_damaged_ranges, &range)) {
		stats->failed_damaged_bytes += range.length;
		stats->failed_damaged_ranges++;
	}
	stats->index_status = mls_maintenance_status(&blocks->maintenance);
	stats->cleaner_status = stats->index_status == MLS_WORK_FAILED
					? MLS_WORK_FAILED
					: blocks->cleaner.stats.status;
	stats->keys_data_keys = blocks->keys.count;
	stats->write_buffer_size_bytes =
		mls_bytes((uint64_t)blocks->buffer.most_chunks * MLS_CHUNK_BLOCKS);
	stats->write_buffer_used_bytes = mls_bytes(mls_buffer_fill(&blocks->buffer));
	stats->write_buffer_waits = blocks->buffer.full_waits;
	stats->write_buffer_rewritten_blocks = blocks->order.stats.rewritten_blocks;
	add_space(stats, blocks);
	add_placement(stats, blocks);
	add_index(stats, blocks);
	mls_thin_get_stats(&blocks->thin, stats);
}

struct mls_cache *
mls_blocks_cache(struct mls_blocks *blocks)
{
	return &blocks->common.index.cache;
}

uint64_t
mls_blocks_served(const struct mls_blocks *blocks)
{
	return mls_grace_tally(&blocks->common.reads) + blocks->common.index.puts;
}

size_t
mls_blocks_get_damage(const struct mls_blocks *blocks, struct mls_range *ranges, size_t max)
{
	size_t count = 0;

	while (count < mls_min(MLS_DAMAGE_RANGES, max) &&
	       live_damage(&blocks->common, count, &ranges[count])) {
		count++;
	}
	return count;
}

/* Joins a walk's records into ranges, and returns the block at which the next query starts. */
static uint64_t
fill_ranges(struct mls_mapped_query *query, const struct mls_walk *walk)
{
	struct mls_range *last = NULL;

	for (size_t i = 0; i < walk->count; i++) {
		uint64_t first = mls_record_key(walk->records[i].bytes);
		uint64_t length = mls_bytes(mls_record_end(walk->records[i].bytes) - first);

		if (last && last->offset + last->length == mls_bytes(first)) {
			last->length += length;
		} else if (query->count < query->max) {
			last = &query->ranges[query->count++];
			*last = (struct mls_range){mls_bytes(first), length};
		} else {
			return first;
		}
	}
	return walk->position;
}

int
mls_blocks_list_mapped(struct mls_blocks *blocks, struct mls_mapped_query *query)
{
	const uint64_t size = blocks->common.size;
	struct mls_walk *walk =
		mls_walk_create(&blocks->common, mls_min(query->offset / MLS_BLOCK_SIZE, size));
	int rc = walk ? 0 : -ENOMEM;

	mls_order_drain(&blocks->order);
	query->count = 0;
	while (rc == 0 && walk->count == 0 && walk->position < size) {
		rc = mls_walk_next(walk, &blocks->common);
	}
	if (rc == 0) {
		query->offset = mls_bytes(fill_ranges(query, walk));
	}
	free(walk);
	return rc;
}
