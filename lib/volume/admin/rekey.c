/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fiber that looks after the data keys. It replaces the current one when that has done its
 * share, re-encrypts the blocks of retiring ones, and finishes a rekey by writing all metadata
 * anew. It keeps no position on the base: a block is done once its key is not a retiring one.
 */

#include "base/pace.h"
#include "l3_block/commit/commit.h"
#include "l3_block/clean/mover.h"
#include "l3_block/services.h"
#include "l3_block/clean/walk.h"
#include "volume/volume.h"

/* A block that the base cannot read holds a rekey up until it is read, written or unmapped. */
#define FIRST_DELAY_NS MLS_SECOND
#define LONGEST_DELAY_NS (60 * MLS_SECOND)

struct sweep {
	struct mls_volume *volume;
	struct mls_mover *mover;
	struct mls_walk *walk;
	struct mls_candidate *candidates;
	struct mls_pace pace;
	/* A host is waiting for the open to end, so there is no rate and no other duty. */
	bool opening;
};

static bool
key_is_due(const struct mls_keys *keys)
{
	return keys->table[keys->current].leased > keys->key_blocks && keys->count < keys->limit;
}

static int
replace_key_if_due(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	int rc;

	if (!key_is_due(&blocks->keys)) {
		return 0;
	}
	mls_mutex_lock(&volume->admin);
	rc = mls_blocks_prepare_key(blocks);
	if (rc == 0) {
		mls_mutex_lock(&blocks->lock);
		rc = mls_blocks_new_key(blocks, volume->meta.key_generation);
		mls_mutex_unlock(&blocks->lock);
	}
	if (rc == 0) {
		mls_blocks_unpin_keys(blocks);
	}
	mls_mutex_unlock(&volume->admin);
	return rc;
}

static size_t
list_retiring(struct sweep *sweep)
{
	const struct mls_keys *keys = &sweep->volume->blocks.keys;
	size_t count = 0;

	for (size_t i = 0; i < sweep->walk->count; i++) {
		const struct mls_record *record = &sweep->walk->records[i];
		const struct mls_data_key *key =
			mls_record_is_put(record) ? mls_keys_get(keys, mls_record_key_id(record))
						  : NULL;

		if (key && key->retiring) {
			sweep->candidates[count++].lba = mls_record_lba(record);
		}
	}
	return count;
}

static int
sweep_stretch(struct sweep *sweep)
{
	struct mls_volume *volume = sweep->volume;
	int rc = mls_walk_next(sweep->walk, &volume->blocks);
	size_t count = rc == 0 ? list_retiring(sweep) : 0;

	for (size_t at = 0; at < count && rc == 0;) {
		uint32_t moved = 0;
		int taken;

		if (!mls_blocks_working(&volume->blocks)) {
			return -ECANCELED;
		}
		if (!sweep->opening && volume->meta.rekeying && volume->meta.rekey_rate_mib != 0 &&
		    mls_pace_wait(&sweep->pace, &volume->keys_wanted)) {
			continue;
		}
		taken = mls_mover_run(sweep->mover, sweep->candidates + at, count - at, &moved);
		if (taken < 0) {
			return taken;
		}
		at += taken;
		mls_pace_add(&sweep->pace, volume->meta.rekey_rate_mib, moved);
		rc = sweep->opening ? 0 : replace_key_if_due(volume);
	}
	return rc;
}

/* One pass over the volume. A key goes only when its dead blocks have been found too. */
static int
sweep_once(struct mls_volume *volume, bool opening)
{
	struct mls_blocks *blocks = &volume->blocks;
	struct sweep sweep = {
		.volume = volume,
		.mover = mls_mover_create(blocks, MLS_MOVE_REKEY),
		.walk = mls_walk_create(0),
		.candidates = calloc(MLS_WALK_RECORDS, sizeof(*sweep.candidates)),
		.opening = opening,
	};
	int rc = sweep.mover && sweep.walk && sweep.candidates ? 0 : -ENOMEM;

	/* The blocks of a lost leaf count against their key until a rebuild. */
	if (rc == 0) {
		sweep.walk->repair = true;
	}
	while (rc == 0 && sweep.walk->position < blocks->size) {
		rc = mls_blocks_working(blocks) ? sweep_stretch(&sweep) : -ECANCELED;
	}
	mls_mover_destroy(sweep.mover);
	free(sweep.walk);
	free(sweep.candidates);
	return rc != 0 ? rc : mls_maintenance_reclaim(blocks);
}

int
mls_rekey_shed_keys(struct mls_volume *volume)
{
	struct mls_keys *keys = &volume->blocks.keys;
	int rc;

	if (keys->count <= keys->limit) {
		return 0;
	}
	mls_keys_retire_least_used(keys);
	/* Opens that are too short for the background would otherwise use up the ids. */
	if (keys->count <= keys->limit + keys->limit / 2) {
		return 0;
	}
	rc = sweep_once(volume, true);
	return rc != 0 ? rc : mls_commit_now(&volume->blocks);
}

int
mls_rekey_admit(const struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_keys *keys = &volume->blocks.keys;

	if (keys->count < keys->limit + keys->limit / 4) {
		return 0;
	}
	return mls_error_set(error, -EBUSY,
			     "the volume has too many data keys (%" PRIu32
			     "); let re-encryption finish, then rekey again",
			     keys->count);
}

static int
rewrite_small_logs(struct mls_volume *volume)
{
	struct mls_log *log;
	int rc;

	mls_mutex_lock(&volume->admin);
	rc = mls_blocks_rewrite_keys(&volume->blocks);
	while (rc == 0 && (log = mls_store_next(&volume->store, MLS_BUCKET_LINEAGE, 0)) &&
	       log->id < volume->meta.rekey_log_id) {
		rc = mls_lineage_rewrite(&volume->blocks, log);
	}
	mls_mutex_unlock(&volume->admin);
	return rc;
}

/* Stale blocks of the journal are under the new volume key, and lead to old logs and data keys. */
static int
purge_journal(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	int rc = mls_commit_snapshot(blocks);

	if (rc == 0) {
		mls_mutex_lock(&blocks->commit.lock);
		rc = mls_blocks_writable(blocks) ? mls_journal_wipe_stale(volume->journal) : -EROFS;
		mls_mutex_unlock(&blocks->commit.lock);
		rc = rc != 0 ? mls_blocks_fail(blocks, rc, "wiping the journal") : 0;
	}
	return rc;
}

static bool
has_older_keys(const struct mls_volume *volume)
{
	const struct mls_keys *keys = &volume->blocks.keys;

	for (uint32_t id = 0; id < keys->id_end; id++) {
		if (keys->table[id].serial != 0 &&
		    keys->table[id].generation < volume->meta.key_generation) {
			return true;
		}
	}
	return false;
}

static int
finish_rekey(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	uint32_t generation = volume->meta.key_generation;
	int rc;

	if (has_older_keys(volume)) {
		return -EAGAIN;
	}
	blocks->maintenance.goal.checkpoint = true;
	blocks->maintenance.goal.rewrite_below = volume->meta.rekey_log_id;
	rc = mls_maintenance_await(blocks);
	blocks->maintenance.goal.rewrite_below = 0;
	if (rc == 0) {
		rc = rewrite_small_logs(volume);
	}
	if (rc == 0) {
		rc = purge_journal(volume);
	}
	if (rc == 0 && generation == volume->meta.key_generation) {
		volume->meta.rekeying = false;
		mls_volume_save_meta(volume);
		mls_commit_hurry(blocks);
	}
	return rc;
}

/* Returns 1 after some work, 0 if there is none, or an errno. */
static int
work(struct mls_volume *volume)
{
	struct mls_keys *keys = &volume->blocks.keys;
	uint64_t retiring = mls_keys_retiring_blocks(keys);
	int rc;

	if (key_is_due(keys)) {
		rc = replace_key_if_due(volume);
	} else if (retiring > 0) {
		rc = sweep_once(volume, false);
		if (rc == 0 && mls_keys_retiring_blocks(keys) == retiring) {
			rc = -EAGAIN;
		}
	} else if (volume->meta.rekeying) {
		rc = finish_rekey(volume);
	} else if (keys->count >= keys->limit &&
		   keys->table[keys->current].leased > keys->key_blocks) {
		mls_keys_retire_least_used(keys);
		rc = mls_keys_retiring_blocks(keys) > 0 ? 0 : -EAGAIN;
	} else {
		return 0;
	}
	return rc != 0 ? rc : 1;
}

void
mls_rekey_main(void *arg)
{
	struct mls_volume *volume = arg;
	struct mls_blocks *blocks = &volume->blocks;
	uint64_t delay_ns = 0;

	while (mls_blocks_working(blocks)) {
		int rc = work(volume);

		delay_ns = rc < 0 ? mls_clamp(2 * delay_ns, FIRST_DELAY_NS, LONGEST_DELAY_NS) : 0;
		if (rc > 0 || !mls_blocks_working(blocks)) {
			continue;
		}
		if (rc < 0 && rc != -EAGAIN) {
			mls_blocks_warn(blocks,
					"re-encryption is held up, and will be tried again: %s",
					strerror(-rc));
		}
		mls_event_wait_until(&volume->keys_wanted,
				     rc == 0 ? MLS_FOREVER : mls_fiber_now() + delay_ns);
	}
}
