/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Starting an epoch, as a format, each writable open and each rekey do. Its seed enters the lineage
 * in its first commit, and in no earlier one: a rekey's must never be under the old volume key.
 */

#include "l3_block/commit/commit.h"
#include "volume/volume.h"

int
mls_volume_prepare_epoch(struct mls_volume *volume)
{
	int rc = mls_lineage_prepare(&volume->blocks, volume->header.geometry.scale.lineage_epochs,
				     &volume->next_epoch);

	return rc != 0 ? rc : mls_blocks_prepare_key(&volume->blocks);
}

int
mls_volume_enter_epoch(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	uint64_t first = mls_journal_last(volume->journal).sync_id + 1;
	int rc = mls_lineage_add(blocks, volume->header.geometry.scale.lineage_epochs,
				 &volume->next_epoch, first);

	mls_journal_begin_epoch(volume->journal, volume->next_epoch.id);
	mls_epoch_forget(&volume->next_epoch);
	volume->earlier_first_sync_id = volume->epoch_first_sync_id;
	volume->epoch_first_sync_id = first;
	return rc != 0 ? rc : mls_blocks_new_key(blocks, volume->meta.key_generation);
}

int
mls_volume_begin_epoch(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	int rc;

	/* Nothing is deleted yet, so making room takes no commit, which would have no epoch. */
	assert(!volume->store.deleted);
	rc = mls_volume_prepare_epoch(volume);
	if (rc == 0) {
		rc = mls_volume_enter_epoch(volume);
	}
	if (rc == 0) {
		rc = mls_commit_now(blocks);
	}
	if (rc == 0) {
		mls_blocks_unpin_keys(blocks);
		mls_keys_retire_older(&blocks->keys, volume->meta.key_generation);
	}
	return rc;
}
