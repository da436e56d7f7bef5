/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing the journal. */

#include "l0_journal/block.h"

uint64_t
mls_journal_blocks(uint64_t len)
{
	return mls_div_up(MLS_JOURNAL_STAMP_SIZE + len, MLS_JOURNAL_PAYLOAD);
}

struct mls_journal *
mls_journal_create(struct mls_disk *disk)
{
	struct mls_journal *journal = mls_secret_alloc(sizeof(*journal));

	if (!journal) {
		return NULL;
	}
	journal->disk = disk;
	journal->window[0] = mls_disk_alloc(disk, MLS_JOURNAL_WINDOW);
	journal->window[1] = mls_disk_alloc(disk, MLS_JOURNAL_WINDOW);
	if (!journal->window[0] || !journal->window[1]) {
		mls_journal_destroy(journal);
		return NULL;
	}
	return journal;
}

void
mls_journal_destroy(struct mls_journal *journal)
{
	if (journal) {
		mls_disk_free(journal->disk, journal->window[0]);
		mls_disk_free(journal->disk, journal->window[1]);
		mls_secret_free(journal, sizeof(*journal));
	}
}

void
mls_journal_place(struct mls_journal *journal, const struct mls_journal_layout *layout,
		  const uint8_t *uuid, const uint8_t *volume_key)
{
	journal->layout = *layout;
	memcpy(journal->uuid, uuid, MLS_UUID_SIZE);
	memcpy(journal->volume_key, volume_key, MLS_KEY_SIZE);
	journal->keyed = false;
	journal->needs_snapshot = true;
}

void
mls_journal_begin_epoch(struct mls_journal *journal, const uint8_t *epoch)
{
	memcpy(journal->epoch, epoch, MLS_EPOCH_SIZE);
	journal->needs_snapshot = true;
}

void
mls_journal_want_snapshot(struct mls_journal *journal)
{
	journal->needs_snapshot = true;
}

struct mls_commit_id
mls_journal_last(const struct mls_journal *journal)
{
	return journal->last;
}

bool
mls_journal_takes_edit(const struct mls_journal *journal, size_t len)
{
	return !journal->needs_snapshot &&
	       journal->length + mls_journal_blocks(len) <=
		       mls_journal_reach(journal, journal->snapshot_blocks);
}

/* Writes the start of the first window to both copies. */
static int
write_window(struct mls_journal *journal, const struct mls_journal_layout *layout, unsigned area,
	     uint64_t index, uint64_t count)
{
	uint64_t places[2] = {mls_journal_address(layout, 0, area, index),
			      mls_journal_address(layout, 1, area, index)};

	return mls_disk_write_twice(journal->disk, MLS_CAUSE_JOURNAL, places, count,
				    journal->window[0]);
}

static void
fill_payload(struct mls_journal_block *block, const struct mls_header_stamp *stamp,
	     struct mls_decoder *rest)
{
	size_t taken;

	block->used = 0;
	if (block->part == 0) {
		mls_store(block->payload, 8, stamp->generation);
		memcpy(block->payload + 8, stamp->digest, MLS_DIGEST_SIZE);
		block->used = MLS_JOURNAL_STAMP_SIZE;
	}
	taken = mls_min(rest->left, MLS_JOURNAL_PAYLOAD - block->used);
	if (taken > 0) {
		mls_decode_into(rest, block->payload + block->used, taken);
		block->used += taken;
	}
}

/* Leaves the digest of the commit's last block in `block->previous`. */
static int
write_parts(struct mls_journal *journal, struct mls_journal_block *block,
	    const struct mls_header_stamp *stamp, struct mls_decoder *rest)
{
	unsigned area = block->snapshot ? !journal->area : journal->area;
	uint64_t start = block->snapshot ? 0 : journal->length;
	int rc = 0;

	for (block->part = 0; block->part < block->parts && rc == 0; block->part++) {
		uint32_t slot = block->part % MLS_JOURNAL_WINDOW;
		uint8_t *raw = journal->window[0] + mls_bytes(slot);

		fill_payload(block, stamp, rest);
		rc = mls_journal_seal(journal, block, raw);
		mls_digest(block->previous, raw, MLS_BLOCK_SIZE);
		if (rc == 0 &&
		    (slot + 1 == MLS_JOURNAL_WINDOW || block->part + 1 == block->parts)) {
			rc = write_window(journal, &journal->layout, area,
					  start + block->part - slot, slot + 1);
		}
	}
	return rc;
}

int
mls_journal_commit(struct mls_journal *journal, bool snapshot, const struct mls_header_stamp *stamp,
		   const void *bytes, size_t len)
{
	struct mls_decoder rest = {.data = bytes, .left = len};
	struct mls_journal_block block = {
		.commit.sync_id = journal->last.sync_id + 1,
		.parts = mls_journal_blocks(len),
		.snapshot = snapshot,
	};
	int rc;

	assert(snapshot || mls_journal_takes_edit(journal, len));
	if (journal->failed) {
		return -EIO;
	}
	if (block.parts > journal->layout.area_blocks) {
		return -ENOSPC;
	}
	memcpy(block.commit.epoch, journal->epoch, MLS_EPOCH_SIZE);
	memcpy(block.previous, journal->last_digest, MLS_DIGEST_SIZE);

	/* What the commit refers to must be durable before the commit can be. */
	rc = mls_disk_flush(journal->disk);
	if (rc == 0) {
		rc = write_parts(journal, &block, stamp, &rest);
	}
	if (rc == 0) {
		rc = mls_disk_flush(journal->disk);
	}
	if (rc != 0) {
		journal->failed = true;
		return rc;
	}

	if (snapshot) {
		journal->area = !journal->area;
		journal->snapshot_sync_id = block.commit.sync_id;
		journal->snapshot_blocks = block.parts;
		journal->length = 0;
		journal->needs_snapshot = false;
	}
	journal->length += block.parts;
	journal->mirrored_length = journal->length;
	journal->last = block.commit;
	memcpy(journal->last_digest, block.previous, MLS_DIGEST_SIZE);
	return 0;
}

/* Zeroes each area of `layout` from `from[area]` to `to`. */
static int
wipe(struct mls_journal *journal, const struct mls_journal_layout *layout, const uint64_t *from,
     uint64_t to)
{
	int rc = 0;

	memset(journal->window[0], 0, mls_bytes(MLS_JOURNAL_WINDOW));
	for (unsigned area = 0; area < 2; area++) {
		for (uint64_t i = from[area]; i < to && rc == 0; i += MLS_JOURNAL_WINDOW) {
			rc = write_window(journal, layout, area, i,
					  mls_min(to - i, MLS_JOURNAL_WINDOW));
		}
	}
	return rc != 0 ? rc : mls_disk_flush(journal->disk);
}

int
mls_journal_wipe_stale(struct mls_journal *journal)
{
	uint64_t from[2] = {0, 0};

	from[journal->area] = journal->length;
	return wipe(journal, &journal->layout, from, journal->layout.area_blocks);
}

int
mls_journal_wipe_retired(struct mls_journal *journal, const struct mls_journal_layout *layout)
{
	static const uint64_t from[2] = {0, 0};

	return wipe(journal, layout, from, 1);
}

int
mls_journal_wipe_place(struct mls_journal *journal, const struct mls_journal_layout *layout)
{
	static const uint64_t from[2] = {0, 0};

	return wipe(journal, layout, from, layout->area_blocks);
}
