/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/change.h"

#include "l3_block/delta/preserve.h"
#include "l3_block/delta/pressure.h"

/* An unmap takes no room for data. Nor does a write wait for that here: it has its places. */
int
mls_order_admit(struct mls_order *order, bool has_data)
{
	struct mls_deltas *deltas = order->deltas;

	while (has_data ? mls_deltas_hold_too_much(deltas) : mls_deltas_crowd_index(deltas)) {
		int rc;

		if (!mls_deltas_will_yield(deltas)) {
			mls_warn(order->common,
				 "writes fail, since snapshots that cannot be dropped "
				 "hold the space; delete one, or grow the volume");
			return -ENOSPC;
		}
		if (!mls_deltas_crowd_index(deltas)) {
			break;
		}
		rc = mls_maintenance_await(order->maintenance, true);
		if (rc != 0) {
			return rc;
		}
	}
	return 0;
}

int
mls_order_change(struct mls_order *order, const struct mls_record *records, uint32_t count,
		 uint32_t *done)
{
	struct mls_deltas *deltas = order->deltas;
	const struct mls_record *all;
	uint32_t put = 0;
	int rc;

	if (mls_deltas_newest(deltas) < 0) {
		return mls_order_put(order, records, count, true, done);
	}
	rc = mls_preserve(deltas, records, count, &all);
	rc = rc < 0 ? rc : mls_order_put(order, all, rc, true, &put);
	*done = rc == 0 ? count : 0;
	if (rc != 0) {
		mls_preserver_restart(deltas, false);
		for (uint32_t i = 0; i < put; i++) {
			*done += mls_record_key(all[i].bytes) < MLS_SLOT_KEYS;
		}
	}
	if (mls_deltas_hold_too_much(deltas) || mls_deltas_hold_much(deltas) != deltas->warned) {
		mls_event_signal(&deltas->wanted);
	}
	return rc;
}
