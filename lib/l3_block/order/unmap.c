/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/unmap.h"

#include "l2_index/lookup.h"
#include "l2_index/scan.h"
#include "l3_block/order/change.h"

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
look_up_each(struct mls_order *order, struct mapped *mapped)
{
	for (uint64_t key = mapped->scan.first; key < mapped->scan.end; key++) {
		struct mls_record record;
		int rc = mls_index_get(&order->common->index, key, &record);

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
punch_holes(struct mls_order *order, const struct mapped *mapped)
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
		rc = mls_order_change(order, holes, count, &done);
		mls_fiber_pause();
	}
	/* Whoever unmaps wants the space back. */
	if (mapped->count > 0) {
		mls_maintenance_request(order->maintenance,
					(struct mls_work){.kind = MLS_WORK_FIND_DEAD});
	}
	return rc;
}

/* The order stands still meanwhile, so after one checkpoint no memtable has any of the range. */
static int
delete_range(struct mls_order *order, uint64_t first, uint64_t end)
{
	const struct mls_work erase = {
		.kind = MLS_WORK_ERASE, .wait = true, .first = first, .end = end};
	int rc;

	/* As a put does, since the blocks that it frees might not be held for the last commit. */
	while (mls_is_rebuilding(order->maintenance) && mls_is_writable(order->common)) {
		rc = mls_maintenance_await(order->maintenance, true);
		if (rc != 0) {
			return rc;
		}
	}
	rc = mls_maintenance_request(order->maintenance, erase);
	mls_commit_note_change(order->commit);
	order->wasted = 0;
	order->stats.range_deletes++;
	if (rc == 0) {
		mls_forget_damage(order->common, first, end);
	}
	return rc;
}

/* A snapshot needs each of the records, so the range goes a part at a time. */
static int
punch_parts(struct mls_order *order, struct mapped *mapped, int status)
{
	while (status == -E2BIG) {
		status = punch_holes(order, mapped);
		mapped->scan.first = mapped->blocks[mapped->count - 1] + 1;
		mapped->count = 0;
		status =
			status != 0 ? status : mls_index_scan(&order->common->index, &mapped->scan);
	}
	return status != 0 ? status : punch_holes(order, mapped);
}

static int
unmap_range(struct mls_order *order, uint64_t first, uint64_t end)
{
	const uint32_t entries = order->common->index.active->capacity;
	const bool small = end - first <= mls_min(SMALL_RANGE, entries / 2);
	struct mapped mapped = {
		.scan = {.family = MLS_FAMILY_MAIN,
			 .first = first,
			 .end = end,
			 .visit = keep_mapped},
		.most = mls_min(end - first, entries / 2),
	};
	int rc;

	if (!mls_is_writable(order->common)) {
		return -EROFS;
	}
	mapped.blocks = malloc(mapped.most * sizeof(*mapped.blocks));
	if (!mapped.blocks) {
		return -ENOMEM;
	}
	rc = small ? look_up_each(order, &mapped)
		   : mls_index_scan(&order->common->index, &mapped.scan);

	/* Scans that keep wading through holes have paid for removing them. */
	order->wasted += mapped.scan.work - mls_min(mapped.scan.work, mapped.count);
	if (mls_deltas_newest(order->deltas) >= 0) {
		rc = punch_parts(order, &mapped, rc);
	} else if (rc == -E2BIG || (rc == 0 && !small && order->wasted > 32 * (uint64_t)entries)) {
		rc = delete_range(order, first, end);
	} else if (rc == 0) {
		rc = punch_holes(order, &mapped);
	}
	free(mapped.blocks);
	order->stats.unmaps++;
	order->stats.unmapped_blocks += rc == 0 ? end - first : 0;
	return rc;
}

int
mls_order_unmap(struct mls_order *order, uint64_t first, uint64_t end)
{
	int rc = mls_order_admit(order, false);

	if (rc == 0) {
		mls_mutex_lock(&order->deltas->lock);
		rc = unmap_range(order, first, end);
		mls_mutex_unlock(&order->deltas->lock);
	}
	mls_order_update_allowance(order);
	mls_buffer_end_unmap(order->buffer, end - first);
	return rc;
}
