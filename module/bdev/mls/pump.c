/* SPDX-License-Identifier: BSD-3-Clause */

#include "pump.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "spdk/util.h"

#include "executor.h"

static int
poll_once(void *arg)
{
	return mls_thread_poll(arg) > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static void
wake(void *arg)
{
	struct vbdev_mls_pump *pump = arg;

	if (atomic_load(&pump->sleeps)) {
		eventfd_write(pump->wake_fd, 1);
	}
}

/* A timer that is set too early stays: it costs one idle poll, and saves a system call now. */
static void
wake_at(struct vbdev_mls_pump *pump, uint64_t due)
{
	struct itimerspec timer = {0};
	uint64_t now, delay;

	if (due == UINT64_MAX || (pump->timer_due != 0 && pump->timer_due <= due)) {
		return;
	}
	now = vbdev_mls_now_ns();
	delay = due > now ? due - now : 1;
	timer.it_value.tv_sec = delay / SPDK_SEC_TO_NSEC;
	timer.it_value.tv_nsec = delay % SPDK_SEC_TO_NSEC;
	timerfd_settime(pump->timer_fd, 0, &timer, NULL);
	pump->timer_due = due;
}

/* Takes the event that `fd` holds, polls, and arranges for the next poll. */
static int
poll_after_event(struct vbdev_mls_pump *pump, int fd)
{
	eventfd_t count;
	uint64_t due;
	int busy;

	eventfd_read(fd, &count);
	busy = poll_once(pump->thread);
	due = mls_thread_deadline(pump->thread);
	if (due == 0) {
		wake(pump);
	} else {
		wake_at(pump, due);
	}
	return busy;
}

static int
on_wake(void *arg)
{
	struct vbdev_mls_pump *pump = arg;

	return poll_after_event(pump, pump->wake_fd);
}

static int
on_timer(void *arg)
{
	struct vbdev_mls_pump *pump = arg;

	pump->timer_due = 0;
	return poll_after_event(pump, pump->timer_fd);
}

static void
on_mode_change(struct spdk_poller *poller, void *arg, bool interrupt_mode)
{
	struct vbdev_mls_pump *pump = arg;

	atomic_store(&pump->sleeps, interrupt_mode);
	wake(pump);
}

static int
start_interrupts(struct vbdev_mls_pump *pump, const char *name)
{
	pump->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	pump->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (pump->wake_fd < 0 || pump->timer_fd < 0) {
		return -errno;
	}
	pump->wake_interrupt = spdk_interrupt_register(pump->wake_fd, on_wake, pump, name);
	pump->timer_interrupt = spdk_interrupt_register(pump->timer_fd, on_timer, pump, name);
	if (!pump->wake_interrupt || !pump->timer_interrupt) {
		return -ENOMEM;
	}
	spdk_poller_register_interrupt(pump->poller, on_mode_change, pump);
	return 0;
}

int
vbdev_mls_pump_start(struct vbdev_mls_pump *pump, struct mls_executor *executor, const char *name)
{
	bool interrupts = spdk_interrupt_mode_is_enabled();
	int rc = -ENOMEM;

	*pump = (struct vbdev_mls_pump){.wake_fd = -1, .timer_fd = -1};
	pump->thread = mls_thread_create(executor, interrupts ? wake : NULL, pump);
	if (!pump->thread) {
		return rc;
	}
	pump->poller = spdk_poller_register_named(poll_once, pump->thread, 0, name);
	if (pump->poller) {
		rc = interrupts ? start_interrupts(pump, name) : 0;
	}
	if (rc != 0) {
		vbdev_mls_pump_stop(pump);
	}
	return rc;
}

void
vbdev_mls_pump_stop(struct vbdev_mls_pump *pump)
{
	if (!pump->thread) {
		return;
	}
	spdk_poller_unregister(&pump->poller);
	/* This waits for other threads to leave `wake`, so the descriptors close after it. */
	mls_thread_destroy(pump->thread);
	pump->thread = NULL;
	spdk_interrupt_unregister(&pump->wake_interrupt);
	spdk_interrupt_unregister(&pump->timer_interrupt);
	if (pump->wake_fd >= 0) {
		close(pump->wake_fd);
	}
	if (pump->timer_fd >= 0) {
		close(pump->timer_fd);
	}
}
