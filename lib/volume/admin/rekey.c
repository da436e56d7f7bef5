/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/rekey.h"

#include "base/pace.h"

/* An unreadable block holds a rekey up until it reads, is written or unmapped, or is given up. */
#define FIRST_DELAY_NS MLS_SECOND
#define LONGEST_DELAY_NS (60 * MLS_SECOND)

/*
 * At the limit a spent key serves on while others are retired. But those go only when a whole sweep
 * has ended, which may take more counters than one key has. The last ids are kept for opens.
 */
static bool
key_is_due(struct mls_key_count keys)
{
	return (keys.spent && keys.count < keys.limit) ||
	       (keys.nearly_exhausted && keys.count < MLS_KEY_IDS(keys.limit) - keys.limit / 4);
}

/* Returns -EAGAIN. */
static int
wait_because(struct mls_admin *admin, const char *reason)
{
	admin->rekey_waits = true;
	mls_blocks_warn(admin->state->blocks, "re-encryption is waiting, and will try again: %s",
			reason);
	return -EAGAIN;
}

static int
wait_for_blocks(struct mls_admin *admin)
{
	return wait_because(admin,
			    "some blocks cannot be read; if the base is sound, scrub the volume");
}

static int
replace_key_if_due(struct mls_admin *admin)
{
	int rc = 0;

	if (key_is_due(mls_blocks_count_keys(admin->state->blocks))) {
		mls_mutex_lock(&admin->lock);
		rc = mls_blocks_replace_key(admin->state->blocks, admin->state->meta.key_generation,
					    admin->state->meta.cipher);
		mls_mutex_unlock(&admin->lock);
	}
	return rc;
}

/*
 * One pass over the volume. A key goes only when its dead blocks have been found too. While a host
 * waits for the volume's `opening`, there is no rate.
 */
static int
sweep_once(struct mls_admin *admin, bool opening)
{
	struct mls_blocks *blocks = admin->state->blocks;
	const struct mls_volume_meta *meta = &admin->state->meta;
	struct mls_sweep *sweep = mls_blocks_sweep(blocks);
	struct mls_pace pace = {0};
	int rc = sweep ? 1 : -ENOMEM;

	while (rc > 0 && mls_blocks_working(blocks)) {
		struct mls_progress progress;

		if (!opening && meta->rekeying && meta->rekey_rate_mib != 0 &&
		    mls_pace_wait(&pace, &admin->keys_wanted)) {
			continue;
		}
		rc = mls_sweep_next(sweep, &progress);
		mls_pace_add(&pace, meta->rekey_rate_mib, progress.done + progress.failed);
		if (progress.done > 0) {
			admin->rekey_waits = false;
		} else if (progress.failed > 0) {
			wait_for_blocks(admin);
		}
		if (rc > 0) {
			rc = replace_key_if_due(admin);
			rc = rc != 0 ? rc : 1;
		}
	}
	mls_sweep_destroy(sweep);
	if (rc != 0) {
		return rc < 0 ? rc : -ECANCELED;
	}
	return mls_blocks_request(blocks,
				  (struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
}

int
mls_rekey_shed_keys(struct mls_admin *admin)
{
	const struct mls_key_count keys = mls_blocks_count_keys(admin->state->blocks);
	int rc;

	if (keys.count <= keys.limit) {
		return 0;
	}
	mls_blocks_retire_least_used_keys(admin->state->blocks);
	/* Opens that are too short for the background would otherwise use up the ids. */
	if (keys.count <= keys.limit + keys.limit / 2) {
		return 0;
	}
	rc = sweep_once(admin, true);
	/* What is unreadable stays for the background: only an open volume can give it up. */
	if ((rc == -EAGAIN || rc == -EIO || rc == -ENOSPC) &&
	    mls_blocks_writable(admin->state->blocks)) {
		rc = 0;
	}
	return rc != 0 ? rc : mls_blocks_commit(admin->state->blocks, NULL);
}

int
mls_rekey_admit(const struct mls_admin *admin, struct mls_error *error)
{
	const struct mls_key_count keys = mls_blocks_count_keys(admin->state->blocks);

	if (keys.count < keys.limit + keys.limit / 4) {
		return 0;
	}
	return mls_error_set(error, -EBUSY,
			     "the volume has too many data keys (%" PRIu32
			     "); let re-encryption finish, then rekey again",
			     keys.count);
}

static int
rewrite_small_logs(struct mls_admin *admin)
{
	struct mls_log *log;
	int rc;

	mls_mutex_lock(&admin->lock);
	rc = mls_blocks_rewrite_keys(admin->state->blocks);
	while (rc == 0 && (log = mls_store_next(admin->state->store, MLS_BUCKET_LINEAGE, 0)) &&
	       log->id < admin->state->meta.rekey_log_id) {
		rc = mls_lineage_rewrite(&admin->state->lineage, log);
	}
	mls_mutex_unlock(&admin->lock);
	return rc;
}

/* Stale blocks of the journal are under the new volume key, and lead to old logs and data keys. */
static int
wipe_journal(void *arg)
{
	struct mls_admin *admin = arg;
	struct mls_blocks *blocks = admin->state->blocks;
	int rc = mls_blocks_writable(blocks) ? mls_journal_wipe_stale(admin->state->journal)
					     : -EROFS;

	if (rc == -EAGAIN) {
		return wait_because(admin,
				    "a block of the journal that leads to old keys refuses to "
				    "be erased; rekey again");
	}
	return rc != 0 ? mls_blocks_fail(blocks, rc, "wiping the journal") : 0;
}

static bool
lists_damage(const struct mls_blocks *blocks)
{
	struct mls_range range;

	return mls_blocks_get_damage(blocks, &range, 1) > 0;
}

static int
finish_rekey(struct mls_admin *admin)
{
	struct mls_blocks *blocks = admin->state->blocks;
	uint32_t generation = admin->state->meta.key_generation;
	int rc;

	if (mls_blocks_has_older_keys(blocks, generation)) {
		return wait_because(admin, "an old data key is still in use");
	}
	rc = mls_blocks_request(blocks, (struct mls_work){.kind = MLS_WORK_REWRITE_OLDER,
							  .wait = true,
							  .end = admin->state->meta.rekey_log_id});
	if (rc == 0) {
		rc = rewrite_small_logs(admin);
	}
	if (rc == 0) {
		rc = mls_blocks_commit_snapshot(blocks);
	}
	if (rc == 0) {
		rc = mls_blocks_between_commits(blocks, wipe_journal, admin);
	}
	if (rc == 0 && generation == admin->state->meta.key_generation) {
		struct mls_volume_meta meta = admin->state->meta;

		admin->rekey_left_damage = lists_damage(blocks);
		meta.rekeying = false;
		mls_state_set_meta(admin->state, meta);
		mls_blocks_commit_soon(blocks);
	}
	return rc;
}

/* Returns 1 after some work, 0 if there is none, or an errno. */
static int
work(struct mls_admin *admin)
{
	const struct mls_key_count keys = mls_blocks_count_keys(admin->state->blocks);
	uint64_t retiring = mls_blocks_under_retiring_keys(admin->state->blocks);
	int rc;

	if (key_is_due(keys)) {
		rc = replace_key_if_due(admin);
	} else if (retiring > 0) {
		rc = sweep_once(admin, false);
		if (rc == 0 && mls_blocks_under_retiring_keys(admin->state->blocks) == retiring) {
			rc = wait_for_blocks(admin);
		}
	} else if (admin->state->meta.rekeying) {
		rc = finish_rekey(admin);
	} else if (keys.count >= keys.limit && keys.spent) {
		mls_blocks_retire_least_used_keys(admin->state->blocks);
		rc = mls_blocks_under_retiring_keys(admin->state->blocks) > 0 ? 0 : -EAGAIN;
	} else {
		return 0;
	}
	return rc != 0 ? rc : 1;
}

void
mls_rekey_main(void *arg)
{
	struct mls_admin *admin = arg;
	struct mls_blocks *blocks = admin->state->blocks;
	uint64_t delay_ns = 0;

	while (mls_blocks_working(blocks)) {
		int rc = work(admin);

		delay_ns = rc < 0 ? mls_clamp(2 * delay_ns, FIRST_DELAY_NS, LONGEST_DELAY_NS) : 0;
		admin->rekey_waits = rc < 0;
		if (rc > 0 || !mls_blocks_working(blocks)) {
			continue;
		}
		if (rc < 0 && rc != -EAGAIN) {
			wait_because(admin, strerror(-rc));
		}
		mls_event_wait_until(&admin->keys_wanted,
				     rc == 0 ? MLS_FOREVER : mls_fiber_now() + delay_ns);
	}
}

enum mls_work_status
mls_rekey_status(const struct mls_admin *admin)
{
	const struct mls_volume_state *state = admin->state;

	if (state->meta.rekeying && !mls_blocks_writable(state->blocks)) {
		return state->params->read_only ? MLS_WORK_STOPPED : MLS_WORK_FAILED;
	}
	if (state->meta.rekeying) {
		return admin->rekey_waits ? MLS_WORK_WAITING : MLS_WORK_RUNNING;
	}
	if (state->meta.key_generation == 0) {
		return MLS_WORK_IDLE;
	}
	return admin->rekey_left_damage && lists_damage(state->blocks) ? MLS_WORK_DAMAGED
								       : MLS_WORK_CLEAN;
}
