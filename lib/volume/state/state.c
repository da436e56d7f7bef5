/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/state.h"

#define META_SIZE 20u
#define META_ANCHORED 1u
#define META_REKEYING 2u
#define META_AEGIS 4u

void
mls_state_set_parity_policy(struct mls_volume_state *state)
{
	const struct mls_geometry *geometry = &state->header.geometry;
	enum mls_parity_policy policy =
		geometry->version > 1 ? MLS_PARITY_RATIONED : MLS_PARITY_NONE;

	mls_store_set_policy(state->store,
			     mls_geometry_guarantees_parity(geometry) ? MLS_PARITY_ALL : policy,
			     mls_geometry_small_log_copies(geometry));
}

void
mls_state_set_header(struct mls_volume_state *state, const struct mls_header *header,
		     const uint8_t *block, const uint8_t *volume_key)
{
	state->header = *header;
	state->stamp = mls_header_stamp(block);
	memcpy(state->header_block, block, MLS_BLOCK_SIZE);
	memcpy(state->volume_key, volume_key, MLS_KEY_SIZE);
	mls_state_set_parity_policy(state);
}

void
mls_state_set_meta(struct mls_volume_state *state, struct mls_volume_meta meta)
{
	uint8_t *bytes = state->meta_log->meta;

	state->meta = meta;
	mls_store(bytes, 4,
		  (meta.anchored ? META_ANCHORED : 0) | (meta.rekeying ? META_REKEYING : 0) |
			  (meta.cipher == MLS_CIPHER_AEGIS ? META_AEGIS : 0));
	mls_store(bytes + 4, 4, meta.key_generation);
	mls_store(bytes + 8, 8, meta.rekey_log_id);
	mls_store(bytes + 16, 4, meta.rekey_rate_mib);
	mls_store_meta_changed(state->meta_log);
}

static int
add_meta(struct mls_volume_state *state)
{
	const uint64_t cipher = state->params->cipher;
	int rc = mls_store_add_marker(state->store, MLS_BUCKET_VOLUME_META, META_SIZE,
				      &state->meta_log);

	if (rc == 0) {
		mls_state_set_meta(
			state, (struct mls_volume_meta){.cipher = cipher != MLS_CIPHER_UNSPECIFIED
									  ? cipher
									  : MLS_CIPHER_AES256_GCM});
	}
	return rc;
}

int
mls_state_open_meta(struct mls_volume_state *state, bool format)
{
	struct mls_log *log = mls_store_next(state->store, MLS_BUCKET_VOLUME_META, 0);

	if (format) {
		return add_meta(state);
	}
	if (!log || log->meta_len != META_SIZE || mls_load(log->meta + 8, 8) > INT64_MAX) {
		return -EBADMSG;
	}
	state->meta_log = log;
	state->meta = (struct mls_volume_meta){
		.anchored = mls_load(log->meta, 4) & META_ANCHORED,
		.rekeying = mls_load(log->meta, 4) & META_REKEYING,
		.key_generation = mls_load(log->meta + 4, 4),
		.cipher = mls_load(log->meta, 4) & META_AEGIS ? MLS_CIPHER_AEGIS
							      : MLS_CIPHER_AES256_GCM,
		.rekey_log_id = mls_load(log->meta + 8, 8),
		.rekey_rate_mib = mls_load(log->meta + 16, 4),
	};
	mls_store_skip_ids(state->store, state->meta.rekey_log_id);
	return 0;
}

int
mls_state_require_writable(const struct mls_volume_state *state, struct mls_error *error)
{
	if (mls_blocks_writable(state->blocks)) {
		return 0;
	}
	return mls_error_set(error, -EROFS, "%s",
			     state->params->read_only ? "the volume was opened with read_only"
						      : mls_blocks_last_error(state->blocks));
}
