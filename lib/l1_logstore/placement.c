/* SPDX-License-Identifier: BSD-3-Clause */

/* The chunks of a log and of its parity: taking them, changing them, and giving them back. */

#include "l1_logstore/table.h"

uint64_t
mls_store_parity_room(bool grows, uint64_t span, uint32_t chunk_blocks)
{
	/* The log may be longer than was asked for, and the ring may end in a short chunk. */
	return span > 0 ? mls_parity_blocks(grows, span + chunk_blocks - 1) + chunk_blocks - 1 : 0;
}

uint64_t
mls_log_room(const struct mls_log *log)
{
	return log->extents.blocks + (log->parity.present ? log->parity.ring.blocks : 0);
}

uint32_t
mls_log_ring_needed(const struct mls_log *log)
{
	const bool grows = mls_bucket_grows(log->bucket);
	const uint64_t blocks = grows || log->length == 0 ? log->capacity : mls_log_blocks(log);

	return mls_parity_blocks(grows, mls_log_span(log->fanout, log->copies, blocks));
}

bool
mls_log_lacks_parity(const struct mls_log *log)
{
	return !log->parity.present && mls_log_ring_needed(log) > 0;
}

bool
mls_store_affords_parity(const struct mls_log *log)
{
	const struct mls_store *store = log->store;
	const struct mls_chunks *chunks = &store->chunks;
	/* The copy and its ring may each end in a short chunk. */
	const uint64_t blocks =
		log->extents.blocks + mls_log_ring_needed(log) +
		2 * (uint64_t)(chunks->regions[chunks->region_count - 1].chunk_blocks - 1);

	return store->policy != MLS_PARITY_NONE &&
	       mls_ration_allows(store, log->bucket, blocks, log);
}

static int
add_parity(struct mls_log *log, const struct mls_log *replaced)
{
	struct mls_store *store = log->store;
	struct mls_parity *parity = &log->parity;
	const uint32_t blocks = mls_log_ring_needed(log);
	int rc;

	if (store->policy == MLS_PARITY_NONE || blocks == 0) {
		return 0;
	}
	rc = mls_chunks_take_apart(&store->chunks, blocks, &log->extents, &parity->ring);
	parity->present = rc == 0;
	if (rc == 0 && !mls_ration_allows(store, log->bucket, mls_log_room(log), replaced)) {
		mls_chunks_release(&store->chunks, &parity->ring);
		parity->present = false;
	}
	if (!parity->present) {
		return rc == -ENOSPC && store->policy == MLS_PARITY_RATIONED ? 0 : rc;
	}
	parity->sums = mls_parity_new_sums();
	return parity->sums ? 0 : -ENOMEM;
}

/* `like` has the bucket, the copies, the capacity and the length of the meta. */
static int
create(struct mls_store *store, const struct mls_log *like, const struct mls_log *replaced,
       struct mls_log **created)
{
	const uint64_t span = mls_log_span(store->fanout, like->copies, like->capacity);
	struct mls_extents extents;
	struct mls_log *log;
	int rc;

	mls_ration_make_room(store, span, replaced);
	rc = mls_chunks_take(&store->chunks, span, &extents);
	if (rc != 0) {
		return rc;
	}
	log = mls_log_new(store->fanout, like->copies, &extents, like->meta_len);
	if (!log) {
		mls_chunks_release(&store->chunks, &extents);
		return -ENOMEM;
	}
	free(extents.list);
	log->store = store;
	log->bucket = like->bucket;
	rc = add_parity(log, replaced);
	if (rc != 0) {
		mls_log_put(log);
		return rc;
	}
	*created = log;
	return 0;
}

int
mls_store_create(struct mls_store *store, uint32_t bucket, unsigned copies, uint64_t bytes,
		 uint32_t meta_len, struct mls_log **log)
{
	const struct mls_log like = {.bucket = bucket,
				     .copies = mls_min(copies, store->most_copies),
				     .capacity = bytes / MLS_BLOCK_SIZE,
				     .meta_len = meta_len};
	int rc;

	assert(like.capacity <= MLS_MAX_LOG_BLOCKS && meta_len <= MLS_MAX_META);
	rc = create(store, &like, NULL, log);
	if (rc == 0) {
		(*log)->id = store->next_id++;
	}
	return rc;
}

int
mls_store_create_copy(const struct mls_log *original, struct mls_log **copy)
{
	const bool grows = mls_bucket_grows(original->bucket);
	const struct mls_log like = {.bucket = original->bucket,
				     .copies = original->copies,
				     .capacity =
					     grows ? original->capacity : mls_log_blocks(original)};

	return create(original->store, &like, original, copy);
}

void
mls_store_trim(struct mls_log *log)
{
	struct mls_chunks *chunks = &log->store->chunks;

	assert(!log->changed && !log->journalled);
	log->capacity = mls_log_blocks(log);
	mls_chunks_trim(chunks, &log->extents, mls_log_end(log));
	mls_chunks_trim(chunks, &log->parity.ring, mls_log_ring_needed(log));
	log->parity.present = log->parity.ring.blocks > 0;
}

/* Holds a log's chunks until the next commit is durable. An id says that the log is deleted. */
static void
retire(struct mls_log *holder, uint64_t id)
{
	struct mls_store *store = holder->store;

	holder->id = id;
	holder->next_deleted = store->deleted;
	store->deleted = mls_log_get(holder);
}

void
mls_store_exchange_places(struct mls_log *log, struct mls_log *copy)
{
	struct mls_store *store = log->store;
	const struct mls_extents extents = log->extents;
	const struct mls_parity parity = log->parity;
	const bool listed = mls_store_log(store, log->id) == log;

	/* It was deleted during the move, and a commit may still name its chunks. */
	if (!listed && log->journalled) {
		return;
	}
	if (listed) {
		store->table_blocks += mls_log_room(copy) - mls_log_room(log);
		store->repaired_logs += log->damaged;
	}
	log->extents = copy->extents;
	log->parity = copy->parity;
	copy->extents = extents;
	copy->parity = parity;
	log->damaged = false;
	if (!mls_bucket_grows(log->bucket)) {
		free(log->parity.sums);
		log->parity.sums = NULL;
	}
	/* To the journal, the log is deleted and created anew. */
	if (log->journalled) {
		retire(copy, log->id);
		log->journalled = false;
	}
	if (listed) {
		mls_store_appended(log);
		mls_store_keep_ration(log);
	}
}

int
mls_store_drop_parity(struct mls_log *log)
{
	struct mls_store *store = log->store;
	struct mls_log *holder = mls_log_new(store->fanout, 1, &log->parity.ring, 0);

	if (!holder) {
		return -ENOMEM;
	}
	holder->store = store;
	store->table_blocks -= log->parity.ring.blocks;
	log->parity.present = false;
	if (log->journalled) {
		retire(holder, 0);
		log->parity_changed = true;
		mls_store_appended(log);
	}
	mls_log_put(holder);
	mls_store_want_moves(store);
	return 0;
}

void
mls_store_keep_ration(struct mls_log *log)
{
	struct mls_store *store = log->store;

	mls_ration_make_room(store, 0, NULL);
	if (store->policy != MLS_PARITY_NONE && mls_log_lacks_parity(log)) {
		mls_store_want_moves(store);
	}
}

void
mls_store_note_refusal(struct mls_log *log)
{
	if (log->refused.blocks > 0) {
		mls_chunks_avoid(&log->store->chunks, &log->refused);
		log->refused.blocks = 0;
	}
}

void
mls_log_flag_damage(const struct mls_log *log)
{
	struct mls_store *store = log->store;

	((struct mls_log *)log)->damaged = true;
	store->damaged = true;
	/* Work on another thread ends with mls_log_put on this one. */
	if (mls_fiber_thread() == store->thread) {
		mls_store_want_moves(store);
	}
}

struct mls_log *
mls_log_get(struct mls_log *log)
{
	log->refs++;
	return log;
}

void
mls_log_put(struct mls_log *log)
{
	struct mls_store *store = log ? log->store : NULL;

	if (store && store->damaged) {
		mls_store_want_moves(store);
	}
	if (store && --log->refs == 0) {
		mls_store_note_refusal(log);
		mls_chunks_release(&store->chunks, &log->extents);
		if (log->parity.present) {
			mls_chunks_release(&store->chunks, &log->parity.ring);
		}
		mls_cache_drop(&store->nodes.pages, log->node_slots, mls_log_node_count(log));
		mls_log_free(log);
	}
}
