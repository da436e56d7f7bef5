/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/job.h"

static void
keep_block_ref(struct mls_merge *merge, uint64_t block_ref)
{
	struct mls_job *job = MLS_CONTAINER(merge, struct mls_job, merge);

	job->block_refs[job->block_ref_count++] = block_ref;
	merge->halted = job->block_ref_count >= job->max_block_refs;
}

static void
begin_leaf(struct mls_job *job)
{
	uint32_t size = job->merge.record_size;

	job->merge.out = mls_table_writer_leaf(&job->writer);
	job->merge.out_end = job->merge.out + (size_t)MLS_BLOCK_SIZE / size * size;
}

static int
end_leaf(struct mls_job *job)
{
	size_t used = job->merge.out - mls_table_writer_leaf(&job->writer);

	return mls_table_writer_add(&job->writer, used / job->merge.record_size);
}

static bool
is_full(const struct mls_job *job)
{
	return job->writer.leaves == job->max_leaves;
}

static bool
must_stop(const struct mls_job *job)
{
	return is_full(job) || job->merge.halted;
}

static int
merge_below(struct mls_job *job, uint64_t limit)
{
	int rc = 0;

	while (rc == 0 && !must_stop(job) && mls_merge_next_key(&job->merge) < limit) {
		rc = mls_merge_until(&job->merge, limit);
		if (rc == 0 && job->merge.out == job->merge.out_end) {
			rc = end_leaf(job);
			if (rc == 0 && !is_full(job)) {
				begin_leaf(job);
			}
		}
	}
	return rc;
}

static int
merge_with_level(struct mls_job *job)
{
	struct mls_source *upper = &job->sources[0];
	struct mls_source *lower = &job->sources[1];
	int rc;

	for (uint32_t i = job->plan.at; i < job->target->count; i++) {
		const struct mls_slice *slice = &job->target->slices[i];

		rc = merge_below(job, slice->first);
		if (rc != 0 || must_stop(job) ||
		    (upper->key >= slice->end && slice->first >= job->plan.rewrite_end)) {
			return rc;
		}
		rc = mls_source_open_slices(lower, slice, 1, slice->first, slice->end);
		if (rc == 0) {
			rc = merge_below(job, slice->end);
		}
		if (rc != 0 || lower->key != MLS_NO_KEY) {
			job->clip_to = lower->key > slice->first ? lower->key : 0;
			return rc;
		}
		job->consumed++;
	}
	return merge_below(job, MLS_KEY_LIMIT);
}

static int
open_upper(struct mls_job *job)
{
	const struct mls_slice *slice = job->plan.from_slice;
	static const struct mls_run nothing;

	mls_source_open_run(&job->sources[1], &nothing, 0);
	if (slice) {
		return mls_source_open_slices(&job->sources[0], slice, 1, slice->first, slice->end);
	}
	if (job->plan.from_run) {
		mls_source_open_run(&job->sources[0], job->run, job->run_position);
	} else {
		mls_source_open_run(&job->sources[0], &nothing, 0);
	}
	return 0;
}

int
mls_job_run(void *arg)
{
	struct mls_job *job = arg;
	int rc;

	job->consumed = 0;
	job->clip_to = 0;
	job->block_ref_count = 0;
	job->merge = (struct mls_merge){
		.sources = job->sources,
		.source_count = 2,
		.record_size = job->writer.record_size,
		.bottom = job->plan.level == 0,
		.erase_first = job->plan.erase_first,
		.erase_end = job->plan.erase_end,
		.report = job->block_refs ? keep_block_ref : NULL,
	};
	for (unsigned i = 0; i < 2; i++) {
		job->sources[i].record_size = job->writer.record_size;
		job->sources[i].damaged = NULL;
	}
	mls_appender_start(job->writer.appender, job->writer.log);
	mls_table_writer_start(&job->writer, job->plan.level > 0);
	begin_leaf(job);

	rc = open_upper(job);
	if (rc == 0) {
		rc = merge_with_level(job);
	}
	if (rc == 0 && !is_full(job)) {
		rc = end_leaf(job);
	}
	if (rc == 0) {
		rc = mls_table_writer_finish(&job->writer);
	}
	if (job->plan.from_run) {
		job->run_position = mls_source_position(&job->sources[0]);
	}
	job->upper_key = job->sources[0].key;
	job->met_damage = job->sources[0].damaged || job->sources[1].damaged;
	return rc;
}
