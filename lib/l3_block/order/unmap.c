/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An unmap costs what was mapped, not what it spans. Where few blocks are mapped, each gets a hole
 * in the memtable. Where many are, the whole range is cut out of the tables.
 */

#include "l2_index/lookup.h"
#include "l2_index/scan.h"
#include "l3_block/services.h"

/* Up to this many blocks are looked up one by one, which is cheaper than setting up a scan. */
#define SMALL_RANGE 1024u
#define HOLES_AT_ONCE 64u

struct mapped {
	struct mls_scan scan;
	uint64_t *blocks;
	size_t count;
	size_t most;
};

static int
keep_mapped(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct mapped *mapped = MLS_CONTAINER(scan, struct mapped, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		for (uint64_t key = mls_record_key(record); key < mls_record_end(record); key++) {
			if (mapped->count == mapped->most) {
				return -E2BIG;
			}
			mapped->blocks[mapped->count++] = key;
		}
	}
	return 0;
}

static int
look_up_each(struct mls_blocks *blocks, struct mapped *mapped)
{
	for (uint64_t key = mapped->scan.first; key < mapped->scan.end; key++) {
		struct mls_record record;
		int rc = mls_index_get(&blocks->index, key, &record);

		if (rc != 0) {
			return rc;
		}
		if (mls_record_kind(record.bytes) != MLS_HOLE) {
			mapped->blocks[mapped->count++] = key;
		}
	}
	return 0;
}

static int
punch_holes(struct mls_blocks *blocks, const struct mapped *mapped)
{
	struct mls_record holes[HOLES_AT_ONCE];
	int rc = 0;

	for (size_t at = 0; at < mapped->count && rc == 0; at += HOLES_AT_ONCE) {
		uint32_t count = mls_min(mapped->count - at, HOLES_AT_ONCE);
		uint32_t done;

		for (uint32_t i = 0; i < count; i++) {
			mls_record_make(holes[i].bytes, MLS_RECORD_SIZE, mapped->blocks[at + i],
					MLS_HOLE, 0);
		}
		rc = mls_order_put(blocks, holes, count, true, &done);
		mls_fiber_pause();
	}
	/* Whoever unmaps wants the space back. */
	if (mapped->count > 0) {
		mls_find_dead_blocks(blocks);
	}
	return rc;
}

/* The order stands still meanwhile, so after one checkpoint no memtable has any of the range. */
static int
delete_range(struct mls_blocks *blocks, uint64_t first, uint64_t end)
{
	struct mls_goal *goal = &blocks->maintenance.goal;
	int rc;

	/* As a put does, since the blocks that it frees might not be held for the last commit. */
	while (mls_maintenance_rebuilding(blocks) && mls_blocks_writable(blocks)) {
		mls_event_wait(&blocks->progress);
	}
	/* Under the locks, so that no step or cut that is under way sees half of this. */
	mls_mutex_lock(&blocks->keeping);
	mls_mutex_lock(&blocks->lock);
	blocks->commit.unflushed = true;
	goal->checkpoint = true;
	goal->erase_first = first;
	goal->erase_end = end;
	mls_mutex_unlock(&blocks->lock);
	mls_mutex_unlock(&blocks->keeping);

	rc = mls_maintenance_await(blocks);
	goal->erase_first = goal->erase_end = 0;
	blocks->commit.unflushed = true;
	blocks->order.wasted = 0;
	blocks->counters.range_deletes++;
	if (rc == 0) {
		mls_damage_heal(&blocks->damage, first, end);
	}
	return rc;
}

int
mls_order_unmap(struct mls_blocks *blocks, uint64_t first, uint64_t end)
{
	const uint32_t entries = blocks->index.active->capacity;
	const bool small = end - first <= mls_min(SMALL_RANGE, entries / 2);
	struct mapped mapped = {
		.scan = {.family = MLS_FAMILY_MAIN,
			 .first = first,
			 .end = end,
			 .visit = keep_mapped},
		.most = mls_min(end - first, entries / 2),
	};
	int rc;

	if (!mls_blocks_writable(blocks)) {
		return -EROFS;
	}
	mapped.blocks = malloc(mapped.most * sizeof(*mapped.blocks));
	if (!mapped.blocks) {
		return -ENOMEM;
	}
	rc = small ? look_up_each(blocks, &mapped) : mls_index_scan(&blocks->index, &mapped.scan);

	/* Scans that keep wading through holes have paid for removing them. */
	blocks->order.wasted += mapped.scan.work - mls_min(mapped.scan.work, mapped.count);
	if (rc == -E2BIG || (rc == 0 && !small && blocks->order.wasted > 32 * (uint64_t)entries)) {
		rc = delete_range(blocks, first, end);
	} else if (rc == 0) {
		rc = punch_holes(blocks, &mapped);
	}
	free(mapped.blocks);
	blocks->host_unmapped = true;
	blocks->counters.unmapped_blocks += rc == 0 ? end - first : 0;
	return rc;
}
