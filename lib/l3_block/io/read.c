/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/read.h"

#include "l2_index/lookup.h"
#include "l3_block/data/fetch.h"

#define PIECE_BLOCKS 32u
/* Requests whose look-ups are made together. */
#define ROUND 32u

static const struct {
	uint32_t blocks;
	uint32_t most;
} g_classes[MLS_READ_CLASSES] = {{1, 256}, {8, 64}, {PIECE_BLOCKS, 32}};

struct piece {
	/* Takes the piece to the writer thread, to look it up or to report its failures. */
	struct mls_writer_job job;
	struct mls_request *request;
	struct mls_pool *pool;
	struct mls_cursor cursor;
	mls_lba first;
	uint32_t count;
	/* The host wants `length` bytes, from `skip` in the first block. */
	uint32_t skip;
	uint32_t length;
	unsigned section;
	/* Masks of the blocks that the base did not deliver, and that failed their check. */
	uint32_t unread;
	uint32_t failed;
	bool looked_up;
	struct mls_fetch fetch;
	struct mls_record records[];
};

static void deliver(struct mls_fetch *fetch);

static struct piece *
piece_at(struct mls_task *task)
{
	return MLS_CONTAINER(task, struct piece, job.item.task);
}

static unsigned
class_of(uint32_t blocks)
{
	return (blocks > g_classes[0].blocks) + (blocks > g_classes[1].blocks);
}

static struct piece *
take_piece(struct mls_channel *channel, uint32_t blocks)
{
	unsigned class = class_of(blocks);
	struct mls_pool *pool = &channel->pieces[class];
	size_t reads_at;
	struct piece *piece;
	uint8_t *buffer;

	if (pool->idle) {
		return piece_at(mls_pool_take(pool));
	}
	if (pool->made == g_classes[class].most) {
		return NULL;
	}
	blocks = g_classes[class].blocks;
	reads_at = mls_div_up(sizeof(*piece) + blocks * sizeof(struct mls_record), 8) * 8;
	piece = mls_pool_make(channel, pool, reads_at + blocks * sizeof(struct mls_device_request),
			      blocks, &buffer);
	if (piece) {
		piece->job.item.home = channel->port.thread;
		piece->pool = pool;
		piece->fetch = (struct mls_fetch){
			.common = channel->links.common,
			.segments = channel->links.segments,
			.records = piece->records,
			.reads = (struct mls_device_request *)((uint8_t *)piece + reads_at),
			.buffer = buffer,
			.capacity = blocks,
			.done = deliver,
		};
	}
	return piece;
}

void
mls_reads_free(struct mls_channel *channel)
{
	for (unsigned class = 0; class < MLS_READ_CLASSES; class ++) {
		while (channel->pieces[class].idle) {
			struct piece *piece = piece_at(mls_pool_take(&channel->pieces[class]));

			mls_disk_free(channel->links.common->disk, piece->fetch.buffer);
			free(piece);
		}
	}
}

static void
end_piece(struct piece *piece, int status)
{
	struct mls_request *request = piece->request;
	struct mls_channel *channel = request->channel;

	mls_grace_leave(channel->reading, piece->section);
	mls_pool_give(piece->pool, &piece->job.item.task);
	if (channel->reads.head) {
		mls_channel_wake(channel);
	}
	mls_request_put(request, status);
}

/* On the writer thread. A host tries again by itself. */
static int
report_failures(struct mls_writer_job *job)
{
	struct piece *piece = MLS_CONTAINER(job, struct piece, job);

	for (uint32_t i = 0; i < piece->count; i++) {
		if ((piece->failed | piece->unread) >> i & 1) {
			mls_fetch_recheck(&piece->fetch, i, (mls_lba){piece->first.block + i},
					  piece->failed >> i & 1 ? -EBADMSG : -EIO,
					  (struct mls_retry){0});
		}
	}
	return 0;
}

static void
failures_reported(struct mls_task *task)
{
	struct piece *piece = piece_at(task);

	end_piece(piece, piece->failed ? -EBADMSG : -EIO);
}

static void
deliver_block(struct piece *piece, uint32_t i, size_t skip, size_t len)
{
	struct mls_channel *channel = piece->request->channel;
	uint8_t *direct = len == MLS_BLOCK_SIZE ? mls_cursor_block(&piece->cursor) : NULL;
	int rc = mls_fetch_open(&piece->fetch, i, (mls_lba){piece->first.block + i},
				&channel->cipher, direct ? direct : channel->scratch);

	piece->failed |= (uint32_t)(rc == -EBADMSG) << i;
	piece->unread |= (uint32_t)(rc == -EIO) << i;
	if (!direct) {
		mls_cursor_scatter(&piece->cursor, channel->scratch + skip, len);
	}
}

static void
deliver(struct mls_fetch *fetch)
{
	struct piece *piece = MLS_CONTAINER(fetch, struct piece, fetch);
	struct mls_channel *channel = piece->request->channel;
	size_t skip = piece->skip;
	size_t left = piece->length;

	for (uint32_t i = 0; i < piece->count; i++, skip = 0) {
		size_t len = mls_min(left, MLS_BLOCK_SIZE - skip);

		deliver_block(piece, i, skip, len);
		left -= len;
	}
	if (piece->request->expected) {
		*piece->request->expected = piece->records[0];
	} else {
		mls_count(&channel->reading->tally, piece->length);
	}
	if (piece->failed || piece->unread) {
		piece->job.run = report_failures;
		piece->job.item.done = failures_reported;
		mls_writer_job_submit(channel->links.jobs, &piece->job);
	} else {
		end_piece(piece, 0);
	}
}

static void
start_reads(struct piece *piece)
{
	piece->unread = piece->failed = 0;
	mls_fetch_reset(&piece->fetch);
	for (uint32_t i = 0; i < piece->count; i++) {
		mls_fetch_add(&piece->fetch);
	}
	mls_fetch_start(&piece->fetch, piece->request->channel->port.queue);
}

/* On the writer thread. */
static int
look_up_slowly(struct mls_writer_job *job)
{
	struct piece *piece = MLS_CONTAINER(job, struct piece, job);
	int rc = 0;

	for (uint32_t i = 0; i < piece->count && rc == 0; i++) {
		rc = mls_index_get(&piece->fetch.common->index, piece->first.block + i,
				   &piece->records[i]);
	}
	return rc;
}

static void
looked_up_slowly(struct mls_task *task)
{
	struct piece *piece = piece_at(task);

	if (piece->job.item.status == 0) {
		start_reads(piece);
	} else {
		end_piece(piece, -EIO);
	}
}

/* Cuts the next piece off the first request in the queue. NULL if it has to wait for a buffer. */
static struct piece *
cut_piece(struct mls_channel *channel)
{
	struct mls_request *request = mls_request_at(channel->reads.head);
	const struct mls_io *io = mls_request_io(request);
	uint64_t offset = io->offset + request->issued;
	uint32_t skip = offset % MLS_BLOCK_SIZE;
	uint32_t length = mls_min(io->length - request->issued, mls_bytes(PIECE_BLOCKS) - skip);
	uint32_t count = mls_div_up(skip + length, MLS_BLOCK_SIZE);
	struct piece *piece = take_piece(channel, count);

	if (!piece) {
		/* With none of these in flight, nothing would ever wake the queue. */
		if (channel->pieces[class_of(count)].made == 0) {
			mls_task_list_pop(&channel->reads);
			mls_request_end_later(request, -ENOMEM);
			mls_channel_wake(channel);
		}
		return NULL;
	}
	piece->request = request;
	piece->cursor = request->cursor;
	piece->first.block = offset / MLS_BLOCK_SIZE;
	piece->count = count;
	piece->skip = skip;
	piece->length = length;
	/* Before the look-up, so that whatever it finds stays in place. */
	piece->section = mls_grace_enter(channel->reading);
	request->issued += length;
	if (request->issued == io->length) {
		mls_task_list_pop(&channel->reads);
	} else {
		mls_cursor_gather(&request->cursor, NULL, length);
		request->pending++;
	}
	return piece;
}

void
mls_reads_dispatch(struct mls_channel *channel)
{
	struct piece *round[ROUND];
	const uint8_t *hints[ROUND];
	const struct mls_index *index;
	const struct mls_view *view;
	uint32_t blocks = 0;
	unsigned section;
	unsigned count = 0;

	while (count < ROUND && blocks < MLS_ROUND_BLOCKS && channel->reads.head &&
	       (round[count] = cut_piece(channel))) {
		blocks += round[count++]->count;
	}
	if (count == 0) {
		return;
	}
	if (channel->reads.head) {
		mls_channel_wake(channel);
	}
	index = &channel->links.common->index;
	section = mls_grace_enter(channel->looking);
	view = mls_index_view(index);
	for (unsigned i = 0; i < count; i++) {
		hints[i] = mls_index_prefetch(index, view, round[i]->first.block);
	}
	for (unsigned i = 0; i < count; i++) {
		struct piece *piece = round[i];

		piece->looked_up = mls_index_try_get(index, view, piece->first.block, piece->count,
						     hints[i], piece->records);
		mls_count(&channel->looking->tally, piece->looked_up ? piece->count : 0);
	}
	mls_grace_leave(channel->looking, section);

	for (unsigned i = 0; i < count; i++) {
		if (round[i]->looked_up) {
			start_reads(round[i]);
		} else {
			round[i]->job.run = look_up_slowly;
			round[i]->job.item.done = looked_up_slowly;
			mls_writer_job_submit(channel->links.jobs, &round[i]->job);
		}
	}
}

void
mls_read_start(struct mls_request *request, struct mls_record *expected)
{
	request->expected = expected;
	mls_task_list_push(&request->channel->reads, &request->item.task);
	mls_channel_wake(request->channel);
}
