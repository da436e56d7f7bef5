/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/common/writer_job.h"

static void
runner_main(void *arg)
{
	struct mls_writer_jobs *jobs = arg;

	while (!jobs->common->stopping) {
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
	struct mls_writer_jobs *jobs = mls_item_of(task)->receiver;
	/* Each may hold a page of the cache while it reads. */
	unsigned most = mls_min(MLS_MAX_JOB_RUNNERS, jobs->common->index.cache.capacity / 8);

	mls_task_list_push(&jobs->queue, task);
	if (jobs->idle_count > 0) {
		mls_fiber_resume(jobs->idle[--jobs->idle_count]);
	} else if (jobs->runners.running < most) {
		mls_fiber_group_spawn(&jobs->runners, jobs->common->writer, runner_main, jobs);
	}
	if (jobs->runners.running == 0) {
		mls_items_end(&jobs->queue, -ENOMEM);
	}
}

void
mls_writer_job_submit(struct mls_writer_jobs *jobs, struct mls_writer_job *job)
{
	job->item.receiver = jobs;
	job->item.task.fn = arrive;
	mls_thread_post(jobs->common->writer, &job->item.task);
}

void
mls_writer_jobs_stop(struct mls_writer_jobs *jobs)
{
	while (jobs->idle_count > 0) {
		mls_fiber_resume(jobs->idle[--jobs->idle_count]);
	}
	mls_fiber_group_join(&jobs->runners);
}
