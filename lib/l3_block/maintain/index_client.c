/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/index_client.h"

#include "l3_block/space/bvt.h"

#define BLOCK_REFS_PER_PAUSE 1024u
/* Chunks that no commit holds are with scans, which end soon. */
#define ROOM_TRIES 1000u
#define RETRY_DELAY_NS (20 * MLS_MS)

static int
prepare_to_free(void *arg, const uint64_t *block_refs, size_t count)
{
	struct mls_maintenance *maintenance = arg;

	for (size_t i = 0; i < count; i++) {
		mls_hba hba = mls_block_ref_hba(block_refs[i]);
		int rc;

		if (mls_segment_of(&maintenance->space->segments, hba).number == MLS_NO_SEGMENT) {
			continue;
		}
		if (!mls_space_page(maintenance->space, hba.block)) {
			rc = mls_bvt_load(maintenance->space, hba);
			if (rc != 0) {
				return rc;
			}
		}
		mls_space_prefetch(maintenance->space, hba);
	}
	mls_await_readers(maintenance->common);
	return 0;
}

static int
free_block(struct mls_maintenance *maintenance, uint64_t block_ref)
{
	uint32_t key_id = mls_block_ref_key_id(block_ref);
	mls_hba hba = mls_block_ref_hba(block_ref);
	int rc;

	if (mls_segment_of(&maintenance->space->segments, hba).number == MLS_NO_SEGMENT ||
	    key_id >= maintenance->keys->id_end) {
		return -EUCLEAN;
	}
	rc = mls_space_set(maintenance->space, hba, false);
	if (rc == -ENOMEM) {
		return rc;
	}
	/* A crash in mid-rebuild leaves tables that are known to be wrong. */
	if (rc != 0 || !mls_keys_remove_block(maintenance->keys, key_id)) {
		return mls_is_rebuilding(maintenance) ? 0 : -EUCLEAN;
	}
	if (!mls_is_rebuilding(maintenance)) {
		mls_keys_drop_if_idle(maintenance->keys, key_id);
	}
	return 0;
}

static int
free_blocks(void *arg, const uint64_t *block_refs, size_t count)
{
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++) {
		rc = free_block(arg, block_refs[i]);
		if ((i + 1) % BLOCK_REFS_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
	return rc;
}

static int
take_changes(void *arg, struct mls_run *words, struct mls_encoder *note)
{
	struct mls_maintenance *maintenance = arg;

	if (note) {
		mls_keys_encode_note(maintenance->keys, note);
	}
	return mls_bvt_take_changes(maintenance->space, words);
}

static int
make_room(void *arg, unsigned tries)
{
	struct mls_maintenance *maintenance = arg;

	if (!mls_is_writable(maintenance->common)) {
		return -EROFS;
	}
	/*
	 * With snapshots the reserve may not hold two generations. A host's flush ends the stall.
	 */
	if (tries >= ROOM_TRIES) {
		return mls_commit_is_free(maintenance->commit) ? -ENOSPC : -EIO;
	}
	if (mls_backing_extend(&maintenance->space->backing, MLS_BACKING_INDEX)) {
		return 0;
	}
	if (maintenance->commit->running) {
		mls_await_progress(maintenance->common);
	} else if (!maintenance->common->store->deleted ||
		   mls_commit_now(maintenance->commit, NULL) == -EBUSY) {
		mls_fiber_sleep(RETRY_DELAY_NS);
	}
	return 0;
}

static void
index_broken(void *arg, int status)
{
	mls_fail(((struct mls_maintenance *)arg)->common, status, "a change to the index");
}

struct mls_index_client
mls_maintenance_index_client(struct mls_maintenance *maintenance)
{
	return (struct mls_index_client){
		prepare_to_free, free_blocks, take_changes, mls_maintenance_damaged,
		index_broken,	 make_room,   maintenance};
}
