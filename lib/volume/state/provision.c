/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/provision.h"

static int
hold_journal(struct mls_blocks *blocks, const struct mls_journal_layout *journal, bool blank)
{
	int rc = 0;

	for (unsigned copy = 0; copy < 2 && rc == 0; copy++) {
		rc = mls_blocks_hold(blocks, journal->copy[copy], 2 * journal->area_blocks, blank);
	}
	return rc;
}

int
mls_state_provision_format(struct mls_volume_state *state)
{
	int rc = mls_blocks_hold(state->blocks, 0, MLS_HEADER_B_BLOCK + 1, true);

	return rc != 0 ? rc : hold_journal(state->blocks, &state->header.geometry.journal, true);
}

int
mls_state_provision_open(struct mls_volume_state *state)
{
	/* A refusal is no error: the user may need the volume open in order to unmap. */
	mls_blocks_hold(state->blocks, 0, MLS_HEADER_B_BLOCK + 1, false);
	hold_journal(state->blocks, &state->header.geometry.journal, false);
	return mls_blocks_provision(state->blocks);
}

int
mls_state_provision_growth(struct mls_volume_state *state, const struct mls_geometry *grown,
			   struct mls_error *error)
{
	int rc = mls_blocks_prepare_growth(state->blocks, grown->base_blocks);

	if (rc == 0 && grown->journal.copy[0] != state->header.geometry.journal.copy[0]) {
		rc = hold_journal(state->blocks, &grown->journal, true);
	}
	return rc != 0 ? mls_error_set(error, rc,
				       "the base has no storage to give for the volume's new part; "
				       "grow its pool, or free space there")
		       : 0;
}
