/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/snapshot/reclaim.h"

#include "l3_block/delta/pressure.h"
#include "l3_block/snapshot/transfer.h"

/* The delays double with each failure of the base, and with each try that damage holds up. */
#define FIRST_DELAY_NS (40 * MLS_MS)
#define LONGEST_DELAY_NS (16 * MLS_SECOND)
#define LONGEST_STALL_NS (3600 * MLS_SECOND)
/* Until so many tries, which take some seconds, damage may be a glitch, and nothing is dropped. */
#define PATIENT_TRIES 7u
#define WARNING_GAP_NS (60 * MLS_SECOND)

static uint64_t
delay_ns(unsigned tries, uint64_t longest_ns)
{
	return mls_min(FIRST_DELAY_NS << mls_min(tries - 1, 24), longest_ns);
}

static void
back_off(struct mls_deltas *deltas, unsigned tries)
{
	const uint64_t due_ns = mls_fiber_now() + delay_ns(tries, LONGEST_DELAY_NS);

	mls_signal_progress(deltas->common);
	while (mls_fiber_now() < due_ns && mls_is_working(deltas->common)) {
		mls_event_wait_until(&deltas->wanted, due_ns);
	}
}

/* The records of a delta leave the index only when compaction meets the holes that replace them. */
static void
shrink_index(struct mls_order *order)
{
	mls_maintenance_request(order->maintenance, (struct mls_work){.kind = MLS_WORK_CHECKPOINT});
	mls_maintenance_request(order->maintenance,
				(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
}

static void
fold(struct mls_order *order, uint64_t id)
{
	struct mls_deltas *deltas = order->deltas;
	const int rc = mls_fold_delta(order, id);

	deltas->failures = rc == 0 || rc == -EBADMSG ? 0 : deltas->failures + 1;
	if (rc == 0) {
		mls_commit_soon(order->commit);
		mls_order_update_allowance(order);
		if (mls_deltas_crowd_index(deltas)) {
			shrink_index(order);
		}
	} else if (rc == -EBADMSG) {
		struct mls_delta *delta = &deltas->list[mls_deltas_place(deltas, id)];

		if (++delta->stalls < PATIENT_TRIES) {
			back_off(deltas, delta->stalls);
			return;
		}
		delta->retry_ns = mls_fiber_now() + delay_ns(delta->stalls, LONGEST_STALL_NS);
		mls_warn(order->common,
			 "a deleted snapshot keeps its space, since part of the index "
			 "cannot be read; deleting the older ones frees it");
	} else {
		back_off(deltas, deltas->failures);
	}
}

static void
drop_oldest(struct mls_order *order)
{
	struct mls_deltas *deltas = order->deltas;
	int place;

	mls_mutex_lock(&deltas->lock);
	place = mls_deltas_droppable(deltas);
	if (place >= 0 && mls_deltas_foldable(deltas) < 0 && mls_deltas_hold_too_much(deltas)) {
		mls_announce(order->common, MLS_LOG_ERROR,
			     "snapshot '%s' was dropped, since writes needed its space; delete "
			     "snapshots sooner, or grow the volume",
			     deltas->list[place].snapshot.label.name);
		mls_deltas_delete(deltas, place);
		deltas->dropped++;
		mls_commit_hurry(order->commit);
	}
	mls_mutex_unlock(&deltas->lock);
}

static void
warn_if_low(struct mls_deltas *deltas, uint64_t *next_ns)
{
	const bool low = mls_deltas_hold_much(deltas);

	if (low && !deltas->warned && mls_fiber_now() >= *next_ns) {
		*next_ns = mls_fiber_now() + WARNING_GAP_NS;
		mls_announce(deltas->common, MLS_LOG_WARNING,
			     "snapshots hold %" PRIu64 " MiB, and there is room for %" PRIu64
			     " MiB more before %s; delete one, or grow the volume",
			     mls_bytes(mls_deltas_held(deltas, false)) / MLS_MIB,
			     mls_bytes(mls_deltas_room(deltas)) / MLS_MIB,
			     mls_deltas_droppable(deltas) >= 0 ? "the oldest is dropped"
							       : "writes fail");
	}
	deltas->warned = low;
}

static uint64_t
next_retry_ns(const struct mls_deltas *deltas)
{
	uint64_t due_ns = MLS_FOREVER;

	for (unsigned i = 0; i < deltas->count; i++) {
		if (mls_delta_is_deleted(&deltas->list[i])) {
			due_ns = mls_min(due_ns, deltas->list[i].retry_ns);
		}
	}
	return due_ns;
}

void
mls_reclaim_main(void *arg)
{
	struct mls_order *order = arg;
	struct mls_deltas *deltas = order->deltas;
	uint64_t next_warning_ns = 0;

	while (mls_is_working(order->common)) {
		const int place = mls_deltas_foldable(deltas);

		warn_if_low(deltas, &next_warning_ns);
		if (place >= 0) {
			fold(order, deltas->list[place].snapshot.id);
			mls_signal_progress(order->common);
		} else if (mls_deltas_droppable(deltas) >= 0 && mls_deltas_hold_too_much(deltas)) {
			drop_oldest(order);
			mls_signal_progress(order->common);
		} else {
			mls_event_wait_until(&deltas->wanted, next_retry_ns(deltas));
		}
	}
}

int
mls_reclaim_await(struct mls_order *order, uint64_t id)
{
	struct mls_deltas *deltas = order->deltas;

	for (;;) {
		unsigned i = id == MLS_LIVE ? 0 : mls_deltas_place(deltas, id) + 1;

		while (i < deltas->count && !mls_delta_is_deleted(&deltas->list[i])) {
			i++;
		}
		if (i == deltas->count) {
			return 0;
		}
		if (!mls_is_working(order->common)) {
			return -EROFS;
		}
		if (deltas->list[i].retry_ns > mls_fiber_now() ||
		    deltas->failures >= PATIENT_TRIES) {
			return -EIO;
		}
		mls_await_progress(order->common);
	}
}
