/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading the journal: finding the last whole commit, and telling a crash from damage. */

#include "base/secret.h"
#include "l0_journal/block.h"

struct scan {
	struct mls_journal *journal;
	/* What the windows hold, and which of their blocks could not be read. */
	unsigned area;
	uint64_t first;
	uint64_t count;
	uint32_t unreadable[2];

	/* Snapshots from this sync id on are passed over. */
	uint64_t limit;
	struct mls_commit_id floor;

	struct mls_journal_block block;
	uint8_t digest[MLS_DIGEST_SIZE];
};

/* A block that could start the journal. */
struct head {
	/* Twice the sync id, and one more in the floor's epoch, which settles a tie. */
	uint64_t rank;
	unsigned area;
	unsigned copy;
};

static bool
read_patiently(struct mls_disk *disk, uint64_t address, uint8_t *raw)
{
	for (unsigned i = 0; i < MLS_DISK_TRIES; i++) {
		if (mls_disk_read(disk, address, 1, raw) == 0) {
			return true;
		}
	}
	return false;
}

static void
load_windows(struct scan *scan, unsigned area, uint64_t index)
{
	struct mls_journal *journal = scan->journal;

	scan->area = area;
	scan->first = index;
	scan->count = mls_min(journal->layout.area_blocks - index, MLS_JOURNAL_WINDOW);
	for (unsigned copy = 0; copy < 2; copy++) {
		uint64_t address = mls_journal_address(&journal->layout, copy, area, index);
		uint8_t *window = journal->window[copy];

		scan->unreadable[copy] = 0;
		if (mls_disk_read(journal->disk, address, scan->count, window) == 0) {
			continue;
		}
		for (uint64_t i = 0; i < scan->count; i++) {
			if (!read_patiently(journal->disk, address + i, window + mls_bytes(i))) {
				scan->unreadable[copy] |= UINT32_C(1) << i;
			}
		}
	}
}

/* Opens one copy of a block into `scan->block`. -EIO only if neither copy can be read. */
static int
open_block(struct scan *scan, unsigned area, uint64_t index, unsigned copy)
{
	uint8_t raw[MLS_BLOCK_SIZE];
	uint32_t bit;
	int rc;

	if (area != scan->area || index < scan->first || index >= scan->first + scan->count) {
		load_windows(scan, area, index);
	}
	bit = UINT32_C(1) << (index - scan->first);
	if (scan->unreadable[copy] & bit) {
		return scan->unreadable[!copy] & bit ? -EIO : -EBADMSG;
	}
	mls_copy_exposed(raw, scan->journal->window[copy] + mls_bytes(index - scan->first),
			 MLS_BLOCK_SIZE);
	rc = mls_journal_open(scan->journal, raw, &scan->block);
	if (rc == 0) {
		mls_digest(scan->digest, raw, MLS_BLOCK_SIZE);
	}
	mls_fiber_pause();
	return rc;
}

/* As open_block, but one bad read does not make a bad block. */
static int
open_patiently(struct scan *scan, unsigned area, uint64_t index, unsigned copy)
{
	struct mls_journal *journal = scan->journal;
	int rc = open_block(scan, area, index, copy);
	const uint64_t slot = index - scan->first;

	for (unsigned i = 1;
	     i < MLS_DISK_TRIES && rc == -EBADMSG && !(scan->unreadable[copy] >> slot & 1); i++) {
		if (!read_patiently(journal->disk,
				    mls_journal_address(&journal->layout, copy, area, index),
				    journal->window[copy] + mls_bytes(slot))) {
			scan->unreadable[copy] |= UINT32_C(1) << slot;
		}
		rc = open_block(scan, area, index, copy);
	}
	return rc;
}

/* Opens the copy of a block that follows the block with the digest `previous`. */
static int
open_successor(struct scan *scan, unsigned area, uint64_t index, const uint8_t *previous)
{
	if (index >= scan->journal->layout.area_blocks) {
		return -EBADMSG;
	}
	for (unsigned copy = 0; copy < 2; copy++) {
		int rc = open_patiently(scan, area, index, copy);

		if (rc == 0 && memcmp(scan->block.previous, previous, MLS_DIGEST_SIZE) == 0) {
			return 0;
		}
		if (rc != 0 && rc != -EBADMSG) {
			return rc;
		}
	}
	return -EBADMSG;
}

/* Takes the commit whose first part is in `scan->block`, if it is whole. */
static int
take_commit(struct scan *scan, unsigned area, uint64_t index, struct mls_journal_contents *contents)
{
	struct mls_journal *journal = scan->journal;
	const struct mls_journal_block *block = &scan->block;
	const struct mls_commit_id commit = block->commit;
	const uint32_t parts = block->parts;
	const size_t kept = contents->bytes.len;
	struct mls_header_stamp stamp = {.generation = mls_load(block->payload, 8)};
	uint8_t digest[MLS_DIGEST_SIZE];

	memcpy(stamp.digest, block->payload + 8, MLS_DIGEST_SIZE);
	mls_encode_bytes(&contents->bytes, block->payload + MLS_JOURNAL_STAMP_SIZE,
			 block->used - MLS_JOURNAL_STAMP_SIZE);
	memcpy(digest, scan->digest, MLS_DIGEST_SIZE);
	for (uint32_t part = 1; part < parts; part++) {
		int rc = open_successor(scan, area, index + part, digest);

		if (rc == 0 && (block->part != part || block->commit.sync_id != commit.sync_id)) {
			rc = -EBADMSG;
		}
		if (rc != 0) {
			contents->bytes.len = kept;
			return rc;
		}
		mls_encode_bytes(&contents->bytes, block->payload, block->used);
		memcpy(digest, scan->digest, MLS_DIGEST_SIZE);
	}

	contents->last = journal->last = commit;
	contents->stamp = stamp;
	contents->ends_with_snapshot = index == 0;
	memcpy(journal->last_digest, digest, MLS_DIGEST_SIZE);
	journal->area = area;
	/* A crash may have left the last commit in one copy only. */
	journal->mirrored_length = index;
	journal->length = index + parts;
	return contents->bytes.failed ? -ENOMEM : 0;
}

/* Lists the blocks that start a snapshot, newest first. Returns their number or an error. */
static int
find_heads(struct scan *scan, struct head *heads)
{
	int count = 0;

	for (unsigned i = 0; i < 4; i++) {
		struct head head = {.area = i / 2, .copy = i % 2};
		int rc = open_patiently(scan, head.area, 0, head.copy);
		int at = count;

		if (rc != 0 && rc != -EBADMSG) {
			return rc;
		}
		if (rc != 0 || !scan->block.snapshot || scan->block.part != 0 ||
		    scan->block.commit.sync_id >= scan->limit) {
			continue;
		}
		head.rank =
			2 * scan->block.commit.sync_id +
			(memcmp(scan->block.commit.epoch, scan->floor.epoch, MLS_EPOCH_SIZE) == 0);
		for (; at > 0 && heads[at - 1].rank < head.rank; at--) {
			heads[at] = heads[at - 1];
		}
		heads[at] = head;
		count++;
	}
	return count;
}

static int
take_newest_snapshot(struct scan *scan, struct mls_journal_contents *contents)
{
	struct head heads[4] = {0};
	int count = find_heads(scan, heads);

	for (int i = 0; i < count; i++) {
		int rc = open_patiently(scan, heads[i].area, 0, heads[i].copy);

		/* The base may answer a second read differently. */
		if (rc == 0 && (!scan->block.snapshot || scan->block.part != 0)) {
			rc = -EBADMSG;
		}
		if (rc == 0) {
			rc = take_commit(scan, heads[i].area, 0, contents);
		}
		if (rc != -EBADMSG) {
			return rc;
		}
	}
	return count < 0 ? count : -ENODATA;
}

static int
take_edits(struct scan *scan, struct mls_journal_contents *contents)
{
	struct mls_journal *journal = scan->journal;
	int rc = 0;

	while (rc == 0) {
		rc = open_successor(scan, journal->area, journal->length, journal->last_digest);
		if (rc == 0 && (scan->block.snapshot || scan->block.part != 0 ||
				scan->block.commit.sync_id != journal->last.sync_id + 1)) {
			rc = -EBADMSG;
		}
		if (rc == 0) {
			rc = take_commit(scan, journal->area, journal->length, contents);
		}
	}
	return rc == -EBADMSG ? 0 : rc;
}

/*
 * A commit is begun only when the one before it is durable. So a crash can leave parts of the next
 * commit, but a block of any later one shows that the chain was cut.
 */
static int
refuse_later_commits(struct scan *scan, unsigned area, uint64_t reach)
{
	struct mls_journal *journal = scan->journal;

	for (uint64_t i = area == journal->area ? journal->length : 0; i < reach; i++) {
		for (unsigned copy = 0; copy < 2; copy++) {
			int rc = open_block(scan, area, i, copy);

			if (rc == -ENOMEM) {
				return rc;
			}
			if (rc != 0 || scan->block.commit.sync_id <= journal->last.sync_id) {
				continue;
			}
			if (scan->block.commit.sync_id > journal->last.sync_id + 1) {
				return -EBADMSG;
			}
			if (scan->block.snapshot) {
				reach = mls_max(reach,
						mls_journal_reach(journal, scan->block.parts));
			}
		}
	}
	return 0;
}

static int
recover(struct mls_journal *journal, uint64_t limit, struct mls_journal_contents *contents)
{
	struct scan scan = {.journal = journal, .limit = limit};
	int rc = mls_journal_read_floor(journal, &scan.floor);

	mls_encoder_reset(&contents->bytes);
	if (rc == 0) {
		rc = take_newest_snapshot(&scan, contents);
	}
	if (rc == 0) {
		journal->snapshot_sync_id = journal->last.sync_id;
		journal->snapshot_blocks = journal->length;
		rc = take_edits(&scan, contents);
	}
	for (unsigned area = 0; area < 2 && rc == 0; area++) {
		rc = refuse_later_commits(&scan, area,
					  mls_journal_reach(journal, journal->snapshot_blocks));
	}
	contents->below_floor = rc == 0 && journal->last.sync_id < scan.floor.sync_id;
	if (contents->below_floor) {
		rc = -EBADMSG;
	}
	mls_wipe(&scan, sizeof(scan));
	return rc;
}

int
mls_journal_recover(struct mls_journal *journal, struct mls_journal_contents *contents)
{
	return recover(journal, UINT64_MAX, contents);
}

int
mls_journal_recover_previous(struct mls_journal *journal, struct mls_journal_contents *contents)
{
	assert(contents->ends_with_snapshot);
	return recover(journal, contents->last.sync_id, contents);
}

int
mls_journal_search_for_later(struct mls_journal *journal)
{
	struct scan scan = {.journal = journal};
	int rc = 0;

	for (unsigned area = 0; area < 2 && rc == 0; area++) {
		rc = refuse_later_commits(&scan, area, journal->layout.area_blocks);
	}
	mls_wipe(&scan, sizeof(scan));
	return rc;
}

uint64_t
mls_journal_verify(struct mls_journal *journal)
{
	struct scan scan = {.journal = journal};
	uint8_t previous[MLS_DIGEST_SIZE] = {0};
	uint8_t current[MLS_DIGEST_SIZE] = {0};
	bool linked = false;
	uint64_t bad = 0;

	for (uint64_t i = 0; i < journal->mirrored_length; i++) {
		unsigned good = 0;

		for (unsigned copy = 0; copy < 2; copy++) {
			if (open_patiently(&scan, journal->area, i, copy) == 0 &&
			    scan.block.commit.sync_id >= journal->snapshot_sync_id &&
			    (!linked ||
			     memcmp(scan.block.previous, previous, MLS_DIGEST_SIZE) == 0)) {
				memcpy(current, scan.digest, MLS_DIGEST_SIZE);
				good++;
			}
		}
		memcpy(previous, current, MLS_DIGEST_SIZE);
		linked = good > 0;
		bad += 2 - good;
	}
	mls_wipe(&scan, sizeof(scan));
	return bad;
}
