/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading the index as a snapshot has it. These wait, and need no lock. */

#ifndef MLS_BLOCK_DELTA_VIEW_H
#define MLS_BLOCK_DELTA_VIEW_H

#include "l3_block/delta/deltas.h"

#define MLS_VIEW_RECORDS 32u

/*
 * As mls_index_get, for up to MLS_VIEW_RECORDS adjacent blocks of a snapshot or of MLS_LIVE. The
 * records' keys mean nothing. -ENOENT if the snapshot is gone.
 */
int mls_deltas_look_up(const struct mls_deltas *deltas, uint64_t id, uint64_t first, uint32_t count,
		       struct mls_record *records);

/* NULL if memory is short. Does not wait. */
struct mls_listing *mls_listing_create(const struct mls_deltas *deltas,
				       const struct mls_listing_params *params);

#endif
