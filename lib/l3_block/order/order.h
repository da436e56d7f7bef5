/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The order of changes. Hosts' blocks leave the write buffer in batches, with unmaps and flushes
 * between them, and form one queue (intake.c). A batch is given its places (place.c) and written
 * (send.c); then each item is indexed in its turn (apply.c, unmap.c). So the index never names a
 * block that is not on the base, and a commit holds a prefix of the queue. Moved blocks go past the
 * queue (bypass.c). All on the writer thread.
 */

#ifndef MLS_BLOCK_ORDER_H
#define MLS_BLOCK_ORDER_H

#include "l3_block/buffer/drain.h"
#include "l3_block/delta/deltas.h"
#include "l3_block/maintain/maintenance.h"
#include "l3_block/order/supply.h"

/* Zero it, and set the first group. */
struct mls_order {
	struct mls_common *common;
	struct mls_space *space;
	struct mls_keys *keys;
	struct mls_commit *commit;
	struct mls_maintenance *maintenance;
	/* Called when the current data key has encrypted its share. */
	void (*alert)(void *arg);
	void *arg;
	struct mls_buffer *buffer;
	struct mls_deltas *deltas;
	/* Whether a write may be acknowledged before the base has it. */
	bool buffers_writes;

	struct mls_task_list items;
	/* The first of them that has no place yet. */
	struct mls_item *unplaced;
	struct mls_event to_place;
	struct mls_event to_apply;
	/* For hosts' blocks. Those that are not in the queue are idle, the last used first. */
	struct mls_batch *batches;
	uint32_t batch_count;
	uint32_t batches_used;
	struct mls_task *idle_batches;
	/* Sends a chunk that stays unfilled; and how far the buffer was taken when it was armed. */
	struct mls_timer timer;
	uint64_t taken_at_timer;
	/* Blocks of background moves that are on their way through the order. */
	uint64_t moving;
	/* Batches of moves that have their places, and go past the queue. */
	struct mls_task_list bypass;
	uint64_t bypasses_begun;
	uint64_t bypasses_ended;
	/* And how many have had to join the queue, and are in it. */
	uint32_t queued_moves;
	struct mls_supply supply;
	/* Records that unmaps looked at in vain since the last range delete. */
	uint64_t wasted;

	struct {
		uint64_t host_blocks;
		/* Of those, the ones that came in runs of adjacent addresses. */
		uint64_t sequential_blocks;
		uint64_t host_batches;
		uint64_t rewritten_blocks;
		uint64_t unmaps;
		uint64_t unmapped_blocks;
		uint64_t range_deletes;
		uint64_t space_waits;
		uint64_t index_waits;
	} stats;
};

/* How many records may be indexed now. */
uint32_t mls_order_record_room(const struct mls_order *order);

/* Tells the cores how many blocks are sure of a place and of room in the index. */
void mls_order_update_allowance(struct mls_order *order);

/* Indexes records, as fast as compaction allows. `*done` says how many went in. Waits. */
int mls_order_put(struct mls_order *order, const struct mls_record *records, uint32_t count,
		  bool from_host, uint32_t *done);

/* The same for records that have no turn in the queue. Under the deltas' lock. */
int mls_order_put_aside(struct mls_order *order, const struct mls_record *records, uint32_t count);

#endif
