/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/freshness/anchoring.h"

#include "volume/freshness/anchor_record.h"
#include "volume/freshness/receipt.h"

#define TRIES 4u
#define RETRY_DELAY_NS MLS_SECOND

static uint64_t
last_sync_id(const struct mls_anchoring *anchoring)
{
	return mls_journal_last(anchoring->state->journal).sync_id;
}

static uint64_t
next_update_ns(const struct mls_anchoring *anchoring)
{
	return anchoring->updated_ns + anchoring->state->params->anchor_interval_ms * MLS_MS;
}

void
mls_anchoring_update_soon(struct mls_anchoring *anchoring)
{
	if (anchoring->state->params->anchor) {
		anchoring->owed_sync_id = last_sync_id(anchoring);
		mls_event_signal(&anchoring->wanted);
	}
}

void
mls_anchoring_flushed(struct mls_anchoring *anchoring, struct mls_task_list *flushes)
{
	if (!anchoring->state->params->anchor || anchoring->sync_id == last_sync_id(anchoring)) {
		mls_blocks_end_flushes(flushes, 0);
	} else if (mls_blocks_writable(anchoring->state->blocks) &&
		   mls_thread_now(anchoring->state->params->writer.thread) <
			   next_update_ns(anchoring)) {
		mls_anchoring_update_soon(anchoring);
		mls_blocks_end_flushes(flushes, 0);
	} else {
		mls_task_list_join(&anchoring->flushes, flushes);
		mls_event_signal(&anchoring->wanted);
	}
}

/* A swap of ours that gave no answer may have landed since. Any other change is a takeover. */
static int
read_again(struct mls_anchoring *anchoring, struct mls_error *error)
{
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	struct mls_anchor_record record;
	int rc = mls_anchor_fetch(anchoring->state->params->anchor, bytes, error);

	if (rc == -EHOSTUNREACH) {
		return rc;
	}
	if (rc != 0 || !mls_anchor_record_decode(bytes, &record) ||
	    memcmp(record.owner, anchoring->owner, MLS_EPOCH_SIZE) != 0) {
		mls_blocks_fence(anchoring->state->blocks,
				 rc != 0 ? "its anchor was emptied"
					 : "another instance has taken its anchor over");
		return -EROFS;
	}
	memcpy(anchoring->record, bytes, sizeof(bytes));
	return -ESTALE;
}

static int
update(struct mls_anchoring *anchoring, struct mls_error *error)
{
	struct mls_anchor_record record = {.mark = mls_last_mark(anchoring->state)};
	uint64_t began_ns = mls_fiber_now();
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	int rc = -ESTALE;

	if (anchoring->sync_id == record.mark.commit.sync_id) {
		return 0;
	}
	if (mls_blocks_state(anchoring->state->blocks) == MLS_STATE_FENCED) {
		return -EROFS;
	}
	memcpy(record.owner, anchoring->owner, MLS_EPOCH_SIZE);
	mls_anchor_record_encode(&record, bytes);
	for (unsigned i = 0; i < TRIES && rc == -ESTALE; i++) {
		rc = mls_anchor_replace(anchoring->state->blocks, anchoring->state->params->anchor,
					anchoring->record, bytes, error);
		rc = rc == -ESTALE ? read_again(anchoring, error) : rc;
	}
	if (rc != 0) {
		anchoring->errors++;
		mls_blocks_warn(anchoring->state->blocks, "flushes fail, since %s", error->message);
		return rc == -EROFS ? rc : -EIO;
	}
	memcpy(anchoring->record, bytes, sizeof(bytes));
	anchoring->sync_id = record.mark.commit.sync_id;
	anchoring->updated_ns = began_ns;
	anchoring->updates++;
	return 0;
}

int
mls_anchoring_update(struct mls_anchoring *anchoring, struct mls_error *error)
{
	struct mls_error why = {"the anchor keeps changing"};
	int rc;

	if (!anchoring->state->params->anchor) {
		return 0;
	}
	mls_mutex_lock(&anchoring->updating);
	rc = update(anchoring, &why);
	mls_mutex_unlock(&anchoring->updating);
	if (rc == -EROFS) {
		return mls_error_set(error, rc, "%s",
				     mls_blocks_last_error(anchoring->state->blocks));
	}
	return rc != 0 ? mls_error_set(error, rc, "%s", why.message) : 0;
}

static void
anchoring_main(void *arg)
{
	struct mls_anchoring *anchoring = arg;
	uint64_t retry_ns = 0;

	while (!anchoring->stopping) {
		bool owing = anchoring->owed_sync_id > anchoring->sync_id &&
			     mls_blocks_state(anchoring->state->blocks) != MLS_STATE_FENCED;
		uint64_t due_ns =
			owing ? mls_max(next_update_ns(anchoring), retry_ns) : MLS_FOREVER;
		struct mls_task_list flushes = {0};
		int rc;

		if (!anchoring->flushes.head && mls_fiber_now() < due_ns) {
			mls_event_wait_until(&anchoring->wanted, due_ns);
			continue;
		}
		mls_task_list_join(&flushes, &anchoring->flushes);
		rc = mls_anchoring_update(anchoring, NULL);
		mls_blocks_end_flushes(&flushes, rc);
		if (rc == 0) {
			/* Flushes that came meanwhile are inside the new interval. */
			struct mls_task_list later = {0};

			mls_task_list_join(&later, &anchoring->flushes);
			if (later.head) {
				mls_anchoring_flushed(anchoring, &later);
			}
		}
		retry_ns = rc != 0 ? mls_fiber_now() + RETRY_DELAY_NS : 0;
	}
}

int
mls_anchoring_start(struct mls_anchoring *anchoring)
{
	/* If this fails, the first flush tries again. */
	mls_anchoring_update(anchoring, NULL);
	return mls_fiber_group_spawn(&anchoring->fibers, mls_fiber_thread(), anchoring_main,
				     anchoring);
}

void
mls_anchoring_stop(struct mls_anchoring *anchoring)
{
	anchoring->stopping = true;
	mls_event_signal(&anchoring->wanted);
	mls_fiber_group_join(&anchoring->fibers);
}
