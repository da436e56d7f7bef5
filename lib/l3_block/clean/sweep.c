/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/sweep.h"

#include "l3_block/clean/mover.h"
#include "l3_block/clean/walk.h"

struct mls_sweep {
	struct mls_order *order;
	enum mls_move move;
	struct mls_mover *mover;
	struct mls_walk *walk;
	/* The blocks of the walk's last stretch, and how many of them are dealt with. */
	size_t count;
	size_t done;
	struct mls_candidate candidates[MLS_WALK_RECORDS];
};

struct mls_sweep *
mls_sweep_create(struct mls_order *order, enum mls_move move)
{
	struct mls_sweep *sweep = calloc(1, sizeof(*sweep));

	if (!sweep) {
		return NULL;
	}
	sweep->order = order;
	sweep->move = move;
	sweep->mover = mls_mover_create(order, move);
	sweep->walk = mls_walk_create(0);
	if (!sweep->mover || !sweep->walk) {
		mls_sweep_destroy(sweep);
		return NULL;
	}
	/* The blocks of a lost leaf count against their key until a rebuild. */
	sweep->walk->repair = move == MLS_MOVE_REKEY;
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
	struct mls_common *common = sweep->order->common;
	const bool checks = sweep->move == MLS_MOVE_CHECK;
	uint64_t first = sweep->walk->position;
	int rc = mls_walk_next(sweep->walk, common);

	if (rc != 0) {
		return rc;
	}
	if (checks) {
		mls_damage_heal(&common->damage, first, sweep->walk->position);
	}
	sweep->count = sweep->done = 0;
	for (size_t i = 0; i < sweep->walk->count; i++) {
		const struct mls_record *record = &sweep->walk->records[i];

		if (mls_record_is_put(record) &&
		    (checks ||
		     mls_keys_is_retiring(sweep->order->keys, mls_record_key_id(record)))) {
			sweep->candidates[sweep->count++].lba = mls_record_lba(record);
		} else if (checks) {
			mls_damage_add(&common->damage, mls_record_key(record->bytes),
				       mls_record_end(record->bytes));
		}
	}
	return 1;
}

int
mls_sweep_next(struct mls_sweep *sweep, uint32_t *handled)
{
	int taken;

	*handled = 0;
	if (sweep->done == sweep->count) {
		return sweep->walk->position < sweep->order->common->size ? next_stretch(sweep) : 0;
	}
	taken = mls_mover_run(sweep->mover, sweep->candidates + sweep->done,
			      sweep->count - sweep->done, handled);
	sweep->done += taken < 0 ? 0 : taken;
	return taken < 0 ? taken : 1;
}

uint64_t
mls_sweep_position(const struct mls_sweep *sweep)
{
	return sweep->done < sweep->count ? sweep->candidates[sweep->done].lba.block
					  : sweep->walk->position;
}
