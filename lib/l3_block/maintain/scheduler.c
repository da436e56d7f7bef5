/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/scheduler.h"

#include "l3_block/maintain/rebuild.h"

#define FIND_DEAD_BATCH 2048u
/* A step that fails has changed nothing, so it is tried again before the volume gives up. */
#define TRIES 4u
#define RETRY_DELAY_NS (20 * MLS_MS)

static bool
index_fits_in_cache(const struct mls_maintenance *maintenance)
{
	const struct mls_version *version =
		maintenance->common->index.trees[MLS_FAMILY_MAIN].version;
	uint64_t records = 0;

	for (unsigned i = 0; i < version->level_count; i++) {
		records += version->levels[i].records;
	}
	return records * MLS_RECORD_SIZE <= mls_bytes(maintenance->common->index.cache.capacity);
}

static bool
space_is_critical(const struct mls_maintenance *maintenance)
{
	const struct mls_segments *segments = &maintenance->space->segments;
	uint64_t spare = mls_space_spare(maintenance->space, maintenance->common->size);

	return maintenance->space->starved ||
	       segments->total_blocks - segments->valid_blocks < spare / 8 ||
	       mls_atomic_must_find_dead(&maintenance->commit->atomic);
}

/* When writes go into gaps, each dead block that is found makes their runs longer. */
static bool
space_is_short(const struct mls_maintenance *maintenance)
{
	const struct mls_segments *segments = &maintenance->space->segments;
	const struct mls_memtable *memtable = maintenance->common->index.active;
	uint64_t room = segments->total_blocks - segments->valid_blocks;

	if (memtable->count - memtable->settled < mls_min(FIND_DEAD_BATCH, room / 16 + 1)) {
		return false;
	}
	return mls_index_unsettled(&maintenance->common->index) > room / 2 ||
	       (segments->free_count == 0 && index_fits_in_cache(maintenance));
}

bool
mls_maintenance_is_due(const struct mls_maintenance *maintenance)
{
	return mls_index_wants_checkpoint(&maintenance->common->index) ||
	       space_is_short(maintenance) || space_is_critical(maintenance);
}

/* Returns 1 after some work, 0 if there is none, or an errno. */
static int
work(struct mls_maintenance *maintenance, bool quiet)
{
	bool critical = space_is_critical(maintenance);
	int rc = 0;

	if (mls_is_rebuilding(maintenance)) {
		rc = mls_rebuild_tables(maintenance);
		return rc != 0 ? rc : 1;
	}
	if (critical || mls_is_finding_dead(maintenance) || space_is_short(maintenance) ||
	    (quiet && index_fits_in_cache(maintenance))) {
		rc = mls_index_find_dead(&maintenance->common->index);
	}
	if (rc == 0) {
		maintenance->goal.sink_unsettled = critical || maintenance->find_all_dead;
		rc = mls_maintenance_step(maintenance);
	}
	return rc;
}

void
mls_maintenance_main(void *arg)
{
	struct mls_maintenance *maintenance = arg;
	unsigned failures = 0;

	while (!maintenance->common->stopping && mls_is_writable(maintenance->common)) {
		uint64_t quiet_ns = mls_quiet_from_ns(maintenance->common);
		bool quiet = mls_fiber_now() >= quiet_ns;
		uint64_t asked = maintenance->asked;
		uint64_t damage_seen = maintenance->damage_seen;
		int rc;

		mls_mutex_lock(&maintenance->lock);
		rc = work(maintenance, quiet);
		mls_mutex_unlock(&maintenance->lock);

		failures = rc < 0 ? failures + 1 : 0;
		if (rc > 0) {
			mls_commit_soon(maintenance->commit);
			mls_signal_progress(maintenance->common);
			mls_fiber_pause();
		} else if (failures >= TRIES) {
			mls_fail(maintenance->common, rc, "compaction of the index");
		} else if (rc < 0 && !maintenance->common->stopping) {
			mls_fiber_sleep(RETRY_DELAY_NS << failures);
		} else if (rc == 0 && asked == maintenance->asked &&
			   damage_seen == maintenance->damage_seen) {
			if (maintenance->answered != asked || maintenance->find_all_dead) {
				maintenance->answered = asked;
				maintenance->find_all_dead = false;
				mls_signal_progress(maintenance->common);
			}
			if (!maintenance->common->stopping &&
			    mls_is_writable(maintenance->common)) {
				mls_event_wait_until(&maintenance->wanted,
						     quiet ? MLS_FOREVER : quiet_ns);
			}
		}
	}
}
