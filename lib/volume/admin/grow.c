/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking up a larger base. */

#include "l3_block/services.h"
#include "volume/volume.h"

/* Nothing of the new region is used until the commit that names it is durable. */
static int
take_up_region(struct mls_volume *volume)
{
	const struct mls_geometry *geometry = &volume->header.geometry;
	struct mls_index_shape shape = mls_geometry_index_shape(geometry);
	struct mls_blocks *blocks = &volume->blocks;
	int rc = mls_volume_add_region(volume, &geometry->regions[geometry->region_count - 1]);

	if (rc != 0) {
		return mls_blocks_fail(blocks, rc, "growth");
	}
	mls_index_reshape(&blocks->index, &shape);
	blocks->keys.limit = geometry->scale.data_keys;
	atomic_store(&blocks->size, geometry->size);
	mls_event_signal(&blocks->maintenance.wanted);
	mls_blocks_progress(blocks);
	return 0;
}

static int
grow(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	uint64_t base_blocks = volume->params.device->block_count(volume->params.device);
	uint64_t old_blocks = volume->header.geometry.base_blocks;
	struct mls_header_change change;
	int rc = mls_volume_require_writable(volume, error);

	if (rc != 0 || base_blocks == old_blocks) {
		return rc;
	}
	if (base_blocks < old_blocks) {
		return mls_error_set(error, -EINVAL,
				     "the base has shrunk: it has %" PRIu64
				     " bytes, and the volume needs at least %" PRIu64,
				     (uint64_t)mls_bytes(base_blocks),
				     (uint64_t)mls_bytes(old_blocks));
	}
	mls_header_change_init(&change, volume);
	rc = mls_geometry_grow(&change.header.geometry, base_blocks, error);
	if (rc != 0) {
		return rc;
	}
	mls_mutex_lock(&volume->blocks.keeping);
	rc = mls_volume_change_header(volume, &change, error);
	if (rc == 0 && take_up_region(volume) != 0) {
		rc = mls_volume_require_writable(volume, error);
	}
	mls_mutex_unlock(&volume->blocks.keeping);
	return rc;
}

void
mls_volume_grow(struct mls_volume *volume, struct mls_call *call)
{
	mls_volume_call(volume, call, grow, (struct mls_call_args){0});
}
