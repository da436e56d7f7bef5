/* SPDX-License-Identifier: BSD-3-Clause */

/* Setting up the layers for a header, and the volume's own record in them. */

#include "volume/volume.h"

#define META_SIZE 20u
#define META_ANCHORED 1u
#define META_REKEYING 2u

#define MIN_CACHE_MIB 8u
#define MAX_DEFAULT_CACHE_MIB 512u
/* A key is replaced at half of its counters, which leaves ample time to do so. */
#define DEFAULT_KEY_BLOCKS (MLS_COUNTER_LIMIT / 2)

/* By default the whole logical table, while that is modest. */
static uint32_t
cache_pages(const struct mls_volume *volume)
{
	uint64_t table_mib =
		mls_div_up(volume->header.geometry.size * MLS_RECORD_SIZE * 7 / 4, MLS_MIB);
	uint64_t mib = volume->params.cache_mib;

	if (volume->tuning.cache_pages != 0) {
		return volume->tuning.cache_pages;
	}
	return (mib != 0 ? mib : mls_clamp(table_mib, MIN_CACHE_MIB, MAX_DEFAULT_CACHE_MIB)) *
	       (MLS_MIB / MLS_BLOCK_SIZE);
}

static void
alert(void *arg)
{
	struct mls_volume *volume = arg;

	mls_event_signal(&volume->keys_wanted);
	mls_event_signal(&volume->scrub.changed);
}

static int
init_blocks(struct mls_volume *volume, uint32_t table_pages)
{
	const struct mls_volume_params *given = &volume->params;
	const struct mls_geometry *geometry = &volume->header.geometry;
	const bool apart = given->compactor.thread != given->writer.thread;
	struct mls_blocks_params params = {
		.block_size = geometry->block_size,
		.sync_mode = given->sync_mode,
		.read_only = given->read_only,
		.salvage = given->salvage,
		.unmap_base = given->device->can_unmap && !given->no_base_unmap,
		.clean = !given->no_cleaner,
		.one_queue = given->verify_commits,
		.writer = given->writer.thread,
		.journal = volume->journal,
		.index.store = &volume->store,
		.index.disk = &volume->disk,
		.index.compactor = given->compactor.thread,
		.index.compactor_disk = apart ? &volume->compactor_disk : &volume->disk,
		.index.shape = mls_geometry_index_shape(geometry),
		.index.cache_pages = table_pages,
		.key_limit = geometry->scale.data_keys,
		.key_blocks =
			volume->tuning.key_blocks ? volume->tuning.key_blocks : DEFAULT_KEY_BLOCKS,
		.flushed = mls_anchoring_flushed,
		.alert = alert,
		.arg = volume,
	};

	memcpy(params.uuid, volume->header.uuid, MLS_UUID_SIZE);
	volume->has_blocks = true;
	volume->blocks.commit.stamp = mls_header_stamp(volume->header_block);
	return mls_blocks_init(&volume->blocks, &params);
}

static int
add_chunks(struct mls_volume *volume, const struct mls_region *region)
{
	return mls_chunks_add_region(&volume->store.chunks, region->chunk_start,
				     region->chunk_blocks, region->chunk_count);
}

static int
add_segments(struct mls_volume *volume, const struct mls_region *region)
{
	return mls_space_add_region(&volume->blocks.space, region->data_start,
				    region->segment_blocks, region->segment_count);
}

int
mls_volume_add_region(struct mls_volume *volume, const struct mls_region *region)
{
	int rc = add_chunks(volume, region);

	return rc != 0 ? rc : add_segments(volume, region);
}

void
mls_volume_save_meta(struct mls_volume *volume)
{
	const struct mls_volume_meta *meta = &volume->meta;
	uint8_t *bytes = volume->meta_log->meta;

	mls_store(bytes, 4,
		  (meta->anchored ? META_ANCHORED : 0) | (meta->rekeying ? META_REKEYING : 0));
	mls_store(bytes + 4, 4, meta->key_generation);
	mls_store(bytes + 8, 8, meta->rekey_log_id);
	mls_store(bytes + 16, 4, meta->rekey_rate_mib);
	mls_store_meta_changed(volume->meta_log);
}

static int
load_meta(struct mls_volume *volume)
{
	struct mls_log *log = mls_store_next(&volume->store, MLS_BUCKET_VOLUME_META, 0);

	if (!log || log->meta_len != META_SIZE || mls_load(log->meta + 8, 8) > INT64_MAX) {
		return -EBADMSG;
	}
	volume->meta_log = log;
	volume->meta = (struct mls_volume_meta){
		.anchored = mls_load(log->meta, 4) & META_ANCHORED,
		.rekeying = mls_load(log->meta, 4) & META_REKEYING,
		.key_generation = mls_load(log->meta + 4, 4),
		.rekey_log_id = mls_load(log->meta + 8, 8),
		.rekey_rate_mib = mls_load(log->meta + 16, 4),
	};
	volume->store.next_id = mls_max(volume->store.next_id, volume->meta.rekey_log_id);
	return 0;
}

int
mls_volume_build(struct mls_volume *volume, const struct mls_encoder *contents,
		 struct mls_error *error)
{
	const struct mls_geometry *geometry = &volume->header.geometry;
	const uint32_t pages = cache_pages(volume);
	/* A node stands for 85 table blocks, and is worth keeping longer than they are. */
	const uint32_t node_pages = mls_max(pages / 16, 8);
	int rc = mls_store_init(&volume->store, geometry->scale.merkle_fanout, node_pages);

	volume->has_store = true;
	for (uint32_t i = 0; i < geometry->region_count && rc == 0; i++) {
		rc = add_chunks(volume, &geometry->regions[i]);
	}
	if (rc == 0 && contents) {
		rc = mls_store_recover(&volume->store, contents->data, contents->len);
	} else if (rc == 0) {
		rc = mls_store_add_marker(&volume->store, MLS_BUCKET_VOLUME_META, META_SIZE,
					  &volume->meta_log);
	}
	if (rc == 0) {
		rc = load_meta(volume);
	}
	if (rc == 0) {
		rc = init_blocks(volume, pages - node_pages);
	}
	for (uint32_t i = 0; i < geometry->region_count && rc == 0; i++) {
		rc = add_segments(volume, &geometry->regions[i]);
	}
	if (rc == -EBADMSG) {
		return mls_error_set(
			error, rc,
			"the volume's table of logs is damaged; restore the base from a backup");
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot set the volume up: %s", strerror(-rc))
		       : 0;
}
