/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/retry.h"

/* One read of each copy, and no more: a base that often lies should often fail this. */
int
mls_probe_base(struct mls_volume_state *state)
{
	uint8_t *exposed = mls_disk_alloc(state->disk, 1);
	uint8_t found[MLS_BLOCK_SIZE];
	int rc = exposed ? -EAGAIN : -ENOMEM;

	for (unsigned copy = 0; copy < MLS_HEADER_COPIES && rc == -EAGAIN; copy++) {
		if (mls_disk_read(state->disk, mls_header_copy_block(copy), 1, exposed) == 0) {
			mls_copy_exposed(found, exposed, MLS_BLOCK_SIZE);
			rc = memcmp(found, state->header_block, MLS_BLOCK_SIZE) == 0 ? 0 : -EAGAIN;
		}
	}
	mls_disk_free(state->disk, exposed);
	return rc;
}

int
mls_survey_next_probed(struct mls_survey *survey, struct mls_volume_state *state,
		       struct mls_progress *progress)
{
	int rc = mls_survey_next(survey, progress);

	if (rc > 0 && progress->failed > 0) {
		rc = mls_probe_base(state);
		return rc != 0 ? rc : 1;
	}
	return rc == -EIO ? -EAGAIN : rc;
}
