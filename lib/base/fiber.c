/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/fiber.h"

#include <sys/mman.h>

#include "base/context.h"

/* Keys pass through fibers' stacks, so those are secret memory. Only what is touched is real. */
#define STACK_SIZE ((size_t)256 * 1024)
#define GUARD_SIZE ((size_t)4096)
#define SLICE_NS (50 * MLS_US)

struct mls_fiber {
	struct mls_task run;
	struct mls_timer timer;
	struct mls_thread *thread;
	struct mls_context context;
	struct mls_context host;
	uint8_t *stack;
	void (*fn)(void *arg);
	void *arg;
	struct mls_fiber_group *fibers;
	/* The event that it waits for, and the next fiber that does. */
	struct mls_event *event;
	struct mls_fiber *next_waiter;
	/* 0 until the first pause of a slice, so that a short turn never reads the clock. */
	uint64_t slice_end;
	bool ended;
};

static _Thread_local struct mls_fiber *g_current;

static void
fiber_entry(void)
{
	struct mls_fiber *fiber = g_current;

	mls_context_begin(&fiber->host);
	fiber->fn(fiber->arg);
	fiber->ended = true;
	mls_context_leave(&fiber->context, &fiber->host, true);
}

static void
fiber_run(struct mls_task *task)
{
	struct mls_fiber *fiber = MLS_CONTAINER(task, struct mls_fiber, run);

	assert(!g_current);
	g_current = fiber;
	fiber->slice_end = 0;
	mls_context_enter(&fiber->host, &fiber->context);
	g_current = NULL;
	if (!fiber->ended) {
		return;
	}
	if (fiber->fibers) {
		fiber->fibers->running--;
		mls_event_signal(&fiber->fibers->ended);
	}
	mls_context_destroy(&fiber->context);
	/* The wipe takes in the guard too, where the system calls every page resident. */
	mprotect(fiber->stack, GUARD_SIZE, PROT_READ | PROT_WRITE);
	mls_secret_free(fiber->stack, STACK_SIZE);
	free(fiber);
}

static void
fiber_timed_out(struct mls_task *task)
{
	struct mls_fiber *fiber = MLS_CONTAINER(task, struct mls_fiber, timer.task);
	struct mls_fiber **link = &fiber->event->waiters;

	while (*link != fiber) {
		link = &(*link)->next_waiter;
	}
	*link = fiber->next_waiter;
	mls_fiber_resume(fiber);
}

int
mls_fiber_group_spawn(struct mls_fiber_group *fibers, struct mls_thread *thread,
		      void (*fn)(void *arg), void *arg)
{
	struct mls_fiber *fiber = calloc(1, sizeof(*fiber));
	uint8_t *stack = mls_secret_alloc(STACK_SIZE);

	if (!fiber || !stack || mprotect(stack, GUARD_SIZE, PROT_NONE) != 0) {
		free(fiber);
		mls_secret_free(stack, STACK_SIZE);
		return -ENOMEM;
	}
	fiber->run.fn = fiber_run;
	fiber->timer.task.fn = fiber_timed_out;
	fiber->thread = thread;
	fiber->stack = stack;
	fiber->fn = fn;
	fiber->arg = arg;
	fiber->fibers = fibers;
	if (fibers) {
		fibers->running++;
	}
	mls_context_init(&fiber->context, stack + GUARD_SIZE, STACK_SIZE - GUARD_SIZE, fiber_entry);
	mls_thread_post(thread, &fiber->run);
	return 0;
}

void
mls_fiber_group_join(struct mls_fiber_group *fibers)
{
	while (fibers->running > 0) {
		mls_event_wait(&fibers->ended);
	}
}

int
mls_fiber_spawn(struct mls_thread *thread, void (*fn)(void *arg), void *arg)
{
	return mls_fiber_group_spawn(NULL, thread, fn, arg);
}

struct mls_fiber *
mls_fiber_self(void)
{
	assert(g_current);
	return g_current;
}

bool
mls_fiber_is_running(const struct mls_fiber *fiber)
{
	return g_current == fiber;
}

struct mls_thread *
mls_fiber_thread(void)
{
	return mls_fiber_self()->thread;
}

uint64_t
mls_fiber_now(void)
{
	return mls_thread_now(mls_fiber_thread());
}

void
mls_fiber_suspend(void)
{
	struct mls_fiber *fiber = mls_fiber_self();

	mls_context_leave(&fiber->context, &fiber->host, false);
}

void
mls_fiber_resume(struct mls_fiber *fiber)
{
	mls_thread_defer(fiber->thread, &fiber->run);
}

void
mls_fiber_pause(void)
{
	struct mls_fiber *fiber = mls_fiber_self();
	uint64_t now = mls_thread_now(fiber->thread);

	if (fiber->slice_end == 0) {
		fiber->slice_end = now + SLICE_NS;
	} else if (now >= fiber->slice_end) {
		mls_fiber_resume(fiber);
		mls_fiber_suspend();
	}
}

void
mls_fiber_sleep(uint64_t ns)
{
	struct mls_event never = {0};

	mls_event_wait_until(&never, mls_fiber_now() + ns);
}

/* A call that runs elsewhere while its fiber waits. It lives on that fiber's stack. */
struct remote_call {
	struct mls_task task;
	struct mls_fiber *caller;
	int (*fn)(void *arg);
	void *arg;
	int result;
};

static void
remote_call_run(void *arg)
{
	struct remote_call *remote_call = arg;

	remote_call->result = remote_call->fn(remote_call->arg);
	mls_thread_post(remote_call->caller->thread, &remote_call->caller->run);
}

static void
remote_call_run_task(struct mls_task *task)
{
	remote_call_run(MLS_CONTAINER(task, struct remote_call, task));
}

int
mls_fiber_call(struct mls_thread *thread, int (*fn)(void *arg), void *arg)
{
	struct remote_call remote_call = {.caller = mls_fiber_self(), .fn = fn, .arg = arg};

	if (thread == remote_call.caller->thread) {
		return fn(arg);
	}
	if (mls_fiber_spawn(thread, remote_call_run, &remote_call) != 0) {
		return -ENOMEM;
	}
	mls_fiber_suspend();
	return remote_call.result;
}

int
mls_fiber_offload(int (*fn)(void *arg), void *arg)
{
	struct remote_call remote_call = {
		.task.fn = remote_call_run_task, .caller = mls_fiber_self(), .fn = fn, .arg = arg};
	struct mls_executor *executor = mls_thread_executor(remote_call.caller->thread);

	executor->offload(executor, &remote_call.task);
	mls_fiber_suspend();
	return remote_call.result;
}

void
mls_event_wait_until(struct mls_event *event, uint64_t deadline)
{
	struct mls_fiber *fiber = mls_fiber_self();

	fiber->event = event;
	fiber->next_waiter = event->waiters;
	event->waiters = fiber;
	if (deadline != MLS_FOREVER) {
		mls_timer_arm(fiber->thread, &fiber->timer, deadline);
	}
	mls_fiber_suspend();
	fiber->event = NULL;
}

void
mls_event_wait(struct mls_event *event)
{
	mls_event_wait_until(event, MLS_FOREVER);
}

void
mls_event_signal(struct mls_event *event)
{
	while (event->waiters) {
		struct mls_fiber *fiber = event->waiters;

		event->waiters = fiber->next_waiter;
		mls_timer_cancel(fiber->thread, &fiber->timer);
		mls_fiber_resume(fiber);
	}
}

void
mls_mutex_lock(struct mls_mutex *mutex)
{
	uint64_t ticket = mutex->tickets++;

	while (mutex->serving != ticket) {
		mls_event_wait(&mutex->unlocked);
	}
	mutex->holder = mls_fiber_self();
}

void
mls_mutex_unlock(struct mls_mutex *mutex)
{
	assert(mls_mutex_is_held(mutex));
	mutex->holder = NULL;
	mutex->serving++;
	mls_event_signal(&mutex->unlocked);
}
