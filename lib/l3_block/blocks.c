/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of L3, and how it says that something went wrong. */

#include <stdarg.h>
#include <stdio.h>

#include "l2_index/lookup.h"
#include "l3_block/services.h"

static void
index_broken(void *arg, int status)
{
	mls_blocks_fail(arg, status, "a change to the index");
}

static void
space_damaged(struct mls_space *space)
{
	mls_maintenance_damaged(MLS_CONTAINER(space, struct mls_blocks, space));
}

int
mls_blocks_init(struct mls_blocks *blocks, const struct mls_blocks_params *params)
{
	struct mls_index_params index = params->index;
	int rc;

	blocks->params = *params;
	blocks->size = index.shape.keys[MLS_FAMILY_MAIN];
	blocks->state = params->read_only ? MLS_STATE_READ_ONLY : MLS_STATE_ONLINE;
	blocks->disk = index.disk;
	blocks->store = index.store;
	blocks->space.index = &blocks->index;
	blocks->space.damaged = space_damaged;
	blocks->order.last_change_ns = mls_thread_now(params->writer);
	index.lock = &blocks->lock;
	index.client = (struct mls_index_client){
		.prepare = mls_maintenance_prepare,
		.report = mls_maintenance_report,
		.freeze = mls_maintenance_freeze,
		.damaged = mls_maintenance_damaged,
		.broken = index_broken,
		.make_room = mls_maintenance_make_room,
		.arg = blocks,
	};
	rc = mls_index_init(&blocks->index, &index);
	return rc != 0 ? rc : mls_keys_init(&blocks->keys, params->key_limit, params->key_blocks);
}

void
mls_blocks_destroy(struct mls_blocks *blocks)
{
	mls_encoder_free(&blocks->commit.bytes);
	mls_space_destroy(&blocks->space);
	mls_keys_destroy(&blocks->keys);
	mls_index_destroy(&blocks->index);
	mls_grace_destroy(&blocks->reads);
	mls_grace_destroy(&blocks->writes);
}

int
mls_blocks_start(struct mls_blocks *blocks)
{
	static void (*const mains[])(void *) = {mls_placer_main, mls_applier_main,
						mls_committer_main, mls_maintenance_main};
	int rc = 0;

	if (blocks->params.read_only) {
		return 0;
	}
	for (size_t i = 0; i < MLS_COUNT_OF(mains) && rc == 0; i++) {
		rc = mls_fiber_group_spawn(&blocks->fibers, blocks->params.writer, mains[i],
					   blocks);
	}
	return rc != 0 ? rc
		       : mls_fiber_group_spawn(&blocks->background, blocks->params.writer,
					       mls_cleaner_main, blocks);
}

void
mls_blocks_progress(struct mls_blocks *blocks)
{
	mls_event_signal(&blocks->progress);
	mls_event_signal(&blocks->cleaner_wanted);
	if (blocks->order.unplaced) {
		mls_event_signal(&blocks->order.to_place);
	}
}

static void
wake_all(struct mls_blocks *blocks)
{
	mls_blocks_progress(blocks);
	mls_event_signal(&blocks->order.to_place);
	mls_event_signal(&blocks->order.to_apply);
	mls_event_signal(&blocks->commit.wanted);
	mls_event_signal(&blocks->maintenance.wanted);
	blocks->params.alert(blocks->params.arg);
}

void
mls_blocks_wind_down(struct mls_blocks *blocks)
{
	blocks->winding_down = true;
	wake_all(blocks);
}

void
mls_blocks_stop(struct mls_blocks *blocks)
{
	mls_blocks_wind_down(blocks);
	mls_fiber_group_join(&blocks->background);
	blocks->stopping = true;
	wake_all(blocks);
	while (blocks->jobs.idle_count > 0) {
		mls_fiber_resume(blocks->jobs.idle[--blocks->jobs.idle_count]);
	}
	mls_fiber_group_join(&blocks->fibers);
}

static void
log_line(struct mls_blocks *blocks, enum mls_log_level level)
{
	struct mls_executor *executor = mls_thread_executor(blocks->params.writer);

	executor->log(executor, level, blocks->last_error.message);
}

static void
stop_writing(struct mls_blocks *blocks, enum mls_state state)
{
	atomic_store(&blocks->state, state);
	log_line(blocks, MLS_LOG_ERROR);
	wake_all(blocks);
}

static const char *
cause_of(int status)
{
	switch (status) {
	case -EIO:
		return "the base failed a read, a write or a flush";
	case -EILSEQ:
		return "the base lost writes that it had acknowledged (verify_commits)";
	case -EBADMSG:
		return "the base keeps damaging what is written to it";
	case -EUCLEAN:
		return "the index contradicts itself";
	case -ENOSPC:
		return "the reserved area is full";
	default:
		return strerror(-status);
	}
}

int
mls_blocks_fail(struct mls_blocks *blocks, int status, const char *what)
{
	if (mls_blocks_writable(blocks)) {
		mls_error_set(
			&blocks->last_error, status,
			"the volume is read-only since %s went wrong: %s; mend that, and open "
			"the volume again to go on from its last commit",
			what, cause_of(status));
		stop_writing(blocks, MLS_STATE_FAILED);
	}
	return status;
}

void
mls_blocks_fence(struct mls_blocks *blocks, const char *why)
{
	if (mls_blocks_writable(blocks)) {
		mls_error_set(&blocks->last_error, 0, "the volume is fenced, and read-only: %s",
			      why);
		stop_writing(blocks, MLS_STATE_FENCED);
	}
}

void
mls_blocks_warn(struct mls_blocks *blocks, const char *format, ...)
{
	uint64_t now = mls_thread_now(blocks->params.writer);
	va_list args;

	/* The reason for a failure matters more than whatever follows from it. */
	if (blocks->state == MLS_STATE_FAILED || blocks->state == MLS_STATE_FENCED) {
		return;
	}
	va_start(args, format);
	vsnprintf(blocks->last_error.message, sizeof(blocks->last_error.message), format, args);
	va_end(args);
	if (now >= blocks->next_warning_ns) {
		blocks->next_warning_ns = now + MLS_SECOND;
		log_line(blocks, MLS_LOG_WARNING);
	}
}

int
mls_blocks_note_damage(struct mls_blocks *blocks, mls_lba lba, const struct mls_record *record)
{
	struct mls_record current;
	int rc = mls_index_get(&blocks->index, lba.block, &current);

	if (rc != 0 || !mls_record_same(&current, record)) {
		return rc;
	}
	mls_blocks_warn(blocks, "the %s at byte %" PRIu64 " failed its integrity check",
			mls_record_is_put(record) ? "data" : "index for the data",
			(uint64_t)mls_bytes(lba.block));
	/* Parts of a listed range may have been written since, and must not be listed again. */
	if (!mls_damage_has(&blocks->damage, lba.block)) {
		mls_damage_add(&blocks->damage, mls_record_key(record->bytes),
			       mls_min(mls_record_end(record->bytes), blocks->size));
	}
	return 0;
}

int
mls_blocks_rewrite_keys(struct mls_blocks *blocks)
{
	struct mls_log *fresh;
	int rc = mls_index_await_log(&blocks->index, MLS_BUCKET_KEYS, 2,
				     mls_keys_log_bytes(blocks->keys.limit), 0, &fresh);

	if (rc == 0) {
		mls_mutex_lock(&blocks->lock);
		rc = mls_keys_rewrite(&blocks->keys, blocks->disk, fresh);
		mls_mutex_unlock(&blocks->lock);
		mls_log_put(fresh);
	}
	return rc;
}

int
mls_blocks_prepare_key(struct mls_blocks *blocks)
{
	if (blocks->keys.count >= MLS_KEY_IDS(blocks->keys.limit)) {
		return -ENOSPC;
	}
	return mls_keys_log_is_full(&blocks->keys) ? mls_blocks_rewrite_keys(blocks) : 0;
}

int
mls_blocks_new_key(struct mls_blocks *blocks, uint32_t generation)
{
	int rc = mls_keys_add(&blocks->keys, blocks->disk, generation);

	return rc != 0 ? mls_blocks_fail(blocks, rc, "making a data key") : 0;
}

void
mls_blocks_unpin_keys(struct mls_blocks *blocks)
{
	struct mls_keys *keys = &blocks->keys;
	uint64_t serial = keys->table[atomic_load(&keys->current)].serial;

	mls_grace_wait(&blocks->writes);
	for (uint32_t id = 0; id < keys->id_end; id++) {
		if (keys->table[id].pinned && keys->table[id].serial < serial) {
			keys->table[id].pinned = false;
		}
	}
	if (!mls_maintenance_rebuilding(blocks)) {
		mls_keys_drop_idle(keys);
	}
}
