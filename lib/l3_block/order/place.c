/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/place.h"

#include "l3_block/space/bvt.h"

static void
mark_written(struct mls_batch *batch)
{
	struct mls_order *order = batch->item.receiver;

	batch->written = true;
	if (batch->item.status != 0 && batch->dependent) {
		batch->dependent->cancelled = true;
	}
	if (order->items.head == &batch->item.task ||
	    mls_atomic_flushes_are_exact(&order->commit->atomic)) {
		mls_event_signal(&order->to_apply);
	}
}

static void
writes_ended(struct mls_task *task)
{
	struct mls_batch *batch = MLS_CONTAINER(task, struct mls_batch, io_task);
	struct mls_order *order = batch->item.receiver;

	if (batch->failed_write) {
		batch->item.status = -EIO;
		mls_count(&order->common->disk->errors, 1);
		mls_warn(order->common, "the base failed a write at block %" PRIu64,
			 batch->failed_write->block);
	}
	mark_written(batch);
}

/* This and the next run on the thread that writes. */
static void
write_done(struct mls_device_request *request, int status)
{
	struct mls_batch *batch = request->arg;
	struct mls_order *order = batch->item.receiver;

	if (status != 0) {
		batch->failed_write = request;
	}
	if (--batch->writes_pending == 0) {
		batch->io_task.fn = writes_ended;
		mls_thread_post(order->common->writer, &batch->io_task);
	}
}

static void
submit_writes(struct mls_task *task)
{
	struct mls_batch *batch = MLS_CONTAINER(task, struct mls_batch, io_task);
	struct mls_order *order = batch->item.receiver;
	struct mls_device_queue *queue = batch->queue ? batch->queue : order->common->disk->queue;
	const uint32_t count = batch->writes_pending;

	for (uint32_t i = 0; i < count; i++) {
		queue->submit(queue, &batch->requests[i]);
	}
}

/* One request for each run of adjacent blocks. */
static void
start_writes(struct mls_order *order, struct mls_batch *batch)
{
	struct mls_device_request *last = NULL;
	uint32_t count = 0;

	for (uint32_t i = 0; i < batch->data_count; i++) {
		uint64_t block = mls_record_hba(&batch->records[i]).block;

		if (last && last->block + last->count == block) {
			last->count++;
			continue;
		}
		last = &batch->requests[count++];
		*last = (struct mls_device_request){
			.op = MLS_DEVICE_WRITE,
			.block = block,
			.count = 1,
			.buf = batch->buffer + mls_bytes(i),
			.done = write_done,
			.arg = batch,
		};
	}
	mls_count(&order->common->disk->writes, count);
	mls_count(&order->common->disk->written_blocks[batch->cause], batch->data_count);
	batch->writes_pending = count;
	batch->failed_write = NULL;
	batch->io_task.fn = submit_writes;
	if (batch->queue) {
		mls_thread_post(batch->item.home, &batch->io_task);
	} else {
		submit_writes(&batch->io_task);
	}
}

static void
dispatch(struct mls_order *order, struct mls_batch *batch, int status)
{
	batch->item.status = status;
	if (status == 0 && batch->data_count > 0) {
		start_writes(order, batch);
	} else {
		mark_written(batch);
	}
}

/*
 * Places what it can with no wait. Returns 0 when that is all, -EROFS, -EBUSY during a rebuild, or
 * an error of mls_space_place.
 */
static int
try_place(struct mls_order *order, struct mls_batch *batch)
{
	if (!mls_is_writable(order->common)) {
		return -EROFS;
	}
	if (mls_is_rebuilding(order->maintenance)) {
		return -EBUSY;
	}
	while (batch->placed < batch->data_count) {
		int placed = mls_space_place(order->space, batch->records + batch->placed,
					     batch->data_count - batch->placed);

		if (placed < 0) {
			return placed;
		}
		batch->placed += placed;
	}
	return 0;
}

static void
arrive(struct mls_task *task)
{
	struct mls_item *item = mls_item_of(task);
	struct mls_order *order = item->receiver;
	struct mls_batch *batch;

	item->status = 0;
	mls_task_list_push(&order->items, task);
	if (item->type != MLS_ITEM_BATCH) {
		mls_event_signal(&order->to_apply);
		return;
	}
	batch = mls_batch_of(item);
	batch->placed = 0;
	batch->outdated = 0;
	batch->written = false;
	if (order->unplaced) {
		return;
	}
	if (try_place(order, batch) == 0) {
		dispatch(order, batch, 0);
	} else {
		order->unplaced = item;
		mls_event_signal(&order->to_place);
	}
}

void
mls_order_submit(struct mls_order *order, struct mls_item *item)
{
	item->receiver = order;
	item->task.fn = arrive;
	mls_thread_post(order->common->writer, &item->task);
}

/* Whether waiting can still bring a free block. Outside atomic mode it always can. */
static bool
space_is_coming(const struct mls_order *order, const struct mls_batch *batch)
{
	return order->items.head != &batch->item.task ||
	       mls_index_unsettled(&order->common->index) > 0 ||
	       order->maintenance->find_all_dead || mls_commit_is_coming(order->commit) ||
	       order->space->unmapping ||
	       (mls_commit_is_free(order->commit) && mls_space_stale(order->space) > 0);
}

static int
wait_for_space(struct mls_order *order, const struct mls_batch *batch)
{
	if (!space_is_coming(order, batch)) {
		return -ENOSPC;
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

	while ((rc = try_place(order, batch)) != 0) {
		if (rc == -EBUSY) {
			rc = mls_maintenance_await(order->maintenance,
						   batch->cause == MLS_CAUSE_DATA);
		} else if (rc == -ENOSPC) {
			rc = wait_for_space(order, batch);
		} else if (rc == -EAGAIN) {
			rc = mls_bvt_load(order->space, (mls_hba){order->space->next});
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
		dispatch(order, mls_batch_of(item), rc);
		mls_fiber_pause();
	}
}
