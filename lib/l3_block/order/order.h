/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The order of changes. Batches of writes, unmaps and flushes form one queue, as they reach the
 * writer thread. A batch is given its places and written (place.c); then each item is indexed in
 * its turn and acknowledged (apply.c, unmap.c). A commit holds a prefix of that queue.
 */

#ifndef MLS_BLOCK_ORDER_H
#define MLS_BLOCK_ORDER_H

#include "l3_block/maintain/maintenance.h"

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

	_Alignas(MLS_CACHE_LINE) struct mls_task_list items;
	/* The first of them that has no place yet. */
	struct mls_item *unplaced;
	struct mls_event to_place;
	struct mls_event to_apply;
	/* Records that unmaps looked at in vain since the last range delete. */
	uint64_t wasted;

	struct {
		uint64_t host_blocks;
		uint64_t unmaps;
		uint64_t unmapped_blocks;
		uint64_t range_deletes;
		uint64_t space_waits;
		uint64_t index_waits;
	} stats;
};

/* Indexes records, as fast as compaction allows. `*done` says how many went in. Waits. */
int mls_order_put(struct mls_order *order, const struct mls_record *records, uint32_t count,
		  bool from_host, uint32_t *done);

#endif
