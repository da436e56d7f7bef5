/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When snapshots hold too much. They may take three quarters of the spare, besides all that hosts
 * have not mapped. Their records take room in the reserve and the journal, which were sized without
 * them, so those two are watched as well. No call waits.
 */

#ifndef MLS_BLOCK_PRESSURE_H
#define MLS_BLOCK_PRESSURE_H

#include "l3_block/delta/deltas.h"

/* The blocks that snapshots must leave free. */
uint64_t mls_deltas_margin(const struct mls_deltas *deltas);
/* The blocks that may still be taken, if all that may be dead is. */
uint64_t mls_deltas_room(const struct mls_deltas *deltas);
uint64_t mls_deltas_held(const struct mls_deltas *deltas, bool deleted);
/* The blocks that lack for `wanted` more to be written, once `freed` have been freed. */
uint64_t mls_deltas_shortfall(const struct mls_deltas *deltas, uint64_t wanted, uint64_t freed);
/* Whether the index is likely to take the first changes of so many blocks. */
bool mls_deltas_index_takes(struct mls_deltas *deltas, uint64_t changes);

bool mls_deltas_crowd_index(struct mls_deltas *deltas);
/* That, or they leave no room for data. */
bool mls_deltas_hold_too_much(struct mls_deltas *deltas);
/* Half of the way there. */
bool mls_deltas_hold_much(const struct mls_deltas *deltas);

/* The place of the oldest snapshot that may be dropped, or of a delta to fold now; or -1. */
int mls_deltas_droppable(const struct mls_deltas *deltas);
int mls_deltas_foldable(const struct mls_deltas *deltas);

/* Whether background work is going to free some of what deltas hold. Wakes that work if so. */
bool mls_deltas_will_yield(struct mls_deltas *deltas);

/* How many of hosts' blocks are sure to be taken, given the room for records and for blocks. */
uint64_t mls_deltas_allowance(struct mls_deltas *deltas, uint64_t records, uint64_t blocks);

#endif
