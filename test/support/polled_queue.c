/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/polled_queue.h"

#include <stdlib.h>

#include "support/fail.h"

struct relay {
	struct mls_task task;
	struct mls_thread *thread;
	struct mls_device_request *request;
	struct mls_device_request copy;
	int status;
};

static void
report(struct mls_task *task)
{
	struct relay *relay = SIM_OWNER(task, struct relay, task);

	relay->request->done(relay->request, relay->status);
	free(relay);
}

static void
copy_done(struct mls_device_request *copy, int status)
{
	struct relay *relay = SIM_OWNER(copy, struct relay, copy);

	relay->status = status;
	mls_thread_post(relay->thread, &relay->task);
}

static void
submit(struct mls_device_queue *base, struct mls_device_request *request)
{
	struct sim_polled_queue *queue = SIM_OWNER(base, struct sim_polled_queue, queue);
	struct relay *relay = sim_alloc(sizeof(*relay));

	*relay = (struct relay){
		.task.fn = report, .thread = queue->thread, .request = request, .copy = *request};
	relay->copy.done = copy_done;
	queue->below->submit(queue->below, &relay->copy);
}

void
sim_polled_queue_init(struct sim_polled_queue *queue, struct mls_device_queue *below,
		      struct mls_thread *thread)
{
	*queue =
		(struct sim_polled_queue){.queue.submit = submit, .below = below, .thread = thread};
}
