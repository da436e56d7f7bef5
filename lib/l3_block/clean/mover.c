/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/mover.h"

#include "l2_index/lookup.h"
#include "l3_block/data/fetch.h"
#include "l3_block/order/place.h"

/* The cleaner reads over gaps up to this long, since a request costs more than a few blocks. */
#define LONGEST_GAP 32u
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
		.buffer = mls_disk_alloc(common->disk, MLS_FETCH_MAX_BUFFER + MLS_BATCH_BLOCKS),
		.capacity = MLS_FETCH_MAX_BUFFER,
		.longest_gap = move == MLS_MOVE_CLEAN ? LONGEST_GAP : 0,
		.done = fetch_done,
	};
	if (!mover->reading || !mover->writing || !mover->fetch.buffer) {
		mls_mover_destroy(mover);
		return NULL;
	}
	mover->batch.item = (struct mls_item){
		.home = common->writer, .done = batch_done, .type = MLS_ITEM_BATCH};
	mover->batch.cause = move == MLS_MOVE_CLEAN ? MLS_CAUSE_CLEANER : MLS_CAUSE_REKEY;
	mover->batch.buffer = mover->fetch.buffer + mls_bytes(MLS_FETCH_MAX_BUFFER);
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
is_wanted(const struct mls_mover *mover, const struct mls_candidate *candidate,
	  const struct mls_record *record)
{
	if (!mls_record_is_put(record) ||
	    mls_segment_of(mover->fetch.segments, mls_record_hba(record)).number ==
		    MLS_NO_SEGMENT) {
		return false;
	}
	if (mover->move == MLS_MOVE_CLEAN) {
		return mls_record_hba(record).block == candidate->from.block;
	}
	return mover->move == MLS_MOVE_CHECK ||
	       mls_keys_is_retiring(mover->order->keys, mls_record_key_id(record));
}

static int
gather(struct mls_mover *mover, const struct mls_candidate *candidates, size_t count)
{
	struct mls_fetch *fetch = &mover->fetch;
	int taken = 0;

	mls_fetch_reset(fetch);
	for (; (size_t)taken < count && fetch->count < MLS_BATCH_BLOCKS; taken++) {
		struct mls_record *record = &mover->records[fetch->count];
		int rc = mls_index_get(&fetch->common->index, candidates[taken].lba.block, record);

		if (rc != 0) {
			return rc;
		}
		if (is_wanted(mover, &candidates[taken], record) && !mls_fetch_add(fetch)) {
			break;
		}
	}
	mls_count(&fetch->common->disk->read_blocks, fetch->buffer_used);
	if (fetch->count > 0) {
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
	mls_lba lba = mls_record_lba(&mover->records[i]);
	int rc = mls_fetch_open(&mover->fetch, i, lba, &mover->cipher, mover->plain);

	return rc != 0 ? mls_fetch_recheck(&mover->fetch, i, lba, rc, retry) : 0;
}

/* Returns a mask of the records whose blocks are damaged, in `*lost`. */
static int
fill_batch(struct mls_mover *mover, uint64_t *lost)
{
	struct mls_batch *batch = &mover->batch;

	for (uint32_t i = 0; i < mover->fetch.count; i++) {
		const struct mls_record *record = &mover->records[i];
		uint8_t *out = batch->buffer + mls_bytes(batch->count);
		int rc = open_block(mover, i);

		if (rc == -EBADMSG) {
			*lost |= mls_bit(i);
		} else if (rc == -ENODATA) {
			/* It may come back, so it keeps its record, and its key. */
			continue;
		} else if (rc != 0) {
			return rc;
		} else if (mover->move == MLS_MOVE_CLEAN) {
			memcpy(out, mls_fetch_ciphertext(&mover->fetch, i), MLS_BLOCK_SIZE);
			batch->records[batch->count] = *record;
			batch->records[batch->count].bytes[0] = MLS_PUT;
			batch->expected[batch->count++] = *record;
		} else if (mover->move == MLS_MOVE_REKEY) {
			mls_cipher_encrypt(&mover->cipher, mls_record_lba(record), out,
					   mover->plain, &batch->records[batch->count]);
			batch->expected[batch->count++] = *record;
		}
	}
	return 0;
}

static int
write_batch(struct mls_mover *mover, uint64_t lost)
{
	struct mls_batch *batch = &mover->batch;

	batch->data_count = batch->count;
	for (uint32_t i = 0; mover->move == MLS_MOVE_REKEY && i < mover->fetch.count; i++) {
		if (lost & mls_bit(i)) {
			mls_record_make(batch->records[batch->count].bytes, MLS_RECORD_SIZE,
					mls_record_lba(&mover->records[i]).block, MLS_LOST, 0);
			batch->expected[batch->count++] = mover->records[i];
		}
	}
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
	while (!mls_atomic_may_move(&commit->atomic)) {
		if (!mls_is_working(commit->common)) {
			return -ECANCELED;
		}
		mls_commit_hurry(commit);
		mls_await_progress(commit->common);
	}
	return 0;
}

int
mls_mover_run(struct mls_mover *mover, const struct mls_candidate *candidates, size_t count,
	      uint32_t *handled)
{
	unsigned writing;
	unsigned reading;
	uint64_t lost = 0;
	int taken;
	int rc = mover->move == MLS_MOVE_CHECK ? 0 : wait_for_allowance(mover->order->commit);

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

		rc = leased ? fill_batch(mover, &lost) : -EIO;
	}
	/* The write may wait for space, which is freed only when reads let go. */
	mls_grace_leave(mover->reading, reading);
	if (rc == 0) {
		rc = write_batch(mover, lost);
	}
	mls_grace_leave(mover->writing, writing);
	*handled = mover->move == MLS_MOVE_CHECK
			   ? mover->fetch.count
			   : mover->batch.count - __builtin_popcountll(mover->batch.outdated);
	mls_fiber_pause();
	return rc != 0 ? rc : taken;
}
