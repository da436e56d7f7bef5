/* SPDX-License-Identifier: BSD-3-Clause */

/* The index's life, and its way in: puts, and the limits that slow them. */

#include "l2_index/internal.h"

/* A step of the frozen memtable's merge logs a frame, and at most one block reference for each
 * entry. */
#define BYTES_PER_FROZEN_ENTRY (MLS_FRAME_SIZE + MLS_BLOCK_REF_SIZE)

struct mls_reader *
mls_index_take_reader(struct mls_index *index, struct mls_reader_pool *pool)
{
	if (pool->count > 0) {
		return pool->idle[--pool->count];
	}
	return mls_reader_create(index->params.disk, &index->params.store->nodes, pool->window);
}

void
mls_index_give_reader(struct mls_reader_pool *pool, struct mls_reader *reader)
{
	if (reader && pool->count < MLS_COUNT_OF(pool->idle)) {
		pool->idle[pool->count++] = reader;
	} else {
		mls_reader_destroy(reader);
	}
}

static void
empty_pool(struct mls_reader_pool *pool)
{
	while (pool->count > 0) {
		mls_reader_destroy(pool->idle[--pool->count]);
	}
}

static int
by_first_key(const void *a, const void *b)
{
	const struct mls_slice *left = a;
	const struct mls_slice *right = b;

	return (left->first > right->first) - (left->first < right->first);
}

static int
open_level(struct mls_index *index, enum mls_family family, unsigned number)
{
	struct mls_tree *tree = &index->trees[family];
	struct mls_level *level = &tree->version->levels[number];
	struct mls_log *log = NULL;

	for (uint32_t i = 0; i < level->count; i++) {
		struct mls_table *table;
		int rc;

		log = mls_store_next(index->params.store, mls_table_bucket(family, number),
				     log ? log->id : 0);
		rc = mls_table_open(log, tree->shape.record_size, &table);
		if (rc != 0) {
			return rc;
		}
		level->slices[i] =
			(struct mls_slice){table->summary.first, table->summary.end, table};
		level->records += table->summary.records;
		tree->version->unsettled += table->summary.unsettled;
	}
	qsort(level->slices, level->count, sizeof(*level->slices), by_first_key);
	for (uint32_t i = 1; i < level->count; i++) {
		if (level->slices[i].first < level->slices[i - 1].end) {
			return -EBADMSG;
		}
	}
	return 0;
}

static int
open_tree(struct mls_index *index, enum mls_family family)
{
	const struct mls_store *store = index->params.store;
	struct mls_tree *tree = &index->trees[family];
	uint32_t counts[MLS_MAX_LEVELS] = {0};
	int rc = 0;

	for (size_t i = 0; i < store->log_count; i++) {
		uint32_t level = store->logs[i]->bucket - mls_table_bucket(family, 0);

		if (level < MLS_MAX_LEVELS) {
			counts[level]++;
		}
	}
	tree->version = mls_version_alloc(counts);
	if (!tree->version) {
		return -ENOMEM;
	}
	tree->shape = mls_tree_shape(&index->params.shape, family);
	tree->shape.levels = mls_max(tree->shape.levels, tree->version->level_count);
	for (unsigned level = 0; level < tree->version->level_count && rc == 0; level++) {
		rc = open_level(index, family, level);
	}
	return rc;
}

static int
create_job(struct mls_index *index)
{
	struct mls_disk *disk = index->params.compactor_disk;
	struct mls_job *job = calloc(1, sizeof(*job));

	index->job = job;
	if (!job) {
		return -ENOMEM;
	}
	job->writer.appender = mls_appender_create(disk, MLS_CAUSE_TABLE);
	job->sources[0].section = job->sources[1].section = mls_grace_join(&index->grace);
	for (unsigned i = 0; i < 2; i++) {
		job->sources[i].cache = &index->cache;
		job->sources[i].reader = mls_reader_create(disk, NULL, MLS_READ_AHEAD);
		if (!job->sources[i].reader) {
			return -ENOMEM;
		}
	}
	return job->writer.appender && job->sources[0].section ? 0 : -ENOMEM;
}

static void
destroy_job(struct mls_job *job)
{
	if (job) {
		mls_appender_destroy(job->writer.appender);
		mls_reader_destroy(job->sources[0].reader);
		mls_reader_destroy(job->sources[1].reader);
		free(job);
	}
}

int
mls_index_init(struct mls_index *index, const struct mls_index_params *params)
{
	int rc;

	memset(index, 0, sizeof(*index));
	index->params = *params;
	index->stream_readers.window = MLS_READ_AHEAD;
	rc = mls_cache_init(&index->cache, params->cache_pages, &index->grace);
	for (unsigned family = 0; family < MLS_FAMILIES && rc == 0; family++) {
		rc = open_tree(index, family);
	}
	if (rc == 0) {
		rc = create_job(index);
	}
	if (rc != 0) {
		return rc;
	}
	index->active = mls_memtable_create(params->shape.memtable_entries);
	index->wal_appender = mls_appender_create(params->disk, MLS_CAUSE_WAL);
	index->scan_section = mls_grace_join(&index->grace);
	/* For the largest memtable that growth may bring. Only what is used takes memory. */
	index->block_refs = mls_secret_alloc(MLS_BLOCK_REFS_SIZE);
	if (!index->active || !index->wal_appender || !index->scan_section || !index->block_refs) {
		return -ENOMEM;
	}
	mls_index_publish(index);
	return 0;
}

void
mls_index_destroy(struct mls_index *index)
{
	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		mls_run_free(&index->trees[family].run);
		mls_version_put(index->trees[family].version, &index->cache);
	}
	mls_memtable_put(index->active);
	mls_memtable_put(index->frozen);
	mls_memtable_put(index->spare);
	mls_appender_destroy(index->wal_appender);
	empty_pool(&index->point_readers);
	empty_pool(&index->stream_readers);
	destroy_job(index->job);
	mls_secret_free(index->block_refs, MLS_BLOCK_REFS_SIZE);
	mls_cache_destroy(&index->cache);
	mls_grace_destroy(&index->grace);
}

void
mls_index_reshape(struct mls_index *index, const struct mls_index_shape *shape)
{
	index->params.shape = *shape;
	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		struct mls_tree *tree = &index->trees[family];
		uint32_t levels = tree->shape.levels;

		tree->shape = mls_tree_shape(shape, family);
		tree->shape.levels = mls_max(tree->shape.levels, levels);
	}
}

uint64_t
mls_index_frozen_first(const struct mls_index *index)
{
	return index->frozen_wal ? mls_load(index->frozen_wal->meta, MLS_WAL_META_SIZE) : 0;
}

void
mls_index_publish(struct mls_index *index)
{
	struct mls_view *view = &index->views[atomic_load(&index->view) == &index->views[0]];

	*view = (struct mls_view){
		.active = index->active,
		.frozen = index->frozen,
		.frozen_first = mls_index_frozen_first(index),
		.version = index->trees[MLS_FAMILY_MAIN].version,
	};
	atomic_store(&index->view, view);
}

/* The frozen memtable's entries that a family has not merged yet. */
static uint64_t
unmerged(const struct mls_index *index, enum mls_family family)
{
	const struct mls_tree *tree = &index->trees[family];

	if (!index->frozen) {
		return 0;
	}
	return index->frozen_sorted ? tree->run.count - tree->run_position : index->frozen->count;
}

uint64_t
mls_index_wal_room(const struct mls_index *index)
{
	uint64_t room = mls_bytes(index->wal->capacity + 1) - 1 - index->wal->length;

	return room - mls_min(room, unmerged(index, MLS_FAMILY_MAIN) * BYTES_PER_FROZEN_ENTRY +
					    index->wal_promised + index->wal_putting);
}

static uint64_t
backlog_room(const struct mls_index *index)
{
	const struct mls_memtable *active = index->active;
	/* The reverse family counts for a part, so that writes go on while either is merged. */
	uint64_t backlog =
		active->count + mls_tree_excess(&index->trees[MLS_FAMILY_MAIN]) +
		(2 * unmerged(index, MLS_FAMILY_MAIN) + unmerged(index, MLS_FAMILY_REVERSE)) / 3;
	uint64_t most = mls_max_backlog(&index->params.shape);

	return mls_max(most - mls_min(most, backlog),
		       index->puts_allowed - mls_min(index->puts_allowed, index->puts));
}

void
mls_index_keep_room(struct mls_index *index)
{
	index->puts_allowed = index->puts + mls_index_room(index);
}

uint32_t
mls_index_room(const struct mls_index *index)
{
	const struct mls_memtable *active = index->active;
	uint64_t room = mls_min(active->capacity - active->count, backlog_room(index));

	return mls_min(room, mls_index_wal_room(index) / (MLS_FRAME_SIZE + MLS_RECORD_SIZE));
}

bool
mls_index_wants_checkpoint(const struct mls_index *index)
{
	const struct mls_memtable *active = index->active;

	return active->count >= active->capacity - active->capacity / 8 ||
	       mls_index_wal_room(index) < (uint64_t)active->capacity * 4;
}

int
mls_index_put(struct mls_index *index, const struct mls_record *records, uint32_t count)
{
	int rc;

	assert(mls_mutex_is_held(index->params.lock));
	index->wal_putting = MLS_FRAME_SIZE + (uint64_t)count * MLS_RECORD_SIZE;
	rc = mls_wal_append(index->wal_appender, MLS_FRAME_ENTRIES, records, count, 0);
	index->wal_putting = 0;
	if (rc == 0) {
		mls_store_appended(index->wal);
		mls_memtable_add(index->active, records, count);
		index->puts += count;
	}
	return rc;
}

int
mls_index_report(struct mls_index *index, enum mls_frame type, size_t count, uint32_t settled)
{
	const struct mls_index_client *client = &index->params.client;
	int rc = mls_wal_append(index->wal_appender, type, index->block_refs, count, settled);

	mls_store_appended(index->wal);
	return rc != 0 ? rc : client->report(client->arg, index->block_refs, count);
}

int
mls_index_unlock(struct mls_index *index, int status)
{
	if (status != 0) {
		index->params.client.broken(index->params.client.arg, status);
	}
	index->reporting = 0;
	mls_mutex_unlock(index->params.lock);
	return status;
}

int
mls_index_sync(struct mls_index *index)
{
	return mls_appender_sync(index->wal_appender, index->params.store);
}

uint64_t
mls_index_unsettled(const struct mls_index *index)
{
	uint64_t count = index->active->count - index->active->settled + index->reporting +
			 index->trees[MLS_FAMILY_MAIN].version->unsettled;

	if (index->frozen) {
		count += mls_min(index->frozen->count - index->frozen->settled,
				 unmerged(index, MLS_FAMILY_MAIN));
	}
	return count;
}

void
mls_index_want_rewrite(struct mls_index *index, const struct mls_log *log)
{
	uint32_t family = log->bucket / MLS_BUCKET_TABLES - 1;
	uint32_t number = log->bucket % MLS_BUCKET_TABLES;

	if (family < MLS_FAMILIES && number < MLS_MAX_LEVELS) {
		const struct mls_level *level = &index->trees[family].version->levels[number];

		for (uint32_t i = 0; i < level->count; i++) {
			level->slices[i].table->rewrite |= level->slices[i].table->log == log;
		}
	}
}

size_t
mls_index_memory(const struct mls_index *index)
{
	const struct mls_store *store = index->params.store;
	size_t bytes = mls_memtable_bytes(index->active) + mls_memtable_bytes(index->frozen) +
		       mls_memtable_bytes(index->spare) +
		       (size_t)index->active->capacity * MLS_BLOCK_REF_SIZE;

	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		bytes += index->trees[family].run.count * MLS_WORD_RECORD_SIZE;
	}
	for (size_t i = 0; i < store->log_count; i++) {
		bytes += mls_log_memory(store->logs[i]) +
			 mls_log_blocks(store->logs[i]) * sizeof(mls_cache_slot);
	}
	return bytes;
}
