/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "spdk/util.h"

#include "executor.h"
#include "worker.h"

#define IDLE_POLLS_BEFORE_YIELD 16u

static int
poll_once(void *arg)
{
	return mls_thread_poll(arg) > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

/* Under fio no thread owns its core, and the one that we wait for may be waiting for ours. */
static int
poll_or_yield(void *arg)
{
	static __thread unsigned idle_polls;
	int busy = poll_once(arg);

	idle_polls = busy == SPDK_POLLER_BUSY ? 0 : idle_polls + 1;
	if (idle_polls == IDLE_POLLS_BEFORE_YIELD) {
		idle_polls = 0;
		sched_yield();
	}
	return busy;
}

static void
wake(void *arg)
{
	struct vbdev_mls_poller *poller = arg;

	if (atomic_load(&poller->sleeps)) {
		eventfd_write(poller->wake_fd, 1);
	}
}

/* A timer that is set too early stays: it costs one idle poll, and saves a system call now. */
static void
wake_at(struct vbdev_mls_poller *poller, uint64_t due)
{
	struct itimerspec timer = {0};
	uint64_t now, delay;

	if (due == UINT64_MAX || (poller->timer_due != 0 && poller->timer_due <= due)) {
		return;
	}
	now = vbdev_mls_now_ns();
	delay = due > now ? due - now : 1;
	timer.it_value.tv_sec = delay / SPDK_SEC_TO_NSEC;
	timer.it_value.tv_nsec = delay % SPDK_SEC_TO_NSEC;
	timerfd_settime(poller->timer_fd, 0, &timer, NULL);
	poller->timer_due = due;
}

/* Takes the event that `fd` holds, polls, and arranges for the next poll. */
static int
poll_after_event(struct vbdev_mls_poller *poller, int fd)
{
	eventfd_t count;
	uint64_t due;
	int busy;

	eventfd_read(fd, &count);
	busy = poll_once(poller->thread);
	due = mls_thread_deadline(poller->thread);
	if (due == 0) {
		wake(poller);
	} else {
		wake_at(poller, due);
	}
	return busy;
}

static int
on_wake(void *arg)
{
	struct vbdev_mls_poller *poller = arg;

	return poll_after_event(poller, poller->wake_fd);
}

static int
on_timer(void *arg)
{
	struct vbdev_mls_poller *poller = arg;

	poller->timer_due = 0;
	return poll_after_event(poller, poller->timer_fd);
}

static void
on_mode_change(struct spdk_poller *unused, void *arg, bool interrupt_mode)
{
	struct vbdev_mls_poller *poller = arg;

	atomic_store(&poller->sleeps, interrupt_mode);
	wake(poller);
}

static int
start_interrupts(struct vbdev_mls_poller *poller, const char *name)
{
	poller->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (poller->wake_fd < 0 || poller->timer_fd < 0) {
		return -errno;
	}
	poller->wake_interrupt = spdk_interrupt_register(poller->wake_fd, on_wake, poller, name);
	poller->timer_interrupt = spdk_interrupt_register(poller->timer_fd, on_timer, poller, name);
	if (!poller->wake_interrupt || !poller->timer_interrupt) {
		return -ENOMEM;
	}
	spdk_poller_register_interrupt(poller->spdk_poller, on_mode_change, poller);
	return 0;
}

int
vbdev_mls_poller_start(struct vbdev_mls_poller *poller, struct mls_executor *executor,
		       const char *name)
{
	bool interrupts = spdk_interrupt_mode_is_enabled();
	int rc = -ENOMEM;

	*poller = (struct vbdev_mls_poller){.wake_fd = -1, .timer_fd = -1};
	poller->thread = mls_thread_create(executor, interrupts ? wake : NULL, poller);
	if (!poller->thread) {
		return rc;
	}
	poller->spdk_poller = spdk_poller_register_named(
		vbdev_mls_has_reactors() ? poll_once : poll_or_yield, poller->thread, 0, name);
	if (poller->spdk_poller) {
		rc = interrupts ? start_interrupts(poller, name) : 0;
	}
	if (rc != 0) {
		vbdev_mls_poller_stop(poller);
	}
	return rc;
}

void
vbdev_mls_poller_stop(struct vbdev_mls_poller *poller)
{
	if (!poller->thread) {
		return;
	}
	spdk_poller_unregister(&poller->spdk_poller);
	/* This waits for other threads to leave `wake`, so the descriptors close after it. */
	mls_thread_destroy(poller->thread);
	poller->thread = NULL;
	spdk_interrupt_unregister(&poller->wake_interrupt);
	spdk_interrupt_unregister(&poller->timer_interrupt);
	if (poller->wake_fd >= 0) {
		close(poller->wake_fd);
	}
	if (poller->timer_fd >= 0) {
		close(poller->timer_fd);
	}
}
