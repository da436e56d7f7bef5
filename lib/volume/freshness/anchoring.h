/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeping the anchor up with an open volume. A flush whose commit is durable waits here until the
 * anchor names that commit or a later one. One update serves all that wait, while I/O and commits
 * go on.
 */

#ifndef MLS_VOLUME_ANCHORING_H
#define MLS_VOLUME_ANCHORING_H

#include "volume/state/state.h"

/* Zero it, and set `state`. */
struct mls_anchoring {
	struct mls_volume_state *state;
	/* The id of this open's first epoch. A rekey leaves it as it is. */
	uint8_t owner[MLS_EPOCH_SIZE];
	/* The takeover leaves the commit that the anchor names, and an update must follow it. */
	bool claim_keeps_mark;
	/* Held for each update. */
	struct mls_mutex updating;
	/* What the anchor was last known to hold. */
	uint8_t record[MLS_ANCHOR_RECORD_SIZE];
	uint64_t sync_id;
	/* Flushes that wait for it; and the commit that flushes which did not wait are in. */
	struct mls_task_list flushes;
	uint64_t owed_sync_id;
	uint64_t updated_ns;
	struct mls_event wanted;
	bool stopping;
	struct mls_fiber_group fibers;
	uint64_t updates;
	uint64_t errors;
};

/* For a writable volume that has taken its anchor over: updates it, and starts the fiber. Waits. */
int mls_anchoring_start(struct mls_anchoring *anchoring);
void mls_anchoring_stop(struct mls_anchoring *anchoring);

/* Takes flushes whose commit is durable, and ends them when the anchor allows. */
void mls_anchoring_flushed(struct mls_anchoring *anchoring, struct mls_task_list *flushes);
/* Has the anchor brought up to the last commit soon. */
void mls_anchoring_update_soon(struct mls_anchoring *anchoring);
/*
 * Brings the anchor, if there is one, up to the last commit, whatever the interval. Returns 0,
 * -EROFS if the volume is fenced, or -EIO. `error` may be NULL. Waits.
 */
int mls_anchoring_update(struct mls_anchoring *anchoring, struct mls_error *error);

#endif
