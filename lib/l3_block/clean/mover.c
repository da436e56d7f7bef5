/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/mover.h"

#include "l2_index/lookup.h"
#include "l3_block/keys/cipher.h"
#include "l3_block/commit/commit.h"

#define STAGE_BLOCKS 256u
/* The cleaner reads over gaps up to this long, since a request costs more than a few blocks. */
#define LONGEST_GAP 32u
#define TRIES 4u

/* In secret memory. */
struct mls_mover {
	struct mls_cipher cipher;
	uint8_t plain[MLS_BLOCK_SIZE];
	struct mls_blocks *blocks;
	enum mls_move move;
	struct mls_fiber *fiber;
	struct mls_grace_reader *reading;
	struct mls_grace_reader *writing;

	/* The records in hand, and where in `stage` each one's block is read to. */
	uint8_t *stage;
	struct mls_record records[MLS_BATCH_BLOCKS];
	uint32_t offsets[MLS_BATCH_BLOCKS];
	uint32_t count;
	struct mls_device_request reads[MLS_BATCH_BLOCKS];
	uint32_t read_count;
	uint32_t reads_pending;
	uint32_t staged;
	struct mls_batch batch;
};

static void
batch_done(struct mls_task *task)
{
	mls_fiber_resume(MLS_CONTAINER(task, struct mls_mover, batch.item.task)->fiber);
}

struct mls_mover *
mls_mover_create(struct mls_blocks *blocks, enum mls_move move)
{
	struct mls_mover *mover = mls_secret_alloc(sizeof(*mover));

	if (!mover) {
		return NULL;
	}
	mover->blocks = blocks;
	mover->move = move;
	mover->fiber = mls_fiber_self();
	mls_cipher_init(&mover->cipher, &blocks->keys, blocks->params.uuid);
	mover->reading = mls_grace_join(&blocks->reads);
	mover->writing = mls_grace_join(&blocks->writes);
	mover->stage = mls_disk_alloc(blocks->disk, STAGE_BLOCKS + MLS_BATCH_BLOCKS);
	if (!mover->reading || !mover->writing || !mover->stage) {
		mls_mover_destroy(mover);
		return NULL;
	}
	mover->batch.item = (struct mls_item){.blocks = blocks,
					      .home = blocks->params.writer,
					      .done = batch_done,
					      .type = MLS_ITEM_BATCH};
	mover->batch.cause = move == MLS_MOVE_CLEAN ? MLS_CAUSE_CLEANER : MLS_CAUSE_REKEY;
	mover->batch.buffer = mover->stage + mls_bytes(STAGE_BLOCKS);
	return mover;
}

void
mls_mover_destroy(struct mls_mover *mover)
{
	if (mover) {
		mls_grace_part(mover->reading);
		mls_grace_part(mover->writing);
		mls_disk_free(mover->blocks->disk, mover->stage);
		mls_secret_free(mover, sizeof(*mover));
	}
}

static bool
is_wanted(const struct mls_mover *mover, const struct mls_candidate *candidate,
	  const struct mls_record *record)
{
	const struct mls_blocks *blocks = mover->blocks;
	const struct mls_data_key *key;

	if (!mls_record_is_put(record) ||
	    mls_segment_of(&blocks->space.segments, mls_record_hba(record)).number ==
		    MLS_NO_SEGMENT) {
		return false;
	}
	if (mover->move == MLS_MOVE_CLEAN) {
		return mls_record_hba(record).block == candidate->from.block;
	}
	key = mls_keys_get(&blocks->keys, mls_record_key_id(record));
	return mover->move == MLS_MOVE_CHECK || (key && key->retiring);
}

/* A read that fails leaves a block that fails its check, and is then tried alone. */
static void
read_done(struct mls_device_request *request, int status)
{
	struct mls_mover *mover = request->arg;

	mls_count(&mover->blocks->disk->errors, status != 0);
	if (status != 0) {
		memset(request->buf, 0, mls_bytes(request->count));
	}
	if (--mover->reads_pending == 0) {
		mls_fiber_resume(mover->fiber);
	}
}

/* Finds the record's block a place on the stage. False if there is none. */
static bool
stage_record(struct mls_mover *mover, const struct mls_record *record)
{
	struct mls_device_request *last =
		mover->read_count ? &mover->reads[mover->read_count - 1] : NULL;
	uint64_t block = mls_record_hba(record).block;
	uint64_t gap = last ? block - (last->block + last->count) : UINT64_MAX;

	if (last && gap <= (mover->move == MLS_MOVE_CLEAN ? LONGEST_GAP : 0) &&
	    last->count + gap < MLS_DEVICE_MAX_BLOCKS && mover->staged + gap < STAGE_BLOCKS) {
		last->count += gap + 1;
		mover->staged += gap + 1;
	} else if (mover->staged < STAGE_BLOCKS) {
		mover->reads[mover->read_count++] = (struct mls_device_request){
			.op = MLS_DEVICE_READ,
			.block = block,
			.count = 1,
			.buf = mover->stage + mls_bytes(mover->staged++),
			.done = read_done,
			.arg = mover,
		};
	} else {
		return false;
	}
	mover->offsets[mover->count] = mover->staged - 1;
	mover->records[mover->count++] = *record;
	return true;
}

static int
gather(struct mls_mover *mover, const struct mls_candidate *candidates, size_t count)
{
	struct mls_disk *disk = mover->blocks->disk;
	int taken = 0;

	mover->count = mover->read_count = mover->staged = 0;
	for (; (size_t)taken < count && mover->count < MLS_BATCH_BLOCKS; taken++) {
		struct mls_record record;
		int rc = mls_index_get(&mover->blocks->index, candidates[taken].lba.block, &record);

		if (rc != 0) {
			return rc;
		}
		if (is_wanted(mover, &candidates[taken], &record) &&
		    !stage_record(mover, &record)) {
			break;
		}
	}
	mover->reads_pending = mover->read_count;
	mls_count(&disk->read_blocks, mover->staged);
	for (uint32_t i = 0; i < mover->read_count; i++) {
		disk->queue->submit(disk->queue, &mover->reads[i]);
	}
	if (mover->read_count > 0) {
		mls_fiber_suspend();
	}
	return taken;
}

/*
 * Decrypts into `plain`. Returns 0, -EBADMSG if the block stays wrong, -ENODATA if it stays
 * unreadable, or -EIO if the base is away.
 */
static int
open_block(struct mls_mover *mover, const struct mls_record *record, uint8_t *sealed)
{
	struct mls_disk *disk = mover->blocks->disk;
	bool readable = true;

	for (unsigned try = 0; try < TRIES; try++) {
		if (try > 0) {
			mls_fiber_sleep(readable ? 0 : MLS_MS << try);
			readable =
				mls_disk_read(disk, mls_record_hba(record).block, 1, sealed) == 0;
		}
		if (!readable && !mls_disk_answers(disk, sealed)) {
			return -EIO;
		}
		if (readable && mls_cipher_decrypt(&mover->cipher, mls_record_lba(record),
						   mover->plain, sealed, record)) {
			return 0;
		}
	}
	mover->blocks->counters.failed_checks++;
	if (mls_blocks_note_damage(mover->blocks, mls_record_lba(record), record) != 0) {
		return -EIO;
	}
	return readable ? -EBADMSG : -ENODATA;
}

/* Returns a mask of the records whose blocks are damaged, in `*lost`. */
static int
fill_batch(struct mls_mover *mover, uint64_t *lost)
{
	struct mls_batch *batch = &mover->batch;

	for (uint32_t i = 0; i < mover->count; i++) {
		const struct mls_record *record = &mover->records[i];
		uint8_t *sealed = mover->stage + mls_bytes(mover->offsets[i]);
		uint8_t *out = batch->buffer + mls_bytes(batch->count);
		int rc = open_block(mover, record, sealed);

		if (rc == -EBADMSG) {
			*lost |= mls_bit(i);
		} else if (rc == -ENODATA) {
			/* It may come back, so it keeps its record, and its key. */
			continue;
		} else if (rc != 0) {
			return rc;
		} else if (mover->move == MLS_MOVE_CLEAN) {
			memcpy(out, sealed, MLS_BLOCK_SIZE);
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
	for (uint32_t i = 0; mover->move == MLS_MOVE_REKEY && i < mover->count; i++) {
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
	mls_order_submit(&batch->item);
	mls_fiber_suspend();
	return batch->item.status;
}

/* In atomic mode a moved block stays held until a commit, and must not take hosts' room. */
static int
wait_for_allowance(struct mls_blocks *blocks)
{
	while (mls_blocks_atomic(blocks) && blocks->commit.moved > 0 &&
	       blocks->commit.moved + MLS_BATCH_BLOCKS > mls_blocks_spare(blocks) / 8) {
		if (!mls_blocks_working(blocks)) {
			return -ECANCELED;
		}
		mls_commit_hurry(blocks);
		mls_event_wait(&blocks->progress);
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
	int rc = mover->move == MLS_MOVE_CHECK ? 0 : wait_for_allowance(mover->blocks);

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
	/* The write may wait for space, which the maintenance fiber frees only when reads let go.
	 */
	mls_grace_leave(mover->reading, reading);
	if (rc == 0) {
		rc = write_batch(mover, lost);
	}
	mls_grace_leave(mover->writing, writing);
	*handled = mover->move == MLS_MOVE_CHECK
			   ? mover->count
			   : mover->batch.count - __builtin_popcountll(mover->batch.outdated);
	mls_fiber_pause();
	return rc != 0 ? rc : taken;
}
