/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/build.h"

/* A key is replaced at half of its counters, which leaves ample time to do so. */
#define DEFAULT_KEY_BLOCKS (MLS_COUNTER_LIMIT / 2)

static void
flushed(void *volume, struct mls_task_list *flushes)
{
	mls_anchoring_flushed(&((struct mls_volume *)volume)->anchoring, flushes);
}

static void
alert(void *arg)
{
	struct mls_volume *volume = arg;

	mls_admin_alert(&volume->admin);
	if (volume->mirroring) {
		mls_event_signal(&volume->mirroring->changed);
	}
}

static int
create_blocks(struct mls_volume *volume, uint32_t table_pages)
{
	struct mls_volume_state *state = &volume->state;
	const struct mls_geometry *geometry = &state->header.geometry;
	const bool apart = volume->params.compactor.thread != volume->params.writer.thread;
	const struct mls_blocks_params params = {
		.volume = &volume->params,
		.uuid = state->header.uuid,
		.block_size = geometry->block_size,
		.journal = state->journal,
		.stamp = &state->stamp,
		.store = &volume->store,
		.disk = &volume->disk,
		.compactor_disk = apart ? &volume->compactor_disk : &volume->disk,
		.shape = mls_geometry_index_shape(geometry),
		.cache_pages = table_pages,
		.key_limit = geometry->scale.data_keys,
		.key_blocks =
			volume->tuning.key_blocks ? volume->tuning.key_blocks : DEFAULT_KEY_BLOCKS,
		.flushed = flushed,
		.alert = alert,
		.arg = volume,
	};
	int rc = mls_blocks_create(&params, &state->blocks);

	state->lineage = (struct mls_lineage){state->blocks, &volume->store, &volume->disk};
	for (uint32_t i = 0; i < geometry->region_count && rc == 0; i++) {
		const struct mls_region *region = &geometry->regions[i];

		rc = mls_blocks_add_segments(state->blocks, region->data_start,
					     region->segment_blocks, region->segment_count);
	}
	return rc;
}

int
mls_volume_build(struct mls_volume *volume, const struct mls_encoder *contents,
		 struct mls_error *error)
{
	const struct mls_geometry *geometry = &volume->state.header.geometry;
	const struct mls_cache_sizes caches = mls_cache_sizes(&volume->state);
	int rc = mls_store_init(&volume->store, geometry->scale.merkle_fanout, caches.node_pages);

	volume->has_store = true;
	volume->store.thread = volume->params.writer.thread;
	mls_state_set_parity_policy(&volume->state);
	for (uint32_t i = 0; i < geometry->region_count && rc == 0; i++) {
		const struct mls_region *region = &geometry->regions[i];

		rc = mls_chunks_add_region(&volume->store.chunks, region->chunk_start,
					   region->chunk_blocks, region->chunk_count);
	}
	if (rc == 0 && contents) {
		rc = mls_store_recover(&volume->store, contents->data, contents->len);
	}
	if (rc == 0) {
		rc = mls_state_open_meta(&volume->state, !contents);
	}
	if (rc == 0) {
		rc = create_blocks(volume, caches.table_pages);
	}
	if (rc == 0) {
		rc = mls_cache_share_start(&volume->cache_share);
	}
	if (rc == -EBADMSG) {
		return mls_error_set(
			error, rc,
			"the volume's table of logs is damaged; restore the base from a backup");
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot set the volume up: %s", strerror(-rc))
		       : 0;
}
