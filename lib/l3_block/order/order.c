/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/order.h"

#include "l3_block/delta/pressure.h"
#include "l3_block/maintain/scheduler.h"

uint32_t
mls_order_record_room(const struct mls_order *order)
{
	uint32_t room = mls_is_rebuilding(order->maintenance) || order->maintenance->goal.closing
				? 0
				: mls_index_room(&order->common->index);

	return mls_min(room, mls_atomic_record_room(&order->commit->atomic));
}

void
mls_order_update_allowance(struct mls_order *order)
{
	uint64_t room = mls_deltas_allowance(
		order->deltas, mls_order_record_room(order),
		mls_backing_sure_room(&order->space->backing,
				      mls_segments_room(&order->space->segments)));

	if (order->buffers_writes) {
		mls_buffer_allow(order->buffer, room - mls_min(room, order->moving));
	}
}

static int
index_records(struct mls_order *order, const struct mls_record *records, uint32_t count)
{
	int rc;

	mls_memtable_expect(order->common->index.active, records, count);
	rc = mls_space_confirm(order->space, records, count);
	for (uint32_t i = 0; i < count; i++) {
		if (mls_record_adds_block(&records[i])) {
			mls_keys_add_block(order->keys, mls_record_key_id(&records[i]));
		}
	}
	mls_deltas_note_puts(order->deltas, records, count);
	rc = rc != 0 ? rc : mls_index_put(&order->common->index, records, count);
	return rc != 0 ? mls_fail(order->common, rc, "writing the WAL") : 0;
}

/*
 * A record that leaves a delta comes just before the hole that takes its place. Walks must hear of
 * it as it is indexed: one that was told earlier could start again and still find the old key.
 */
static void
note_shuffles(struct mls_common *common, const struct mls_record *records, uint32_t first,
	      uint32_t end)
{
	for (uint32_t i = first > 0 ? first : 1; i < end; i++) {
		if (mls_record_kind(records[i].bytes) == MLS_HOLE &&
		    mls_record_key(records[i].bytes) >= MLS_SLOT_KEYS &&
		    !mls_key_is_of_holes(mls_record_key(records[i].bytes)) &&
		    mls_record_kind(records[i - 1].bytes) != MLS_HOLE) {
			mls_note_shuffle(common,
					 mls_record_key(records[i - 1].bytes) < MLS_SLOT_KEYS);
		}
	}
}

int
mls_order_put(struct mls_order *order, const struct mls_record *records, uint32_t count,
	      bool from_host, uint32_t *done)
{
	bool waited = false;
	int rc = 0;

	for (*done = 0; *done < count && rc == 0;) {
		uint32_t now = 0;

		mls_mutex_lock(&order->common->lock);
		if (mls_is_writable(order->common)) {
			now = mls_min(count - *done, mls_order_record_room(order));
			/* No cut may fall between a block's new owner and its old one. */
			now -= now > 0 && mls_record_inherited(records[*done + now - 1].bytes);
		} else {
			rc = -EROFS;
		}
		if (now > 0) {
			if (from_host) {
				mls_commit_note_change(order->commit);
			}
			rc = index_records(order, records + *done, now);
			if (!from_host) {
				note_shuffles(order->common, records, *done, *done + now);
			}
			*done += now;
			mls_commit_soon(order->commit);
		}
		mls_mutex_unlock(&order->common->lock);
		if (now == 0 || mls_maintenance_is_due(order->maintenance)) {
			mls_maintenance_request(order->maintenance,
						(struct mls_work){.kind = MLS_WORK_DUE});
		}
		if (now == 0 && rc == 0) {
			order->stats.index_waits += !waited;
			waited = true;
			rc = mls_maintenance_await(order->maintenance, from_host);
		}
	}
	for (uint32_t i = 0; from_host && mls_knows_damage(order->common) && i < *done; i++) {
		uint64_t block = mls_record_lba(&records[i]).block;

		mls_forget_damage(order->common, block, block + 1);
	}
	return rc;
}

/* While compaction is stalled, the room that is left belongs to the acknowledged writes. */
int
mls_order_put_aside(struct mls_order *order, const struct mls_record *records, uint32_t count)
{
	uint32_t done;
	int rc = -EIO;

	order->moving += count;
	mls_order_update_allowance(order);
	if (order->maintenance->failures == 0 ||
	    mls_order_record_room(order) >= 2 * mls_buffer_fill(order->buffer) + count) {
		rc = mls_order_put(order, records, count, false, &done);
	}
	order->moving -= count;
	mls_order_update_allowance(order);
	return rc;
}
