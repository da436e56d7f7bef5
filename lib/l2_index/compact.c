/* SPDX-License-Identifier: BSD-3-Clause */

/* A step of compaction on the writer thread: room for its table, then its result applied. */

#include "l2_index/internal.h"

/* The block references that a step may report before it is cut short. */
#define MOST_STEP_BLOCK_REFS (UINT32_C(1) << 17)

struct step {
	struct mls_index *index;
	enum mls_family family;
	struct mls_tree *tree;
	struct mls_job *job;
	const struct mls_dropped *dropped;
	struct mls_log *log;
	uint32_t blocks;
	uint8_t **pages;
	struct mls_table *table;
	/* For the level that is written, and for the one above if the source is there. */
	struct mls_splice splices[2];
	unsigned splice_count;
};

uint64_t
mls_index_step_block_refs(const struct mls_index *index)
{
	return mls_min(index->active->capacity / 2, MOST_STEP_BLOCK_REFS);
}

uint64_t
mls_index_step_bytes(const struct mls_index *index)
{
	/* A step halts between keys, and one key may report both of its records. */
	return MLS_FRAME_SIZE + (mls_index_step_block_refs(index) + 1) * MLS_BLOCK_REF_SIZE;
}

/* A table takes the place of one that was being read, so it should start out in the cache too. */
static bool
deserves_cache(const struct step *step)
{
	const struct mls_level *level = step->job->target;
	const struct mls_table *table;
	uint32_t blocks;
	uint32_t cached = 0;

	if (step->family != MLS_FAMILY_MAIN || level->count == 0 ||
	    step->blocks > step->index->cache.capacity / 4) {
		return false;
	}
	table = level->slices[mls_min(step->job->plan.at, level->count - 1)].table;
	blocks = mls_log_blocks(table->log);
	for (uint32_t i = 0; i < blocks; i++) {
		cached += atomic_load_explicit(&table->slots[i], memory_order_relaxed) != 0;
	}
	return cached >= mls_div_up(table->leaves, 2);
}

static void
give_pages(struct step *step)
{
	uint64_t written = step->table ? mls_log_blocks(step->table->log) : 0;

	for (uint32_t i = 0; step->pages && i < step->blocks && step->pages[i]; i++) {
		mls_cache_put(&step->index->cache, step->pages[i],
			      i < written ? &step->table->slots[i] : NULL);
	}
	for (uint32_t group = 0; step->table && group < step->table->groups; group++) {
		mls_cache_favour(
			&step->index->cache,
			&step->table->slots[mls_table_index_block(step->table, group).index]);
	}
	free(step->pages);
	step->pages = NULL;
}

static void
take_pages(struct step *step)
{
	struct mls_cache *cache = &step->index->cache;

	step->pages = deserves_cache(step) ? calloc(step->blocks, sizeof(uint8_t *)) : NULL;
	for (uint32_t i = 0; step->pages && i < step->blocks; i++) {
		step->pages[i] = mls_cache_take(cache);
		/* The cache may shrink meanwhile. */
		if (step->blocks > cache->capacity / 4) {
			give_pages(step);
		}
	}
}

static int
prepare(struct step *step, const struct mls_plan *plan)
{
	struct mls_index *index = step->index;
	struct mls_job *job = step->job;
	const struct mls_tree_shape *shape = &step->tree->shape;
	bool filtered = plan->level > 0;
	int rc;

	job->plan = *plan;
	job->target = &step->tree->version->levels[plan->level];
	job->run = &step->tree->run;
	job->run_position = step->tree->run_position;
	job->max_leaves = shape->table_leaves;
	job->block_refs = step->family == MLS_FAMILY_MAIN ? index->block_refs : NULL;
	job->max_block_refs =
		plan->from_run ? MOST_STEP_BLOCK_REFS : mls_index_step_block_refs(index);
	for (unsigned i = 0; i < MLS_COUNT_OF(job->sources); i++) {
		job->sources[i].for_compaction = true;
		job->sources[i].dropped = step->dropped;
		job->sources[i].sift_end = mls_index_sift_end(index, step->family);
	}

	step->blocks = mls_table_blocks(job->max_leaves, filtered);
	rc = mls_index_create_log(index, mls_table_bucket(step->family, plan->level),
				  mls_bytes(step->blocks),
				  mls_table_meta_size(job->max_leaves, filtered), &step->log);
	if (rc != 0) {
		step->log = NULL;
		return rc;
	}
	take_pages(step);
	job->writer.log = step->log;
	job->writer.pages = step->pages;
	job->writer.record_size = shape->record_size;
	return 0;
}

static void
describe_splices(struct step *step)
{
	const struct mls_job *job = step->job;
	const struct mls_slice *source = job->plan.from_slice;

	step->splices[step->splice_count++] = (struct mls_splice){
		.level = job->plan.level,
		.at = job->plan.at,
		.removed = job->consumed,
		.added = step->table,
		.clip_to = job->clip_to,
	};
	if (source) {
		bool used_up = job->upper_key == MLS_NO_KEY;

		step->splices[step->splice_count++] = (struct mls_splice){
			.level = job->plan.level + 1,
			.at = source - step->tree->version->levels[job->plan.level + 1].slices,
			.removed = used_up,
			.clip_to = !used_up && job->upper_key > source->first ? job->upper_key : 0,
		};
	}
}

/* Makes in the store the change that the splices make to the version. */
static int
change_store(struct step *step)
{
	const struct mls_version *old = step->tree->version;
	struct mls_tx tx = {.added = step->table ? step->log : NULL};
	int rc;

	tx.deleted = calloc((size_t)step->job->consumed + 1, sizeof(struct mls_log *));
	if (!tx.deleted) {
		return -ENOMEM;
	}
	for (unsigned i = 0; i < step->splice_count; i++) {
		const struct mls_splice *splice = &step->splices[i];
		const struct mls_slice *slice = &old->levels[splice->level].slices[splice->at];

		for (uint32_t j = 0; j < splice->removed; j++) {
			tx.deleted[tx.deleted_count++] = slice++->table->log;
		}
		if (splice->clip_to != 0) {
			struct mls_table *table = slice->table;

			table->summary.first = splice->clip_to;
			table->summary.clip = i == 0 ? MLS_CLIPPED_TARGET : MLS_CLIPPED_SOURCE;
			mls_table_encode_meta(table->log, &table->summary, NULL, 0);
			mls_store_meta_changed(table->log);
		}
	}
	rc = mls_tx_commit(step->index->params.store, &tx);
	free(tx.deleted);
	return rc;
}

/* Under the lock. The tables and the block references that they no longer hold go in one commit. */
static int
apply(struct step *step, struct mls_version **version)
{
	struct mls_index *index = step->index;
	const struct mls_index_client *client = &index->params.client;
	const struct mls_job *job = step->job;
	struct mls_version *old = step->tree->version;
	int rc = change_store(step);

	if (rc != 0) {
		return rc;
	}
	mls_index_keep_room(index);
	index->reporting = job->block_ref_count;
	step->tree->version = *version;
	*version = old;
	step->tree->run_position = job->run_position;
	if (job->plan.from_run && step->family == MLS_FAMILY_MAIN) {
		mls_store(index->frozen_wal->meta, MLS_WAL_META_SIZE,
			  mls_min(job->upper_key, MLS_KEY_LIMIT));
		mls_store_meta_changed(index->frozen_wal);
	}
	mls_index_publish(index);
	if (job->met_damage) {
		client->damaged(client->arg);
	}
	if (job->block_ref_count == 0) {
		return 0;
	}
	/* An erased put was in sight until just now. */
	if (job->plan.erase_end > 0) {
		rc = client->prepare(client->arg, index->block_refs, job->block_ref_count);
	}
	index->found_by_compaction += job->block_ref_count;
	return rc != 0 ? rc : mls_index_report(index, MLS_FRAME_MERGED, job->block_ref_count, 0);
}

static int
install(struct step *step)
{
	struct mls_index *index = step->index;
	const struct mls_index_client *client = &index->params.client;
	struct mls_version *version;
	int rc = 0;

	if (step->job->block_ref_count > 0) {
		rc = client->prepare(client->arg, index->block_refs, step->job->block_ref_count);
	}
	if (rc != 0) {
		return rc;
	}
	describe_splices(step);
	version = mls_version_splice(step->tree->version, step->splices, step->splice_count);
	if (!version) {
		return -ENOMEM;
	}
	mls_mutex_lock(index->params.lock);
	rc = mls_index_unlock(index, apply(step, &version));
	mls_grace_wait(&index->grace);
	mls_version_put(version, &index->cache);
	step->tree->steps[step->job->plan.level]++;
	return rc;
}

/* Where an erasing step stopped. */
static uint64_t
erased_until(const struct mls_job *job)
{
	if (job->clip_to != 0) {
		return job->clip_to;
	}
	return job->consumed > 0 ? job->target->slices[job->plan.at + job->consumed - 1].end : 0;
}

static int
try_step(struct mls_index *index, enum mls_family family, const struct mls_plan *plan,
	 struct mls_goal *goal, const struct mls_dropped *dropped)
{
	struct step step = {.index = index,
			    .family = family,
			    .tree = &index->trees[family],
			    .job = index->job,
			    .dropped = dropped};
	uint64_t erased = 0;
	int rc;

	/* Puts go on meanwhile, and must leave room for this step's block references. */
	if (family == MLS_FAMILY_MAIN && !plan->from_run) {
		index->wal_promised = mls_index_step_bytes(index);
	}
	rc = prepare(&step, plan);
	if (rc == 0) {
		rc = mls_fiber_call(index->params.compactor, mls_job_run, step.job);
	}
	if (rc == 0 && step.log->length > 0) {
		mls_store_trim(step.log);
		rc = mls_table_open(step.log, step.tree->shape.record_size, &step.table);
	}
	give_pages(&step);
	if (rc == 0) {
		erased = plan->erase_end > 0 ? erased_until(step.job) : 0;
		rc = install(&step);
	}
	if (rc == 0) {
		goal->erase_first = mls_max(goal->erase_first, erased);
	}
	index->wal_promised = 0;
	mls_table_put(step.table, &index->cache);
	mls_log_put(step.log);
	return rc;
}

/* The block that stopped the last job. Its table is NULL if none did. */
static struct mls_table_block
take_unreadable(struct mls_job *job)
{
	struct mls_source *source = &job->sources[job->sources[0].unreadable.table ? 0 : 1];
	struct mls_table_block block = source->unreadable;

	source->unreadable.table = NULL;
	return block;
}

int
mls_index_compact(struct mls_index *index, enum mls_family family, const struct mls_plan *plan,
		  struct mls_goal *goal)
{
	struct mls_dropped dropped = {0};
	struct mls_table_block block;
	int rc;

	do {
		rc = try_step(index, family, plan, goal, &dropped);
		block = take_unreadable(index->job);
		if (block.table) {
			rc = mls_index_drop_block(index, family, goal, &block, &dropped);
		}
	} while (block.table && rc == 0);
	free(dropped.blocks);
	return rc;
}

int
mls_index_clear(struct mls_index *index, enum mls_family family)
{
	struct mls_tree *tree = &index->trees[family];
	struct mls_version *old = tree->version;
	struct mls_version *empty = mls_version_alloc((uint32_t[MLS_MAX_LEVELS]){0});

	assert(family != MLS_FAMILY_MAIN && !index->frozen);
	if (!empty) {
		return -ENOMEM;
	}
	mls_mutex_lock(index->params.lock);
	for (unsigned i = 0; i < old->level_count; i++) {
		for (uint32_t j = 0; j < old->levels[i].count; j++) {
			mls_store_replace(index->params.store, old->levels[i].slices[j].table->log,
					  NULL);
		}
	}
	tree->version = empty;
	mls_mutex_unlock(index->params.lock);
	mls_version_put(old, &index->cache);
	return 0;
}
