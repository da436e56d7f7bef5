/* SPDX-License-Identifier: BSD-3-Clause */

#include "queue.h"

#include "spdk/likely.h"

#include "trace.h"

static void resume(void *arg);

static void
push(struct vbdev_mls_request_list *list, struct mls_device_request *request)
{
	request->next = NULL;
	if (list->head) {
		list->tail->next = request;
	} else {
		list->head = request;
	}
	list->tail = request;
}

static struct mls_device_request *
pop(struct vbdev_mls_request_list *list)
{
	struct mls_device_request *request = list->head;

	if (request) {
		list->head = request->next;
	}
	return request;
}

static void
push_front(struct vbdev_mls_request_list *list, struct mls_device_request *request)
{
	if (!list->head) {
		list->tail = request;
	}
	request->next = list->head;
	list->head = request;
}

static void
report_ended(struct mls_task *task)
{
	struct vbdev_mls_queue *queue = SPDK_CONTAINEROF(task, struct vbdev_mls_queue, report);
	struct vbdev_mls_request_list ended = queue->ended;
	struct mls_device_request *request;

	queue->ended.head = NULL;
	while ((request = pop(&ended))) {
		/* See end_later. */
		request->done(request, request->device_data ? 0 : -EIO);
	}
}

static void
report_by_message(void *queue)
{
	report_ended(&((struct vbdev_mls_queue *)queue)->report);
}

/* The engine takes no completion from inside `submit`. A NULL device_data marks a failure. */
static void
end_later(struct vbdev_mls_queue *queue, struct mls_device_request *request, bool success)
{
	if (!queue->ended.head && queue->thread) {
		mls_thread_post(queue->thread, &queue->report);
	} else if (!queue->ended.head) {
		spdk_thread_send_msg(spdk_get_thread(), report_by_message, queue);
	}
	request->device_data = success ? queue : NULL;
	push(&queue->ended, request);
}

static inline void
end(struct vbdev_mls_queue *queue, struct mls_device_request *request, bool success)
{
	queue->in_flight--;
	if (spdk_unlikely(queue->submitting)) {
		end_later(queue, request, success);
		return;
	}
	if (spdk_unlikely(queue->waiting.head != NULL) && queue->relay.through) {
		resume(queue);
	}
	request->done(request, success ? 0 : -EIO);
}

static inline bool
is_split(const struct vbdev_mls_queue *queue, const struct mls_device_request *request)
{
	return request->count > queue->splits.above &&
	       (request->op == MLS_DEVICE_READ || request->op == MLS_DEVICE_WRITE);
}

static void
on_base_done(struct spdk_bdev_io *base_io, bool success, void *arg)
{
	struct mls_device_request *request = arg;
	struct vbdev_mls_queue *queue = request->device_data;

	spdk_trace_record(MLS_TRACE_BASE_DONE, 0, 0, (uintptr_t)request,
			  (uint64_t)(success ? 0 : EIO));
	spdk_bdev_free_io(base_io);
	if (is_split(queue, request)) {
		queue->splits.left++;
		if (spdk_unlikely(queue->splits.awaited)) {
			queue->splits.awaited = false;
			resume(queue);
		}
	}
	end(queue, request, success);
}

static inline int
send_to_base(struct vbdev_mls_queue *queue, struct mls_device_request *request)
{
	uint64_t block = request->block << queue->shift;
	uint64_t count = (uint64_t)request->count << queue->shift;

	switch (request->op) {
	case MLS_DEVICE_READ:
		return spdk_bdev_read_blocks(queue->desc, queue->channel, request->buf, block,
					     count, on_base_done, request);
	case MLS_DEVICE_WRITE:
		return spdk_bdev_write_blocks(queue->desc, queue->channel, request->buf, block,
					      count, on_base_done, request);
	case MLS_DEVICE_FLUSH:
		/* All of it: raid0 flushes only the members that the range touches. */
		count = spdk_bdev_get_num_blocks(spdk_bdev_desc_get_bdev(queue->desc));
		return spdk_bdev_flush_blocks(queue->desc, queue->channel, 0, count, on_base_done,
					      request);
	case MLS_DEVICE_UNMAP:
		return spdk_bdev_unmap_blocks(queue->desc, queue->channel, block, count,
					      on_base_done, request);
	}
	return -EINVAL;
}

/* Returns false if the request must wait for an spdk_bdev_io. */
static inline bool
start(struct vbdev_mls_queue *queue, struct mls_device_request *request)
{
	const bool nested = queue->submitting, split = is_split(queue, request);
	int rc;

	if (spdk_unlikely(split && queue->splits.left == 0)) {
		queue->splits.awaited = true;
		return false;
	}
	queue->splits.left -= split;
	queue->in_flight++;
	queue->submitting = true;
	rc = send_to_base(queue, request);
	queue->submitting = nested;
	if (spdk_likely(rc == 0)) {
		return true;
	}
	queue->splits.left += split;
	queue->in_flight--;
	if (rc != -ENOMEM) {
		end_later(queue, request, false);
	}
	return rc != -ENOMEM;
}

/* The three steps of a relay: out on the writer, done there, and back on the queue's thread. */

static void
relay_back(struct mls_task *task)
{
	struct vbdev_mls_queue *queue = SPDK_CONTAINEROF(task, struct vbdev_mls_queue, relay.task);

	end(queue, queue->relay.copy.arg, queue->relay.status == 0);
}

static void
relay_done(struct mls_device_request *copy, int status)
{
	struct vbdev_mls_queue *queue = SPDK_CONTAINEROF(copy, struct vbdev_mls_queue, relay.copy);

	queue->relay.status = status;
	queue->relay.task.fn = relay_back;
	mls_thread_post(queue->thread, &queue->relay.task);
}

static void
relay_out(struct mls_task *task)
{
	struct vbdev_mls_queue *queue = SPDK_CONTAINEROF(task, struct vbdev_mls_queue, relay.task);
	struct mls_device_queue *writer = &queue->relay.through->queue;

	writer->submit(writer, &queue->relay.copy);
}

static void
relay(struct vbdev_mls_queue *queue, struct mls_device_request *request)
{
	queue->in_flight++;
	queue->relay.copy = *request;
	queue->relay.copy.done = relay_done;
	queue->relay.copy.arg = request;
	queue->relay.task.fn = relay_out;
	mls_thread_post(queue->relay.through->thread, &queue->relay.task);
}

/* `request` found no spdk_bdev_io, and is first in line. Sees to it that `resume` will run. */
static void
stall(struct vbdev_mls_queue *queue, struct mls_device_request *request)
{
	if (queue->relay.through && queue->in_flight == 0) {
		relay(queue, request);
		return;
	}
	push_front(&queue->waiting, request);
	if (!queue->relay.through && !queue->splits.awaited) {
		spdk_bdev_queue_io_wait(queue->wait_entry.bdev, queue->channel, &queue->wait_entry);
	}
}

static void
resume(void *arg)
{
	struct vbdev_mls_queue *queue = arg;
	struct mls_device_request *request;

	while ((request = pop(&queue->waiting))) {
		if (!start(queue, request)) {
			stall(queue, request);
			return;
		}
	}
}

static void
submit(struct mls_device_queue *base, struct mls_device_request *request)
{
	struct vbdev_mls_queue *queue = SPDK_CONTAINEROF(base, struct vbdev_mls_queue, queue);

	spdk_trace_record(MLS_TRACE_BASE_START, 0, 0, (uintptr_t)request, (uint64_t)request->op,
			  request->block, (uint64_t)request->count);
	request->device_data = queue;
	if (spdk_unlikely(queue->waiting.head != NULL)) {
		push(&queue->waiting, request);
	} else if (spdk_unlikely(!start(queue, request))) {
		stall(queue, request);
	}
}

int
vbdev_mls_queue_open(struct vbdev_mls_queue *queue, const struct vbdev_mls_base *base,
		     struct mls_thread *thread, struct vbdev_mls_queue *relay)
{
	struct spdk_bdev_opts opts;

	if (!base) {
		*queue = (struct vbdev_mls_queue){.thread = thread};
		return 0;
	}
	spdk_bdev_get_opts(&opts, sizeof(opts));
	*queue = (struct vbdev_mls_queue){
		.queue.submit = submit,
		.desc = base->desc,
		.channel = spdk_bdev_get_io_channel(base->desc),
		.shift = base->shift,
		.thread = thread,
		.wait_entry = {.bdev = base->bdev, .cb_fn = resume, .cb_arg = queue},
		.report.fn = report_ended,
		.relay.through = relay,
		.splits.above = (base->bdev->max_rw_size ?: UINT32_MAX) >> base->shift,
		.splits.left = spdk_max(opts.bdev_io_cache_size, 2) - 1,
	};
	return queue->channel ? 0 : -ENOMEM;
}

int
vbdev_mls_queue_error(const char *base_name, struct mls_error *error)
{
	return mls_error_set(
		error, -ENOMEM,
		"base '%s' gives no I/O channel. Each thread takes a share of SPDK's "
		"buffers: raise the pool sizes in iobuf_set_options or bdev_set_options",
		base_name);
}

bool
vbdev_mls_queue_close_if_idle(struct vbdev_mls_queue *queue)
{
	if (queue->channel && queue->in_flight == 0 && !queue->waiting.head && !queue->ended.head) {
		spdk_put_io_channel(queue->channel);
		queue->channel = NULL;
	}
	return !queue->channel;
}

void
vbdev_mls_queue_close(struct vbdev_mls_queue *queue)
{
	vbdev_mls_queue_close_if_idle(queue);
	assert(!queue->channel);
}
