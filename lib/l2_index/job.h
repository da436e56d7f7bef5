/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One step of compaction: it merges the front of one upper source into a level, and writes at most
 * one table. That bounds its time, its memory and the room that it needs on the base. It changes no
 * shared state, so it runs on the compactor thread.
 */

#ifndef MLS_INDEX_JOB_H
#define MLS_INDEX_JOB_H

#include "l2_index/merge.h"
#include "l2_index/table_writer.h"

/* What to merge. */
struct mls_plan {
	/* The level that is written, and the first of its slices that may take part. */
	uint32_t level;
	uint32_t at;
	/* The upper source: the family's run, a slice of the level above, or neither. */
	bool from_run;
	const struct mls_slice *from_slice;
	/* Slices that start below this key take part even if the upper source skips them. */
	uint64_t rewrite_end;
	uint64_t erase_first;
	uint64_t erase_end;
};

struct mls_job {
	struct mls_plan plan;
	const struct mls_level *target;
	const struct mls_run *run;
	uint32_t max_leaves;
	/*
	 * NULL if the family reports nothing. The job halts at `max_block_refs`, between two keys.
	 */
	uint64_t *block_refs;
	size_t max_block_refs;

	/* Results. Where the run, or the upper slice, goes on; MLS_NO_KEY if it is used up. */
	size_t run_position;
	uint64_t upper_key;
	/* Slices of the level that are used up, and the new first key of the next, or 0. */
	uint32_t consumed;
	uint64_t clip_to;
	size_t block_ref_count;
	bool met_damage;

	struct mls_merge merge;
	struct mls_source sources[2];
	struct mls_table_writer writer;
};

/* `job` is a struct mls_job whose sources and writer are set up. Waits. */
int mls_job_run(void *job);

#endif
