/* SPDX-License-Identifier: BSD-3-Clause */

#include "mls/version.h"
#include "volume/freshness/receipt.h"
#include "volume/mirror/mirroring.h"
#include "volume/state/cipher.h"

#define MAX_ANCHOR_INTERVAL_MS (UINT32_C(3600) * 1000)
#define MIN_CACHE_PAGES 48u
#define MIN_KEY_BLOCKS 256u

static int
check_sizes(const struct mls_volume_params *params, struct mls_error *error)
{
	const struct mls_tuning *tuning = params->tuning;

	if (params->block_size != 0 && params->block_size != 512 &&
	    params->block_size != MLS_BLOCK_SIZE) {
		return mls_error_set(error, -EINVAL, "block_size must be 512 or 4096, not %" PRIu32,
				     params->block_size);
	}
	if (params->spare_percent != 0 && (params->spare_percent < MLS_MIN_SPARE_PERCENT ||
					   params->spare_percent > MLS_MAX_SPARE_PERCENT)) {
		return mls_error_set(
			error, -EINVAL, "spare_percent must be from %u to %u, not %" PRIu32,
			MLS_MIN_SPARE_PERCENT, MLS_MAX_SPARE_PERCENT, params->spare_percent);
	}
	if (params->format_version > MLS_FORMAT_VERSION) {
		return mls_error_set(error, -EINVAL, "format_version must be 1 or 2, not %" PRIu64,
				     params->format_version);
	}
	if (params->cache_mib > MLS_MAX_CACHE_MIB) {
		return mls_error_set(error, -EINVAL, "cache_mib must be at most %" PRIu32,
				     MLS_MAX_CACHE_MIB);
	}
	if (params->write_buffer_mib > MLS_MAX_WRITE_BUFFER_MIB) {
		return mls_error_set(error, -EINVAL, "write_buffer_mib must be at most %u",
				     MLS_MAX_WRITE_BUFFER_MIB);
	}
	if (params->thin && (params->thin->unit_blocks == 0 ||
			     params->thin->unit_blocks > MLS_MAX_THIN_UNIT_BLOCKS)) {
		return mls_error_set(error, -EINVAL,
				     "the unit of a thin base must be from 4 KiB to 4 GiB");
	}
	if (params->anchor_interval_ms > MAX_ANCHOR_INTERVAL_MS) {
		return mls_error_set(error, -EINVAL, "anchor_interval_ms must be at most %" PRIu32,
				     MAX_ANCHOR_INTERVAL_MS);
	}
	if (tuning) {
		struct mls_scale scale = mls_scale_for(MLS_FORMAT_VERSION, 0, tuning);

		if (!mls_scale_is_valid(&scale) ||
		    (tuning->cache_pages != 0 && tuning->cache_pages < MIN_CACHE_PAGES) ||
		    (tuning->key_blocks != 0 && tuning->key_blocks < MIN_KEY_BLOCKS)) {
			return mls_error_set(error, -EINVAL, "a value in tuning is out of range");
		}
	}
	return 0;
}

static const char *
conflict(const struct mls_volume_params *params)
{
	if (params->format > MLS_FORMAT_FORCE) {
		return "format must be never, if_blank or force";
	}
	if (params->sync_mode > MLS_SYNC_ATOMIC) {
		return "sync_mode must be ordered, write_through or atomic";
	}
	if (params->placement > MLS_PLACEMENT_SEGMENTS) {
		return "placement must be auto, gaps or segments";
	}
	if (params->placement == MLS_PLACEMENT_SEGMENTS && params->no_cleaner) {
		return "placement: segments needs the cleaner";
	}
	if (params->format == MLS_FORMAT_FORCE && params->read_only) {
		return "format: force cannot go with read_only";
	}
	if (params->format == MLS_FORMAT_FORCE && (params->receipt || params->previous_anchor)) {
		return "format: force makes a new volume, so it cannot go with receipt or "
		       "previous_anchor";
	}
	if (params->no_write_buffer && params->write_buffer_mib != 0) {
		return "no_write_buffer cannot go with write_buffer_mib";
	}
	if (params->cache_budget && params->cache_mib != 0) {
		return "cache_mib cannot go with a shared cache budget";
	}
	if (params->salvage && !params->read_only) {
		return "salvage needs read_only";
	}
	if (params->previous_anchor && (!params->anchor || params->read_only)) {
		return "previous_anchor needs the anchor to move to, and cannot go with read_only";
	}
	if (params->anchor_interval_ms != 0 && !params->anchor) {
		return "anchor_interval_ms needs an anchor";
	}
	if (params->accept_rollback && !params->anchor) {
		return "accept_rollback needs the anchor that it is to reset";
	}
	if (!mls_is_zero(params->unused, sizeof(params->unused))) {
		return "a parameter of a later release is set";
	}
	return NULL;
}

int
mls_volume_params_check(const struct mls_volume_params *params, struct mls_error *error)
{
	struct mls_mark mark;
	int rc = check_sizes(params, error);

	if (rc == 0 && conflict(params)) {
		rc = mls_error_set(error, -EINVAL, "%s", conflict(params));
	}
	if (rc == 0 && params->first_slot) {
		rc = mls_slot_admit(params->first_slot, params->format_version, error);
	}
	if (rc == 0) {
		rc = mls_cipher_admit(params->cipher, params->format_version, error);
	}
	if (rc == 0 && params->mirror) {
		rc = mls_mirror_params_check(params->mirror, error);
	}
	if (rc == 0 && params->receipt) {
		rc = mls_receipt_parse(params->receipt, &mark, error);
	}
	return rc;
}
