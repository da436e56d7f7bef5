/* SPDX-License-Identifier: BSD-3-Clause */

/* Loaders: fibers that do for other cores what may wait, so that reads of the index overlap. */

#include "l3_block/blocks.h"

static void
loader_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	struct mls_chores *chores = &blocks->chores;

	while (!blocks->stopping) {
		struct mls_item *item = mls_item_of(mls_task_list_pop(&chores->queue));

		if (item) {
			struct mls_chore *chore = MLS_CONTAINER(item, struct mls_chore, item);

			mls_item_end(item, chore->run(chore));
			mls_fiber_pause();
		} else {
			chores->idle[chores->idle_count++] = mls_fiber_self();
			mls_fiber_suspend();
		}
	}
}

static void
arrive(struct mls_task *task)
{
	struct mls_blocks *blocks = mls_item_of(task)->blocks;
	struct mls_chores *chores = &blocks->chores;
	/* Each may hold a page of the cache while it reads. */
	unsigned most = mls_min(MLS_MAX_LOADERS, blocks->index.cache.capacity / 8);

	mls_task_list_push(&chores->queue, task);
	if (chores->idle_count > 0) {
		mls_fiber_resume(chores->idle[--chores->idle_count]);
	} else if (chores->loaders < most &&
		   mls_crew_spawn(&blocks->crew, blocks->params.writer, loader_main, blocks) == 0) {
		chores->loaders++;
	} else if (chores->loaders == 0) {
		mls_items_end(&chores->queue, -ENOMEM);
	}
}

void
mls_chore_submit(struct mls_chore *chore)
{
	chore->item.task.fn = arrive;
	mls_thread_post(chore->item.blocks->params.writer, &chore->item.task);
}
