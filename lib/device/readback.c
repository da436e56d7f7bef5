/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Each block that is written gets an entry in a ring, found by its address through a hash table. A
 * round flushes the base, reads back the entries whose writes had completed when it began, and
 * drops them. One round runs at a time; flushes that arrive meanwhile share the next.
 *
 * A block has at most one live entry, for its latest write. Changes that overlap go down one after
 * the other, so that it is known which of them is the latest.
 */

#include "device/readback.h"

#include <assert.h>
#include <blake3.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define ENTRIES 16384u
#define CHANGES 128u
#define READERS 4u
#define READ_TRIES 3u
#define READER_BYTES ((size_t)MLS_DEVICE_MAX_BLOCKS * MLS_BLOCK_SIZE)

enum entry_state {
	DEAD,
	WRITING,
	WRITTEN,
	READING
};

struct entry {
	uint64_t block;
	/* The number of rounds begun when the write completed. */
	uint64_t round;
	enum entry_state state;
	LIST_ENTRY(entry) link;
	uint8_t digest[BLAKE3_OUT_LEN];
};

/* A write or an unmap on its way to the base. */
struct change {
	struct mls_device_request down;
	struct mls_device_request *origin;
	LIST_ENTRY(change) link;
};

struct fifo {
	struct mls_device_request *first, *last;
};

struct readback {
	struct mls_device_queue queue;
	struct mls_device *device;
	struct mls_device_queue *base;
	int failure;

	/* Positions in the ring; they only grow. */
	uint64_t tail, head;
	struct entry ring[ENTRIES];
	LIST_HEAD(, entry) buckets[ENTRIES];

	struct fifo held;
	struct change changes[CHANGES];
	LIST_HEAD(, change) idle, busy;

	struct fifo next_flushes, round_flushes;
	uint64_t round, cursor;
	/* The round's requests that the base has. */
	unsigned pending;
	struct mls_device_request flush, readers[READERS];
	unsigned tries[READERS];
};

static void advance(struct readback *rb);

static void
fifo_push(struct fifo *fifo, struct mls_device_request *request)
{
	request->next = NULL;
	*(fifo->first ? &fifo->last->next : &fifo->first) = request;
	fifo->last = request;
}

static void
digest_block(uint8_t *digest, const void *buf, uint32_t index)
{
	blake3_hasher hasher;

	blake3_hasher_init(&hasher);
	blake3_hasher_update(&hasher, (const uint8_t *)buf + (size_t)index * MLS_BLOCK_SIZE,
			     MLS_BLOCK_SIZE);
	blake3_hasher_finalize(&hasher, digest, BLAKE3_OUT_LEN);
}

static size_t
bucket_of(uint64_t block)
{
	return (block * UINT64_C(0x9e3779b97f4a7c15) >> 32) % ENTRIES;
}

static struct entry *
find(struct readback *rb, uint64_t block)
{
	struct entry *entry = LIST_FIRST(&rb->buckets[bucket_of(block)]);

	while (entry && entry->block != block) {
		entry = LIST_NEXT(entry, link);
	}
	return entry;
}

static void
drop(struct entry *entry)
{
	if (entry && entry->state != DEAD) {
		LIST_REMOVE(entry, link);
		entry->state = DEAD;
	}
}

static void
forget(struct readback *rb, uint64_t block, uint32_t count)
{
	if (count <= rb->head - rb->tail) {
		for (uint32_t i = 0; i < count; i++) {
			drop(find(rb, block + i));
		}
		return;
	}
	for (uint64_t at = rb->tail; at < rb->head; at++) {
		if (rb->ring[at % ENTRIES].block - block < count) {
			drop(&rb->ring[at % ENTRIES]);
		}
	}
}

static void
remember(struct readback *rb, const struct mls_device_request *write)
{
	for (uint32_t i = 0; i < write->count; i++) {
		struct entry *entry = &rb->ring[rb->head++ % ENTRIES];

		assert(entry->state == DEAD);
		entry->block = write->block + i;
		entry->state = WRITING;
		digest_block(entry->digest, write->buf, i);
		LIST_INSERT_HEAD(&rb->buckets[bucket_of(entry->block)], entry, link);
	}
}

static void
change_done(struct mls_device_request *down, int status)
{
	struct change *change = (struct change *)down;
	struct mls_device_request *origin = change->origin;
	struct readback *rb = down->arg;

	for (uint32_t i = 0; down->op == MLS_DEVICE_WRITE && i < down->count; i++) {
		struct entry *entry = find(rb, down->block + i);

		if (entry && status == 0) {
			entry->state = WRITTEN;
			entry->round = rb->round;
		} else {
			drop(entry);
		}
	}
	LIST_REMOVE(change, link);
	LIST_INSERT_HEAD(&rb->idle, change, link);
	advance(rb);
	origin->done(origin, status);
}

static bool
may_start(struct readback *rb, const struct mls_device_request *request)
{
	const struct change *other = LIST_FIRST(&rb->busy);

	for (; other; other = LIST_NEXT(other, link)) {
		if (other->down.block < request->block + request->count &&
		    request->block < other->down.block + other->down.count) {
			return false;
		}
	}
	while (rb->tail < rb->head && rb->ring[rb->tail % ENTRIES].state == DEAD) {
		rb->tail++;
	}
	return !LIST_EMPTY(&rb->idle) && (request->op != MLS_DEVICE_WRITE || rb->failure ||
					  rb->head - rb->tail + request->count <= ENTRIES);
}

static void
start_change(struct readback *rb, struct mls_device_request *request)
{
	struct change *change = LIST_FIRST(&rb->idle);

	LIST_REMOVE(change, link);
	LIST_INSERT_HEAD(&rb->busy, change, link);
	forget(rb, request->block, request->count);
	if (request->op == MLS_DEVICE_WRITE && !rb->failure) {
		remember(rb, request);
	}
	change->origin = request;
	change->down = *request;
	change->down.done = change_done;
	change->down.arg = rb;
	rb->base->submit(rb->base, &change->down);
}

static bool
is_due(const struct readback *rb, const struct entry *entry)
{
	return entry && entry->state == WRITTEN && entry->round < rb->round;
}

/* Sends the reader for the next run of adjacent blocks, if one is left. */
static void
read_next(struct readback *rb, struct mls_device_request *reader)
{
	struct entry *entry = NULL;

	rb->cursor = rb->cursor > rb->tail ? rb->cursor : rb->tail;
	while (!is_due(rb, entry)) {
		if (rb->failure || rb->cursor == rb->head) {
			return;
		}
		entry = &rb->ring[rb->cursor++ % ENTRIES];
	}
	reader->block = entry->block;
	reader->count = 0;
	rb->tries[reader - rb->readers] = 0;
	while (reader->count < MLS_DEVICE_MAX_BLOCKS && is_due(rb, entry)) {
		entry->state = READING;
		entry = find(rb, reader->block + ++reader->count);
	}
	rb->pending++;
	rb->base->submit(rb->base, reader);
}

/* Ends one request of the round, and with the last, the round. `rb` may be gone after. */
static void
step_done(struct readback *rb)
{
	struct mls_device_request *flush = rb->round_flushes.first;
	int status = rb->failure;

	if (--rb->pending > 0) {
		return;
	}
	rb->round_flushes.first = NULL;
	advance(rb);
	while (flush) {
		struct mls_device_request *next = flush->next;

		flush->done(flush, status);
		flush = next;
	}
}

static void
read_done(struct mls_device_request *reader, int status)
{
	struct readback *rb = reader->arg;
	uint8_t digest[BLAKE3_OUT_LEN];

	for (uint32_t i = 0; status == 0 && i < reader->count; i++) {
		struct entry *entry = find(rb, reader->block + i);

		/* Otherwise the block was rewritten or unmapped while it was being read. */
		if (entry && entry->state == READING) {
			digest_block(digest, reader->buf, i);
			if (memcmp(digest, entry->digest, sizeof(digest)) != 0) {
				status = -EILSEQ;
			} else {
				drop(entry);
			}
		}
	}
	/* One bad read does not show that a write was lost. */
	if (status != 0 && ++rb->tries[reader - rb->readers] < READ_TRIES) {
		rb->base->submit(rb->base, reader);
		return;
	}
	rb->failure = rb->failure ? rb->failure : status;
	read_next(rb, reader);
	step_done(rb);
}

static void
flush_done(struct mls_device_request *flush, int status)
{
	struct readback *rb = flush->arg;

	if (!rb->failure && flush->op == MLS_DEVICE_FLUSH) {
		rb->failure = status;
	}
	for (unsigned i = 0; i < READERS; i++) {
		read_next(rb, &rb->readers[i]);
	}
	step_done(rb);
}

static void
start_round(struct readback *rb)
{
	rb->round_flushes = rb->next_flushes;
	rb->next_flushes.first = NULL;
	rb->round++;
	rb->cursor = rb->tail;
	rb->pending = 1;
	rb->base->submit(rb->base, &rb->flush);
}

static void
advance(struct readback *rb)
{
	/* A round that only makes room keeps its write waiting, lest the queue seem idle. */
	if (rb->pending > 0 && !rb->round_flushes.first) {
		return;
	}
	while (rb->held.first && may_start(rb, rb->held.first)) {
		struct mls_device_request *request = rb->held.first;

		rb->held.first = request->next;
		start_change(rb, request);
	}
	if (rb->pending == 0 &&
	    (rb->next_flushes.first || (rb->held.first && LIST_EMPTY(&rb->busy)))) {
		start_round(rb);
	}
}

static void
submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct readback *rb = (struct readback *)queue;

	if (request->op == MLS_DEVICE_READ) {
		rb->base->submit(rb->base, request);
		return;
	}
	assert(request->op != MLS_DEVICE_WRITE || request->count <= MLS_DEVICE_MAX_BLOCKS);
	fifo_push(request->op == MLS_DEVICE_FLUSH ? &rb->next_flushes : &rb->held, request);
	advance(rb);
}

struct mls_device_queue *
mls_readback_create(struct mls_device *device, struct mls_device_queue *base)
{
	struct readback *rb = calloc(1, sizeof(*rb));
	uint8_t *buffers = rb ? device->alloc(device, READERS * READER_BYTES) : NULL;

	if (!buffers) {
		free(rb);
		return NULL;
	}
	/* The base must not see what the heap has left there. */
	memset(buffers, 0, READERS * READER_BYTES);
	rb->queue.submit = submit;
	rb->device = device;
	rb->base = base;
	for (unsigned i = 0; i < CHANGES; i++) {
		LIST_INSERT_HEAD(&rb->idle, &rb->changes[i], link);
	}
	for (unsigned i = 0; i < READERS; i++) {
		rb->readers[i] = (struct mls_device_request){.op = MLS_DEVICE_READ,
							     .buf = buffers + i * READER_BYTES,
							     .done = read_done,
							     .arg = rb};
	}
	rb->flush =
		(struct mls_device_request){.op = MLS_DEVICE_FLUSH, .done = flush_done, .arg = rb};
	if (!device->can_flush) {
		/* Something must go down, since a flush may not end inside `submit`. */
		rb->flush.op = MLS_DEVICE_READ;
		rb->flush.count = 1;
		rb->flush.buf = buffers;
	}
	return &rb->queue;
}

void
mls_readback_destroy(struct mls_device_queue *queue)
{
	struct readback *rb = (struct readback *)queue;

	if (rb) {
		assert(rb->pending == 0 && !rb->held.first && LIST_EMPTY(&rb->busy));
		rb->device->free(rb->device, rb->readers[0].buf);
		free(rb);
	}
}
