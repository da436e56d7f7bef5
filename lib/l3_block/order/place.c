/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/place.h"

#include "l3_block/delta/pressure.h"
#include "l3_block/order/send.h"
#include "l3_block/space/bvt.h"

/* Hosts wait no longer than this for a cleaner that delivers nothing. */
#define PATIENCE_NS (2 * MLS_SECOND)

/* Whether a batch is to wait for whole segments. Without a commit, none can fall free. */
static bool
is_held_back(struct mls_order *order, const struct mls_batch *batch)
{
	struct mls_supply *supply = &order->supply;

	if (batch->head != MLS_HEAD_FRESH || !mls_supply_is_urgent(supply) || !supply->flowing ||
	    order->queued_moves > 0 || !mls_commit_is_free(order->commit) ||
	    !mls_is_working(order->common)) {
		return false;
	}
	if (mls_supply_stock(supply) <= mls_supply_reserve(supply)) {
		return true;
	}
	if (mls_supply_lacks_segment(supply, batch->head, batch->data_count) &&
	    order->space->segments.draining_blocks > 0) {
		mls_supply_set_starved(supply, true);
		return true;
	}
	return false;
}

static void
await_cleaner(struct mls_order *order, const struct mls_batch *batch)
{
	uint64_t deliveries = order->supply.deliveries;
	uint64_t deadline_ns = mls_fiber_now() + PATIENCE_NS;

	mls_signal_progress(order->common);
	while (is_held_back(order, batch)) {
		if (deliveries != order->supply.deliveries) {
			deliveries = order->supply.deliveries;
			deadline_ns = mls_fiber_now() + PATIENCE_NS;
		}
		if (mls_fiber_now() < deadline_ns) {
			mls_event_wait_until(&order->common->progress, deadline_ns);
		} else {
			mls_supply_set_flowing(&order->supply, false);
		}
	}
}

int
mls_order_try_place(struct mls_order *order, struct mls_batch *batch)
{
	if (!mls_is_writable(order->common)) {
		return -EROFS;
	}
	if (mls_is_rebuilding(order->maintenance)) {
		return -EBUSY;
	}
	if (batch->placed == 0 && batch->data_count > 0 && is_held_back(order, batch)) {
		return -EINPROGRESS;
	}
	while (batch->placed < batch->data_count) {
		int placed =
			mls_space_place(order->space, batch->head, batch->records + batch->placed,
					batch->data_count - batch->placed);

		if (placed < 0) {
			return placed;
		}
		batch->placed += placed;
		mls_backing_note_writes(&order->space->backing, order->common, placed);
	}
	if (mls_supply_is_short(&order->supply)) {
		mls_signal_progress(order->common);
	}
	return 0;
}

void
mls_batch_begin(struct mls_order *order, struct mls_batch *batch)
{
	batch->item.receiver = order;
	batch->placed = 0;
	batch->outdated = batch->refused = 0;
	batch->retries = 0;
	batch->written = false;
}

void
mls_order_enqueue(struct mls_order *order, struct mls_item *item)
{
	struct mls_batch *batch;

	item->receiver = order;
	mls_task_list_push(&order->items, &item->task);
	if (item->type != MLS_ITEM_BATCH) {
		mls_event_signal(&order->to_apply);
		return;
	}
	batch = mls_batch_of(item);
	mls_batch_begin(order, batch);
	if (order->unplaced) {
		return;
	}
	if (mls_order_try_place(order, batch) == 0) {
		mls_batch_send(order, batch, 0);
	} else {
		order->unplaced = item;
		mls_event_signal(&order->to_place);
	}
}

/* Whether waiting can still bring a free block. It can, but for atomic mode and kept snapshots. */
static bool
space_is_coming(const struct mls_order *order, const struct mls_batch *batch)
{
	return mls_deltas_will_yield(order->deltas) || order->items.head != &batch->item.task ||
	       order->bypass.head || mls_index_unsettled(&order->common->index) > 0 ||
	       order->maintenance->find_all_dead || mls_commit_is_coming(order->commit) ||
	       order->space->unmapping ||
	       (mls_commit_is_free(order->commit) && mls_space_stale(order->space) > 0);
}

static int
wait_for_space(struct mls_order *order, const struct mls_batch *batch)
{
	if (!space_is_coming(order, batch)) {
		/* The grain that a thin base gives may go to the index. Then we ask again. */
		const bool extended = mls_backing_extend(&order->space->backing, MLS_BACKING_DATA);

		return extended || mls_segments_room(&order->space->segments) > 0 ? 0 : -ENOSPC;
	}
	order->stats.space_waits += !order->space->starved;
	mls_space_set_starved(order->space, true);
	if (mls_index_unsettled(&order->common->index) > 0) {
		mls_maintenance_request(order->maintenance,
					(struct mls_work){.kind = MLS_WORK_DUE});
	}
	if (mls_space_stale(order->space) > 0) {
		mls_commit_hurry(order->commit);
	}
	return mls_maintenance_await(order->maintenance, batch->cause == MLS_CAUSE_DATA);
}

static int
place(struct mls_order *order, struct mls_batch *batch)
{
	int rc;

	while ((rc = mls_order_try_place(order, batch)) != 0) {
		if (rc == -EBUSY) {
			rc = mls_maintenance_await(order->maintenance,
						   batch->cause == MLS_CAUSE_DATA);
		} else if (rc == -EINPROGRESS) {
			await_cleaner(order, batch);
			rc = 0;
		} else if (rc == -ENOSPC) {
			rc = wait_for_space(order, batch);
		} else if (rc == -EAGAIN) {
			rc = mls_bvt_load(order->space, mls_space_next(order->space, batch->head));
			rc = rc != 0 && mls_batch_retry(order, batch) ? 0 : rc;
		} else if (mls_batch_retry(order, batch)) {
			rc = 0;
		}
		if (rc != 0) {
			break;
		}
	}
	mls_space_set_starved(order->space, false);
	return rc == -ENOMEM ? -EIO : rc;
}

void
mls_placer_main(void *arg)
{
	struct mls_order *order = arg;
	while (!order->common->stopping) {
		struct mls_item *item = order->unplaced;
		struct mls_item *next;
		int rc;

		if (!item) {
			mls_event_wait(&order->to_place);
			continue;
		}
		rc = place(order, mls_batch_of(item));
		next = mls_item_of(item->task.next);
		while (next && next->type != MLS_ITEM_BATCH) {
			next = mls_item_of(next->task.next);
		}
		order->unplaced = next;
		mls_batch_send(order, mls_batch_of(item), rc);
		mls_fiber_pause();
	}
}
