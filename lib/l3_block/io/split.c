/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/split.h"

#include "l3_block/io/read.h"
#include "l3_block/io/write.h"

#define MOST_SPLITS 64u

struct mls_split {
	struct mls_task task;
	struct mls_request *request;
	/* The part of the request that is under way, and how many bytes of it that stands for. */
	struct mls_io inner;
	uint64_t length;
	bool committed;

	/* The block that it is changing, and who waits to change it next. */
	uint64_t claimed;
	struct mls_task_list waiters;
	struct mls_split *next_active;
	struct mls_record found;
	struct iovec iov;
	uint8_t block[MLS_BLOCK_SIZE];
};

static void advance(struct mls_split *split);

static struct mls_split *
split_at(struct mls_task *task)
{
	return MLS_CONTAINER(task, struct mls_split, task);
}

void
mls_splits_free(struct mls_channel *channel)
{
	while (channel->splits.idle) {
		free(split_at(mls_pool_take(&channel->splits)));
	}
}

static void
finish(struct mls_split *split, int status)
{
	struct mls_request *request = split->request;
	struct mls_channel *channel = request->channel;

	mls_pool_give(&channel->splits, &split->task);
	if (channel->unaligned.head) {
		mls_channel_wake(channel);
	}
	mls_request_put(request, status);
}

static void
start_on_block(struct mls_split *split, enum mls_io_type type,
	       void (*done)(struct mls_io *io, int status))
{
	struct mls_request *request = mls_request_init(split->request->channel, &split->inner,
						       (struct mls_cursor){&split->iov, 0});

	split->iov = (struct iovec){split->block, MLS_BLOCK_SIZE};
	split->inner.type = type;
	split->inner.offset = mls_bytes(split->claimed);
	split->inner.length = MLS_BLOCK_SIZE;
	split->inner.done = done;
	if (type == MLS_IO_READ) {
		mls_read_start(request, &split->found);
	} else {
		mls_change_start(request, &split->found, false);
	}
}

static void block_read(struct mls_io *io, int status);

static void
claim(struct mls_split *split, uint64_t block)
{
	struct mls_channel *channel = split->request->channel;

	split->claimed = block;
	for (struct mls_split *other = channel->active_splits; other; other = other->next_active) {
		if (other->claimed == block) {
			mls_task_list_push(&other->waiters, &split->task);
			return;
		}
	}
	split->next_active = channel->active_splits;
	channel->active_splits = split;
	start_on_block(split, MLS_IO_READ, block_read);
}

static void
release(struct mls_split *split)
{
	struct mls_split **link = &split->request->channel->active_splits;

	while (*link != split) {
		link = &(*link)->next_active;
	}
	*link = split->next_active;
	while (split->waiters.head) {
		claim(split_at(mls_task_list_pop(&split->waiters)), split->claimed);
	}
}

static void
part_done(struct mls_io *io, int status)
{
	struct mls_split *split = MLS_CONTAINER(io, struct mls_split, inner);
	struct mls_request *request = split->request;

	if (status != 0 || request->channel->cancelled) {
		finish(split, status != 0 ? status : -ECANCELED);
		return;
	}
	if (mls_request_io(request)->type == MLS_IO_WRITE) {
		mls_cursor_gather(&request->cursor, NULL, split->length);
	}
	request->issued += split->length;
	advance(split);
}

static void
block_written(struct mls_io *io, int status)
{
	struct mls_split *split = MLS_CONTAINER(io, struct mls_split, inner);

	if (status == -EAGAIN) {
		start_on_block(split, MLS_IO_READ, block_read);
		return;
	}
	release(split);
	part_done(io, status);
}

static void
block_read(struct mls_io *io, int status)
{
	struct mls_split *split = MLS_CONTAINER(io, struct mls_split, inner);
	const struct mls_io *outer = mls_request_io(split->request);
	uint8_t *part = split->block + (outer->offset + split->request->issued) % MLS_BLOCK_SIZE;
	struct mls_cursor cursor = split->request->cursor;

	if (status != 0 ||
	    (outer->type == MLS_IO_UNMAP && mls_record_kind(split->found.bytes) == MLS_HOLE)) {
		block_written(io, status);
		return;
	}
	if (outer->type == MLS_IO_WRITE) {
		mls_cursor_gather(&cursor, part, split->length);
	} else {
		memset(part, 0, split->length);
	}
	start_on_block(split, MLS_IO_WRITE, block_written);
}

/* Starts the next of: the head, the whole blocks, the tail, the commit. */
static void
advance(struct mls_split *split)
{
	struct mls_request *request = split->request;
	const struct mls_io *outer = mls_request_io(request);
	uint64_t offset = outer->offset + request->issued;
	uint64_t left = outer->length - request->issued;

	if (left == 0 && (split->committed || !request->commits)) {
		finish(split, 0);
	} else if (left > 0 && (offset % MLS_BLOCK_SIZE != 0 || left < MLS_BLOCK_SIZE)) {
		split->length = mls_min(left, MLS_BLOCK_SIZE - offset % MLS_BLOCK_SIZE);
		claim(split, offset / MLS_BLOCK_SIZE);
	} else {
		split->length = left - left % MLS_BLOCK_SIZE;
		split->committed = left == 0;
		split->inner = (struct mls_io){
			.type = left == 0 ? MLS_IO_FLUSH : outer->type,
			.offset = offset,
			.length = split->length,
			.done = part_done,
		};
		mls_change_start(mls_request_init(request->channel, &split->inner, request->cursor),
				 NULL, false);
	}
}

void
mls_splits_dispatch(struct mls_channel *channel)
{
	while (channel->unaligned.head) {
		struct mls_pool *pool = &channel->splits;
		struct mls_split *split = NULL;
		struct mls_request *request;

		if (pool->idle) {
			split = split_at(mls_pool_take(pool));
		} else if (pool->made < MOST_SPLITS) {
			split = mls_pool_make(channel, pool, sizeof(*split), 0, NULL);
		}
		if (!split && pool->made > 0) {
			return;
		}
		request = mls_request_at(mls_task_list_pop(&channel->unaligned));
		if (split) {
			split->request = request;
			split->committed = false;
			advance(split);
		} else {
			mls_request_end_later(request, -ENOMEM);
		}
	}
}
