/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/mover.h"

#include "l2_index/lookup.h"
#include "l3_block/data/mend.h"
#include "l3_block/order/intake.h"

#define RETRIES 3u

/* In secret memory. */
struct mls_mover {
	struct mls_cipher cipher;
	uint8_t plain[MLS_BLOCK_SIZE];
	struct mls_order *order;
	enum mls_move move;
	struct mls_fiber *fiber;
	struct mls_grace_reader *reading;
	struct mls_grace_reader *writing;

	struct mls_fetch fetch;
	mls_lba addresses[MLS_FETCH_RECORDS];
	struct mls_record records[MLS_FETCH_RECORDS];
	struct mls_device_request reads[MLS_FETCH_RECORDS];
	struct mls_batch batch;
};

static void
batch_done(struct mls_task *task)
{
	mls_fiber_resume(MLS_CONTAINER(task, struct mls_mover, batch.item.task)->fiber);
}

static void
fetch_done(struct mls_fetch *fetch)
{
	mls_fiber_resume(MLS_CONTAINER(fetch, struct mls_mover, fetch)->fiber);
}

struct mls_mover *
mls_mover_create(struct mls_order *order, enum mls_move move)
{
	struct mls_common *common = order->common;
	struct mls_mover *mover = mls_secret_alloc(sizeof(*mover));

	if (!mover) {
		return NULL;
	}
	mover->order = order;
	mover->move = move;
	mover->fiber = mls_fiber_self();
	mls_cipher_init(&mover->cipher, order->keys, common->uuid);
	mover->reading = mls_grace_join(&common->reads);
	mover->writing = mls_grace_join(&common->writes);
	mover->fetch = (struct mls_fetch){
		.common = common,
		.segments = &order->space->segments,
		.records = mover->records,
		.reads = mover->reads,
		.buffer = mls_disk_alloc(common->disk, MLS_FETCH_RECORDS + MLS_BATCH_BLOCKS),
		.capacity = MLS_FETCH_RECORDS,
		.done = fetch_done,
	};
	if (!mover->reading || !mover->writing || !mover->fetch.buffer) {
		mls_mover_destroy(mover);
		return NULL;
	}
	mover->batch.item = (struct mls_item){
		.home = common->writer, .done = batch_done, .type = MLS_ITEM_BATCH};
	mover->batch.cause = MLS_CAUSE_REKEY;
	mover->batch.buffer = mover->fetch.buffer + mls_bytes(MLS_FETCH_RECORDS);
	return mover;
}

void
mls_mover_destroy(struct mls_mover *mover)
{
	if (mover) {
		mls_grace_part(mover->reading);
		mls_grace_part(mover->writing);
		mls_disk_free(mover->order->common->disk, mover->fetch.buffer);
		mls_secret_free(mover, sizeof(*mover));
	}
}

static bool
only_checks(const struct mls_mover *mover)
{
	return mover->move == MLS_MOVE_CHECK || mover->move == MLS_MOVE_GIVE_UP;
}

/* A record that could not be read is wanted too, so that it counts as a failure. */
static bool
is_wanted(const struct mls_mover *mover, const struct mls_record *record)
{
	return only_checks(mover) || mls_record_unread(record->bytes) ||
	       (mls_record_is_put(record) &&
		mls_keys_is_retiring(mover->order->keys, mls_record_key_id(record)));
}

static int
gather(struct mls_mover *mover, const mls_lba *candidates, size_t count)
{
	struct mls_fetch *fetch = &mover->fetch;
	int taken = 0;

	mls_fetch_reset(fetch);
	for (; (size_t)taken < count && fetch->count < MLS_BATCH_BLOCKS; taken++) {
		struct mls_record *record = &mover->records[fetch->count];
		int rc = mls_index_get(&fetch->common->index, candidates[taken].block, record);

		if (rc != 0) {
			return rc;
		}
		mover->addresses[fetch->count] = candidates[taken];
		if (is_wanted(mover, record) && !mls_fetch_add(fetch)) {
			break;
		}
	}
	mls_count(&fetch->common->disk->read_blocks, fetch->buffer_used);
	if (fetch->read_count > 0) {
		mls_fetch_start(fetch, fetch->common->disk->queue);
		mls_fiber_suspend();
	}
	return taken;
}

/* Decrypts into `plain`. Returns as mls_fetch_recheck. */
static int
open_block(struct mls_mover *mover, uint32_t i)
{
	const struct mls_retry retry = {RETRIES, &mover->cipher, mover->plain};
	mls_lba lba = mover->addresses[i];
	int rc = mls_fetch_open(&mover->fetch, i, lba, &mover->cipher, mover->plain);

	return rc != 0 ? mls_fetch_recheck(&mover->fetch, i, lba, rc, retry) : 0;
}

/* Adds to the batch what becomes of a block, on the condition that its record stays the same. */
static void
add_outcome(struct mls_mover *mover, uint32_t i, bool sound)
{
	const struct mls_record *record = &mover->records[i];
	struct mls_batch *batch = &mover->batch;
	struct mls_record *next = &batch->records[batch->count];
	uint8_t *out = batch->buffer + mls_bytes(batch->count);

	if (sound && mover->move == MLS_MOVE_REKEY) {
		mls_cipher_encrypt(&mover->cipher, mover->addresses[i], out, mover->plain, next);
	} else if (!sound && mover->move == MLS_MOVE_GIVE_UP && mls_record_is_put(record)) {
		mls_record_make(next->bytes, MLS_RECORD_SIZE, mover->addresses[i].block, MLS_LOST,
				0);
	} else {
		return;
	}
	batch->expected[batch->count++] = *record;
}

static int
fill_batch(struct mls_mover *mover, struct mls_moved *moved)
{
	for (uint32_t i = 0; i < mover->fetch.count; i++) {
		int rc = open_block(mover, i);

		if (rc == -EIO) {
			return rc;
		}
		if (rc != 0) {
			moved->failures[moved->progress.failed++] = mover->addresses[i];
		}
		add_outcome(mover, i, rc == 0);
	}
	return 0;
}

static int
write_batch(struct mls_mover *mover)
{
	struct mls_batch *batch = &mover->batch;

	batch->data_count = only_checks(mover) ? 0 : batch->count;
	if (batch->count == 0) {
		return 0;
	}
	batch->conditional = UINT64_MAX >> (64 - batch->count);
	mls_order_submit(mover->order, &batch->item);
	mls_fiber_suspend();
	return batch->item.status;
}

static int
wait_for_allowance(struct mls_commit *commit)
{
	while (!mls_atomic_may_move(&commit->atomic, 0)) {
		if (!mls_is_working(commit->common)) {
			return -ECANCELED;
		}
		mls_commit_hurry(commit);
		mls_await_progress(commit->common);
	}
	return 0;
}

int
mls_mover_run(struct mls_mover *mover, const mls_lba *candidates, size_t count,
	      struct mls_moved *moved)
{
	unsigned writing;
	unsigned reading;
	int taken;
	int rc = only_checks(mover) ? 0 : wait_for_allowance(mover->order->commit);

	moved->progress = (struct mls_progress){0};
	if (rc != 0) {
		return rc;
	}
	mover->batch.count = 0;
	mover->batch.outdated = 0;
	writing = mls_grace_enter(mover->writing);
	reading = mls_grace_enter(mover->reading);
	rc = taken = gather(mover, candidates, count);
	if (rc >= 0) {
		bool leased = mover->move != MLS_MOVE_REKEY ||
			      mls_cipher_lease(&mover->cipher, MLS_BATCH_BLOCKS);

		rc = leased ? fill_batch(mover, moved) : -EIO;
	}
	/* The write may wait for space, which is freed only when reads let go. */
	mls_grace_leave(mover->reading, reading);
	if (rc == 0) {
		rc = write_batch(mover);
	}
	mls_grace_leave(mover->writing, writing);
	mls_cipher_forget(&mover->cipher);
	if (only_checks(mover)) {
		moved->progress.done = mover->fetch.count;
	} else {
		mls_count_failed_checks(mover->order->common, moved->progress.failed);
		moved->progress.done =
			rc != 0 ? 0
				: mover->batch.count - __builtin_popcountll(mover->batch.outdated);
	}
	mls_fiber_pause();
	return rc != 0 ? rc : taken;
}
