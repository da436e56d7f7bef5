/* SPDX-License-Identifier: BSD-3-Clause */

/* L3's first state, and its state at the last commit. */

#include "l3_block/parts.h"
#include "l3_block/space/bvt.h"

int
mls_blocks_format(struct mls_blocks *blocks)
{
	int rc = mls_maintenance_open(&blocks->maintenance, true);

	if (rc == 0) {
		rc = mls_thin_open(&blocks->thin);
	}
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
		if (mls_record_adds_block(&records[i])) {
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
		return mls_error_set(
			error, status,
			"the volume's %s is damaged; restore the base from a backup, or "
			"save what is left with `mlsctl export --salvage`",
			what);
	}
	return mls_error_set(error, status, "cannot read the volume's %s: %s", what,
			     strerror(-status));
}

/* Rebuilds the memtables and the free space. On a failure `*what` names the part at fault. */
static int
replay(struct mls_blocks *blocks, const char **what)
{
	const struct mls_replay replay = {replay_note, replay_added, replay_reported, blocks};
	int rc;

	mls_space_set_replaying(&blocks->space, true);
	*what = "validity table";
	rc = mls_bvt_load_counts(&blocks->space);
	if (rc == 0) {
		*what = "WAL";
		rc = mls_index_recover(&blocks->common.index, &replay);
	}
	mls_space_set_replaying(&blocks->space, false);
	blocks->replayed = blocks->common.index.puts;
	return rc;
}

int
mls_blocks_recover(struct mls_blocks *blocks, bool salvage, struct mls_error *error)
{
	const char *what = "log of data keys";
	int rc;

	rc = mls_maintenance_open(&blocks->maintenance, false);
	rc = rc != 0 ? rc : mls_deltas_load(&blocks->deltas);
	if (rc == -ENOMEM) {
		return explain(error, rc, "snapshots");
	}
	if (rc != 0) {
		return mls_error_set(
			error, -EBADMSG,
			"the volume's table of logs is damaged; restore the base from a backup");
	}
	blocks->salvager = (struct mls_salvager){.common = &blocks->common,
						 .keys = &blocks->keys,
						 .segments = &blocks->space.segments,
						 .deltas = &blocks->deltas};
	rc = mls_keys_load(&blocks->keys, blocks->common.store, blocks->common.disk);
	if (rc == -EBADMSG && salvage) {
		mls_salvager_note_damage(&blocks->salvager, MLS_SALVAGE_KEYS);
		rc = 0;
	}
	rc = rc != 0 ? rc : replay(blocks, &what);
	if (rc == -EBADMSG && salvage) {
		rc = mls_salvager_scan_wals(&blocks->salvager);
	}
	if (rc != 0) {
		return explain(error, rc, what);
	}
	/* A salvage may fall back on old blocks, and so needs the keys that no live block does. */
	if (!salvage && !mls_is_rebuilding(&blocks->maintenance)) {
		mls_keys_drop_idle(&blocks->keys);
	}
	return 0;
}

void
mls_blocks_note_salvage_damage(struct mls_blocks *blocks, enum mls_salvage_damage damage)
{
	mls_salvager_note_damage(&blocks->salvager, damage);
}

int
mls_blocks_salvage(struct mls_blocks *blocks, struct mls_salvage *salvage)
{
	return mls_salvager_run(&blocks->salvager, salvage);
}
