/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/buffer/drain.h"

#include "base/bitmap.h"

#define FIRST_CHUNKS 2u

static void
answer_doorbell(struct mls_task *task)
{
	struct mls_buffer *buffer = MLS_CONTAINER(task, struct mls_buffer, doorbell);

	atomic_store(&buffer->doorbell_rung, false);
	buffer->on_doorbell(buffer->arg);
}

int
mls_buffer_init(struct mls_buffer *buffer, struct mls_common *common, uint64_t blocks,
		void (*doorbell)(void *arg), void *arg)
{
	const uint32_t chunks = mls_max(blocks / MLS_CHUNK_BLOCKS, FIRST_CHUNKS);
	const uint64_t ring_chunks = mls_pow2_floor(2 * chunks - 1);
	const uint64_t entries = ring_chunks * MLS_CHUNK_BLOCKS;

	*buffer = (struct mls_buffer){
		.common = common,
		.entries = mls_secret_alloc(entries * sizeof(*buffer->entries)),
		.entry_mask = entries - 1,
		.heads = mls_secret_alloc(entries * sizeof(*buffer->heads)),
		.chunk_numbers = mls_alloc_lines(ring_chunks * sizeof(*buffer->chunk_numbers)),
		.free_chunks =
			mls_alloc_lines(mls_div_up(chunks, 64) * sizeof(*buffer->free_chunks)),
		.chunks = calloc(chunks, sizeof(*buffer->chunks)),
		.most_chunks = chunks,
		.doorbell.fn = answer_doorbell,
		.on_doorbell = doorbell,
		.arg = arg,
	};
	return buffer->entries && buffer->heads && buffer->chunk_numbers && buffer->free_chunks &&
			       buffer->chunks
		       ? 0
		       : -ENOMEM;
}

void
mls_buffer_destroy(struct mls_buffer *buffer)
{
	assert(!buffer->doorbell_rung && !buffer->items.head && !buffer->room_waiters.head);
	for (uint32_t i = 0; i < buffer->chunk_count; i++) {
		mls_disk_free(buffer->common->disk, buffer->chunks[i]);
	}
	mls_secret_free(buffer->entries, (buffer->entry_mask + 1) * sizeof(*buffer->entries));
	mls_secret_free((void *)buffer->heads, (buffer->entry_mask + 1) * sizeof(*buffer->heads));
	free((void *)buffer->chunk_numbers);
	free((void *)buffer->free_chunks);
	free(buffer->chunks);
}

size_t
mls_buffer_memory(const struct mls_buffer *buffer)
{
	return mls_bytes((uint64_t)buffer->chunk_count * MLS_CHUNK_BLOCKS) +
	       (buffer->entry_mask + 1) * (sizeof(*buffer->entries) + sizeof(*buffer->heads));
}

/* A chunk is free before the cores learn of the room that it makes. */
static void
add_room(struct mls_buffer *buffer, uint32_t chunk)
{
	atomic_fetch_or(&buffer->free_chunks[chunk / 64], mls_bit(chunk));
	atomic_fetch_add(&buffer->room_end, MLS_CHUNK_BLOCKS);
}

/* Doubles the I/O memory, as far as the limit and the device allow. */
static void
grow(struct mls_buffer *buffer)
{
	uint32_t wanted =
		mls_clamp(2 * (uint64_t)buffer->chunk_count, FIRST_CHUNKS, buffer->most_chunks);

	while (buffer->chunk_count < wanted) {
		uint8_t *chunk = mls_disk_alloc(buffer->common->disk, MLS_CHUNK_BLOCKS);

		if (!chunk) {
			return;
		}
		buffer->chunks[buffer->chunk_count] = chunk;
		add_room(buffer, buffer->chunk_count++);
	}
}

static void
wake_room_waiters(struct mls_buffer *buffer)
{
	if (buffer->tail < buffer->room_end || !mls_is_writable(buffer->common)) {
		mls_items_end(&buffer->room_waiters, 0);
	} else if (buffer->chunk_count == 0) {
		mls_items_end(&buffer->room_waiters, -ENOMEM);
	}
}

static bool
is_published(const struct mls_buffer *buffer, uint64_t position)
{
	return atomic_load(&mls_buffer_entry(buffer, position)->published) == position + 1;
}

static void
insert_item(struct mls_task_list *items, struct mls_item *item)
{
	struct mls_task **link = &items->head;

	if (!items->head || mls_item_of(items->tail)->after <= item->after) {
		mls_task_list_push(items, &item->task);
		return;
	}
	while (mls_item_of(*link)->after <= item->after) {
		link = &(*link)->next;
	}
	item->task.next = *link;
	*link = &item->task;
}

void
mls_buffer_collect(struct mls_buffer *buffer)
{
	struct mls_task_list arrived;

	while (is_published(buffer, buffer->published)) {
		buffer->published++;
	}
	/* Only now, so that no block is seen without the items that its core submitted earlier. */
	arrived = mls_task_stack_take(&buffer->submitted);
	while (arrived.head) {
		insert_item(&buffer->items, mls_item_of(mls_task_list_pop(&arrived)));
	}
	arrived = mls_task_stack_take(&buffer->room_wanted);
	if (arrived.head) {
		buffer->full_waits += buffer->chunk_count == buffer->most_chunks;
		mls_task_list_join(&buffer->room_waiters, &arrived);
		grow(buffer);
	}
	if (buffer->room_waiters.head) {
		wake_room_waiters(buffer);
	}
}

struct mls_item *
mls_buffer_take_item(struct mls_buffer *buffer)
{
	struct mls_item *item = mls_item_of(buffer->items.head);

	return item && item->after <= buffer->taken ? mls_item_of(mls_task_list_pop(&buffer->items))
						    : NULL;
}

static uint64_t
chunk_end(uint64_t position)
{
	return (position / MLS_CHUNK_BLOCKS + 1) * MLS_CHUNK_BLOCKS;
}

bool
mls_buffer_has_batch(const struct mls_buffer *buffer, bool any)
{
	const struct mls_item *item = mls_item_of(buffer->items.head);

	return buffer->published >= chunk_end(buffer->taken) ||
	       (item && buffer->published >= item->after) ||
	       (any && buffer->published > buffer->taken);
}

static uint64_t
batch_end(const struct mls_buffer *buffer)
{
	uint64_t end = mls_min(buffer->published, chunk_end(buffer->taken));

	for (struct mls_item *item = mls_item_of(buffer->items.head); item && item->after < end;
	     item = mls_item_of(item->task.next)) {
		end = item->exact ? item->after : end;
	}
	return end;
}

void
mls_buffer_take_batch(struct mls_buffer *buffer, struct mls_batch *batch)
{
	const uint64_t end = batch_end(buffer);

	batch->buffer = mls_buffer_block_in(buffer, *mls_buffer_chunk_number(buffer, buffer->taken),
					    buffer->taken);
	batch->acknowledged = !mls_buffer_entry(buffer, buffer->taken)->waiter;
	batch->conditional = 0;
	for (batch->count = 0; buffer->taken < end; buffer->taken++, batch->count++) {
		const struct mls_buffer_entry *entry = mls_buffer_entry(buffer, buffer->taken);

		if (batch->acknowledged != !entry->waiter) {
			break;
		}
		mls_buffer_load_record(entry, &batch->records[batch->count]);
		batch->waiters[batch->count] = entry->waiter;
		if (entry->waiter && entry->waiter->expected) {
			batch->conditional |= mls_bit(batch->count);
			batch->expected[batch->count] = *entry->waiter->expected;
		}
	}
	batch->data_count = batch->count;
}

bool
mls_buffer_listen(struct mls_buffer *buffer, bool eager)
{
	const uint64_t full = chunk_end(buffer->taken);

	if (!eager && !buffer->items.head) {
		if (atomic_load_explicit(&buffer->ring_at, memory_order_relaxed) != full) {
			atomic_store(&buffer->ring_at, full);
		}
		/*
		 * Otherwise the core that filled the chunk may have rung too early, or not at all.
		 */
		if (atomic_load(&buffer->tail) < full) {
			return true;
		}
	}
	atomic_store(&buffer->ring_at, 0);
	return !is_published(buffer, buffer->published);
}

void
mls_buffer_release(struct mls_buffer *buffer, uint32_t blocks)
{
	const uint64_t first = buffer->indexed;

	if (buffer->frozen) {
		return;
	}
	/* First, so that a read which finds the chunk used anew also finds out why. */
	atomic_store(&buffer->indexed, first + blocks);
	if (first + blocks == chunk_end(first)) {
		add_room(buffer, atomic_exchange(mls_buffer_chunk_number(buffer, first), 0) - 1);
	}
}
