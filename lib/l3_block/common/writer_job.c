/* SPDX-License-Identifier: BSD-3-Clause */

/* Loaders: fibers that do for other cores what may wait, so that reads of the index overlap. */

#include "l3_block/blocks.h"

static void
loader_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	struct mls_writer_jobs *jobs = &blocks->jobs;

	while (!blocks->stopping) {
		struct mls_item *item = mls_item_of(mls_task_list_pop(&jobs->queue));

		if (item) {
			struct mls_writer_job *job =
				MLS_CONTAINER(item, struct mls_writer_job, item);

			mls_item_end(item, job->run(job));
			mls_fiber_pause();
		} else {
			jobs->idle[jobs->idle_count++] = mls_fiber_self();
			mls_fiber_suspend();
		}
	}
}

static void
arrive(struct mls_task *task)
{
	struct mls_blocks *blocks = mls_item_of(task)->blocks;
	struct mls_writer_jobs *jobs = &blocks->jobs;
	/* Each may hold a page of the cache while it reads. */
	unsigned most = mls_min(MLS_MAX_LOADERS, blocks->index.cache.capacity / 8);

	mls_task_list_push(&jobs->queue, task);
	if (jobs->idle_count > 0) {
		mls_fiber_resume(jobs->idle[--jobs->idle_count]);
	} else if (jobs->loaders < most &&
		   mls_fiber_group_spawn(&blocks->fibers, blocks->params.writer, loader_main,
					 blocks) == 0) {
		jobs->loaders++;
	} else if (jobs->loaders == 0) {
		mls_items_end(&jobs->queue, -ENOMEM);
	}
}

void
mls_writer_job_submit(struct mls_writer_job *job)
{
	job->item.task.fn = arrive;
	mls_thread_post(job->item.blocks->params.writer, &job->item.task);
}
