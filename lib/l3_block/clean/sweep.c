/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/sweep.h"

#include "l3_block/clean/mover.h"
#include "l3_block/clean/walk.h"

struct mls_sweep {
	struct mls_order *order;
	struct mls_mover *mover;
	struct mls_walk *walk;
	/* The blocks of the walk's last stretch, and how many of them are dealt with. */
	size_t count;
	size_t done;
	mls_lba candidates[MLS_WALK_RECORDS];
};

struct mls_sweep *
mls_sweep_create(struct mls_order *order)
{
	struct mls_sweep *sweep = calloc(1, sizeof(*sweep));

	if (!sweep) {
		return NULL;
	}
	sweep->order = order;
	sweep->mover = mls_mover_create(order, MLS_MOVE_REKEY);
	sweep->walk = mls_walk_create(order->common, 0);
	if (!sweep->mover || !sweep->walk) {
		mls_sweep_destroy(sweep);
		return NULL;
	}
	/* An unreadable leaf that no key needs keeps its blocks' keys alive until it is dropped. */
	sweep->walk->repair = true;
	return sweep;
}

void
mls_sweep_destroy(struct mls_sweep *sweep)
{
	if (sweep) {
		mls_mover_destroy(sweep->mover);
		free(sweep->walk);
		free(sweep);
	}
}

static int
next_stretch(struct mls_sweep *sweep)
{
	int rc = mls_walk_next(sweep->walk, sweep->order->common);

	sweep->count = sweep->done = 0;
	for (size_t i = 0; i < sweep->walk->count; i++) {
		const struct mls_record *record = &sweep->walk->records[i];

		if (mls_record_is_put(record) &&
		    mls_keys_is_retiring(sweep->order->keys, mls_record_key_id(record))) {
			sweep->candidates[sweep->count++] = mls_record_lba(record);
		}
	}
	return rc != 0 ? rc : 1;
}

int
mls_sweep_next(struct mls_sweep *sweep, struct mls_progress *progress)
{
	struct mls_moved moved;
	int taken;

	*progress = (struct mls_progress){0};
	if (sweep->done == sweep->count) {
		return mls_walk_goes_on(sweep->walk, sweep->order->common) ? next_stretch(sweep)
									   : 0;
	}
	taken = mls_mover_run(sweep->mover, sweep->candidates + sweep->done,
			      sweep->count - sweep->done, &moved);
	*progress = moved.progress;
	sweep->done += taken < 0 ? 0 : taken;
	return taken < 0 ? taken : 1;
}
