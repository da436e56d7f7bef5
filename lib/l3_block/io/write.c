/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/write.h"

static uint64_t
blocks_left(struct mls_request *request)
{
	const struct mls_io *io = mls_request_io(request);

	return io->type == MLS_IO_WRITE ? (io->length - request->issued) / MLS_BLOCK_SIZE : 0;
}

/* Whether the request must be in the order before any later block of this channel. */
static bool
is_exact(struct mls_request *request)
{
	const enum mls_io_type type = mls_request_io(request)->type;

	return type == MLS_IO_UNMAP ||
	       ((type == MLS_IO_FLUSH || request->commits) &&
		mls_atomic_flushes_are_exact(request->channel->links.atomic));
}

/* The blocks of the writes at the head of the queue that can share a claim. */
static uint32_t
count_blocks(const struct mls_channel *channel, uint32_t most)
{
	uint64_t blocks = 0;

	for (struct mls_task *task = channel->changes.head; task && blocks < most;
	     task = task->next) {
		blocks += blocks_left(mls_request_at(task));
		if (is_exact(mls_request_at(task))) {
			break;
		}
	}
	return mls_min(blocks, most);
}

static void
encrypt_blocks(struct mls_channel *channel, const struct mls_claim *claim)
{
	struct mls_request *request = mls_request_at(channel->changes.head);

	for (uint64_t position = claim->first; position < claim->end; position++) {
		const uint8_t *plain;

		while (blocks_left(request) == 0) {
			request = mls_request_at(request->item.task.next);
		}
		plain = mls_cursor_block(&request->cursor);
		if (!plain) {
			mls_cursor_gather(&request->cursor, channel->scratch, MLS_BLOCK_SIZE);
			plain = channel->scratch;
		}
		request->waits |=
			request->commits || request->item.expected || position >= claim->ack_end;
		mls_buffer_add(channel->links.buffer, position, &channel->cipher,
			       (mls_lba){(mls_request_io(request)->offset + request->issued) /
					 MLS_BLOCK_SIZE},
			       plain, request->waits ? &request->item : NULL);
		request->issued += MLS_BLOCK_SIZE;
	}
	mls_buffer_publish(channel->links.buffer, claim);
	mls_channel_note_keys(channel);
}

/* The first request has no blocks left to encrypt, or fails. If that ends it, it joins `ended`. */
static void
finish_first(struct mls_channel *channel, int status, struct mls_task_list *ended)
{
	struct mls_request *request = mls_request_at(mls_task_list_pop(&channel->changes));
	const struct mls_io *io = mls_request_io(request);
	struct mls_item *item = &request->item;

	request->status = status;
	if (!request->waits && (status != 0 || io->type == MLS_IO_WRITE)) {
		mls_task_list_push(ended, &item->task);
		return;
	}
	if (io->type == MLS_IO_UNMAP) {
		item->type = MLS_ITEM_UNMAP;
		item->first = io->offset / MLS_BLOCK_SIZE;
		item->end = (io->offset + io->length) / MLS_BLOCK_SIZE;
		item->commit = request->commits;
	} else if (status == 0 && (io->type == MLS_IO_FLUSH || request->commits)) {
		item->type = MLS_ITEM_FLUSH;
	} else {
		item->type = MLS_ITEM_MARKER;
	}
	item->exact = is_exact(request);
	mls_buffer_submit(channel->links.buffer, item);
}

static void
room_came(struct mls_task *task)
{
	struct mls_channel *channel = MLS_CONTAINER(task, struct mls_channel, room.task);

	channel->awaits_room = false;
	channel->has_waited = true;
	mls_channel_wake(channel);
}

/* Returns how many blocks it put in the write buffer, 0 if it must wait, or an errno. */
static int
buffer_writes(struct mls_channel *channel, uint32_t most)
{
	const uint32_t blocks = count_blocks(channel, most);
	const int room_status = channel->room.status;
	struct mls_claim claim;
	unsigned section;
	int rc = 0;

	channel->room.status = 0;
	if (room_status != 0 || !mls_is_writable(channel->links.common)) {
		return room_status != 0 ? room_status : -EROFS;
	}
	section = mls_grace_enter(channel->writing);
	if (!mls_cipher_lease(&channel->cipher, blocks)) {
		rc = -EIO;
	} else if (mls_buffer_claim(channel->links.buffer, blocks, channel->has_waited, &claim)) {
		encrypt_blocks(channel, &claim);
		channel->has_waited = false;
		rc = (int)(claim.end - claim.first);
	} else {
		channel->awaits_room = true;
		channel->room = (struct mls_item){.home = channel->port.thread, .done = room_came};
		mls_buffer_await_room(channel->links.buffer, &channel->room);
	}
	mls_grace_leave(channel->writing, section);
	return rc;
}

void
mls_changes_dispatch(struct mls_channel *channel)
{
	struct mls_task_list ended = {0};
	uint32_t left = MLS_ROUND_BLOCKS;

	while (channel->changes.head && !channel->awaits_room) {
		int rc;

		if (blocks_left(mls_request_at(channel->changes.head)) == 0) {
			finish_first(channel, 0, &ended);
			continue;
		}
		if (left == 0) {
			mls_channel_wake(channel);
			break;
		}
		rc = channel->cancelled ? -ECANCELED : buffer_writes(channel, left);
		if (rc < 0) {
			finish_first(channel, rc, &ended);
		} else {
			left -= rc;
		}
	}
	while (ended.head) {
		mls_request_put(mls_request_at(mls_task_list_pop(&ended)), 0);
	}
}

void
mls_change_start(struct mls_request *request, const struct mls_record *expected, bool commits)
{
	request->item.expected = expected;
	request->commits = commits;
	mls_task_list_push(&request->channel->changes, &request->item.task);
	mls_channel_wake(request->channel);
}
