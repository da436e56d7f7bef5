/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/commit/atomic.h"

static bool
is_on(const struct mls_atomic *atomic)
{
	return atomic->common->sync_mode == MLS_SYNC_ATOMIC;
}

static uint64_t
spare(const struct mls_atomic *atomic)
{
	return mls_space_spare(atomic->space, atomic->common->size);
}

bool
mls_atomic_flushes_are_exact(const struct mls_atomic *atomic)
{
	return is_on(atomic);
}

bool
mls_atomic_may_cut(const struct mls_atomic *atomic, bool unflushed, bool flush_waits)
{
	return !is_on(atomic) || !unflushed || (flush_waits && !atomic->between_flushes);
}

/* Whether another flush can be reached with no wait for the base, and no way to fail. */
static bool
next_flush_is_ready(struct mls_item *item)
{
	while (item && item->status == 0 &&
	       (item->type == MLS_ITEM_MARKER ||
		(item->type == MLS_ITEM_BATCH && mls_batch_of(item)->written &&
		 mls_batch_of(item)->conditional == 0))) {
		item = mls_item_of(item->task.next);
	}
	return item && item->type == MLS_ITEM_FLUSH && item->status == 0;
}

bool
mls_atomic_may_apply(struct mls_atomic *atomic, struct mls_item *item, bool flush_waits,
		     bool flushing)
{
	if (!is_on(atomic) || item->type == MLS_ITEM_FLUSH || item->type == MLS_ITEM_MARKER ||
	    !flush_waits || atomic->between_flushes || !mls_is_writable(atomic->common)) {
		return true;
	}
	atomic->between_flushes =
		flushing && !atomic->space->backing.full && next_flush_is_ready(item);
	return atomic->between_flushes;
}

uint64_t
mls_atomic_record_room(const struct mls_atomic *atomic)
{
	uint64_t most = spare(atomic) / 2;

	return is_on(atomic) ? most - mls_min(most, mls_index_unsettled(&atomic->common->index))
			     : UINT64_MAX;
}

bool
mls_atomic_must_find_dead(const struct mls_atomic *atomic)
{
	return is_on(atomic) && mls_index_unsettled(&atomic->common->index) > spare(atomic) / 4;
}

bool
mls_atomic_may_move(const struct mls_atomic *atomic, uint64_t moving)
{
	return !is_on(atomic) || atomic->moved + moving == 0 ||
	       atomic->moved + moving + MLS_BATCH_BLOCKS <= spare(atomic) / 8;
}
