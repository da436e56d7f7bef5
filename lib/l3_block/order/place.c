/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From a batch's arrival until the base has it. The writer thread gives the blocks their places.
 * The core that encrypted them writes them, since it has them in its cache and a queue of its own.
 */

#include "l3_block/space/bvt.h"
#include "l3_block/commit/commit.h"
#include "l3_block/services.h"

static void
mark_written(struct mls_batch *batch)
{
	struct mls_blocks *blocks = batch->item.blocks;

	batch->written = true;
	if (batch->item.status != 0 && batch->dependent) {
		batch->dependent->cancelled = true;
	}
	if (blocks->order.items.head == &batch->item.task || mls_blocks_atomic(blocks)) {
		mls_event_signal(&blocks->order.to_apply);
	}
}

static void
writes_ended(struct mls_task *task)
{
	struct mls_batch *batch = MLS_CONTAINER(task, struct mls_batch, io_task);

	if (batch->failed_write) {
		batch->item.status = -EIO;
		mls_count(&batch->item.blocks->disk->errors, 1);
		mls_blocks_warn(batch->item.blocks, "the base failed a write at block %" PRIu64,
				batch->failed_write->block);
	}
	mark_written(batch);
}

/* This and the next run on the thread that writes. */
static void
write_done(struct mls_device_request *request, int status)
{
	struct mls_batch *batch = request->arg;

	if (status != 0) {
		batch->failed_write = request;
	}
	if (--batch->writes_pending == 0) {
		batch->io_task.fn = writes_ended;
		mls_thread_post(batch->item.blocks->params.writer, &batch->io_task);
	}
}

static void
submit_writes(struct mls_task *task)
{
	struct mls_batch *batch = MLS_CONTAINER(task, struct mls_batch, io_task);
	struct mls_device_queue *queue =
		batch->queue ? batch->queue : batch->item.blocks->disk->queue;
	const uint32_t count = batch->writes_pending;

	for (uint32_t i = 0; i < count; i++) {
		queue->submit(queue, &batch->requests[i]);
	}
}

/* One request for each run of adjacent blocks. */
static void
start_writes(struct mls_blocks *blocks, struct mls_batch *batch)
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
	mls_count(&blocks->disk->writes, count);
	mls_count(&blocks->disk->written_blocks[batch->cause], batch->data_count);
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
dispatch(struct mls_blocks *blocks, struct mls_batch *batch, int status)
{
	batch->item.status = status;
	if (status == 0 && batch->data_count > 0) {
		start_writes(blocks, batch);
	} else {
		mark_written(batch);
	}
}

/*
 * Places what it can with no wait. Returns 0 when that is all, -EROFS, -EBUSY during a rebuild, or
 * an error of mls_space_place.
 */
static int
try_place(struct mls_blocks *blocks, struct mls_batch *batch)
{
	if (!mls_blocks_writable(blocks)) {
		return -EROFS;
	}
	if (mls_maintenance_rebuilding(blocks)) {
		return -EBUSY;
	}
	while (batch->placed < batch->data_count) {
		int placed = mls_space_place(&blocks->space, batch->records + batch->placed,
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
	struct mls_order *order = &item->blocks->order;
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
	if (try_place(item->blocks, batch) == 0) {
		dispatch(item->blocks, batch, 0);
	} else {
		order->unplaced = item;
		mls_event_signal(&order->to_place);
	}
}

void
mls_order_submit(struct mls_item *item)
{
	item->task.fn = arrive;
	mls_thread_post(item->blocks->params.writer, &item->task);
}

/* Whether waiting can still bring a free block. Outside atomic mode it always can. */
static bool
space_is_coming(const struct mls_blocks *blocks, const struct mls_batch *batch)
{
	return blocks->order.items.head != &batch->item.task ||
	       mls_index_unsettled(&blocks->index) > 0 || blocks->maintenance.reclaim ||
	       mls_commit_is_coming(blocks) || blocks->unmapping_base ||
	       (mls_commit_is_free(blocks) && mls_space_stale(&blocks->space) > 0);
}

static int
wait_for_space(struct mls_blocks *blocks, const struct mls_batch *batch)
{
	struct mls_order *order = &blocks->order;

	if (!space_is_coming(blocks, batch)) {
		return -ENOSPC;
	}
	blocks->counters.space_waits += !order->starved;
	order->starved = true;
	if (mls_index_unsettled(&blocks->index) > 0) {
		mls_event_signal(&blocks->maintenance.wanted);
	}
	if (mls_space_stale(&blocks->space) > 0) {
		mls_commit_hurry(blocks);
	}
	mls_event_wait(&order->to_place);
	return 0;
}

static int
place(struct mls_blocks *blocks, struct mls_batch *batch)
{
	int rc;

	while ((rc = try_place(blocks, batch)) != 0) {
		if (rc == -EBUSY) {
			mls_event_wait(&blocks->order.to_place);
			continue;
		}
		if (rc == -ENOSPC) {
			rc = wait_for_space(blocks, batch);
		} else if (rc == -EAGAIN) {
			rc = mls_bvt_load(&blocks->space, (mls_hba){blocks->space.next});
		}
		if (rc != 0) {
			break;
		}
	}
	blocks->order.starved = false;
	return rc == -ENOMEM ? -EIO : rc;
}

/* Takes the batches that could not be placed on arrival, and all behind them. */
void
mls_placer_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	struct mls_order *order = &blocks->order;

	while (!blocks->stopping) {
		struct mls_item *item = order->unplaced;
		struct mls_item *next;
		int rc;

		if (!item) {
			mls_event_wait(&order->to_place);
			continue;
		}
		rc = place(blocks, mls_batch_of(item));
		next = mls_item_of(item->task.next);
		while (next && next->type != MLS_ITEM_BATCH) {
			next = mls_item_of(next->task.next);
		}
		order->unplaced = next;
		dispatch(blocks, mls_batch_of(item), rc);
		mls_fiber_pause();
	}
}
