/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping, for the newest snapshot, the records that hosts are about to replace. */

#ifndef MLS_BLOCK_PRESERVE_H
#define MLS_BLOCK_PRESERVE_H

#include "l3_block/common/item.h"
#include "l3_block/delta/deltas.h"

/* Does nothing if it is there already. 0 or -ENOMEM. */
int mls_preserver_create(struct mls_deltas *deltas);
void mls_preserver_destroy(struct mls_deltas *deltas);
size_t mls_preserver_memory(const struct mls_deltas *deltas);

/* Forgets which addresses the newest snapshot has. With `empty`, it has none. */
void mls_preserver_restart(struct mls_deltas *deltas, bool empty);

/*
 * Under the deltas' lock, while there is a snapshot. Takes up to MLS_BATCH_BLOCKS records from
 * hosts, and sets `*all` to the same with the snapshot's new records among them, until the next
 * call. Waits. Returns how many those are, or -EIO. Unless all are then put, restart.
 */
int mls_preserve(struct mls_deltas *deltas, const struct mls_record *records, uint32_t count,
		 const struct mls_record **all);

#endif
