/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/read.h"

#include "l2_index/lookup.h"
#include "l3_block/data/mend.h"

#define PIECE_BLOCKS MLS_PLAN_KEYS
/* Requests whose look-ups are made together. */
#define ROUND 32u

_Static_assert(PIECE_BLOCKS <= MLS_VIEW_RECORDS, "a piece of a snapshot is one look-up");

static const struct {
	uint32_t blocks;
	uint32_t most;
} g_classes[MLS_READ_CLASSES] = {{1, 256}, {8, 64}, {PIECE_BLOCKS, 32}};

enum lookup_state {
	LOOKED_UP,
	READING_LEAVES,
	NEEDS_WRITER,
};

struct piece {
	/* Takes the piece to the writer thread, to look it up, read it anew or report failures. */
	struct mls_writer_job job;
	struct mls_request *request;
	struct mls_pool *pool;
	struct mls_cursor cursor;
	mls_lba first;
	uint32_t count;
	/* The host wants `length` bytes, from `skip` in the first block. */
	uint32_t skip;
	uint32_t length;
	/* Masks of the blocks that the host does not have yet, and of those that failed their
	 * check. */
	uint32_t wanted;
	uint32_t failed;
	/* A block in the write buffer failed its check. */
	bool spoiled;
	enum lookup_state lookup_state;
	/* The writer thread made the last read, while the blocks were pinned. */
	bool pinned;
	/* And it tried every member of a mirror. */
	bool mended;
	/* What `hazards` gave before the look-up. */
	uint64_t hazards_before;
	struct mls_fiber *fiber;
	struct mls_fetch fetch;
	struct mls_leaf_lookup leaves;
	struct mls_record records[];
};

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
		};
	}
	return piece;
}

void
mls_reads_free(struct mls_channel *channel)
{
	mls_leaves_free(channel);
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

	mls_pool_give(piece->pool, &piece->job.item.task);
	if (channel->reads.head) {
		mls_channel_wake(channel);
	}
	mls_request_put(request, status);
}

static mls_lba
lba_of(const struct piece *piece, uint32_t i)
{
	return (mls_lba){piece->first.block + i};
}

static void
submit_job(struct piece *piece, int (*run)(struct mls_writer_job *job),
	   void (*done)(struct mls_task *task))
{
	piece->job.run = run;
	piece->job.item.done = done;
	mls_writer_job_submit(piece->request->channel->links.jobs, &piece->job);
}

/* Counts the events that can make a sound block fail its check: its place, or its key, has gone. */
static uint64_t
hazards(const struct piece *piece)
{
	const struct mls_channel_links *links = &piece->request->channel->links;

	return atomic_load(piece->pinned ? &links->keys->drops : &links->common->frees);
}

/* Gives the host each wanted block for which `open` has an answer: anything but -ENOENT. */
static inline void
deliver_blocks(struct piece *piece, int (*open)(struct piece *piece, uint32_t i, uint8_t *out))
{
	struct mls_channel *channel = piece->request->channel;
	struct mls_cursor cursor = piece->cursor;
	size_t skip = piece->skip;
	size_t left = piece->length;

	for (uint32_t i = 0; i < piece->count; i++, skip = 0) {
		size_t len = mls_min(left, MLS_BLOCK_SIZE - skip);
		uint8_t *direct = len == MLS_BLOCK_SIZE ? mls_cursor_block(&cursor) : NULL;
		int rc = piece->wanted >> i & 1 ? open(piece, i, direct ? direct : channel->scratch)
						: -ENOENT;

		if (!direct && rc == -ENOENT) {
			mls_cursor_gather(&cursor, NULL, len);
		} else if (!direct) {
			mls_cursor_scatter(&cursor, channel->scratch + skip, len);
		}
		if (rc == 0 && piece->request->found) {
			*piece->request->found = piece->records[0];
		}
		piece->wanted &= ~((uint32_t)(rc == 0) << i);
		left -= len;
	}
	mls_channel_note_keys(channel);
}

static int
open_buffered(struct piece *piece, uint32_t i, uint8_t *out)
{
	struct mls_channel *channel = piece->request->channel;
	int rc = mls_buffer_read(channel->links.buffer, lba_of(piece, i), &channel->cipher, out,
				 &piece->records[i]);

	piece->spoiled |= rc == -EBADMSG;
	return rc == -EBADMSG ? 0 : rc;
}

static int
open_fetched(struct piece *piece, uint32_t i, uint8_t *out)
{
	int rc = mls_fetch_open(&piece->fetch, i, lba_of(piece, i),
				&piece->request->channel->cipher, out);

	piece->failed |= (uint32_t)(rc == -EBADMSG) << i;
	return rc;
}

/* A block that the host has already counts as a hole, which is not read. */
static void
plan_reads(struct piece *piece)
{
	mls_fetch_reset(&piece->fetch);
	for (uint32_t i = 0; i < piece->count; i++) {
		if (!(piece->wanted >> i & 1)) {
			piece->records[i].bytes[0] = MLS_HOLE;
		}
		mls_fetch_add(&piece->fetch);
	}
}

/* The next five run on the writer thread. */

static int
look_up_slowly(struct mls_writer_job *job)
{
	struct piece *piece = MLS_CONTAINER(job, struct piece, job);
	const struct mls_channel_links *links = &piece->request->channel->links;
	int rc = 0;

	if (links->snapshot != MLS_LIVE) {
		return mls_deltas_look_up(links->deltas, links->snapshot, piece->first.block,
					  piece->count, piece->records);
	}
	for (uint32_t i = 0; i < piece->count && rc == 0; i++) {
		rc = mls_index_get(&piece->fetch.common->index, piece->first.block + i,
				   &piece->records[i]);
	}
	return rc;
}

static int
look_up_again(struct mls_writer_job *job)
{
	struct piece *piece = MLS_CONTAINER(job, struct piece, job);

	mls_count(&piece->fetch.common->disk->errors, piece->leaves.unread);
	return look_up_slowly(job);
}

static void
fetched_pinned(struct mls_fetch *fetch)
{
	mls_fiber_resume(MLS_CONTAINER(fetch, struct piece, fetch)->fiber);
}

static bool
is_mirrored(const struct piece *piece)
{
	return mls_disk_copies(piece->fetch.common->disk) != NULL;
}

static int
read_pinned(struct mls_writer_job *job)
{
	struct piece *piece = MLS_CONTAINER(job, struct piece, job);
	struct mls_common *common = piece->fetch.common;
	struct mls_grace_reader *reader = mls_grace_join(&common->reads);
	unsigned section;
	int rc;

	if (!reader) {
		return -ENOMEM;
	}
	section = mls_grace_enter(reader);
	rc = look_up_slowly(job);
	if (rc == 0) {
		plan_reads(piece);
	}
	if (rc == 0 && is_mirrored(piece)) {
		mls_fetch_mend(&piece->fetch, UINT64_MAX, piece->request->channel->links.keys);
	} else if (rc == 0 && piece->fetch.read_count > 0) {
		piece->fiber = mls_fiber_self();
		piece->fetch.done = fetched_pinned;
		mls_fetch_start(&piece->fetch, common->disk->queue);
		mls_fiber_suspend();
	}
	mls_grace_leave(reader, section);
	mls_grace_part(reader);
	return rc;
}

/* A host tries again by itself. */
static int
report_failures(struct mls_writer_job *job)
{
	struct piece *piece = MLS_CONTAINER(job, struct piece, job);

	for (uint32_t i = 0; i < piece->count; i++) {
		if (piece->wanted >> i & 1) {
			mls_fetch_recheck(&piece->fetch, i, lba_of(piece, i),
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

static void was_read_pinned(struct mls_task *task);

static void
deliver(struct mls_fetch *fetch)
{
	struct piece *piece = MLS_CONTAINER(fetch, struct piece, fetch);

	if (piece->request->channel->cancelled) {
		end_piece(piece, -ECANCELED);
		return;
	}
	piece->failed = 0;
	deliver_blocks(piece, open_fetched);
	if (piece->wanted == 0) {
		end_piece(piece, piece->spoiled ? -EBADMSG : 0);
	} else if (hazards(piece) != piece->hazards_before ||
		   (is_mirrored(piece) && !piece->mended)) {
		piece->mended = is_mirrored(piece);
		piece->pinned = true;
		piece->hazards_before = hazards(piece);
		submit_job(piece, read_pinned, was_read_pinned);
	} else {
		submit_job(piece, report_failures, failures_reported);
	}
}

static void
was_read_pinned(struct mls_task *task)
{
	struct piece *piece = piece_at(task);

	if (piece->job.item.status == 0) {
		deliver(&piece->fetch);
	} else {
		end_piece(piece, -EIO);
	}
}

/* A mirror's members are reached from the writer thread: there, and back. */

static void
relay_back(struct mls_task *task)
{
	deliver(&piece_at(task)->fetch);
}

static void
relay_done(struct mls_fetch *fetch)
{
	struct mls_item *item = &MLS_CONTAINER(fetch, struct piece, fetch)->job.item;

	item->task.fn = relay_back;
	mls_thread_post(item->home, &item->task);
}

static void
relay_out(struct mls_task *task)
{
	struct mls_fetch *fetch = &piece_at(task)->fetch;

	fetch->done = relay_done;
	mls_fetch_start(fetch, &mls_disk_copies(fetch->common->disk)->queue);
}

static void
start_reads(struct piece *piece)
{
	plan_reads(piece);
	if (piece->request->channel->links.snapshot == MLS_LIVE) {
		mls_scatter_note(piece->request->channel->links.scatter, piece->first, piece->count,
				 piece->fetch.read_count);
	}
	if (is_mirrored(piece) && piece->fetch.read_count > 0) {
		piece->job.item.task.fn = relay_out;
		mls_thread_post(piece->fetch.common->writer, &piece->job.item.task);
		return;
	}
	piece->fetch.done = deliver;
	mls_fetch_start(&piece->fetch, piece->request->channel->port.queue);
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

static void
leaves_were_read(struct mls_leaf_lookup *leaves)
{
	struct piece *piece = MLS_CONTAINER(leaves, struct piece, leaves);

	if (leaves->unread + leaves->spoiled == 0) {
		start_reads(piece);
	} else {
		submit_job(piece, look_up_again, looked_up_slowly);
	}
}

static enum lookup_state
look_up(struct mls_channel *channel, const struct mls_view *view, struct piece *piece,
	const uint8_t *hint)
{
	if (piece->wanted == 0 ||
	    mls_index_try_get(&channel->links.common->index, view, piece->first.block, piece->count,
			      hint, piece->records)) {
		mls_count(&channel->looking->tally, piece->count);
		return LOOKED_UP;
	}
	piece->leaves = (struct mls_leaf_lookup){channel, piece->records, piece->first.block,
						 piece->count, .done = leaves_were_read};
	return !is_mirrored(piece) && mls_leaves_look_up(&piece->leaves, view) ? READING_LEAVES
									       : NEEDS_WRITER;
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
	piece->wanted = UINT32_MAX >> (32 - count);
	piece->spoiled = piece->pinned = piece->mended = false;
	piece->hazards_before = hazards(piece);
	mls_count(&channel->reading->tally, request->found ? 0 : length);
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

	while (channel->cancelled && channel->reads.head) {
		mls_request_end_later(mls_request_at(mls_task_list_pop(&channel->reads)),
				      -ECANCELED);
	}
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
	if (channel->links.snapshot != MLS_LIVE) {
		for (unsigned i = 0; i < count; i++) {
			submit_job(round[i], look_up_slowly, looked_up_slowly);
		}
		return;
	}
	/* Before the view is taken, since a block leaves the buffer only after it is indexed. */
	for (unsigned i = 0; i < count && mls_buffer_fill(channel->links.buffer) > 0; i++) {
		deliver_blocks(round[i], open_buffered);
	}
	index = &channel->links.common->index;
	section = mls_grace_enter(channel->looking);
	view = mls_index_view(index);
	for (unsigned i = 0; i < count; i++) {
		hints[i] = mls_index_prefetch(index, view, round[i]->first.block);
	}
	for (unsigned i = 0; i < count; i++) {
		round[i]->lookup_state = look_up(channel, view, round[i], hints[i]);
	}
	mls_grace_leave(channel->looking, section);

	for (unsigned i = 0; i < count; i++) {
		if (round[i]->lookup_state == LOOKED_UP) {
			start_reads(round[i]);
		} else if (round[i]->lookup_state == NEEDS_WRITER) {
			submit_job(round[i], look_up_slowly, looked_up_slowly);
		}
	}
}

void
mls_read_start(struct mls_request *request, struct mls_record *found)
{
	request->found = found;
	mls_task_list_push(&request->channel->reads, &request->item.task);
	mls_channel_wake(request->channel);
}
