/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/intake.h"

#include "l3_block/buffer/fill.h"
#include "l3_block/order/place.h"

/* An unfilled chunk is sent after one or two of these. */
#define TIMER_NS (5 * MLS_MS)
/* Besides one for each chunk: flushes and writes that wait cut chunks into several. */
#define SPARE_BATCHES 32u

static struct mls_batch *
take_idle_batch(struct mls_order *order)
{
	struct mls_task *task = order->idle_batches;

	if (task) {
		order->idle_batches = task->next;
		return mls_batch_of(mls_item_of(task));
	}
	return order->batches_used < order->batch_count ? &order->batches[order->batches_used++]
							: NULL;
}

/* Returns false if it ran out of batches. It is called again when one is given back. */
static bool
take_ready(struct mls_order *order, bool any)
{
	for (;;) {
		struct mls_item *item = mls_buffer_take_item(order->buffer);
		struct mls_batch *batch;

		if (item) {
			mls_order_enqueue(order, item);
			continue;
		}
		if (!mls_buffer_has_batch(order->buffer, any)) {
			return true;
		}
		batch = take_idle_batch(order);
		if (!batch) {
			return false;
		}
		batch->item = (struct mls_item){.type = MLS_ITEM_BATCH};
		batch->cause = MLS_CAUSE_DATA;
		mls_buffer_take_batch(order->buffer, batch);
		mls_order_enqueue(order, &batch->item);
	}
}

static void
take(struct mls_order *order, bool any)
{
	struct mls_buffer *buffer = order->buffer;
	bool has_batches;

	do {
		mls_buffer_collect(buffer);
		has_batches = take_ready(order, any);
		if (!order->timer.armed && buffer->published > buffer->taken) {
			order->taken_at_timer = buffer->taken;
			mls_timer_arm(order->common->writer, &order->timer,
				      mls_thread_now(order->common->writer) + TIMER_NS);
		}
	} while (has_batches && !mls_buffer_listen(buffer, !order->timer.armed));
}

static void
timer_fired(struct mls_task *task)
{
	struct mls_order *order = MLS_CONTAINER(task, struct mls_order, timer.task);

	take(order, order->buffer->taken == order->taken_at_timer);
}

static void
doorbell_rang(void *arg)
{
	struct mls_order *order = arg;

	/* Room may have come since the last batch was indexed. */
	if (!order->items.head) {
		mls_order_update_allowance(order);
	}
	take(order, false);
}

/* A rebuild gives no places until it ends, and it may stall for good. */
static void
stop_acknowledging(void *buffer)
{
	mls_buffer_allow(buffer, 0);
}

int
mls_intake_init(struct mls_order *order, uint64_t blocks)
{
	int rc = mls_buffer_init(order->buffer, order->common, blocks, doorbell_rang, order);

	mls_maintenance_on_rebuild(order->maintenance, stop_acknowledging, order->buffer);
	order->supply.space = order->space;
	order->timer.task.fn = timer_fired;
	order->batch_count = order->buffer->most_chunks + SPARE_BATCHES;
	order->batches = mls_secret_alloc(order->batch_count * sizeof(*order->batches));
	return order->batches ? rc : -ENOMEM;
}

void
mls_intake_destroy(struct mls_order *order)
{
	mls_timer_cancel(order->common->writer, &order->timer);
	mls_secret_free(order->batches, order->batch_count * sizeof(*order->batches));
	mls_buffer_destroy(order->buffer);
}

/* Blocks that were acknowledged under the old allowance come first, and so keep their room. */
void
mls_order_submit(struct mls_order *order, struct mls_item *item)
{
	item->status = 0;
	order->moving += mls_batch_of(item)->count;
	mls_order_update_allowance(order);
	mls_buffer_submit(order->buffer, item);
}

struct marker {
	struct mls_item item;
	struct mls_fiber *fiber;
};

static void
marker_done(struct mls_task *task)
{
	mls_fiber_resume(MLS_CONTAINER(task, struct marker, item.task)->fiber);
}

int
mls_order_drain(struct mls_order *order)
{
	struct marker marker = {
		.item = {.home = order->common->writer,
			 .done = marker_done,
			 .type = MLS_ITEM_MARKER},
		.fiber = mls_fiber_self(),
	};
	const uint64_t bypasses = order->bypasses_begun;

	if ((mls_buffer_fill(order->buffer) > 0 || order->queued_moves > 0) &&
	    !order->common->stopping) {
		mls_buffer_submit(order->buffer, &marker.item);
		mls_fiber_suspend();
	}
	while (order->bypasses_ended < bypasses) {
		mls_await_progress(order->common);
	}
	return order->buffer->frozen ? -EROFS : 0;
}

void
mls_intake_end_batch(struct mls_order *order, struct mls_batch *batch, int status)
{
	if (batch->cause == MLS_CAUSE_DATA) {
		batch->item.task.next = order->idle_batches;
		order->idle_batches = &batch->item.task;
	} else {
		order->moving -= batch->count;
		mls_item_end(&batch->item, status);
	}
	mls_order_update_allowance(order);
	take(order, false);
}
