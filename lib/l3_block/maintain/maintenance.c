/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/maintenance.h"

#include "l3_block/space/bvt.h"

/* Less than the 30 seconds after which Linux resets an NVMe controller. */
#define HOST_PATIENCE_NS (20 * MLS_SECOND)

int
mls_maintenance_open(struct mls_maintenance *maintenance, bool format)
{
	struct mls_store *store = maintenance->common->store;

	if (format) {
		return mls_store_add_marker(store, MLS_BUCKET_REBUILD, 1,
					    &maintenance->rebuild_log);
	}
	maintenance->rebuild_log = mls_store_next(store, MLS_BUCKET_REBUILD, 0);
	return maintenance->rebuild_log && maintenance->rebuild_log->meta_len == 1 ? 0 : -EBADMSG;
}

/* Under the locks, so that no step or cut that is under way sees half of this. */
static void
note_erasure(struct mls_maintenance *maintenance, uint64_t first, uint64_t end)
{
	mls_mutex_lock(&maintenance->lock);
	mls_mutex_lock(&maintenance->common->lock);
	/* What lies past the addresses is no host's, so no flush is due for it. */
	if (first < maintenance->common->size) {
		mls_commit_note_change(maintenance->commit);
	}
	maintenance->goal.checkpoint = true;
	maintenance->goal.erase_first = first;
	maintenance->goal.erase_end = end;
	mls_mutex_unlock(&maintenance->common->lock);
	mls_mutex_unlock(&maintenance->lock);
}

static void
note_work(struct mls_maintenance *maintenance, const struct mls_work *work)
{
	switch (work->kind) {
	case MLS_WORK_DUE:
		break;
	case MLS_WORK_FIND_DEAD:
	case MLS_WORK_FIND_ALL_DEAD:
		maintenance->find_dead_until = maintenance->common->index.puts;
		maintenance->find_all_dead |= work->kind == MLS_WORK_FIND_ALL_DEAD;
		break;
	case MLS_WORK_CHECKPOINT:
		maintenance->goal.checkpoint = true;
		break;
	case MLS_WORK_REWRITE_TABLE:
		mls_index_want_rewrite(&maintenance->common->index, work->log);
		break;
	case MLS_WORK_REWRITE_OLDER:
		maintenance->goal.checkpoint = true;
		maintenance->goal.rewrite_below = work->end;
		break;
	case MLS_WORK_ERASE:
		note_erasure(maintenance, work->first, work->end);
		break;
	case MLS_WORK_REBUILD:
		maintenance->damage_seen++;
		maintenance->rebuild_log->meta[0] = 1;
		mls_store_meta_changed(maintenance->rebuild_log);
		maintenance->rebuild_asked(maintenance->rebuild_arg);
		mls_warn(maintenance->common,
			 "a block of the index cannot be read; the tables of free "
			 "space are to be rebuilt");
	}
}

int
mls_maintenance_await(struct mls_maintenance *maintenance, bool from_host)
{
	const uint64_t since_ns = maintenance->blocking_since_ns;

	maintenance->awaited = true;
	if (maintenance->failures > 0) {
		mls_event_signal(&maintenance->wanted);
	}
	if (since_ns != 0 && (!from_host || mls_fiber_now() - since_ns >= HOST_PATIENCE_NS)) {
		return -EIO;
	}
	mls_await_progress(maintenance->common);
	return 0;
}

static int
await_answer(struct mls_maintenance *maintenance, bool from_host)
{
	const uint64_t ticket = ++maintenance->asked;
	int rc = 0;

	while (maintenance->answered < ticket && rc == 0) {
		if (!mls_is_working(maintenance->common)) {
			rc = -EROFS;
		} else if (from_host) {
			rc = mls_maintenance_await(maintenance, true);
		} else if (maintenance->refused >= ticket) {
			rc = -EAGAIN;
		} else {
			mls_await_progress(maintenance->common);
		}
	}
	return rc;
}

int
mls_maintenance_request(struct mls_maintenance *maintenance, struct mls_work work)
{
	int rc;

	note_work(maintenance, &work);
	mls_event_signal(&maintenance->wanted);
	rc = work.wait ? await_answer(maintenance, work.kind == MLS_WORK_ERASE) : 0;
	if (work.kind == MLS_WORK_ERASE) {
		/* A step that is under way must not erase anything after the unmap has ended. */
		mls_mutex_lock(&maintenance->lock);
		maintenance->goal.erase_first = maintenance->goal.erase_end = 0;
		mls_mutex_unlock(&maintenance->lock);
	} else if (work.kind == MLS_WORK_REWRITE_OLDER) {
		maintenance->goal.rewrite_below = 0;
	}
	return rc;
}

static bool
are_suspects(const void *suspects, uint64_t first, uint64_t end)
{
	struct mls_damage_range range = mls_damage_next(suspects, first);

	return range.first <= first && end <= range.end;
}

void
mls_maintenance_give_up_suspects(struct mls_maintenance *maintenance, bool on)
{
	mls_mutex_lock(&maintenance->lock);
	maintenance->goal.loss.given_up = on ? are_suspects : NULL;
	maintenance->goal.loss.arg = &maintenance->common->suspects;
	mls_mutex_unlock(&maintenance->lock);
}

enum mls_work_status
mls_maintenance_status(const struct mls_maintenance *maintenance)
{
	if (!mls_is_writable(maintenance->common)) {
		return maintenance->common->read_only ? MLS_WORK_IDLE : MLS_WORK_FAILED;
	}
	if (maintenance->failures > 0) {
		return MLS_WORK_WAITING;
	}
	return maintenance->resting ? MLS_WORK_CLEAN : MLS_WORK_RUNNING;
}

void
mls_maintenance_damaged(void *maintenance)
{
	mls_maintenance_request(maintenance, (struct mls_work){.kind = MLS_WORK_REBUILD});
}

int
mls_maintenance_step(struct mls_maintenance *maintenance)
{
	struct mls_index *index = &maintenance->common->index;
	uint64_t checkpoints = index->checkpoints;
	int rc;

	assert(mls_mutex_is_held(&maintenance->lock));
	rc = mls_index_step(index, &maintenance->goal);
	if (index->checkpoints != checkpoints) {
		mls_bvt_evict(maintenance->space);
	}
	return rc;
}
