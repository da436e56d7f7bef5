/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/repair.h"

#include "l1_logstore/move.h"

/* The delay after a failure doubles from a second, up to 17 minutes. */
#define MOST_DOUBLINGS 10u
/* A close leaves the work that it cannot do in this time to the next open. */
#define CLOSING_NS (2 * MLS_SECOND)

struct repair {
	struct mls_maintenance *maintenance;
	struct mls_common *common;
	/* When to look again with no signal. */
	uint64_t due_ns;
	uint64_t closing_until_ns;
};

static int
move(struct mls_common *common, uint64_t id)
{
	struct mls_log *log = mls_store_log(common->store, id);
	struct mls_log_io io = {.disk = common->disk, .cause = MLS_CAUSE_TABLE};
	int rc = mls_is_writable(common) ? 0 : -EROFS;

	/* Somebody else may have moved it during the wait for the lock. */
	if (!log || rc != 0 || (!log->damaged && !mls_log_lacks_parity(log))) {
		return rc;
	}
	mls_log_get(log);
	if (mls_bucket_grows(log->bucket)) {
		io.cause = MLS_CAUSE_WAL;
		rc = mls_index_sync(&common->index);
	}
	rc = rc != 0 ? mls_fail(common, rc, "writing the WAL") : mls_log_move(log, &io, 0);
	mls_log_put(log);
	return rc;
}

static int
lock_and_move(struct mls_maintenance *maintenance, uint64_t id)
{
	struct mls_common *common = maintenance->common;
	const struct mls_log *log = mls_store_log(common->store, id);
	struct mls_mutex *lock;
	int rc;

	if (!log) {
		return 0;
	}
	/* The one keeps appends away, and the other the compactor's reads. */
	lock = mls_bucket_grows(log->bucket) ? &common->lock : &maintenance->lock;
	mls_mutex_lock(lock);
	rc = move(common, id);
	mls_mutex_unlock(lock);
	/* After -ENOSPC too: a commit frees chunks. */
	mls_commit_hurry(maintenance->commit);
	return rc;
}

int
mls_repair_log(struct mls_maintenance *maintenance, uint64_t id)
{
	const struct mls_log *log = mls_store_log(maintenance->common->store, id);

	if (log) {
		mls_log_flag_damage(log);
	}
	return lock_and_move(maintenance, id);
}

static bool
goes_on(struct repair *repair)
{
	const struct mls_common *common = repair->common;

	if (!common->winding_down) {
		return mls_is_writable(common);
	}
	repair->closing_until_ns = mls_min(repair->closing_until_ns, mls_fiber_now() + CLOSING_NS);
	return mls_is_writable(common) && mls_commit_is_free(repair->maintenance->commit) &&
	       mls_fiber_now() < repair->closing_until_ns;
}

static void
move_if_due(struct repair *repair, struct mls_log *log)
{
	struct mls_common *common = repair->common;
	const uint64_t id = log->id;
	const bool damaged = log->damaged;
	int rc;

	if (mls_fiber_now() < log->move_due_ns) {
		repair->due_ns = mls_min(repair->due_ns, log->move_due_ns);
		return;
	}
	rc = lock_and_move(repair->maintenance, id);
	if (damaged) {
		mls_warn(common, "a block of the metadata was bad, and %s",
			 rc == 0 ? "has been written anew" : "cannot be repaired for now");
	}
	log = mls_store_log(common->store, id);
	if (!log) {
		return;
	}
	if (rc == 0 && (damaged || !mls_log_lacks_parity(log))) {
		log->failed_moves = 0;
		return;
	}
	log->move_due_ns = mls_fiber_now() + (MLS_SECOND << log->failed_moves);
	log->failed_moves = mls_min(log->failed_moves + 1, MOST_DOUBLINGS);
	repair->due_ns = mls_min(repair->due_ns, log->move_due_ns);
}

/* Goes on to the table's next log, whatever has become of the last. */
static struct mls_log *
next_log(struct repair *repair, uint64_t *id)
{
	const struct mls_store *store = repair->common->store;

	mls_fiber_pause();
	*id = mls_store_next_id(store, *id);
	return goes_on(repair) ? mls_store_log(store, *id) : NULL;
}

static void
repair_damaged(struct repair *repair)
{
	struct mls_log *log;

	mls_store_begin_repairs(repair->common->store);
	for (uint64_t id = 0; (log = next_log(repair, &id));) {
		if (log->damaged) {
			move_if_due(repair, log);
		}
	}
}

/* For the logs in buckets [first, end). */
static void
add_parity(struct repair *repair, uint32_t first, uint32_t end)
{
	struct mls_store *store = repair->common->store;
	struct mls_log *log;

	for (uint64_t id = 0; (log = next_log(repair, &id));) {
		if (log->bucket < first || log->bucket >= end || !mls_log_lacks_parity(log)) {
			continue;
		}
		if (mls_store_affords_parity(log)) {
			move_if_due(repair, log);
		} else {
			mls_store_await_room(store);
		}
		if (store->damaged) {
			repair_damaged(repair);
		}
	}
}

void
mls_repair_main(void *arg)
{
	struct mls_maintenance *maintenance = arg;
	struct repair repair = {maintenance, maintenance->common, .closing_until_ns = MLS_FOREVER};
	struct mls_store *store = repair.common->store;
	const uint32_t hints = mls_table_bucket(MLS_FAMILY_REVERSE, 0);

	for (bool last = false; !last;) {
		last = !mls_is_working(repair.common);
		repair.due_ns = MLS_FOREVER;
		mls_store_begin_moves(store);
		repair_damaged(&repair);
		/* What the volume cannot do without comes first. */
		if (store->policy != MLS_PARITY_NONE) {
			add_parity(&repair, 0, MLS_BUCKET_TABLES);
			add_parity(&repair, MLS_BUCKET_TABLES, hints);
			add_parity(&repair, hints, UINT32_MAX);
		}
		if (mls_is_working(repair.common) && !store->moves_pending && !store->damaged) {
			mls_event_wait_until(&store->moves_wanted, repair.due_ns);
		}
	}
}
