/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/scheduler.h"

#include "l3_block/maintain/rebuild.h"

#define FIND_DEAD_BATCH 2048u
/* The cleaner counts as at work if it asked for dead blocks no more than so many records ago. */
#define CLEANER_AT_WORK_RECORDS 32768u
/* A step that fails has changed nothing. Unless the base is at fault, it gets so many tries. */
#define TRIES 4u
/* The delay doubles with each failure. A request for work cuts it short, but not below a second. */
#define FIRST_DELAY_NS (40 * MLS_MS)
#define LONGEST_DELAY_NS (16 * MLS_SECOND)
/* After so many failures, which take over a second, a stall is more than a glitch. */
#define LASTING_FAILURES 5u

double
mls_maintenance_cached_share(const struct mls_maintenance *maintenance)
{
	const struct mls_version *version =
		maintenance->common->index.trees[MLS_FAMILY_MAIN].version;
	const uint64_t room =
		mls_bytes(maintenance->common->index.cache.capacity) / MLS_RECORD_SIZE;
	uint64_t records = 0;

	for (unsigned i = 0; i < version->level_count; i++) {
		records += version->levels[i].records;
	}
	return records <= room ? 1 : (double)room / (double)records;
}

static bool
index_fits_in_cache(const struct mls_maintenance *maintenance)
{
	return mls_maintenance_cached_share(maintenance) >= 1;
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

/* To drop a block costs a rebuild, which stops writes, so a glitch is waited out first. */
static enum mls_drop
what_to_drop(const struct mls_maintenance *maintenance)
{
	if (mls_is_rebuilding(maintenance) || maintenance->goal.loss.given_up) {
		return MLS_DROP_UNNEEDED;
	}
	return maintenance->failures >= LASTING_FAILURES ? MLS_DROP_IF_REST_READS
							 : MLS_DROP_NOTHING;
}

/* A block that is dead and not found keeps the cleaner's victim from falling free. */
static bool
cleaner_is_at_work(const struct mls_maintenance *maintenance)
{
	return maintenance->find_dead_until != 0 && mls_commit_is_free(maintenance->commit) &&
	       maintenance->common->index.puts - maintenance->find_dead_until <
		       CLEANER_AT_WORK_RECORDS;
}

/* Returns 1 after some work, 0 if there is none, or an errno. */
static int
work(struct mls_maintenance *maintenance, bool quiet)
{
	bool critical = space_is_critical(maintenance);
	int rc = 0;

	maintenance->goal.loss.drop = what_to_drop(maintenance);
	if (mls_is_rebuilding(maintenance)) {
		rc = mls_rebuild_tables(maintenance);
		return rc != 0 ? rc : 1;
	}
	if (critical || mls_is_finding_dead(maintenance) || space_is_short(maintenance) ||
	    (quiet && index_fits_in_cache(maintenance))) {
		rc = mls_index_find_dead(&maintenance->common->index);
	}
	/* A look-up that cannot read must not hold up compaction, which may not need that block. */
	if (rc == 0 || rc == -EBADMSG || rc == -EIO) {
		int stepped;

		/* It holds writes back, which must not make a stall look as if it did. */
		maintenance->goal.settle_first =
			cleaner_is_at_work(maintenance) && maintenance->failures == 0;
		maintenance->goal.sink_unsettled = critical || maintenance->find_all_dead;
		stepped = mls_maintenance_step(maintenance);
		rc = stepped != 0 ? stepped : rc;
	}
	return rc;
}

/* Tells those who wait. `asked` and `awaited` are as they were when the failed try began. */
static void
note_stall(struct mls_maintenance *maintenance, int status, uint64_t asked, bool awaited)
{
	if (!awaited) {
		maintenance->blocking_since_ns = 0;
	} else if (maintenance->blocking_since_ns == 0) {
		maintenance->blocking_since_ns = mls_fiber_now();
	}
	if (maintenance->failures > LASTING_FAILURES) {
		maintenance->refused = asked;
		maintenance->find_all_dead &= asked != maintenance->asked;
		mls_warn(maintenance->common,
			 "compaction is waiting, and writes will fail once the index is full: %s",
			 status == -EIO ? "the base fails reads or writes"
					: "a block of the index cannot be read; if the base is "
					  "sound, scrub the volume");
	}
	mls_signal_progress(maintenance->common);
}

static void
back_off(struct mls_maintenance *maintenance)
{
	const uint64_t delay_ns =
		mls_min(FIRST_DELAY_NS << mls_min(maintenance->failures - 1, 16), LONGEST_DELAY_NS);
	const uint64_t earliest_ns = mls_fiber_now() + mls_min(delay_ns, MLS_SECOND);
	uint64_t due_ns = maintenance->asked > mls_max(maintenance->answered, maintenance->refused)
				  ? earliest_ns
				  : mls_fiber_now() + delay_ns;

	while (mls_fiber_now() < due_ns && !maintenance->common->stopping) {
		mls_event_wait_until(&maintenance->wanted, due_ns);
		due_ns = earliest_ns;
	}
}

static void
rest(struct mls_maintenance *maintenance, bool was_quiet)
{
	struct mls_common *common = maintenance->common;

	if (maintenance->answered != maintenance->asked || maintenance->find_all_dead) {
		maintenance->answered = maintenance->asked;
		maintenance->find_all_dead = false;
		mls_signal_progress(common);
	}
	if (!common->stopping && mls_is_writable(common)) {
		maintenance->resting = true;
		mls_event_wait_until(&maintenance->wanted, was_quiet && mls_is_quiet(common)
								   ? MLS_FOREVER
								   : mls_quiet_from_ns(common));
		maintenance->resting = false;
	}
}

void
mls_maintenance_main(void *arg)
{
	struct mls_maintenance *maintenance = arg;
	struct mls_common *common = maintenance->common;
	unsigned own_failures = 0;

	while (!common->stopping && mls_is_writable(common)) {
		const bool quiet = mls_is_quiet(common);
		const bool awaited = maintenance->awaited;
		const uint64_t asked = maintenance->asked;
		const uint64_t damage_seen = maintenance->damage_seen;
		int rc;

		maintenance->awaited = false;
		mls_mutex_lock(&maintenance->lock);
		rc = work(maintenance, quiet);
		mls_mutex_unlock(&maintenance->lock);

		if (rc >= 0) {
			maintenance->failures = own_failures = 0;
			maintenance->blocking_since_ns = 0;
		} else {
			maintenance->failures++;
			if (rc == -EIO || rc == -EBADMSG) {
				note_stall(maintenance, rc, asked, awaited);
			} else if (++own_failures == TRIES) {
				mls_fail(common, rc, "compaction of the index");
			}
			back_off(maintenance);
		}
		if (rc > 0) {
			mls_commit_soon(maintenance->commit);
			mls_signal_progress(common);
			mls_fiber_pause();
		} else if (rc == 0 && asked == maintenance->asked &&
			   damage_seen == maintenance->damage_seen) {
			rest(maintenance, quiet);
		}
	}
}
