/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/compare.h"

#include "base/bitmap.h"
#include "l2_index/lookup.h"
#include "l3_block/clean/walk.h"
#include "l3_block/data/mend.h"
#include "l3_block/order/intake.h"

/* In turn: those of hosts, of background moves, of tables, and of the logs that grow. */
void
mls_await_writes(struct mls_order *order)
{
	mls_order_drain(order);
	mls_grace_wait(&order->common->writes);
	mls_mutex_lock(&order->maintenance->lock);
	mls_mutex_unlock(&order->maintenance->lock);
	mls_mutex_lock(&order->common->lock);
	mls_mutex_unlock(&order->common->lock);
}

/* A record's key may be dropped while its block is read, and a read may fail once. */
#define TRIES 3u

struct comparer {
	struct mls_comparison *comparison;
	struct mls_keys *keys;
	struct mls_grace_reader *reading;
	struct mls_fetch fetch;
	uint32_t count;
	mls_lba addresses[MLS_FETCH_RECORDS];
	struct mls_record records[MLS_FETCH_RECORDS];
	struct mls_device_request reads[MLS_FETCH_RECORDS];
	uint8_t buffer[MLS_FETCH_RECORDS][MLS_BLOCK_SIZE];
};

/* Looks the addresses up anew, with their blocks pinned, and keeps those with no sound copy. */
static int
try_addresses(struct comparer *comparer)
{
	struct mls_fetch *fetch = &comparer->fetch;
	const unsigned section = mls_grace_enter(comparer->reading);
	uint64_t failed = 0;
	int rc = 0;

	mls_fetch_reset(fetch);
	for (uint32_t i = 0; i < comparer->count && rc == 0; i++) {
		rc = mls_index_get(&fetch->common->index, comparer->addresses[i].block,
				   &comparer->records[i]);
		if (rc == 0) {
			failed |= mls_record_unread(comparer->records[i].bytes) ? mls_bit(i) : 0;
			mls_fetch_add(fetch);
		}
	}
	failed |= rc == 0 ? mls_fetch_mend(fetch, UINT64_MAX, comparer->keys) : 0;
	mls_grace_leave(comparer->reading, section);
	for (comparer->count = 0; failed != 0; failed &= failed - 1) {
		comparer->addresses[comparer->count++] =
			comparer->addresses[__builtin_ctzll(failed)];
	}
	return rc;
}

static int
compare_addresses(struct comparer *comparer)
{
	struct mls_comparison *comparison = comparer->comparison;
	int rc = 0;

	comparison->position = mls_min(comparer->addresses[0].block, comparer->fetch.common->size);
	comparison->checked += comparer->count;
	for (unsigned i = 0; i < TRIES && rc == 0 && comparer->count > 0; i++) {
		rc = comparison->goes_on(comparison) ? try_addresses(comparer) : -ECANCELED;
	}
	comparison->failed += comparer->count;
	comparer->count = 0;
	return rc;
}

/* A block that moves after the walk has seen it is written to every member. */
static int
compare_stretch(struct comparer *comparer, const struct mls_walk *walk)
{
	struct mls_comparison *comparison = comparer->comparison;
	int rc = 0;

	for (size_t at = 0; at < walk->count && rc == 0; at++) {
		const struct mls_record *record = &walk->records[at];

		comparison->failed += mls_record_unread(record->bytes);
		if (mls_record_is_put(record) &&
		    comparison->wants(comparison, mls_record_hba(record).block, 1)) {
			comparer->addresses[comparer->count++] = mls_record_lba(record);
		}
		if (comparer->count == MLS_FETCH_RECORDS ||
		    (comparer->count > 0 && at + 1 == walk->count)) {
			rc = compare_addresses(comparer);
		}
	}
	return rc;
}

static int
compare_all(struct comparer *comparer, struct mls_walk *walk)
{
	struct mls_comparison *comparison = comparer->comparison;
	struct mls_common *common = comparer->fetch.common;
	int rc = 0;

	while (rc == 0 && mls_walk_goes_on(walk, common)) {
		rc = comparison->goes_on(comparison) ? mls_walk_next(walk, common) : -ECANCELED;
		rc = rc != 0 ? rc : compare_stretch(comparer, walk);
		comparison->position = mls_min(walk->position, common->size);
		mls_fiber_pause();
	}
	return rc;
}

int
mls_compare_data(struct mls_order *order, struct mls_comparison *comparison)
{
	struct mls_grace_reader *reading = mls_grace_join(&order->common->reads);
	struct comparer *comparer = calloc(1, sizeof(*comparer));
	struct mls_walk *walk = mls_walk_create(order->common, 0);
	int rc = -ENOMEM;

	if (reading && comparer && walk) {
		comparer->comparison = comparison;
		comparer->keys = order->keys;
		comparer->reading = reading;
		comparer->fetch = (struct mls_fetch){.common = order->common,
						     .segments = &order->space->segments,
						     .records = comparer->records,
						     .reads = comparer->reads,
						     .buffer = comparer->buffer[0],
						     .capacity = MLS_FETCH_RECORDS};
		rc = compare_all(comparer, walk);
	}
	mls_grace_part(reading);
	free(comparer);
	free(walk);
	return rc;
}
