/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/table.h"

int
mls_store_init(struct mls_store *store, unsigned fanout, uint32_t cache_pages)
{
	*store = (struct mls_store){.fanout = fanout, .most_copies = 2, .next_id = 1};
	return mls_cache_init(&store->nodes.pages, cache_pages, NULL);
}

void
mls_store_set_policy(struct mls_store *store, enum mls_parity_policy policy, unsigned most_copies)
{
	store->policy = policy;
	store->most_copies = most_copies;
	mls_store_want_moves(store);
}

void
mls_store_destroy(struct mls_store *store)
{
	mls_store_durable(store);
	LIST_INIT(&store->changed);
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
	store->table_blocks += mls_log_room(log);
}

void
mls_store_remove(struct mls_store *store, struct mls_log *log)
{
	size_t at = find_log(store, log->id);

	assert(at < store->log_count && store->logs[at] == log);
	store->table_blocks -= mls_log_room(log);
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
		mls_store_keep_ration(tx->added);
	}
	if (store->room_awaited && tx->deleted_count > 0) {
		mls_store_want_moves(store);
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
		assert(!mls_parity_is_behind(log));
		log->meta_changed = false;
		log->parity_changed = false;
		log->parity.journalled = log->parity.written;
		log->journalled = true;
		log->journalled_length = log->length;
	}
	LIST_INIT(&store->changed);
	store->retiring = store->deleted;
	store->deleted = NULL;
	store->cut_pending = true;
}

void
mls_store_durable(struct mls_store *store)
{
	store->cut_pending = false;
	while (store->retiring) {
		struct mls_log *log = store->retiring;

		store->retiring = log->next_deleted;
		mls_log_put(log);
	}
}

static bool
claim_list(const struct mls_store *store, struct mls_chunks *expected,
	   const struct mls_extents *extents)
{
	for (uint32_t i = 0; i < extents->count; i++) {
		if (!mls_chunks_are_taken(&store->chunks, &extents->list[i]) ||
		    !mls_chunks_claim(expected, &extents->list[i])) {
			return false;
		}
	}
	return true;
}

static bool
claim_extents(const struct mls_store *store, struct mls_chunks *expected, const struct mls_log *log)
{
	return claim_list(store, expected, &log->extents) &&
	       (!log->parity.present || claim_list(store, expected, &log->parity.ring));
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
