/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/capacity.h"

#include "l2_index/lookup.h"

/* Whether the batch would leave less than the floor, once all that a commit holds is free. */
static bool
is_tight(const struct mls_order *order, const struct mls_batch *batch)
{
	const struct mls_segments *segments = &order->space->segments;

	return order->space->backing.index_is_short ||
	       mls_segments_unused(segments) < order->space->backing.floor + batch->count;
}

int
mls_order_refuse_excess(struct mls_order *order, struct mls_batch *batch)
{
	struct mls_backing *backing = &order->space->backing;

	if (!mls_backing_is_thin(backing) || batch->acknowledged ||
	    !mls_atomic_may_refuse(&order->commit->atomic) || !is_tight(order, batch)) {
		return 0;
	}
	if (mls_index_unsettled(&order->common->index) > 0) {
		mls_maintenance_request(
			order->maintenance,
			(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
	}
	while (is_tight(order, batch) &&
	       mls_backing_extend(backing,
				  backing->index_is_short ? MLS_BACKING_INDEX : MLS_BACKING_DATA)) {
	}
	for (uint32_t i = 0; i < batch->count && backing->full && is_tight(order, batch); i++) {
		struct mls_record current;

		if (mls_index_get(&order->common->index, mls_record_lba(&batch->records[i]).block,
				  &current) != 0) {
			return -EIO;
		}
		/* What a snapshot holds is not given back. */
		if (backing->index_is_short || mls_deltas_newest(order->deltas) >= 0 ||
		    !mls_record_is_put(&current)) {
			batch->outdated |= mls_bit(i);
			batch->waiters[i]->status = -ENOSPC;
		}
	}
	return 0;
}
