/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writer jobs: calls that may wait, made for another core by a fiber of the writer thread. Several
 * fibers run them, so that their reads of the index overlap.
 */

#ifndef MLS_BLOCK_WRITER_JOB_H
#define MLS_BLOCK_WRITER_JOB_H

#include "l3_block/common/common.h"
#include "l3_block/common/item.h"

#define MLS_MAX_JOB_RUNNERS 32u

struct mls_writer_job {
	struct mls_item item;
	/* Its result is the item's status. */
	int (*run)(struct mls_writer_job *job);
};

/* Zero it, and set `common`. */
struct mls_writer_jobs {
	struct mls_common *common;
	struct mls_task_list queue;
	struct mls_fiber_group runners;
	struct mls_fiber *idle[MLS_MAX_JOB_RUNNERS];
	unsigned idle_count;
};

/* From any thread. */
void mls_writer_job_submit(struct mls_writer_jobs *jobs, struct mls_writer_job *job);

/* Waits for the fibers to end, once the volume is stopping. */
void mls_writer_jobs_stop(struct mls_writer_jobs *jobs);

#endif
