/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/write.h"

#include "l3_block/order/place.h"

#define MOST_BATCHES 16u

struct mls_outgoing {
	struct mls_batch batch;
	struct mls_channel *channel;
	unsigned section;
	/* The requests that have blocks in the batch, and where each one's start. */
	uint32_t part_count;
	struct mls_request *requests[MLS_BATCH_BLOCKS];
	uint8_t starts[MLS_BATCH_BLOCKS];
};

static struct mls_outgoing *
outgoing_at(struct mls_task *task)
{
	return MLS_CONTAINER(task, struct mls_outgoing, batch.item.task);
}

void
mls_changes_free(struct mls_channel *channel)
{
	while (channel->batches.idle) {
		struct mls_outgoing *outgoing = outgoing_at(mls_pool_take(&channel->batches));

		mls_disk_free(channel->links.common->disk, outgoing->batch.buffer);
		free(outgoing);
	}
}

static void
batch_done(struct mls_task *task)
{
	struct mls_outgoing *outgoing = outgoing_at(task);
	struct mls_channel *channel = outgoing->channel;
	struct mls_request *requests[MLS_BATCH_BLOCKS];
	const uint32_t count = outgoing->part_count;
	const int status = outgoing->batch.item.status;

	for (uint32_t i = 0; i < count; i++) {
		requests[i] = outgoing->requests[i];
		if (outgoing->batch.outdated & mls_bit(outgoing->starts[i])) {
			requests[i]->status = -EAGAIN;
		}
	}
	/* The batch is freed first, so what the callbacks submit finds its buffer still warm. */
	mls_grace_leave(channel->writing, outgoing->section);
	mls_pool_give(&channel->batches, task);
	if (channel->changes.head) {
		mls_channel_wake(channel);
	}
	for (uint32_t i = 0; i < count; i++) {
		mls_request_put(requests[i], status);
	}
}

/* Returns 0, -EAGAIN if it has to wait, or an errno for the request. */
static int
open_batch(struct mls_channel *channel)
{
	struct mls_outgoing *outgoing = NULL;
	uint8_t *buffer;

	if (channel->sent_blocks >= MLS_ROUND_BLOCKS) {
		mls_channel_wake(channel);
		return -EAGAIN;
	}
	if (channel->batches.idle) {
		outgoing = outgoing_at(mls_pool_take(&channel->batches));
	} else if (channel->batches.made < MOST_BATCHES) {
		outgoing = mls_pool_make(channel, &channel->batches, sizeof(*outgoing),
					 MLS_BATCH_BLOCKS, &buffer);
		if (outgoing) {
			outgoing->channel = channel;
			outgoing->batch.item = (struct mls_item){.home = channel->port.thread,
								 .done = batch_done,
								 .type = MLS_ITEM_BATCH};
			outgoing->batch.cause = MLS_CAUSE_DATA;
			outgoing->batch.buffer = buffer;
			outgoing->batch.queue =
				channel->links.one_queue ? NULL : channel->port.queue;
		}
	}
	if (!outgoing) {
		return channel->batches.made > 0 ? -EAGAIN : -ENOMEM;
	}
	outgoing->section = mls_grace_enter(channel->writing);
	if (!mls_cipher_lease(&channel->cipher, MLS_BATCH_BLOCKS)) {
		mls_grace_leave(channel->writing, outgoing->section);
		mls_pool_give(&channel->batches, &outgoing->batch.item.task);
		return -EIO;
	}
	outgoing->part_count = 0;
	outgoing->batch.count = 0;
	outgoing->batch.conditional = 0;
	outgoing->batch.dependent = NULL;
	channel->open = outgoing;
	return 0;
}

void
mls_changes_seal(struct mls_channel *channel)
{
	if (channel->open) {
		channel->open->batch.data_count = channel->open->batch.count;
		channel->sent_blocks += channel->open->batch.count;
		mls_order_submit(channel->links.order, &channel->open->batch.item);
		channel->open = NULL;
	}
	while (channel->followers.head) {
		mls_order_submit(channel->links.order,
				 mls_item_of(mls_task_list_pop(&channel->followers)));
	}
}

/* Encrypts as much of a write as the open batch takes. */
static void
fill_batch(struct mls_channel *channel, struct mls_request *request)
{
	const struct mls_io *io = mls_request_io(request);
	struct mls_outgoing *outgoing = channel->open;
	struct mls_batch *batch = &outgoing->batch;

	outgoing->requests[outgoing->part_count] = request;
	outgoing->starts[outgoing->part_count++] = batch->count;
	request->pending++;
	if (request->commits && mls_atomic_flushes_are_exact(channel->links.atomic)) {
		batch->dependent = &request->item;
	}
	if (request->expected) {
		batch->conditional |= mls_bit(batch->count);
		batch->expected[batch->count] = *request->expected;
	}
	for (; request->issued < io->length && batch->count < MLS_BATCH_BLOCKS; batch->count++) {
		const uint8_t *plain = mls_cursor_block(&request->cursor);

		if (!plain) {
			mls_cursor_gather(&request->cursor, channel->scratch, MLS_BLOCK_SIZE);
			plain = channel->scratch;
		}
		mls_cipher_encrypt(&channel->cipher,
				   (mls_lba){(io->offset + request->issued) / MLS_BLOCK_SIZE},
				   batch->buffer + mls_bytes(batch->count), plain,
				   &batch->records[batch->count]);
		request->issued += MLS_BLOCK_SIZE;
	}
	if (batch->count == MLS_BATCH_BLOCKS) {
		mls_changes_seal(channel);
	}
}

/* A flush that may cover later writes too need not cut the batch short. */
static void
send_flush(struct mls_channel *channel, struct mls_request *request)
{
	request->item.type = MLS_ITEM_FLUSH;
	mls_task_list_push(&channel->followers, &request->item.task);
	if (mls_atomic_flushes_are_exact(channel->links.atomic)) {
		mls_changes_seal(channel);
	}
}

static void
send_unmap(struct mls_channel *channel, struct mls_request *request)
{
	const struct mls_io *io = mls_request_io(request);

	request->item.type = MLS_ITEM_UNMAP;
	request->item.first = io->offset / MLS_BLOCK_SIZE;
	request->item.end = (io->offset + io->length) / MLS_BLOCK_SIZE;
	request->item.commit = request->commits;
	mls_changes_seal(channel);
	mls_order_submit(channel->links.order, &request->item);
}

/* The first request has no blocks left to encrypt. */
static void
finish_issue(struct mls_channel *channel, int status)
{
	struct mls_request *request = mls_request_at(mls_task_list_pop(&channel->changes));
	enum mls_io_type type = mls_request_io(request)->type;

	if (status != 0) {
		mls_request_end_later(request, status);
	} else if (type == MLS_IO_UNMAP) {
		send_unmap(channel, request);
	} else if (type == MLS_IO_FLUSH || request->commits) {
		send_flush(channel, request);
	} else {
		request->pending--;
	}
}

void
mls_changes_dispatch(struct mls_channel *channel)
{
	while (channel->changes.head) {
		struct mls_request *request = mls_request_at(channel->changes.head);
		const struct mls_io *io = mls_request_io(request);
		int rc = 0;

		while (io->type == MLS_IO_WRITE && request->issued < io->length && rc == 0) {
			rc = channel->open ? 0 : open_batch(channel);
			if (rc == 0) {
				fill_batch(channel, request);
			}
		}
		if (rc == -EAGAIN) {
			return;
		}
		finish_issue(channel, rc);
	}
}

void
mls_change_start(struct mls_request *request, struct mls_record *expected, bool commits)
{
	struct mls_channel *channel = request->channel;

	request->expected = expected;
	request->commits = commits;
	mls_task_list_push(&channel->changes, &request->item.task);
	/* At once, while the host's data is still in the processor's cache. */
	mls_changes_dispatch(channel);
	mls_channel_wake(channel);
}
