/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeping the anchor up with an open volume. A flush whose commit is durable waits here until the
 * anchor names that commit or a later one. One update serves all that wait, while I/O and commits
 * go on.
 */

#include "volume/freshness/anchor_record.h"
#include "volume/volume.h"

#define TRIES 4u
#define RETRY_DELAY_NS MLS_SECOND

static uint64_t
last_sync_id(const struct mls_volume *volume)
{
	return mls_journal_last(volume->journal).sync_id;
}

static uint64_t
next_update_ns(const struct mls_volume *volume)
{
	return volume->anchoring.updated_ns + volume->params.anchor_interval_ms * MLS_MS;
}

void
mls_anchoring_owe(struct mls_volume *volume)
{
	if (volume->params.anchor) {
		volume->anchoring.owed_sync_id = last_sync_id(volume);
		mls_event_signal(&volume->anchoring.wanted);
	}
}

void
mls_anchoring_flushed(void *arg, struct mls_task_list *flushes)
{
	struct mls_volume *volume = arg;
	struct mls_anchoring *anchoring = &volume->anchoring;

	if (!volume->params.anchor || anchoring->sync_id == last_sync_id(volume)) {
		mls_items_end(flushes, 0);
	} else if (mls_blocks_writable(&volume->blocks) &&
		   mls_thread_now(volume->params.writer.thread) < next_update_ns(volume)) {
		mls_anchoring_owe(volume);
		mls_items_end(flushes, 0);
	} else {
		mls_task_list_join(&anchoring->flushes, flushes);
		mls_event_signal(&anchoring->wanted);
	}
}

/* A swap of ours that gave no answer may have landed since. Any other change is a takeover. */
static int
read_again(struct mls_volume *volume, struct mls_error *error)
{
	struct mls_anchoring *anchoring = &volume->anchoring;
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	struct mls_anchor_record record;
	int rc = mls_anchor_fetch(volume->params.anchor, bytes, error);

	if (rc == -EHOSTUNREACH) {
		return rc;
	}
	if (rc != 0 || !mls_anchor_record_decode(bytes, &record) ||
	    memcmp(record.owner, anchoring->owner, MLS_EPOCH_SIZE) != 0) {
		mls_blocks_fence(&volume->blocks,
				 rc != 0 ? "its anchor was emptied"
					 : "another instance has taken its anchor over");
		return -EROFS;
	}
	memcpy(anchoring->record, bytes, sizeof(bytes));
	return -ESTALE;
}

static int
update(struct mls_volume *volume, struct mls_error *error)
{
	struct mls_anchoring *anchoring = &volume->anchoring;
	struct mls_anchor_record record = {.mark = mls_volume_mark(volume)};
	uint64_t began_ns = mls_fiber_now();
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	int rc = -ESTALE;

	if (anchoring->sync_id == record.mark.commit.sync_id) {
		return 0;
	}
	if (volume->blocks.state == MLS_STATE_FENCED) {
		return -EROFS;
	}
	memcpy(record.owner, anchoring->owner, MLS_EPOCH_SIZE);
	mls_anchor_record_encode(&record, bytes);
	for (unsigned i = 0; i < TRIES && rc == -ESTALE; i++) {
		rc = mls_anchor_replace(volume->params.anchor, anchoring->record, bytes, error);
		rc = rc == -ESTALE ? read_again(volume, error) : rc;
	}
	if (rc != 0) {
		anchoring->errors++;
		mls_blocks_warn(&volume->blocks, "flushes fail, since %s", error->message);
		return rc == -EROFS ? rc : -EIO;
	}
	memcpy(anchoring->record, bytes, sizeof(bytes));
	anchoring->sync_id = record.mark.commit.sync_id;
	anchoring->updated_ns = began_ns;
	anchoring->updates++;
	return 0;
}

int
mls_anchoring_update(struct mls_volume *volume, struct mls_error *error)
{
	struct mls_error why = {"the anchor keeps changing"};
	int rc;

	if (!volume->params.anchor) {
		return 0;
	}
	mls_mutex_lock(&volume->anchoring.updating);
	rc = update(volume, &why);
	mls_mutex_unlock(&volume->anchoring.updating);
	if (rc == -EROFS) {
		why = volume->blocks.last_error;
	}
	return rc != 0 ? mls_error_set(error, rc, "%s", why.message) : 0;
}

void
mls_anchoring_main(void *arg)
{
	struct mls_volume *volume = arg;
	struct mls_anchoring *anchoring = &volume->anchoring;
	uint64_t retry_ns = 0;

	while (!anchoring->stopping) {
		bool owing = anchoring->owed_sync_id > anchoring->sync_id &&
			     volume->blocks.state != MLS_STATE_FENCED;
		uint64_t due_ns = owing ? mls_max(next_update_ns(volume), retry_ns) : MLS_FOREVER;
		struct mls_task_list flushes = {0};
		int rc;

		if (!anchoring->flushes.head && mls_fiber_now() < due_ns) {
			mls_event_wait_until(&anchoring->wanted, due_ns);
			continue;
		}
		mls_task_list_join(&flushes, &anchoring->flushes);
		rc = mls_anchoring_update(volume, NULL);
		mls_items_end(&flushes, rc);
		if (rc == 0) {
			/* Flushes that came meanwhile are inside the new interval. */
			struct mls_task_list later = {0};

			mls_task_list_join(&later, &anchoring->flushes);
			if (later.head) {
				mls_anchoring_flushed(volume, &later);
			}
		}
		retry_ns = rc != 0 ? mls_fiber_now() + RETRY_DELAY_NS : 0;
	}
}
