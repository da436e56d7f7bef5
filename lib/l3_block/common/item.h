/* SPDX-License-Identifier: BSD-3-Clause */

/* What a core sends to the writer thread, and gets back: a batch of writes, an unmap or a flush. */

#ifndef MLS_BLOCK_ITEM_H
#define MLS_BLOCK_ITEM_H

#include "base/disk.h"
#include "l3_block/common/address.h"

#define MLS_BATCH_BLOCKS MLS_DEVICE_MAX_BLOCKS

enum mls_item_type {
	MLS_ITEM_BATCH,
	MLS_ITEM_UNMAP,
	MLS_ITEM_FLUSH,
};

/* The sender sets `home` and `done`, which then runs as `task` on the thread `home`. */
struct mls_item {
	struct mls_task task;
	/* The part that it was submitted to. */
	void *receiver;
	struct mls_thread *home;
	void (*done)(struct mls_task *task);
	uint8_t type;
	/* An unmap that is a flush too, once it is applied. */
	bool commit;
	/* The flush of a failed forced write, which must not commit what came before it. */
	bool cancelled;
	int status;
	/* The logical blocks of an unmap. */
	uint64_t first;
	uint64_t end;
};

/* Encrypted blocks and their records. Bit i of a mask is about record i. */
struct mls_batch {
	struct mls_item item;
	enum mls_cause cause;
	/* The first `data_count` records are puts, of the blocks in `buffer`. */
	uint32_t count;
	uint32_t data_count;
	uint8_t *buffer;
	/* The sender's own queue, to write the blocks on its thread; or NULL for the writer's. */
	struct mls_device_queue *queue;
	/* These count only if the address still has the record in `expected`. */
	uint64_t conditional;
	/* The flush that a failure of this batch cancels, or NULL. */
	struct mls_item *dependent;

	/* Results, besides the item's status. */
	uint64_t outdated;

	/* The writer's. */
	uint32_t placed;
	bool written;
	/* Takes the requests to the thread that writes them, and brings the news back. */
	struct mls_task io_task;
	uint32_t writes_pending;
	const struct mls_device_request *failed_write;

	struct mls_record records[MLS_BATCH_BLOCKS];
	struct mls_device_request requests[MLS_BATCH_BLOCKS];
	struct mls_record expected[MLS_BATCH_BLOCKS];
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
