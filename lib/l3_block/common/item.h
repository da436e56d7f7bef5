/* SPDX-License-Identifier: BSD-3-Clause */

/* What has a place in the order of changes: a batch of blocks, an unmap, a flush or a marker. */

#ifndef MLS_BLOCK_ITEM_H
#define MLS_BLOCK_ITEM_H

#include "base/disk.h"
#include "l3_block/common/address.h"

#define MLS_BATCH_BLOCKS MLS_DEVICE_MAX_BLOCKS

enum mls_item_type {
	MLS_ITEM_BATCH,
	MLS_ITEM_UNMAP,
	MLS_ITEM_FLUSH,
	/* Changes nothing, and ends once all before it is indexed. A write that waits sends one. */
	MLS_ITEM_MARKER,
};

/* The sender sets `home` and `done`, which then runs as `task` on the thread `home`. */
struct mls_item {
	struct mls_task task;
	/* The part that it was submitted to. */
	void *receiver;
	struct mls_thread *home;
	void (*done)(struct mls_task *task);
	/* It comes after the blocks of the write buffer below this position. */
	uint64_t after;
	uint8_t type;
	/* And before all the others, not even sharing a batch with them. */
	bool exact;
	/* An unmap that is a flush too, once it is applied. */
	bool commit;
	/* The sender zeroes it. A flush whose own write has failed commits nothing. */
	int status;
	union {
		/* The logical blocks of an unmap. */
		struct {
			uint64_t first;
			uint64_t end;
		};
		/* NULL, or for a write of one block: -EAGAIN unless it replaces this record. */
		const struct mls_record *expected;
	};
};

/* Encrypted blocks and their records. Bit i of a mask is about record i. */
struct mls_batch {
	struct mls_item item;
	enum mls_cause cause;
	/* An enum mls_head. */
	uint8_t head;
	/* The first `data_count` records are puts, of the blocks in `buffer`. */
	uint32_t count;
	uint32_t data_count;
	uint8_t *buffer;
	/* These count only if the address still has the record in `expected`. */
	uint64_t conditional;
	/*
	 * Hosts were told that all of it is written, so it must not fail. Otherwise see `waiters`.
	 */
	bool acknowledged;

	/* Results, besides the item's status. */
	uint64_t outdated;

	/* The order's. */
	uint32_t placed;
	bool written;
	uint32_t writes_pending;
	uint64_t refused;
	unsigned retries;

	struct mls_record records[MLS_BATCH_BLOCKS];
	struct mls_device_request requests[MLS_BATCH_BLOCKS];
	struct mls_record expected[MLS_BATCH_BLOCKS];
	/*
	 * For hosts' blocks that were not acknowledged: the item that is to get each one's failure.
	 */
	struct mls_item *waiters[MLS_BATCH_BLOCKS];
};

static inline void
mls_item_end(struct mls_item *item, int status)
{
	item->status = status;
	item->task.fn = item->done;
	mls_thread_post(item->home, &item->task);
}

static inline struct mls_item *
mls_item_of(struct mls_task *task)
{
	return task ? MLS_CONTAINER(task, struct mls_item, task) : NULL;
}

static inline struct mls_batch *
mls_batch_of(struct mls_item *item)
{
	return MLS_CONTAINER(item, struct mls_batch, item);
}

static inline void
mls_items_end(struct mls_task_list *items, int status)
{
	while (items->head) {
		mls_item_end(mls_item_of(mls_task_list_pop(items)), status);
	}
}

#endif
