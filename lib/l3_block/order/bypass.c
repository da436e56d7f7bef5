/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/bypass.h"

#include "l3_block/order/intake.h"
#include "l3_block/order/place.h"
#include "l3_block/order/send.h"
#include "l3_block/space/bvt.h"

/* Maintenance does not say when it comes to rest. */
#define LOOK_AGAIN_NS (10 * MLS_MS)

/* What must fit for so many more blocks to overtake the write buffer, and the unmaps in it. */
static uint64_t
room_needed(const struct mls_order *order, uint32_t blocks)
{
	const uint64_t buffered = mls_buffer_fill(order->buffer);

	return buffered == 0
		       ? 0
		       : buffered + atomic_load(&order->buffer->unmapping) + order->moving + blocks;
}

/* Whether to wait for room in the index. With hosts held back, a checkpoint may never be due. */
static bool
index_will_grow(struct mls_order *order, uint64_t needed, bool *asked)
{
	const struct mls_memtable *active = order->common->index.active;

	if (mls_order_record_room(order) >= needed || order->maintenance->failures > 0 ||
	    2 * needed > active->capacity) {
		return false;
	}
	if (mls_maintenance_status(order->maintenance) == MLS_WORK_RUNNING) {
		return true;
	}
	if (*asked || active->count < active->capacity / 2) {
		return false;
	}
	mls_maintenance_request(order->maintenance, (struct mls_work){.kind = MLS_WORK_CHECKPOINT});
	*asked = true;
	return true;
}

int
mls_order_await_bypass(struct mls_order *order, uint32_t blocks)
{
	bool asked = false;

	for (bool waited = false; mls_is_working(order->common); waited = true) {
		if (index_will_grow(order, room_needed(order, blocks), &asked)) {
			mls_event_wait_until(&order->common->progress,
					     mls_fiber_now() + LOOK_AGAIN_NS);
		} else if (!mls_atomic_may_move(&order->commit->atomic, order->moving)) {
			mls_commit_hurry(order->commit);
			mls_await_progress(order->common);
		} else {
			return waited;
		}
	}
	return -ECANCELED;
}

/* Only after the allowance was lowered: the cores acknowledge until they see that. */
static bool
leaves_room(const struct mls_order *order)
{
	return room_needed(order, 0) <=
	       mls_min(mls_order_record_room(order), mls_segments_room(&order->space->segments));
}

static bool
place_at_once(struct mls_order *order, struct mls_batch *batch)
{
	int rc;

	do {
		rc = mls_order_try_place(order, batch);
	} while (rc == -EAGAIN &&
		 mls_bvt_load(order->space, mls_space_next(order->space, batch->head)) == 0 &&
		 leaves_room(order));
	while (rc != 0 && batch->placed > 0) {
		mls_space_unplace(order->space, mls_record_hba(&batch->records[--batch->placed]));
	}
	return rc == 0;
}

void
mls_order_bypass(struct mls_order *order, struct mls_batch *batch)
{
	mls_batch_begin(order, batch);
	order->moving += batch->count;
	mls_order_update_allowance(order);
	if (leaves_room(order) && place_at_once(order, batch)) {
		mls_task_list_push(&order->bypass, &batch->item.task);
		order->bypasses_begun++;
		mls_batch_send(order, batch, 0);
	} else {
		order->moving -= batch->count;
		order->queued_moves++;
		mls_order_submit(order, &batch->item);
		mls_signal_progress(order->common);
	}
}
