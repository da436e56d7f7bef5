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

bool
mls_journal_fits_with_edits(const struct mls_journal *journal, uint64_t len)
{
	return mls_journal_blocks(len) + journal->layout.edit_blocks <= journal->layout.area_blocks;
}

void
mls_journal_on_refusal(struct mls_journal *journal, mls_journal_refusal_fn fn, void *arg)
{
	journal->on_refusal = fn;
	journal->refusal_arg = arg;
}

unsigned
mls_journal_missing_copies(const struct mls_journal *journal)
{
	return journal->reduced;
}

void
mls_journal_write_window(struct mls_journal *journal, const struct mls_journal_layout *layout,
			 unsigned area, uint64_t index, uint32_t count, uint32_t *refused)
{
	uint64_t places[2] = {mls_journal_address(layout, 0, area, index),
			      mls_journal_address(layout, 1, area, index)};

	refused[0] = refused[1] = 0;
	if (mls_disk_write_twice(journal->disk, MLS_CAUSE_JOURNAL, places, count,
				 journal->window[0]) == 0) {
		return;
	}
	for (unsigned copy = 0; copy < 2; copy++) {
		for (uint32_t i = 0; i < count; i++) {
			if (mls_disk_write_block(journal->disk, places[copy] + i,
						 journal->window[0] + mls_bytes(i)) != 0) {
				refused[copy] |= UINT32_C(1) << i;
			}
		}
	}
}

/* Each block must reach a copy. `*refusing` gets a block of the base that refused, if one did. */
static int
write_somewhere(struct mls_journal *journal, unsigned area, uint64_t index, uint32_t count,
		uint64_t *refusing)
{
	uint32_t refused[2];

	mls_journal_write_window(journal, &journal->layout, area, index, count, refused);
	for (unsigned copy = 0; copy < 2; copy++) {
		if (refused[copy] != 0) {
			*refusing = mls_journal_address(&journal->layout, copy, area,
							index + __builtin_ctz(refused[copy]));
		}
	}
	return refused[0] & refused[1] ? -EIO : 0;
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
	    const struct mls_header_stamp *stamp, struct mls_decoder *rest, uint64_t *refusing)
{
	unsigned area = block->snapshot ? !journal->area : journal->area;
	uint64_t start = block->snapshot ? 0 : journal->length;
	int rc = 0;

	for (block->part = 0; block->part < block->parts && rc == 0; block->part++) {
		uint32_t slot = block->part % MLS_JOURNAL_WINDOW;
		uint8_t raw[MLS_BLOCK_SIZE];

		fill_payload(block, stamp, rest);
		rc = mls_journal_seal(journal, block, raw);
		if (rc != 0) {
			return rc;
		}
		mls_digest(block->previous, raw, MLS_BLOCK_SIZE);
		memcpy(journal->window[0] + mls_bytes(slot), raw, MLS_BLOCK_SIZE);
		if (slot + 1 == MLS_JOURNAL_WINDOW || block->part + 1 == block->parts) {
			rc = write_somewhere(journal, area, start + block->part - slot, slot + 1,
					     refusing);
		}
	}
	return rc;
}

/* The last commit is durable, but part of it is in one copy only. */
static int
go_on_reduced(struct mls_journal *journal, uint64_t refusing)
{
	int rc = mls_journal_write_floor(journal, MLS_JOURNAL_FLOOR, journal->volume_key);

	if (rc != 0) {
		journal->failed = true;
		return rc == -EAGAIN ? -EIO : rc;
	}
	if (!journal->reduced && journal->on_refusal) {
		journal->on_refusal(journal->refusal_arg, refusing);
	}
	journal->reduced = true;
	/* A snapshot in the other area is in both copies again, unless that area is as bad. */
	journal->needs_snapshot = !journal->other_area_reduced;
	return 0;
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
	uint64_t refusing = 0;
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
		rc = write_parts(journal, &block, stamp, &rest, &refusing);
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
		journal->other_area_reduced = journal->reduced;
		journal->reduced = false;
	}
	journal->length += block.parts;
	journal->mirrored_length = journal->length;
	journal->last = block.commit;
	memcpy(journal->last_digest, block.previous, MLS_DIGEST_SIZE);
	return refusing != 0 ? go_on_reduced(journal, refusing) : 0;
}
