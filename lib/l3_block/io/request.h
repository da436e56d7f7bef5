/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A host's request, and the state of the channel that serves it. A channel is one thread's way into
 * a volume. It takes no lock, and once its pools have grown to the load it allocates nothing.
 * Requests wait in order for what the pools lack. All calls are on the channel's thread.
 */

#ifndef MLS_BLOCK_REQUEST_H
#define MLS_BLOCK_REQUEST_H

#include "l3_block/buffer/fill.h"
#include "l3_block/commit/atomic.h"
#include "l3_block/common/scatter.h"
#include "l3_block/common/writer_job.h"
#include "l3_block/delta/view.h"
#include "l3_block/io/iov.h"
#include "l3_block/io/leaves.h"
#include "l3_block/keys/cipher.h"

#include "mls/io.h"

#define MLS_READ_CLASSES 3u
/*
 * A channel starts about this many blocks of reads, and of writes, in one poll. That keeps its turn
 * short, and the ciphertext in the processor's cache between the cipher and the base.
 */
#define MLS_ROUND_BLOCKS 32u

/* What lives in mls_io.engine. */
struct __attribute__((may_alias)) mls_request {
	/* Links it into the channel's queues, and stands for it in the order of changes. */
	struct mls_item item;
	struct mls_channel *channel;
	/* The bytes that are dealt with, and the place of the next in the host's buffer. */
	uint64_t issued;
	struct mls_cursor cursor;
	/* For a change to part of a block: where a read leaves its record. */
	struct mls_record *found;
	/* Parts under way, and one more until all are issued. */
	uint64_t pending;
	int status;
	/* It is committed before it is acknowledged. */
	bool commits;
	/* It is a write with blocks that were not acknowledged at once. */
	bool waits;
};

_Static_assert(sizeof(struct mls_request) <= sizeof(((struct mls_io *)0)->engine),
	       "room in mls_io");

/* Things of one kind that a channel has made and is not using. They start with a task. */
struct mls_pool {
	struct mls_task *idle;
	unsigned made;
};

struct mls_seeker;
struct mls_split;

/* The parts of L3 that a channel uses. */
struct mls_channel_links {
	struct mls_common *common;
	struct mls_keys *keys;
	const struct mls_segments *segments;
	const struct mls_atomic *atomic;
	struct mls_buffer *buffer;
	struct mls_writer_jobs *jobs;
	struct mls_leaf_inbox *leaves;
	struct mls_seeker *seeker;
	struct mls_scatter *scatter;
	const struct mls_deltas *deltas;
	/* The snapshot that the channel reads, or MLS_LIVE. */
	uint64_t snapshot;
};

/* In secret memory. */
struct mls_channel {
	struct mls_cipher cipher;
	/* For a block that is not in one piece in the host's buffer. */
	uint8_t scratch[MLS_BLOCK_SIZE];

	struct mls_channel_links links;
	struct mls_port port;
	struct mls_grace_reader *looking;
	struct mls_grace_reader *reading;
	struct mls_grace_reader *writing;
	/* Runs once after each round of submissions, so that they share batches and look-ups. */
	struct mls_task dispatch;
	bool dispatch_queued;
	bool cancelled;
	bool closed;
	/* Wipes the key schedules, so that those of retired keys do not stay. */
	struct mls_timer forget_keys;

	struct mls_task_list reads;
	struct mls_pool pieces[MLS_READ_CLASSES];
	struct mls_leaf_reader *leaves;

	/* Writes, unmaps and flushes, in order. */
	struct mls_task_list changes;
	/* Is with the writer thread while the write buffer is full. */
	struct mls_item room;
	bool awaits_room;
	bool has_waited;

	struct mls_task_list unaligned;
	struct mls_pool splits;
	struct mls_split *active_splits;
};

static inline struct mls_request *
mls_request_of(struct mls_io *io)
{
	return (struct mls_request *)io->engine;
}

static inline struct mls_io *
mls_request_io(struct mls_request *request)
{
	return MLS_CONTAINER(request, struct mls_io, engine);
}

static inline struct mls_request *
mls_request_at(struct mls_task *task)
{
	return MLS_CONTAINER(task, struct mls_request, item.task);
}

static inline struct mls_task *
mls_pool_take(struct mls_pool *pool)
{
	struct mls_task *task = pool->idle;

	if (task) {
		pool->idle = task->next;
	}
	return task;
}

/* The last in is the first out, and likeliest to be in the processor's cache. */
static inline void
mls_pool_give(struct mls_pool *pool, struct mls_task *task)
{
	task->next = pool->idle;
	pool->idle = task;
}

/* Makes a zeroed member of a pool, with an I/O buffer if `blocks`. NULL if memory is short. */
void *mls_pool_make(struct mls_channel *channel, struct mls_pool *pool, size_t size,
		    uint32_t blocks, uint8_t **buffer);

/* Asks for the dispatch to run. */
static inline void
mls_channel_wake(struct mls_channel *channel)
{
	if (!channel->dispatch_queued) {
		channel->dispatch_queued = true;
		mls_thread_defer(channel->port.thread, &channel->dispatch);
	}
}

struct mls_request *mls_request_init(struct mls_channel *channel, struct mls_io *io,
				     struct mls_cursor cursor);

/* To be called whenever the cipher is used. */
static inline void
mls_channel_note_keys(struct mls_channel *channel)
{
	if (!channel->forget_keys.armed) {
		mls_timer_arm(channel->port.thread, &channel->forget_keys,
			      mls_thread_now(channel->port.thread) + MLS_SECOND);
	}
}

/* Ends a request in a later poll. */
void mls_request_end_later(struct mls_request *request, int status);

/* One part has ended. The host's callback may close the channel, so call this last. */
static inline void
mls_request_put(struct mls_request *request, int status)
{
	request->status = request->status != 0 ? request->status : status;
	if (--request->pending == 0) {
		mls_request_io(request)->done(mls_request_io(request), request->status);
	}
}

#endif
