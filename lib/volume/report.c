/* SPDX-License-Identifier: BSD-3-Clause */

/* What an open volume tells of itself. */

#include "volume/admin/rekey.h"
#include "volume/extents.h"
#include "volume/volume.h"

/* Programs that were compiled against any release pass a struct of this size. */
_Static_assert(sizeof(struct mls_stats) == 1376, "new figures come out of `unused`");

const char *
mls_state_name(enum mls_state state)
{
	static const char *const names[] = {"online", "read_only", "failed", "fenced", "full"};

	return state < MLS_COUNT_OF(names) ? names[state] : "unknown";
}

const char *
mls_work_status_name(enum mls_work_status status)
{
	static const char *const names[] = {"idle",    "running", "waiting", "clean",
					    "damaged", "stopped", "failed"};

	return status < MLS_COUNT_OF(names) ? names[status] : "unknown";
}

void
mls_volume_get_info(const struct mls_volume *volume, struct mls_info *info)
{
	mls_header_info(&volume->state.header, info);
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

void
mls_volume_get_stats(const struct mls_volume *volume, struct mls_stats *stats)
{
	const struct mls_volume_state *state = &volume->state;
	const struct mls_scrub *scrub = &volume->admin.scrub;

	*stats = (struct mls_stats){
		.anchored = state->meta.anchored,
		.cipher = state->meta.cipher,
		.commit_sync_id = mls_journal_last(state->journal).sync_id,
		.anchor_sync_id = volume->anchoring.sync_id,
		.anchor_updates = volume->anchoring.updates,
		.anchor_errors = volume->anchoring.errors,
		.rekey_running = state->meta.rekeying,
		.rekey_remaining_bytes =
			state->meta.rekeying
				? mls_bytes(mls_blocks_under_retiring_keys(state->blocks))
				: 0,
		.rekey_status = mls_rekey_status(&volume->admin),
		.failed_root_copies = mls_state_missing_copies(state),
		.scrub_running = mls_scrub_is_under_way(scrub),
		.scrub_status = scrub->status,
		.scrub_unrepaired_blocks = scrub->unrepaired,
		.scrub_position_bytes = mls_bytes(scrub->position),
		.scrub_checked_bytes = mls_bytes(scrub->checked_blocks),
		.scrub_bad_metadata_blocks = scrub->bad_metadata,
		.scrub_completed = scrub->completed,
		.scrub_completed_time_seconds = scrub->completed_time,
	};
	add_disk(stats, &volume->disk);
	add_disk(stats, &volume->compactor_disk);
	mls_blocks_get_stats(state->blocks, stats);
}

size_t
mls_volume_get_damage(const struct mls_volume *volume, struct mls_range *ranges, size_t max)
{
	return mls_blocks_get_damage(volume->state.blocks, ranges, max);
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
	const struct mls_geometry *geometry = &volume->state.header.geometry;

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
		for (uint32_t j = 0; log->parity.present && j < log->parity.ring.count; j++) {
			const struct mls_extent *extent = &log->parity.ring.list[j];

			visit(arg, MLS_ROLE_PARITY, extent->start, extent->blocks);
		}
	}
	for (uint32_t i = 0; i < geometry->region_count; i++) {
		const struct mls_region *region = &geometry->regions[i];

		visit(arg, MLS_ROLE_DATA, region->data_start,
		      (uint64_t)region->segment_count * region->segment_blocks);
	}
}
