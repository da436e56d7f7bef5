/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The engine switches to the member's queue. Every other thread's queue to the base is then closed
 * as it falls idle, since it would keep that bdev from ever being removed. The writer's goes last,
 * because the channels relay through it. Only then does the member own the base.
 */

#include "mirror/start.h"

#include "channel.h"

#define ROUND_US 1000

struct start {
	struct vbdev_mls *volume;
	struct vbdev_mls_member *member;
	struct mls_call *origin;
	struct mls_mirror_params params;
	struct mls_call call;
	int status;
	/* The engine has the member, whatever the status. */
	bool switched;
	bool queues_closed;
	struct spdk_poller *timer;
};

static void close_queues(struct start *start);

static void
finish(struct start *start)
{
	struct mls_call *origin = start->origin;
	const int status = start->status;

	origin->error = start->call.error;
	free(start);
	origin->done(origin->arg, status);
}

static int
on_timer(void *arg)
{
	struct start *start = arg;

	spdk_poller_unregister(&start->timer);
	close_queues(start);
	return SPDK_POLLER_BUSY;
}

static void
end_round(void *arg)
{
	struct start *start = arg;

	if (start->queues_closed) {
		start->member->borrowed = false;
		start->volume->base.desc = NULL;
		start->volume->base.bdev = NULL;
		finish(start);
	} else if (!(start->timer = SPDK_POLLER_REGISTER(on_timer, start, ROUND_US))) {
		close_queues(start);
	}
}

static void
close_writer_queue(void *arg)
{
	struct start *start = arg;

	start->queues_closed = start->queues_closed &&
			       atomic_load(&start->volume->mirror.channel_queues) == 0 &&
			       vbdev_mls_queue_close_if_idle(&start->volume->writer.queue);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), end_round, start);
}

static void
close_compactor_queue(void *arg)
{
	struct start *start = arg;

	start->queues_closed = vbdev_mls_queue_close_if_idle(&start->volume->compactor.queue);
	spdk_thread_send_msg(start->volume->writer.worker->thread, close_writer_queue, start);
}

static void
on_channels_visited(struct spdk_io_channel_iter *iterator, int status)
{
	struct start *start = spdk_io_channel_iter_get_ctx(iterator);

	spdk_thread_send_msg(start->volume->compactor.worker->thread, close_compactor_queue, start);
}

static void
visit_channel(struct spdk_io_channel_iter *iterator)
{
	vbdev_mls_channel_leave_base(spdk_io_channel_iter_get_channel(iterator));
	spdk_for_each_channel_continue(iterator, 0);
}

static void
close_queues(struct start *start)
{
	struct vbdev_mls *volume = start->volume;

	if (volume->is_io_device) {
		spdk_for_each_channel(volume, visit_channel, start, on_channels_visited);
	} else {
		spdk_thread_send_msg(volume->compactor.worker->thread, close_compactor_queue,
				     start);
	}
}

static void
after_switch(void *arg)
{
	struct start *start = arg;

	if (start->switched) {
		atomic_store(&start->volume->mirror.active, true);
		close_queues(start);
	} else {
		finish(start);
	}
}

/* The next three are on the writer. */

static void
report_switch(void *start)
{
	spdk_thread_send_msg(spdk_thread_get_app_thread(), after_switch, start);
}

static void
on_switched(void *arg, int status)
{
	struct start *start = arg;
	struct mls_mirror_stats stats;

	mls_volume_get_mirror_stats(start->volume->engine, &stats);
	start->status = status;
	start->switched = stats.count > 0;
	/* Behind the messages that release a member which the engine has refused. */
	spdk_thread_send_msg(spdk_get_thread(), report_switch, start);
}

static void
switch_engine(void *arg)
{
	struct start *start = arg;
	int rc = vbdev_mls_member_connect(start->member, &start->call.error);

	if (rc != 0) {
		on_switched(start, rc);
	} else {
		mls_volume_start_mirror(start->volume->engine, &start->params, &start->call);
	}
}

void
vbdev_mls_mirror_start(struct vbdev_mls *volume, struct mls_call *call)
{
	struct start *start = malloc(sizeof(*start));
	struct vbdev_mls_member *member = start ? vbdev_mls_member_borrow(volume) : NULL;

	if (!member) {
		free(start);
		call->done(call->arg,
			   mls_error_set(&call->error, -ENOMEM, "no memory for a mirror"));
		return;
	}
	*start = (struct start){
		.volume = volume,
		.member = member,
		.origin = call,
		.params = {{&member->engine},
			   .count = 1,
			   .timeout_ms = volume->config.mirror_timeout_ms},
		.call = {.done = on_switched, .arg = start},
	};
	vbdev_mls_member_hand_over(member);
	spdk_thread_send_msg(volume->writer.worker->thread, switch_engine, start);
}
