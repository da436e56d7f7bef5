/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The write buffer: the one order of hosts' writes, and their ciphertext until it is indexed.
 *
 * Every block that a host writes takes the next *position*, a number that only rises. Each run of
 * 64 positions has a *chunk* of I/O memory, so blocks that are adjacent in the order can go to the
 * base in one request, whichever cores wrote them.
 *
 *        indexed      sent to the base     encrypted      being encrypted      free
 *   ... ----------|--------------------|-------------|-------------------|------------|
 *              indexed               taken       published              tail       room_end
 *
 * A core claims positions, encrypts into them and publishes them, all in one call, so a thread that
 * stops polling holds nothing. A block below `ack_end` is sure of a place and of room in the index.
 * It is acknowledged at once, and reads find it here. Any other block *waits*: reads do not see it,
 * and its host hears when it is indexed.
 *
 * fill.c has the calls of the cores, and drain.c those of the writer thread.
 */

#ifndef MLS_BLOCK_BUFFER_H
#define MLS_BLOCK_BUFFER_H

#include "l3_block/common/common.h"
#include "l3_block/common/item.h"
#include "l3_block/keys/cipher.h"

#define MLS_CHUNK_BLOCKS MLS_BATCH_BLOCKS
#define MLS_RECORD_WORDS ((MLS_RECORD_SIZE + 7) / 8)

/* What the buffer knows of a position. Links hold a position plus 1, so that 0 is none. */
struct mls_buffer_entry {
	/* A link to itself, once it is published. */
	_Alignas(MLS_CACHE_LINE) _Atomic uint64_t published;
	/* The next older acknowledged block with the same hash. */
	_Atomic uint64_t older;
	/* A read may look at these while the entry is used anew, and finds that out afterwards. */
	_Atomic uint64_t record[MLS_RECORD_WORDS];
	/* NULL if the block was acknowledged. */
	struct mls_item *waiter;
};

struct mls_buffer {
	/* Fixed. The tables are rings, whose sizes are powers of two. */
	struct mls_common *common;
	struct mls_buffer_entry *entries;
	uint64_t entry_mask;
	/* By the hash of a logical address, a link to its newest acknowledged block. */
	_Atomic uint64_t *heads;
	/* By position / 64, the number of its chunk plus 1, or 0 until a core needs it. */
	_Atomic uint32_t *chunk_numbers;
	/* A bit for each free chunk. Cores take the lowest, so that few are in use and those are
	 * warm. */
	_Atomic uint64_t *free_chunks;
	uint8_t **chunks;
	uint32_t most_chunks;

	/* The cores write these. */
	_Alignas(MLS_CACHE_LINE) _Atomic uint64_t tail;
	/* Blocks in the unmaps on their way. Each may take a record's room in the index. */
	_Atomic uint64_t unmapping;
	/* Items that were submitted, and cores that wait for room; both newest first. */
	_Alignas(MLS_CACHE_LINE) _Atomic(struct mls_task *) submitted;
	_Atomic(struct mls_task *) room_wanted;
	atomic_bool doorbell_rung;
	struct mls_task doorbell;
	void (*on_doorbell)(void *arg);
	void *arg;

	/* The writer writes these. */
	_Alignas(MLS_CACHE_LINE) _Atomic uint64_t indexed;
	_Atomic uint64_t room_end;
	_Atomic uint64_t ack_end;
	/* A core that publishes up to here rings the doorbell. */
	_Atomic uint64_t ring_at;
	_Atomic uint32_t chunk_count;

	/* The writer's alone. */
	_Alignas(MLS_CACHE_LINE) uint64_t published;
	uint64_t taken;
	/* Items by rising `after`; and cores that wait for room, in order. */
	struct mls_task_list items;
	struct mls_task_list room_waiters;
	/* An acknowledged block could not be indexed, so all from there on stays, for reads. */
	bool frozen;
	uint64_t full_waits;
};

static inline struct mls_buffer_entry *
mls_buffer_entry(const struct mls_buffer *buffer, uint64_t position)
{
	return &buffer->entries[position & buffer->entry_mask];
}

static inline _Atomic uint32_t *
mls_buffer_chunk_number(const struct mls_buffer *buffer, uint64_t position)
{
	return &buffer->chunk_numbers[(position & buffer->entry_mask) / MLS_CHUNK_BLOCKS];
}

static inline uint8_t *
mls_buffer_block_in(const struct mls_buffer *buffer, uint32_t chunk_number, uint64_t position)
{
	return buffer->chunks[chunk_number - 1] + mls_bytes(position % MLS_CHUNK_BLOCKS);
}

static inline void
mls_buffer_load_record(const struct mls_buffer_entry *entry, struct mls_record *record)
{
	uint64_t words[MLS_RECORD_WORDS];

	for (unsigned i = 0; i < MLS_RECORD_WORDS; i++) {
		words[i] = atomic_load_explicit(&entry->record[i], memory_order_relaxed);
	}
	memcpy(record->bytes, words, MLS_RECORD_SIZE);
}

/* Blocks that are not indexed yet. From any thread. */
static inline uint64_t
mls_buffer_fill(const struct mls_buffer *buffer)
{
	uint64_t indexed = atomic_load_explicit(&buffer->indexed, memory_order_acquire);

	return atomic_load_explicit(&buffer->tail, memory_order_relaxed) - indexed;
}

#endif
