/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/send.h"

#include "l3_block/space/bvt.h"

/* The waits between them double from a millisecond, and come to four seconds. */
#define RETRIES 12u

static void
mark_written(struct mls_order *order, struct mls_batch *batch)
{
	batch->written = true;
	if (order->items.head == &batch->item.task || order->bypass.head == &batch->item.task ||
	    mls_atomic_flushes_are_exact(&order->commit->atomic)) {
		mls_event_signal(&order->to_apply);
	}
}

static void
write_done(struct mls_device_request *request, int status)
{
	struct mls_batch *batch = request->arg;
	struct mls_order *order = batch->item.receiver;

	if (status != 0) {
		size_t first = ((uint8_t *)request->buf - batch->buffer) / MLS_BLOCK_SIZE;

		batch->refused |= UINT64_MAX >> (64 - request->count) << first;
		batch->item.status = -EIO;
		mls_count(&order->common->disk->errors, 1);
		mls_warn(order->common, "the base failed a write at block %" PRIu64,
			 request->block);
	}
	if (--batch->writes_pending == 0) {
		mark_written(order, batch);
	}
}

/* One request for each run of adjacent blocks among those in `mask`. */
static void
start_writes(struct mls_order *order, struct mls_batch *batch, uint64_t mask)
{
	struct mls_disk *disk = order->common->disk;
	struct mls_device_request *last = NULL;
	uint32_t count = 0;

	for (uint32_t i = 0; i < batch->data_count; i++) {
		uint64_t block = mls_record_hba(&batch->records[i]).block;

		if (!(mask & mls_bit(i))) {
			last = NULL;
		} else if (last && last->block + last->count == block) {
			last->count++;
		} else {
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
	}
	mls_count(&disk->writes, count);
	mls_count(&disk->written_blocks[batch->cause], __builtin_popcountll(mask));
	batch->item.status = 0;
	batch->refused = 0;
	batch->written = false;
	batch->writes_pending = count;
	for (uint32_t i = 0; i < count; i++) {
		disk->queue->submit(disk->queue, &batch->requests[i]);
	}
}

void
mls_batch_send(struct mls_order *order, struct mls_batch *batch, int status)
{
	if (status == 0 && batch->data_count > 0) {
		start_writes(order, batch, UINT64_MAX >> (64 - batch->data_count));
	} else {
		batch->item.status = status;
		mark_written(order, batch);
	}
}

bool
mls_batch_retry(struct mls_order *order, struct mls_batch *batch)
{
	if (!batch->acknowledged || batch->retries == RETRIES || !mls_is_writable(order->common)) {
		return false;
	}
	mls_fiber_sleep(MLS_MS << batch->retries++);
	return true;
}

void
mls_batch_resend(struct mls_order *order, struct mls_batch *batch)
{
	mls_hba old[MLS_BATCH_BLOCKS];
	uint32_t moved = 0;

	/*
	 * A bad stretch of the base may be long. The old places are kept until all have new ones.
	 */
	mls_space_leave_segment(order->space, batch->head);
	for (uint64_t left = batch->refused; left != 0 && !mls_is_rebuilding(order->maintenance);
	     left &= left - 1) {
		struct mls_record *record = &batch->records[__builtin_ctzll(left)];
		int rc;

		old[moved] = mls_record_hba(record);
		do {
			rc = mls_space_place(order->space, batch->head, record, 1);
		} while (rc == -EAGAIN &&
			 mls_bvt_load(order->space, mls_space_next(order->space, batch->head)) ==
				 0);
		moved += rc == 1;
	}
	while (moved > 0) {
		mls_space_unplace(order->space, old[--moved]);
	}
	order->stats.rewritten_blocks += __builtin_popcountll(batch->refused);
	start_writes(order, batch, batch->refused);
}
