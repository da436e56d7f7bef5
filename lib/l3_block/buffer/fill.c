/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/buffer/fill.h"

#include "base/bitmap.h"

/* Eight adjacent addresses share a cache line. There are as many heads as entries. */
static _Atomic uint64_t *
head_of(const struct mls_buffer *buffer, mls_lba lba)
{
	return &buffer->heads[((mls_mix(lba.block / 8) >> 32) * 8 + lba.block % 8) &
			      buffer->entry_mask];
}

static void
ring_doorbell(struct mls_buffer *buffer)
{
	if (!atomic_load(&buffer->doorbell_rung) &&
	    !atomic_exchange(&buffer->doorbell_rung, true)) {
		mls_thread_post(buffer->common->writer, &buffer->doorbell);
	}
}

bool
mls_buffer_claim(struct mls_buffer *buffer, uint32_t blocks, bool waited, struct mls_claim *claim)
{
	uint64_t room_end = atomic_load(&buffer->room_end);
	uint64_t kept = waited ? 0 : mls_min(buffer->chunk_count / 4, 1) * MLS_CHUNK_BLOCKS;
	uint64_t unmapping;

	claim->first = atomic_load_explicit(&buffer->tail, memory_order_relaxed);
	do {
		claim->end = mls_min(claim->first + blocks, room_end - mls_min(room_end, kept));
		if (claim->end <= claim->first) {
			return false;
		}
	} while (!atomic_compare_exchange_weak(&buffer->tail, &claim->first, claim->end));
	/* After the claim: the writer lowers this first, and then looks at the tail. */
	unmapping = atomic_load(&buffer->unmapping);
	claim->ack_end = atomic_load(&buffer->ack_end);
	claim->ack_end -= mls_min(claim->ack_end, unmapping);
	return true;
}

/* Returns a chunk's number plus 1, or 0. */
static uint32_t
take_chunk(struct mls_buffer *buffer)
{
	for (uint32_t word = 0; word * 64 < buffer->most_chunks; word++) {
		uint64_t bits = atomic_load(&buffer->free_chunks[word]);

		while (bits != 0) {
			if (atomic_compare_exchange_weak(&buffer->free_chunks[word], &bits,
							 bits & (bits - 1))) {
				return word * 64 + __builtin_ctzll(bits) + 1;
			}
		}
	}
	return 0;
}

/* There is a chunk for each claimed position, but two cores may both take one for a moment. */
static uint8_t *
block_at(struct mls_buffer *buffer, uint64_t position)
{
	_Atomic uint32_t *slot = mls_buffer_chunk_number(buffer, position);
	uint32_t number;

	while ((number = atomic_load_explicit(slot, memory_order_acquire)) == 0) {
		uint32_t taken = take_chunk(buffer);

		if (taken != 0 && !atomic_compare_exchange_strong(slot, &number, taken)) {
			atomic_fetch_or(&buffer->free_chunks[(taken - 1) / 64], mls_bit(taken - 1));
		}
	}
	return mls_buffer_block_in(buffer, number, position);
}

/*
 * A chain is sorted, newest first, and nothing is ever unlinked: a read stops where the indexed
 * positions begin. Newer entries cannot be used anew before this one is published.
 */
static void
link_entry(struct mls_buffer *buffer, uint64_t position, _Atomic uint64_t *link)
{
	struct mls_buffer_entry *entry = mls_buffer_entry(buffer, position);
	uint64_t next = atomic_load_explicit(link, memory_order_acquire);

	do {
		while (next > position) {
			link = &mls_buffer_entry(buffer, next - 1)->older;
			next = atomic_load_explicit(link, memory_order_acquire);
		}
		atomic_store_explicit(&entry->older, next, memory_order_relaxed);
	} while (!atomic_compare_exchange_weak(link, &next, position + 1));
}

void
mls_buffer_add(struct mls_buffer *buffer, uint64_t position, struct mls_cipher *cipher, mls_lba lba,
	       const uint8_t *plain, struct mls_item *waiter)
{
	struct mls_buffer_entry *entry = mls_buffer_entry(buffer, position);
	_Atomic uint64_t *head = head_of(buffer, lba);
	union {
		uint64_t words[MLS_RECORD_WORDS];
		struct mls_record record;
	} made = {{0}};

	mls_prefetch_for_write(entry);
	mls_prefetch_for_write((const void *)head);
	mls_cipher_encrypt(cipher, lba, block_at(buffer, position), plain, &made.record);
	for (unsigned i = 0; i < MLS_RECORD_WORDS; i++) {
		atomic_store_explicit(&entry->record[i], made.words[i], memory_order_release);
	}
	entry->waiter = waiter;
	if (!waiter) {
		link_entry(buffer, position, head);
	}
	atomic_store_explicit(&entry->published, position + 1, memory_order_release);
}

void
mls_buffer_publish(struct mls_buffer *buffer, const struct mls_claim *claim)
{
	/* The writer sets `ring_at` and then looks at the entries, so one of us sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	if (claim->end >= atomic_load(&buffer->ring_at)) {
		ring_doorbell(buffer);
	}
}

void
mls_buffer_submit(struct mls_buffer *buffer, struct mls_item *item)
{
	/* Before the tail is read, so that every block that comes after the unmap knows of it. */
	if (item->type == MLS_ITEM_UNMAP) {
		atomic_fetch_add(&buffer->unmapping, item->end - item->first);
	}
	item->after = atomic_load(&buffer->tail);
	mls_task_stack_push(&buffer->submitted, &item->task);
	ring_doorbell(buffer);
}

void
mls_buffer_await_room(struct mls_buffer *buffer, struct mls_item *item)
{
	mls_task_stack_push(&buffer->room_wanted, &item->task);
	ring_doorbell(buffer);
}

/* Whether all that was read of a position before this call was really that position's. */
static bool
is_still_buffered(const struct mls_buffer *buffer, uint64_t position)
{
	atomic_thread_fence(memory_order_acquire);
	return position >= atomic_load_explicit(&buffer->indexed, memory_order_acquire);
}

int
mls_buffer_read(const struct mls_buffer *buffer, mls_lba lba, struct mls_cipher *cipher,
		uint8_t *out, struct mls_record *record)
{
	uint64_t link = atomic_load_explicit(head_of(buffer, lba), memory_order_acquire);

	while (link > atomic_load_explicit(&buffer->indexed, memory_order_acquire)) {
		const uint64_t position = link - 1;
		const struct mls_buffer_entry *entry = mls_buffer_entry(buffer, position);
		uint32_t chunk_number = atomic_load(mls_buffer_chunk_number(buffer, position));

		link = atomic_load_explicit(&entry->older, memory_order_acquire);
		mls_buffer_load_record(entry, record);
		if (!is_still_buffered(buffer, position)) {
			break;
		}
		if (mls_record_lba(record).block != lba.block) {
			continue;
		}
		if (mls_cipher_decrypt(cipher, lba, out,
				       mls_buffer_block_in(buffer, chunk_number, position),
				       record)) {
			return 0;
		}
		return is_still_buffered(buffer, position) ? -EBADMSG : -ENOENT;
	}
	return -ENOENT;
}
