/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/grow.h"

#include "volume/state/provision.h"

/* Nothing of the new region is used until the commit that names it is durable. */
static int
take_up_region(void *arg)
{
	const struct mls_volume_state *state = arg;
	const struct mls_geometry *geometry = &state->header.geometry;
	const struct mls_region *region = &geometry->regions[geometry->region_count - 1];
	const struct mls_index_shape shape = mls_geometry_index_shape(geometry);
	int rc = mls_chunks_add_region(&state->store->chunks, region->chunk_start,
				       region->chunk_blocks, region->chunk_count);

	if (rc == 0) {
		rc = mls_blocks_add_segments(state->blocks, region->data_start,
					     region->segment_blocks, region->segment_count);
	}
	if (rc != 0) {
		return mls_blocks_fail(state->blocks, rc, "growth");
	}
	mls_blocks_grow(state->blocks, &shape, geometry->scale.data_keys);
	return 0;
}

int
mls_admin_grow(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	uint64_t base_blocks =
		admin->state->params->device->block_count(admin->state->params->device);
	uint64_t old_blocks = admin->state->header.geometry.base_blocks;
	struct mls_header_change change;
	int rc = mls_state_require_writable(admin->state, error);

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
	rc = mls_blocks_clear_new_addresses(admin->state->blocks);
	if (rc != 0) {
		return mls_error_set(error, rc, "cannot make the index ready for growth: %s",
				     strerror(-rc));
	}
	mls_header_change_init(&change, admin->state);
	rc = mls_geometry_grow(&change.header.geometry, base_blocks, error);
	if (rc == 0) {
		rc = mls_state_provision_growth(admin->state, &change.header.geometry, error);
	}
	change.extra = (struct mls_commit_stages){
		.after_write = take_up_region, .arg = admin->state, .pause_maintenance = true};
	return rc != 0 ? rc : mls_admin_change_header(admin, &change, error);
}
