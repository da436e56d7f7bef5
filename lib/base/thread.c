/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/thread.h"

#include <sched.h>

struct mls_thread {
	struct mls_executor *executor;
	void (*wake)(void *arg);
	void *wake_arg;
	struct mls_task_list ready;
	/* Sorted by time. A thread has few. */
	struct mls_timer *timers;
	bool polling;

	/* Tasks from any thread, newest first. */
	_Alignas(MLS_CACHE_LINE) _Atomic(struct mls_task *) inbox;
	/* Senders that may yet call `wake`, though their task has run. */
	atomic_uint senders;
};

struct mls_thread *
mls_thread_create(struct mls_executor *executor, void (*wake)(void *arg), void *arg)
{
	struct mls_thread *thread = mls_alloc_lines(sizeof(*thread));

	if (thread) {
		thread->executor = executor;
		thread->wake = wake;
		thread->wake_arg = arg;
	}
	return thread;
}

void
mls_thread_destroy(struct mls_thread *thread)
{
	if (!thread) {
		return;
	}
	/* A closed channel may have left the task that frees it. */
	while (mls_thread_deadline(thread) == 0) {
		mls_thread_poll(thread);
	}
	while (atomic_load(&thread->senders) != 0) {
		sched_yield();
	}
	free(thread);
}

struct mls_executor *
mls_thread_executor(const struct mls_thread *thread)
{
	return thread->executor;
}

uint64_t
mls_thread_now(const struct mls_thread *thread)
{
	return thread->executor->now_ns(thread->executor);
}

bool
mls_task_stack_push(_Atomic(struct mls_task *) *stack, struct mls_task *task)
{
	struct mls_task *head = atomic_load_explicit(stack, memory_order_relaxed);

	do {
		task->next = head;
	} while (!atomic_compare_exchange_weak(stack, &head, task));
	return head == NULL;
}

void
mls_thread_post(struct mls_thread *thread, struct mls_task *task)
{
	if (!thread->wake) {
		mls_task_stack_push(&thread->inbox, task);
		return;
	}
	atomic_fetch_add(&thread->senders, 1);
	if (mls_task_stack_push(&thread->inbox, task)) {
		thread->wake(thread->wake_arg);
	}
	atomic_fetch_sub(&thread->senders, 1);
}

/* After a poll the host asks for the deadline; between polls it must be told. */
static void
wake_if_idle(struct mls_thread *thread)
{
	if (thread->wake && !thread->polling && !thread->ready.head) {
		thread->wake(thread->wake_arg);
	}
}

void
mls_thread_defer(struct mls_thread *thread, struct mls_task *task)
{
	wake_if_idle(thread);
	mls_task_list_push(&thread->ready, task);
}

void
mls_timer_arm(struct mls_thread *thread, struct mls_timer *timer, uint64_t due)
{
	struct mls_timer **link = &thread->timers;

	assert(!timer->armed);
	while (*link && (*link)->due <= due) {
		link = &(*link)->next;
	}
	timer->due = due;
	timer->armed = true;
	timer->next = *link;
	*link = timer;
	wake_if_idle(thread);
}

void
mls_timer_cancel(struct mls_thread *thread, struct mls_timer *timer)
{
	struct mls_timer **link = &thread->timers;

	if (!timer->armed) {
		return;
	}
	while (*link != timer) {
		link = &(*link)->next;
	}
	*link = timer->next;
	timer->armed = false;
}

struct mls_task_list
mls_task_stack_take(_Atomic(struct mls_task *) *stack)
{
	struct mls_task *newest = atomic_load(stack) ? atomic_exchange(stack, NULL) : NULL;
	struct mls_task_list arrived = {.tail = newest};

	while (newest) {
		struct mls_task *older = newest->next;

		newest->next = arrived.head;
		arrived.head = newest;
		newest = older;
	}
	return arrived;
}

static unsigned
run_timers(struct mls_thread *thread)
{
	uint64_t now = mls_thread_now(thread);
	unsigned count = 0;

	while (thread->timers && thread->timers->due <= now) {
		struct mls_timer *timer = thread->timers;

		mls_timer_cancel(thread, timer);
		timer->task.fn(&timer->task);
		count++;
	}
	return count;
}

unsigned
mls_thread_poll(struct mls_thread *thread)
{
	struct mls_task_list arrived = mls_task_stack_take(&thread->inbox);
	struct mls_task_list round = {0};
	struct mls_task *task;
	unsigned count = 0;

	assert(!thread->polling);
	thread->polling = true;
	mls_task_list_join(&thread->ready, &arrived);
	if (thread->timers) {
		count += run_timers(thread);
	}
	/* What these tasks queue waits for the next poll, so the host gets its turn. */
	mls_task_list_join(&round, &thread->ready);
	while ((task = mls_task_list_pop(&round))) {
		task->fn(task);
		count++;
	}
	thread->polling = false;
	return count;
}

uint64_t
mls_thread_deadline(struct mls_thread *thread)
{
	if (thread->ready.head || atomic_load(&thread->inbox)) {
		return 0;
	}
	return thread->timers ? thread->timers->due : UINT64_MAX;
}
