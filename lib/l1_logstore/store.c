/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/table.h"

int
mls_store_init(struct mls_store *store, unsigned fanout, uint32_t cache_pages)
{
	*store = (struct mls_store){.fanout = fanout, .next_id = 1};
	return mls_cache_init(&store->nodes.pages, cache_pages, NULL);
}

void
mls_store_destroy(struct mls_store *store)
{
	mls_store_durable(store);
	mls_store_cut(store);
	mls_store_durable(store);
	for (size_t i = 0; i < store->log_count; i++) {
		assert(store->logs[i]->refs == 1);
		mls_log_free(store->logs[i]);
	}
	free(store->logs);
	mls_cache_destroy(&store->nodes.pages);
	mls_chunks_destroy(&store->chunks);
}

static void
give_extents(struct mls_store *store, struct mls_extent *extents, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		mls_chunks_give(&store->chunks, &extents[i], 0);
	}
}

int
mls_store_create(struct mls_store *store, uint32_t bucket, unsigned copies, uint64_t bytes,
		 uint32_t meta_len, struct mls_log **log)
{
	uint64_t span = mls_log_span(store->fanout, copies, bytes / MLS_BLOCK_SIZE);
	struct mls_extent *extents;
	uint32_t count;
	int rc = mls_chunks_take(&store->chunks, span, &extents, &count);

	assert(bytes / MLS_BLOCK_SIZE <= MLS_MAX_LOG_BLOCKS && meta_len <= MLS_MAX_META);
	if (rc != 0) {
		return rc;
	}
	*log = mls_log_new(store->fanout, copies, extents, count, meta_len);
	if (*log) {
		(*log)->store = store;
		(*log)->id = store->next_id++;
		(*log)->bucket = bucket;
	} else {
		give_extents(store, extents, count);
	}
	free(extents);
	return *log ? 0 : -ENOMEM;
}

void
mls_store_trim(struct mls_log *log)
{
	uint64_t span = mls_log_position(log, 0, mls_log_blocks(log));

	assert(!log->changed && !log->journalled);
	while (log->extent_count > 0) {
		struct mls_extent *last = &log->extents[log->extent_count - 1];

		mls_chunks_give(&log->store->chunks, last, span - mls_min(span, last->position));
		if (last->blocks > 0) {
			break;
		}
		log->extent_count--;
	}
	log->capacity = mls_log_blocks(log);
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
	if (log && --log->refs == 0) {
		give_extents(log->store, log->extents, log->extent_count);
		mls_cache_drop(&log->store->nodes.pages, log->node_slots, mls_log_node_count(log));
		mls_log_free(log);
	}
}

void
mls_store_appended(struct mls_log *log)
{
	if (!log->changed) {
		log->changed = true;
		LIST_INSERT_HEAD(&log->store->changed, log, changed_link);
	}
}

void
mls_store_meta_changed(struct mls_log *log)
{
	log->meta_changed = true;
	mls_store_appended(log);
}

/* The place in `store->logs` of the first log whose id is `id` or more. */
static size_t
find_log(const struct mls_store *store, uint64_t id)
{
	size_t low = 0;
	size_t high = store->log_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (store->logs[middle]->id < id) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

int
mls_store_reserve(struct mls_store *store, size_t count)
{
	size_t capacity = 2 * (store->log_count + count);
	struct mls_log **logs;

	if (store->log_count + count <= store->log_capacity) {
		return 0;
	}
	logs = realloc(store->logs, capacity * sizeof(struct mls_log *));
	if (!logs) {
		return -ENOMEM;
	}
	store->logs = logs;
	store->log_capacity = capacity;
	return 0;
}

void
mls_store_insert(struct mls_store *store, struct mls_log *log)
{
	size_t at = find_log(store, log->id);

	memmove(&store->logs[at + 1], &store->logs[at],
		(store->log_count++ - at) * sizeof(struct mls_log *));
	store->logs[at] = log;
}

void
mls_store_remove(struct mls_store *store, struct mls_log *log)
{
	size_t at = find_log(store, log->id);

	assert(at < store->log_count && store->logs[at] == log);
	memmove(&store->logs[at], &store->logs[at + 1],
		(--store->log_count - at) * sizeof(struct mls_log *));
}

static void
delete_log(struct mls_store *store, struct mls_log *log)
{
	mls_store_remove(store, log);
	if (log->changed) {
		log->changed = false;
		LIST_REMOVE(log, changed_link);
	}
	if (log->journalled) {
		log->next_deleted = store->deleted;
		store->deleted = log;
	} else {
		mls_log_put(log);
	}
}

int
mls_tx_commit(struct mls_store *store, const struct mls_tx *tx)
{
	int rc = mls_store_reserve(store, tx->added ? 1 : 0);

	if (rc != 0) {
		return rc;
	}
	for (size_t i = 0; i < tx->deleted_count; i++) {
		delete_log(store, tx->deleted[i]);
	}
	if (tx->added) {
		mls_store_insert(store, mls_log_get(tx->added));
		mls_store_meta_changed(tx->added);
	}
	return 0;
}

int
mls_store_replace(struct mls_store *store, struct mls_log *old, struct mls_log *fresh)
{
	struct mls_tx tx = {.added = fresh, .deleted = &old, .deleted_count = old ? 1 : 0};

	return mls_tx_commit(store, &tx);
}

int
mls_store_add_marker(struct mls_store *store, uint32_t bucket, uint32_t meta_len,
		     struct mls_log **log)
{
	int rc = mls_store_create(store, bucket, 1, 0, meta_len, log);

	if (rc == 0) {
		rc = mls_store_replace(store, NULL, *log);
		mls_log_put(*log);
	}
	return rc;
}

struct mls_log *
mls_store_next(const struct mls_store *store, uint32_t bucket, uint64_t after)
{
	for (size_t i = find_log(store, after + 1); i < store->log_count; i++) {
		if (store->logs[i]->bucket == bucket) {
			return store->logs[i];
		}
	}
	return NULL;
}

struct mls_log *
mls_store_log(const struct mls_store *store, uint64_t id)
{
	size_t at = find_log(store, id);

	return at < store->log_count && store->logs[at]->id == id ? store->logs[at] : NULL;
}

uint64_t
mls_store_next_id(const struct mls_store *store, uint64_t after)
{
	size_t at = find_log(store, after + 1);

	return at < store->log_count ? store->logs[at]->id : UINT64_MAX;
}

bool
mls_store_has_changes(const struct mls_store *store)
{
	return !LIST_EMPTY(&store->changed) || store->deleted;
}

void
mls_store_cut(struct mls_store *store)
{
	struct mls_log *log;

	assert(!store->retiring);
	LIST_FOREACH(log, &store->changed, changed_link) {
		log->changed = false;
		log->meta_changed = false;
		log->journalled = true;
		log->journalled_length = log->length;
	}
	LIST_INIT(&store->changed);
	store->retiring = store->deleted;
	store->deleted = NULL;
}

void
mls_store_durable(struct mls_store *store)
{
	while (store->retiring) {
		struct mls_log *log = store->retiring;

		store->retiring = log->next_deleted;
		mls_log_put(log);
	}
}

static bool
claim_extents(const struct mls_store *store, struct mls_chunks *expected, const struct mls_log *log)
{
	for (uint32_t i = 0; i < log->extent_count; i++) {
		if (!mls_chunks_are_taken(&store->chunks, &log->extents[i]) ||
		    !mls_chunks_claim(expected, &log->extents[i])) {
			return false;
		}
	}
	return true;
}

int
mls_store_check(const struct mls_store *store)
{
	const struct mls_log *deleted[] = {store->deleted, store->retiring};
	struct mls_chunks expected = {0};
	int rc = 0;

	for (unsigned i = 0; i < store->chunks.region_count && rc == 0; i++) {
		const struct mls_chunk_region *region = &store->chunks.regions[i];

		rc = mls_chunks_add_region(&expected, region->start, region->chunk_blocks,
					   region->chunk_count);
	}
	for (size_t i = 0; i < store->log_count && rc == 0; i++) {
		rc = claim_extents(store, &expected, store->logs[i]) ? 0 : -EBADMSG;
	}
	for (size_t i = 0; i < MLS_COUNT_OF(deleted); i++) {
		for (const struct mls_log *log = deleted[i]; log && rc == 0;
		     log = log->next_deleted) {
			rc = claim_extents(store, &expected, log) ? 0 : -EBADMSG;
		}
	}
	mls_chunks_destroy(&expected);
	return rc;
}
