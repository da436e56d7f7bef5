/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/parity.h"

#include "l1_logstore/move.h"
#include "mls/version.h"
#include "volume/state/header_io.h"

static struct mls_log *
newest_log(const struct mls_store *store, uint32_t bucket)
{
	struct mls_log *newest = mls_store_next(store, bucket, 0);
	struct mls_log *newer = mls_store_next(store, bucket, newest->id);

	return newer ? newer : newest;
}

int
mls_state_resume_parity(struct mls_volume_state *state, struct mls_error *error)
{
	struct mls_log *logs[] = {newest_log(state->store, MLS_BUCKET_WAL),
				  mls_store_next(state->store, MLS_BUCKET_KEYS, 0),
				  mls_lineage_latest_log(state->store)};

	for (size_t i = 0; i < MLS_COUNT_OF(logs); i++) {
		int rc = mls_log_resume(logs[i], state->disk);

		if (rc != 0) {
			return mls_error_set(error, rc, "cannot read the volume's metadata: %s",
					     strerror(-rc));
		}
	}
	return 0;
}

/*
 * The header changes first, in a commit that version 1 can still read. So a release that knows
 * only that version refuses the volume before the journal holds anything new.
 */
int
mls_state_migrate(struct mls_volume_state *state)
{
	const uint32_t version = state->header.geometry.version;
	struct mls_header_change change;

	if (version == MLS_FORMAT_VERSION || version == state->params->format_version) {
		return 0;
	}
	mls_header_change_init(&change, state);
	change.header.geometry.version = MLS_FORMAT_VERSION;
	return mls_state_change_header(state, &change, NULL);
}
