/* SPDX-License-Identifier: BSD-3-Clause */

/* What an open volume tells of itself. */

#include "volume/extents.h"
#include "volume/volume.h"

const char *
mls_state_name(enum mls_state state)
{
	static const char *const names[] = {"online", "read_only", "failed", "fenced"};

	return state < MLS_COUNT_OF(names) ? names[state] : "unknown";
}

void
mls_volume_get_info(const struct mls_volume *volume, struct mls_info *info)
{
	mls_header_info(&volume->header, info);
}

static void
add_disk(struct mls_stats *stats, const struct mls_disk *disk)
{
	stats->written_data_bytes += mls_bytes(disk->written_blocks[MLS_CAUSE_DATA]);
	stats->written_cleaner_bytes += mls_bytes(disk->written_blocks[MLS_CAUSE_CLEANER]);
	stats->written_rekey_bytes += mls_bytes(disk->written_blocks[MLS_CAUSE_REKEY]);
	stats->written_wal_bytes += mls_bytes(disk->written_blocks[MLS_CAUSE_WAL]);
	stats->written_table_bytes += mls_bytes(disk->written_blocks[MLS_CAUSE_TABLE]);
	stats->written_journal_bytes += mls_bytes(disk->written_blocks[MLS_CAUSE_JOURNAL]);
	stats->base_writes += disk->writes;
	stats->base_flushes += disk->flushes;
	stats->base_unmap_bytes += mls_bytes(disk->unmapped_blocks);
	stats->base_metadata_read_bytes += mls_bytes(disk->read_blocks);
	stats->base_errors += disk->errors;
	stats->failed_metadata_checks += disk->failed_checks;
}

static void
add_space(struct mls_stats *stats, const struct mls_blocks *blocks)
{
	const struct mls_segments *segments = &blocks->space.segments;
	const struct mls_chunks *chunks = &blocks->store->chunks;

	stats->space_size_bytes = mls_bytes(blocks->size);
	stats->space_data_bytes = mls_bytes(segments->total_blocks);
	stats->space_live_bytes = mls_bytes(segments->valid_blocks);
	stats->space_unsettled_bytes =
		mls_bytes(mls_min(mls_index_unsettled(&blocks->index), segments->valid_blocks));
	stats->space_stale_bytes = mls_bytes(mls_space_stale(&blocks->space));
	stats->space_free_bytes =
		stats->space_data_bytes - stats->space_live_bytes - stats->space_stale_bytes;
	stats->space_segments = segments->count;
	stats->space_free_segments = segments->free_count;
	stats->space_reserved_bytes = mls_bytes(chunks->total_blocks);
	stats->space_reserved_used_bytes = mls_bytes(chunks->total_blocks - chunks->free_blocks);
	stats->space_waits = blocks->counters.space_waits;
	stats->space_gap_segments = blocks->space.gap_segments;
	stats->space_found_by_lookup = blocks->index.found_by_lookup;
	stats->space_found_by_compaction = blocks->index.found_by_compaction;
	stats->cleaner_segments = blocks->counters.cleaned_segments;
	stats->cleaner_moved_blocks = blocks->counters.moved_blocks;
}

static void
add_index(struct mls_stats *stats, const struct mls_blocks *blocks)
{
	const struct mls_index *index = &blocks->index;
	const struct mls_node_cache *nodes = &blocks->store->nodes;

	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		stats->index_tables += index->trees[family].version->tables;
		for (unsigned level = 0; level < MLS_MAX_LEVELS; level++) {
			stats->index_compactions += index->trees[family].steps[level];
		}
	}
	memcpy(stats->level_compactions, index->trees[MLS_FAMILY_MAIN].steps,
	       sizeof(stats->level_compactions));
	stats->index_levels = index->trees[MLS_FAMILY_MAIN].shape.levels;
	stats->index_replayed_records = blocks->counters.replayed;
	stats->index_checkpoints = index->checkpoints;
	stats->index_range_deletes = blocks->counters.range_deletes;
	stats->index_waits = blocks->counters.index_waits;
	stats->index_rebuilds = blocks->counters.rebuilds;
	stats->cache_table_hits = mls_grace_tally(&index->grace);
	stats->cache_table_misses = index->cache_misses;
	stats->cache_node_hits = nodes->hits;
	stats->cache_node_misses = nodes->misses;
	stats->memory_cache_budget_bytes =
		mls_bytes((uint64_t)index->cache.capacity + nodes->pages.capacity);
	stats->memory_cache_bytes = mls_cache_bytes(&index->cache) + mls_cache_bytes(&nodes->pages);
	stats->memory_other_bytes = mls_index_memory(index) + mls_space_memory(&blocks->space) +
				    mls_grace_tally(&blocks->writes);
}

void
mls_volume_get_stats(const struct mls_volume *volume, struct mls_stats *stats)
{
	const struct mls_blocks *blocks = &volume->blocks;

	*stats = (struct mls_stats){
		.state = blocks->state,
		.last_error = blocks->last_error,
		.anchored = volume->meta.anchored,
		.host_read_bytes = mls_grace_tally(&blocks->reads),
		.host_write_bytes = mls_bytes(blocks->counters.host_blocks),
		.host_unmap_bytes = mls_bytes(blocks->counters.unmapped_blocks),
		.host_flushes = blocks->counters.flushes,
		.commit_sync_id = mls_journal_last(volume->journal).sync_id,
		.commit_count = blocks->counters.commits,
		.commit_snapshots = blocks->counters.snapshots,
		.anchor_sync_id = volume->anchoring.sync_id,
		.anchor_updates = volume->anchoring.updates,
		.anchor_errors = volume->anchoring.errors,
		.failed_data_checks = blocks->counters.failed_checks,
		.failed_damaged_bytes = mls_bytes(mls_damage_blocks(&blocks->damage)),
		.keys_data_keys = blocks->keys.count,
		.rekey_running = volume->meta.rekeying,
		.rekey_remaining_bytes =
			volume->meta.rekeying ? mls_bytes(mls_keys_retiring_blocks(&blocks->keys))
					      : 0,
		.scrub_running = volume->scrub.running,
		.scrub_position_bytes = mls_bytes(volume->scrub.position),
		.scrub_checked_bytes = mls_bytes(volume->scrub.checked_blocks),
		.scrub_bad_metadata_blocks = volume->scrub.bad_metadata,
		.scrub_completed = volume->scrub.completed,
	};
	add_disk(stats, &volume->disk);
	add_disk(stats, &volume->compactor_disk);
	add_space(stats, blocks);
	add_index(stats, blocks);
}

size_t
mls_volume_get_damage(const struct mls_volume *volume, struct mls_range *ranges, size_t max)
{
	const struct mls_damage *damage = &volume->blocks.damage;
	size_t count = mls_min(damage->count, max);

	for (size_t i = 0; i < count; i++) {
		ranges[i] = (struct mls_range){
			mls_bytes(damage->ranges[i].first),
			mls_bytes(damage->ranges[i].end - damage->ranges[i].first)};
	}
	return count;
}

static enum mls_role
role_of(const struct mls_log *log)
{
	static const enum mls_role families[MLS_FAMILIES] = {MLS_ROLE_LBT, MLS_ROLE_RIT,
							     MLS_ROLE_BVT};

	if (log->bucket >= MLS_BUCKET_TABLES) {
		return families[(log->bucket / MLS_BUCKET_TABLES - 1) % MLS_FAMILIES];
	}
	if (log->bucket == MLS_BUCKET_WAL) {
		return MLS_ROLE_WAL;
	}
	return log->bucket == MLS_BUCKET_KEYS ? MLS_ROLE_KEYS : MLS_ROLE_LINEAGE;
}

void
mls_volume_list_extents(const struct mls_volume *volume,
			void (*visit)(void *arg, enum mls_role role, uint64_t block,
				      uint64_t count),
			void *arg)
{
	const struct mls_geometry *geometry = &volume->header.geometry;

	visit(arg, MLS_ROLE_HEADER, MLS_HEADER_A_BLOCK, 1);
	visit(arg, MLS_ROLE_HEADER, MLS_HEADER_B_BLOCK, 1);
	for (unsigned copy = 0; copy < 2; copy++) {
		visit(arg, MLS_ROLE_JOURNAL, geometry->journal.copy[copy],
		      2 * geometry->journal.area_blocks);
	}
	for (size_t i = 0; i < volume->store.log_count; i++) {
		const struct mls_log *log = volume->store.logs[i];
		uint64_t end = mls_log_position(log, 0, mls_log_blocks(log));

		for (uint64_t position = 0, run; position < end; position += run) {
			uint64_t block;

			run = end - position;
			block = mls_log_address(log, position, &run);
			visit(arg, role_of(log), block, run);
		}
	}
	for (uint32_t i = 0; i < geometry->region_count; i++) {
		const struct mls_region *region = &geometry->regions[i];

		visit(arg, MLS_ROLE_DATA, region->data_start,
		      (uint64_t)region->segment_count * region->segment_blocks);
	}
}
