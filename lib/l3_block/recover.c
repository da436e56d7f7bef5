/* SPDX-License-Identifier: BSD-3-Clause */

/* L3's first state, and its state at the last commit. */

#include "l3_block/parts.h"
#include "l3_block/space/bvt.h"

int
mls_blocks_format(struct mls_blocks *blocks)
{
	int rc = mls_maintenance_open(&blocks->maintenance, true);

	if (rc == 0) {
		rc = mls_index_format(&blocks->common.index);
	}
	return rc != 0 ? rc : mls_blocks_rewrite_keys(blocks);
}

static int
replay_note(void *arg, const uint8_t *bytes, size_t len)
{
	struct mls_blocks *blocks = arg;

	return mls_keys_decode_note(&blocks->keys, bytes, len);
}

static int
replay_block_ref(struct mls_blocks *blocks, uint64_t block_ref, bool valid)
{
	mls_hba hba = mls_block_ref_hba(block_ref);
	int rc;

	if (mls_segment_of(&blocks->space.segments, hba).number == MLS_NO_SEGMENT ||
	    !mls_keys_replay(&blocks->keys, mls_block_ref_key_id(block_ref), valid ? 1 : -1)) {
		return -EBADMSG;
	}
	rc = mls_bvt_load(&blocks->space, hba);
	if (rc == 0) {
		rc = mls_space_set(&blocks->space, hba, valid);
	}
	return rc == -EALREADY ? 0 : rc;
}

static int
replay_added(void *arg, const struct mls_record *records, size_t count)
{
	struct mls_blocks *blocks = arg;
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++) {
		if (mls_record_is_put(&records[i])) {
			rc = replay_block_ref(blocks, mls_record_word(records[i].bytes), true);
		}
	}
	return rc;
}

static int
replay_reported(void *arg, const uint64_t *block_refs, size_t count)
{
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++) {
		rc = replay_block_ref(arg, block_refs[i], false);
	}
	return rc;
}

static int
explain(struct mls_error *error, int status, const char *what)
{
	if (status == -EBADMSG) {
		return mls_error_set(error, status,
				     "the volume's %s is damaged; restore the base from a backup",
				     what);
	}
	return mls_error_set(error, status, "cannot read the volume's %s: %s", what,
			     strerror(-status));
}

int
mls_blocks_recover(struct mls_blocks *blocks, bool salvage, struct mls_error *error)
{
	const struct mls_replay replay = {replay_note, replay_added, replay_reported, blocks};
	int rc;

	if (mls_maintenance_open(&blocks->maintenance, false) != 0) {
		return explain(error, -EBADMSG, "table of logs");
	}
	rc = mls_keys_load(&blocks->keys, blocks->common.store, blocks->common.disk);
	if (rc != 0) {
		return explain(error, rc, "log of data keys");
	}
	mls_space_set_replaying(&blocks->space, true);
	rc = mls_bvt_load_counts(&blocks->space);
	if (rc != 0) {
		return explain(error, rc, "validity table");
	}
	rc = mls_index_recover(&blocks->common.index, &replay);
	mls_space_set_replaying(&blocks->space, false);
	blocks->replayed = blocks->common.index.puts;
	if (rc == -EBADMSG && salvage) {
		mls_blocks_warn(blocks, "the WAL is damaged: reads may return older data, or fail");
		return 0;
	}
	if (rc == -EBADMSG) {
		return mls_error_set(
			error, rc,
			"the volume's WAL is damaged, so its latest writes are unknown; "
			"restore the base from a backup, or save what is left with "
			"`mlsctl export --salvage`");
	}
	if (rc != 0) {
		return explain(error, rc, "WAL");
	}
	if (!mls_is_rebuilding(&blocks->maintenance)) {
		mls_keys_drop_idle(&blocks->keys);
	}
	return 0;
}
