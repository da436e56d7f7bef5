/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/executor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The events are a binary heap, earliest first. */
struct sim_event {
	uint64_t due;
	void (*fn)(void *arg);
	void *arg;
};

void
sim_after(struct sim_executor *executor, uint64_t delay_ns, void (*fn)(void *arg), void *arg)
{
	struct sim_event event = {executor->now + delay_ns, fn, arg};
	size_t at = executor->event_count++;

	if (at == executor->event_room) {
		executor->event_room = 2 * at + 16;
		executor->events =
			sim_resize(executor->events, executor->event_room * sizeof(event));
	}
	for (; at > 0 && executor->events[(at - 1) / 2].due > event.due; at = (at - 1) / 2) {
		executor->events[at] = executor->events[(at - 1) / 2];
	}
	executor->events[at] = event;
}

static void
fire_event(struct sim_executor *executor)
{
	struct sim_event *events = executor->events;
	size_t count = --executor->event_count, at = 0;
	struct sim_event first = events[0], last = events[count];

	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		child += child + 1 < count && events[child + 1].due < events[child].due;
		if (events[child].due >= last.due) {
			break;
		}
		events[at] = events[child];
	}
	events[at] = last;
	first.fn(first.arg);
}

/* Looking at the clock takes time, so long work comes to its points of yield. */
static uint64_t
now_ns(struct mls_executor *base)
{
	struct sim_executor *executor = SIM_OWNER(base, struct sim_executor, base);

	executor->now += sim_between(&executor->rng, SIM_US, 10 * SIM_US);
	return executor->now;
}

static int
random_bytes(struct mls_executor *base, void *buf, size_t len)
{
	struct sim_executor *executor = SIM_OWNER(base, struct sim_executor, base);

	if (executor->random_status == 0) {
		sim_fill(&executor->rng, buf, len);
	}
	return executor->random_status;
}

static void
run_task(void *arg)
{
	struct mls_task *task = arg;

	task->fn(task);
}

static void
offload(struct mls_executor *base, struct mls_task *task)
{
	struct sim_executor *executor = SIM_OWNER(base, struct sim_executor, base);

	sim_after(executor, sim_below(&executor->rng, 2 * SIM_MS), run_task, task);
}

static void
log_line(struct mls_executor *base, enum mls_log_level level, const char *line)
{
	struct sim_executor *executor = SIM_OWNER(base, struct sim_executor, base);

	snprintf(executor->last_log, sizeof(executor->last_log), "%s", line);
	if (executor->on_log != NULL) {
		executor->on_log(line);
	}
	if (getenv("MLS_SIM_LOG") != NULL) {
		fprintf(stderr, "[%" PRIu64 " us] %s\n", executor->now / SIM_US, line);
	}
}

void
sim_executor_init(struct sim_executor *executor, uint64_t seed)
{
	*executor = (struct sim_executor){
		.base = {now_ns, random_bytes, offload, log_line},
		.rng = {sim_mix(seed)},
		.now = SIM_SECOND,
		.patience_ns = 300 * SIM_SECOND,
	};
}

void
sim_executor_fini(struct sim_executor *executor)
{
	while (executor->core_count > 0) {
		sim_thread_destroy(executor, executor->cores[0].thread);
	}
	free(executor->events);
	executor->events = NULL;
	executor->event_count = executor->event_room = 0;
}

struct mls_thread *
sim_thread_create(struct sim_executor *executor)
{
	struct mls_thread *thread = mls_thread_create(&executor->base, NULL, NULL);

	SIM_REQUIRE(thread != NULL && executor->core_count < SIM_MAX_THREADS, "too many threads");
	executor->cores[executor->core_count++] = (struct sim_core){.thread = thread};
	return thread;
}

static struct sim_core *
core_of(struct sim_executor *executor, const struct mls_thread *thread)
{
	for (unsigned i = 0; i < executor->core_count; i++) {
		if (executor->cores[i].thread == thread) {
			return &executor->cores[i];
		}
	}
	sim_fail("the thread is not this executor's");
}

void
sim_thread_destroy(struct sim_executor *executor, struct mls_thread *thread)
{
	struct sim_core *core = core_of(executor, thread);

	*core = executor->cores[--executor->core_count];
	mls_thread_destroy(thread);
}

void
sim_thread_set_lag(struct sim_executor *executor, struct mls_thread *thread, uint64_t lag_ns)
{
	core_of(executor, thread)->lag_ns = lag_ns;
}

void
sim_thread_stall(struct sim_executor *executor, struct mls_thread *thread, bool stalled)
{
	core_of(executor, thread)->busy_until = stalled ? UINT64_MAX : 0;
}

bool
sim_step(struct sim_executor *executor, uint64_t limit)
{
	unsigned cores = executor->core_count, ready[SIM_MAX_THREADS + 1], count = 0, pick;
	uint64_t due[SIM_MAX_THREADS + 1], first;
	struct sim_core *core;

	first = due[cores] = executor->event_count > 0 ? executor->events[0].due : UINT64_MAX;
	for (unsigned i = 0; i < cores; i++) {
		due[i] = mls_thread_deadline(executor->cores[i].thread);
		due[i] = SIM_MAX(due[i], executor->cores[i].busy_until);
		first = SIM_MIN(first, due[i]);
	}
	if (first == UINT64_MAX || SIM_MAX(first, executor->now) > limit) {
		return false;
	}
	executor->now = SIM_MAX(first, executor->now) + 100;
	for (unsigned i = 0; i <= cores; i++) {
		if (due[i] <= executor->now) {
			ready[count++] = i;
		}
	}
	pick = ready[sim_below(&executor->rng, count)];
	if (pick == cores) {
		fire_event(executor);
		return true;
	}
	core = &executor->cores[pick];
	core->busy_until = executor->now + sim_below(&executor->rng, core->lag_ns);
	mls_thread_poll(core->thread);
	return true;
}

void
sim_run_until(struct sim_executor *executor, const bool *done, const char *what)
{
	uint64_t limit = executor->now + executor->patience_ns;

	while (!*done) {
		SIM_REQUIRE(sim_step(executor, limit), "%s hangs (last log line: %s)", what,
			    executor->last_log);
	}
}

void
sim_run_for(struct sim_executor *executor, uint64_t duration_ns)
{
	uint64_t limit = executor->now + duration_ns;

	while (sim_step(executor, limit)) {
	}
	executor->now = SIM_MAX(executor->now, limit);
}

void
sim_wake(void *waiter, int status)
{
	struct sim_waiter *self = waiter;

	SIM_REQUIRE(!self->done, "a call ended twice");
	*self = (struct sim_waiter){true, status};
}

int
sim_wait(struct sim_executor *executor, struct sim_waiter *waiter, const char *what)
{
	sim_run_until(executor, &waiter->done, what);
	return waiter->status;
}
