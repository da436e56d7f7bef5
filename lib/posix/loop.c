/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"
#include "mls/posix.h"

struct mls_loop {
	struct mls_executor executor;
	struct mls_thread *thread;
	int wake_fd;
	bool done;
	int status;
};

static uint64_t
loop_now_ns(struct mls_executor *executor)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * MLS_SECOND + (uint64_t)now.tv_nsec;
}

/* This thread may block. Posting, not calling, keeps the task off the caller's small stack. */
static void
loop_offload(struct mls_executor *executor, struct mls_task *task)
{
	mls_thread_post(MLS_CONTAINER(executor, struct mls_loop, executor)->thread, task);
}

static void
loop_log(struct mls_executor *executor, enum mls_log_level level, const char *line)
{
	if (level != MLS_LOG_NOTICE) {
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
	}
}

static void
loop_wake(void *arg)
{
	struct mls_loop *loop = arg;

	eventfd_write(loop->wake_fd, 1);
}

struct mls_loop *
mls_loop_create(void)
{
	struct mls_loop *loop = calloc(1, sizeof(*loop));

	if (loop == NULL) {
		return NULL;
	}
	loop->executor = (struct mls_executor){
		.now_ns = loop_now_ns,
		.random = mls_system_random,
		.offload = loop_offload,
		.log = loop_log,
	};
	loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->wake_fd >= 0) {
		loop->thread = mls_thread_create(&loop->executor, loop_wake, loop);
	}
	if (loop->thread == NULL) {
		mls_loop_destroy(loop);
		return NULL;
	}
	return loop;
}

void
mls_loop_destroy(struct mls_loop *loop)
{
	if (loop == NULL) {
		return;
	}
	mls_thread_destroy(loop->thread);
	if (loop->wake_fd >= 0) {
		close(loop->wake_fd);
	}
	free(loop);
}

struct mls_executor *
mls_loop_executor(struct mls_loop *loop)
{
	return &loop->executor;
}

struct mls_thread *
mls_loop_thread(struct mls_loop *loop)
{
	return loop->thread;
}

void
mls_loop_step(struct mls_loop *loop, uint32_t max_ms)
{
	struct pollfd wake = {.fd = loop->wake_fd, .events = POLLIN};
	uint64_t deadline, now, sleep_ns;
	struct timespec timeout;
	eventfd_t wakes;

	if (mls_thread_poll(loop->thread) > 0) {
		return;
	}
	deadline = mls_thread_deadline(loop->thread);
	now = loop_now_ns(&loop->executor);
	if (deadline <= now) {
		return;
	}
	sleep_ns = mls_min(deadline - now, max_ms * MLS_MS);
	timeout.tv_sec = (time_t)(sleep_ns / MLS_SECOND);
	timeout.tv_nsec = (long)(sleep_ns % MLS_SECOND);
	if (ppoll(&wake, 1, &timeout, NULL) > 0) {
		eventfd_read(loop->wake_fd, &wakes);
	}
}

void
mls_loop_done(void *arg, int status)
{
	struct mls_loop *loop = arg;

	loop->done = true;
	loop->status = status;
}

int
mls_loop_wait(struct mls_loop *loop)
{
	while (!loop->done) {
		mls_loop_step(loop, UINT32_MAX);
	}
	loop->done = false;
	return loop->status;
}
