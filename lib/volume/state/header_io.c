/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping the two copies of the header: mending them, and changing them atomically. */

#include "base/secret.h"
#include "l3_block/commit/commit.h"
#include "volume/volume.h"

int
mls_volume_write_header(struct mls_volume *volume, uint64_t place, const uint8_t *block)
{
	int rc;

	memcpy(volume->buffer, block, MLS_BLOCK_SIZE);
	rc = mls_disk_write(&volume->disk, MLS_CAUSE_JOURNAL, place, 1, volume->buffer);
	return rc != 0 ? rc : mls_disk_flush(&volume->disk);
}

int
mls_volume_check_headers(struct mls_volume *volume, bool mend)
{
	static const uint64_t places[] = {MLS_HEADER_A_BLOCK, MLS_HEADER_B_BLOCK};
	bool bad[2];
	int rc = 0;

	for (unsigned i = 0; i < 2; i++) {
		bad[i] = mls_disk_read(&volume->disk, places[i], 1, volume->buffer) != 0 ||
			 memcmp(volume->buffer, volume->header_block, MLS_BLOCK_SIZE) != 0;
	}
	/* The good copy may be in the base's cache only, if the last open ended there. */
	if (mend && (bad[0] || bad[1])) {
		rc = mls_disk_flush(&volume->disk);
	}
	for (unsigned i = 0; i < 2 && rc == 0; i++) {
		if (mend && bad[i]) {
			rc = mls_volume_write_header(volume, places[i], volume->header_block);
		}
	}
	return rc != 0 ? rc : bad[0] + bad[1];
}

void
mls_header_change_init(struct mls_header_change *change, const struct mls_volume *volume)
{
	*change = (struct mls_header_change){.header = volume->header};
	change->header.generation++;
	memcpy(change->volume_key, volume->volume_key, MLS_KEY_SIZE);
}

/* During a rekey its blocks are under the new volume key, and lead to the old data keys. */
int
mls_volume_wipe_retired_journal(struct mls_volume *volume, const struct mls_journal_layout *retired)
{
	return volume->meta.rekeying ? mls_journal_wipe_place(volume->journal, retired)
				     : mls_journal_wipe_retired(volume->journal, retired);
}

/*
 * Copy A, then the commit that names it, then copy B. Until B is written nothing is acknowledged
 * and nothing is freed, so either copy alone leads to a state that is whole.
 */
static int
switch_header(struct mls_volume *volume, struct mls_header_change *change, const uint8_t *block)
{
	struct mls_blocks *blocks = &volume->blocks;
	const struct mls_geometry *geometry = &change->header.geometry;
	bool moves = geometry->journal.copy[0] != volume->header.geometry.journal.copy[0];
	int rc = mls_volume_check_headers(volume, true);

	/* Behind a restored backup, the new place may hold the commits that were abandoned. */
	if (rc >= 0 && moves) {
		rc = mls_journal_wipe_place(volume->journal, &geometry->journal);
	}
	rc = rc < 0 ? rc : mls_volume_write_header(volume, MLS_HEADER_A_BLOCK, block);
	if (rc == 0 && change->before_cut) {
		rc = change->before_cut(volume, change->arg);
	}
	if (rc != 0) {
		return rc;
	}
	blocks->commit.stamp = mls_header_stamp(block);
	mls_journal_place(volume->journal, &geometry->journal, change->header.uuid,
			  change->volume_key);
	rc = mls_commit_cut(blocks);
	if (rc == 0) {
		rc = mls_commit_write(blocks);
	}
	if (rc == 0) {
		rc = mls_volume_write_header(volume, MLS_HEADER_B_BLOCK, block);
	}
	if (rc == 0 && moves) {
		rc = mls_volume_wipe_retired_journal(volume, &geometry->retired_journal);
	}
	return mls_commit_end(blocks,
			      rc != 0 ? mls_blocks_fail(blocks, rc, "writing the header") : 0);
}

int
mls_volume_change_header(struct mls_volume *volume, struct mls_header_change *change,
			 struct mls_error *error)
{
	struct mls_blocks *blocks = &volume->blocks;
	uint8_t block[MLS_BLOCK_SIZE];
	int rc = mls_header_encode(&change->header, change->volume_key, block);

	if (rc != 0) {
		return mls_error_set(error, rc, "cannot make the new header: %s", strerror(-rc));
	}
	mls_mutex_lock(&blocks->commit.lock);
	mls_mutex_lock(&blocks->lock);
	rc = mls_volume_require_writable(volume, error);
	if (rc == 0 && !mls_commit_is_free(blocks)) {
		rc = mls_error_set(error, -EBUSY,
				   "this change needs a commit, and in atomic mode only a host "
				   "makes one while writes are unflushed; flush, then try again");
	} else if (rc == 0) {
		rc = switch_header(volume, change, block);
		if (rc != 0) {
			mls_blocks_fail(blocks, rc, "writing the header");
			mls_volume_require_writable(volume, error);
		}
	}
	if (rc == 0) {
		volume->header = change->header;
		memcpy(volume->header_block, block, MLS_BLOCK_SIZE);
		memcpy(volume->volume_key, change->volume_key, MLS_KEY_SIZE);
	}
	mls_mutex_unlock(&blocks->lock);
	mls_mutex_unlock(&blocks->commit.lock);
	mls_wipe(change->volume_key, MLS_KEY_SIZE);
	/* With the anchor past the old header, an old image no longer passes with a removed key. */
	if (rc == 0) {
		mls_anchoring_owe(volume);
	}
	return rc;
}
