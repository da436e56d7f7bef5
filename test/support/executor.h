/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Cores and time, simulated on the calling thread. Each step polls one ready mls_thread or fires
 * one event, chosen by the seed; with nothing ready, the clock jumps to the next deadline.
 *
 * With MLS_SIM_LOG set in the environment, the engine's log goes to standard error.
 */

#ifndef SIM_EXECUTOR_H
#define SIM_EXECUTOR_H

#include "mls/executor.h"
#include "support/fail.h"
#include "support/rng.h"

#define SIM_US UINT64_C(1000)
#define SIM_MS (1000 * SIM_US)
#define SIM_SECOND (1000 * SIM_MS)
#define SIM_MAX_THREADS 16u

struct sim_event;

struct sim_core {
	struct mls_thread *thread;
	/* After a poll the thread is busy elsewhere for up to this long. */
	uint64_t lag_ns;
	uint64_t busy_until;
};

struct sim_executor {
	struct mls_executor base;
	struct sim_rng rng;
	uint64_t now;
	/* A wait that lasts longer, in simulated time, is a hang. */
	uint64_t patience_ns;
	/* If not 0, what mls_executor.random returns. */
	int random_status;
	/* The latest line logged. */
	char last_log[640];
	/* Sees each line, if set. */
	void (*on_log)(const char *line);

	struct sim_core cores[SIM_MAX_THREADS];
	unsigned core_count;
	struct sim_event *events;
	size_t event_count;
	size_t event_room;
};

void sim_executor_init(struct sim_executor *executor, uint64_t seed);

/* Destroys the threads that are left, and forgets the events. */
void sim_executor_fini(struct sim_executor *executor);

struct mls_thread *sim_thread_create(struct sim_executor *executor);
void sim_thread_destroy(struct sim_executor *executor, struct mls_thread *thread);
void sim_thread_set_lag(struct sim_executor *executor, struct mls_thread *thread, uint64_t lag_ns);
/* While it is stalled, a thread is not polled. */
void sim_thread_stall(struct sim_executor *executor, struct mls_thread *thread, bool stalled);

/* Calls `fn` between two polls, `delay_ns` from now or a little later. */
void sim_after(struct sim_executor *executor, uint64_t delay_ns, void (*fn)(void *arg), void *arg);

/* Takes one step, unless nothing is due by the time `limit`. Not from inside a poll. */
bool sim_step(struct sim_executor *executor, uint64_t limit);

/* Steps until `*done`. A hang ends the run, with `what` in the message. */
void sim_run_until(struct sim_executor *executor, const bool *done, const char *what);

void sim_run_for(struct sim_executor *executor, uint64_t duration_ns);

/* To wait for a call: zero a waiter, pass it with sim_wake as the mls_done_fn, then sim_wait. */
struct sim_waiter {
	bool done;
	int status;
};

void sim_wake(void *waiter, int status);
int sim_wait(struct sim_executor *executor, struct sim_waiter *waiter, const char *what);

#endif
