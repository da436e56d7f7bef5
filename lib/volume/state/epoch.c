/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/epoch.h"

int
mls_state_load_epoch(struct mls_volume_state *state)
{
	return mls_lineage_latest(&state->lineage, &state->epoch_first_sync_id);
}

int
mls_state_draw_epoch(struct mls_volume_state *state)
{
	return mls_epoch_draw(&state->next_epoch, state->header.uuid);
}

void
mls_state_forget_epoch(struct mls_volume_state *state)
{
	mls_epoch_forget(&state->next_epoch);
}

int
mls_state_prepare_epoch(struct mls_volume_state *state)
{
	int rc = mls_lineage_prepare(&state->lineage, state->header.geometry.scale.lineage_epochs,
				     &state->next_epoch);

	return rc != 0 ? rc : mls_blocks_prepare_key(state->blocks);
}

int
mls_state_enter_epoch(void *arg)
{
	struct mls_volume_state *state = arg;
	uint64_t first = mls_journal_last(state->journal).sync_id + 1;
	int rc = mls_lineage_add(&state->lineage, state->header.geometry.scale.lineage_epochs,
				 &state->next_epoch, first);

	mls_journal_begin_epoch(state->journal, state->next_epoch.id);
	mls_epoch_forget(&state->next_epoch);
	state->earlier_first_sync_id = state->epoch_first_sync_id;
	state->epoch_first_sync_id = first;
	return rc != 0 ? rc
		       : mls_blocks_new_key(state->blocks, state->meta.key_generation,
					    state->meta.cipher);
}

int
mls_state_begin_epoch(struct mls_volume_state *state)
{
	const struct mls_commit_stages stages = {
		.what = "writing the lineage", .before_cut = mls_state_enter_epoch, .arg = state};
	int rc;

	/* Nothing is deleted yet, so making room takes no commit, which would have no epoch. */
	assert(!state->store->deleted);
	rc = mls_state_prepare_epoch(state);
	if (rc == 0) {
		rc = mls_blocks_commit(state->blocks, &stages);
	}
	if (rc == 0) {
		mls_blocks_unpin_keys(state->blocks);
		mls_blocks_retire_older_keys(state->blocks, state->meta.key_generation);
	}
	return rc;
}
