/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/apply.h"

#include "l2_index/lookup.h"
#include "l3_block/order/change.h"
#include "l3_block/order/intake.h"
#include "l3_block/order/send.h"
#include "l3_block/order/unmap.h"
#include "l3_block/order/capacity.h"

#define SEQUENTIAL_RUN 15u

/* Under the deltas' lock, so the answer stands until the record is put. */
static int
check_condition(struct mls_order *order, struct mls_batch *batch, uint32_t i)
{
	/*
	 * Cleaning and giving up are about one copy of the data. The rest hold wherever it is now.
	 */
	const bool any_place = batch->cause == MLS_CAUSE_DATA || batch->head == MLS_HEAD_DEFRAG ||
			       (batch->cause == MLS_CAUSE_REKEY && batch->data_count > 0);
	struct mls_record current;
	int rc = mls_index_get(&order->common->index, mls_record_lba(&batch->records[i]).block,
			       &current);

	if (rc == 0 &&
	    !(any_place ? mls_record_same_data : mls_record_same)(&current, &batch->expected[i])) {
		batch->outdated |= mls_bit(i);
	}
	return rc == 0 ? 0 : -EIO;
}

/* Background work has each address once, so its conditions can all be checked first. */
static int
check_all_conditions(struct mls_order *order, struct mls_batch *batch)
{
	const struct mls_index *index = &order->common->index;
	int rc = 0;

	for (uint32_t i = 0; i < batch->count; i++) {
		mls_index_prefetch(index, mls_index_view(index),
				   mls_record_lba(&batch->records[i]).block);
	}
	for (uint32_t i = 0; i < batch->count && rc == 0; i++) {
		rc = check_condition(order, batch, i);
	}
	return rc;
}

static bool
is_sequential(const struct mls_batch *batch)
{
	return batch->count > SEQUENTIAL_RUN &&
	       mls_record_lba(&batch->records[SEQUENTIAL_RUN]).block ==
		       mls_record_lba(&batch->records[0]).block + SEQUENTIAL_RUN;
}

static int
apply_batch(struct mls_order *order, struct mls_batch *batch)
{
	const bool from_host = batch->cause == MLS_CAUSE_DATA;
	uint32_t at = 0;
	int rc = batch->item.status;

	if (rc == 0 && from_host && !batch->acknowledged) {
		rc = mls_order_admit(order, true);
	}
	mls_mutex_lock(&order->deltas->lock);
	if (from_host) {
		order->stats.host_batches++;
		order->stats.sequential_blocks += is_sequential(batch) ? batch->count : 0;
	} else if (rc == 0) {
		rc = check_all_conditions(order, batch);
	}
	if (from_host && rc == 0) {
		rc = mls_order_refuse_excess(order, batch);
	}
	while (at < batch->count && rc == 0) {
		uint64_t later =
			at + 1 < 64 ? ((from_host ? batch->conditional : 0) | batch->outdated) >>
					      (at + 1)
				    : 0;
		uint32_t stretch =
			later != 0 ? 1 + (uint32_t)__builtin_ctzll(later) : batch->count - at;
		uint32_t done = 0;

		if (from_host && batch->conditional & mls_bit(at)) {
			rc = check_condition(order, batch, at);
		}
		if (batch->outdated & mls_bit(at)) {
			if (at < batch->placed) {
				mls_space_unplace(order->space,
						  mls_record_hba(&batch->records[at]));
			}
			done = 1;
		} else if (rc == 0) {
			rc = from_host
				     ? mls_order_change(order, batch->records + at, stretch, &done)
				     : mls_order_put(order, batch->records + at, stretch, false,
						     &done);
			order->stats.host_blocks += from_host ? done : 0;
			mls_atomic_note_moves(&order->commit->atomic, from_host ? 0 : done);
		}
		at += done;
	}
	mls_mutex_unlock(&order->deltas->lock);
	for (; at < batch->placed; at++) {
		mls_space_unplace(order->space, mls_record_hba(&batch->records[at]));
	}
	return rc;
}

/* Tells the writes that wait how their blocks fared, and lets the write buffer have them back. */
static void
release_blocks(struct mls_order *order, struct mls_batch *batch, int status)
{
	if (batch->acknowledged && status != 0) {
		mls_buffer_freeze(order->buffer);
		mls_fail(order->common, status, "storing acknowledged writes");
	}
	for (uint32_t i = 0; !batch->acknowledged && i < batch->count; i++) {
		if (batch->waiters[i]->status == 0) {
			batch->waiters[i]->status = batch->outdated & mls_bit(i) ? -EAGAIN : status;
		}
	}
	mls_buffer_release(order->buffer, batch->count);
}

static bool
was_refused(struct mls_item *item)
{
	return item->type == MLS_ITEM_BATCH && mls_batch_of(item)->written &&
	       mls_batch_of(item)->refused != 0;
}

static bool
may_apply(struct mls_order *order, struct mls_item *item)
{
	return (item->type != MLS_ITEM_BATCH || mls_batch_of(item)->written) &&
	       mls_commit_may_apply(order->commit, item);
}

static void
apply(struct mls_order *order, struct mls_item *item)
{
	bool from_host = item->type == MLS_ITEM_UNMAP;
	int rc = item->status;

	if (item->type == MLS_ITEM_BATCH) {
		from_host = mls_batch_of(item)->cause == MLS_CAUSE_DATA;
		rc = apply_batch(order, mls_batch_of(item));
		if (from_host) {
			release_blocks(order, mls_batch_of(item), rc);
		}
	} else if (item->type == MLS_ITEM_UNMAP) {
		rc = mls_order_unmap(order, item->first, item->end);
	}
	/* Those who wait for quiet sleep with no timer while it lasts. */
	if (from_host && mls_note_host_change(order->common)) {
		mls_maintenance_request(order->maintenance,
					(struct mls_work){.kind = MLS_WORK_DUE});
		mls_signal_progress(order->common);
	}
	if (mls_keys_current_is_spent(order->keys)) {
		order->alert(order->arg);
	}
	mls_task_list_pop(&order->items);
	if (item->type == MLS_ITEM_BATCH) {
		order->queued_moves -= mls_batch_of(item)->head != MLS_HEAD_FRESH;
		mls_intake_end_batch(order, mls_batch_of(item), rc);
	} else if (rc == 0 && (item->type == MLS_ITEM_FLUSH || item->commit)) {
		mls_commit_flush(order->commit, item);
	} else {
		mls_item_end(item, rc);
	}
	if (order->space->starved) {
		mls_signal_progress(order->common);
	}
}

static void
apply_bypassing(struct mls_order *order, struct mls_batch *batch)
{
	int rc = apply_batch(order, batch);

	if (batch->refused != 0) {
		mls_space_leave_segment(order->space, batch->head);
	}
	mls_task_list_pop(&order->bypass);
	order->bypasses_ended++;
	mls_intake_end_batch(order, batch, rc);
	mls_signal_progress(order->common);
}

void
mls_applier_main(void *arg)
{
	struct mls_order *order = arg;

	while (!order->common->stopping) {
		struct mls_item *item = mls_item_of(order->items.head);
		struct mls_item *move = mls_item_of(order->bypass.head);

		if (move && mls_batch_of(move)->written) {
			apply_bypassing(order, mls_batch_of(move));
			mls_fiber_pause();
		} else if (item && was_refused(item) &&
			   mls_batch_retry(order, mls_batch_of(item))) {
			mls_batch_resend(order, mls_batch_of(item));
		} else if (item && may_apply(order, item)) {
			apply(order, item);
			if (order->items.head) {
				mls_fiber_pause();
			}
		} else {
			mls_event_wait(&order->to_apply);
		}
	}
}
