/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Fibers let recovery, commit, compaction and cleaning read as straight-line code. A fiber stays on
 * its thread and runs until it waits, so what only one thread touches needs no lock between two
 * waits. Throughout the engine, "waits" in a contract means: call it from a fiber, and expect any
 * shared state to have changed when it returns.
 */

#ifndef MLS_BASE_FIBER_H
#define MLS_BASE_FIBER_H

#include "base/thread.h"

#define MLS_FOREVER UINT64_MAX

struct mls_fiber;

/* The fiber starts in a later poll of `thread`, which may be another one. 0 or -ENOMEM. */
int mls_fiber_spawn(struct mls_thread *thread, void (*fn)(void *arg), void *arg);

struct mls_fiber *mls_fiber_self(void);
/* Whether the caller is that fiber. Needs no fiber. */
bool mls_fiber_is_running(const struct mls_fiber *fiber);
struct mls_thread *mls_fiber_thread(void);
uint64_t mls_fiber_now(void);

/* Waits for mls_fiber_resume, which is called once, on the same thread. */
void mls_fiber_suspend(void);
void mls_fiber_resume(struct mls_fiber *fiber);

/* Waits one round of the thread if the fiber has had its slice. Long loops call it. */
void mls_fiber_pause(void);
void mls_fiber_sleep(uint64_t ns);

/* Waits while `fn` runs in a fiber on `thread`. Returns its result, or -ENOMEM. */
int mls_fiber_call(struct mls_thread *thread, int (*fn)(void *arg), void *arg);

/* Waits while `fn` runs where it may block. Returns its result. */
int mls_fiber_offload(int (*fn)(void *arg), void *arg);

/* Something that fibers of one thread wait for, in a loop around their condition. Zero it. */
struct mls_event {
	struct mls_fiber *waiters;
};

void mls_event_wait(struct mls_event *event);
void mls_event_wait_until(struct mls_event *event, uint64_t deadline);
/* Resumes every waiter. Needs no fiber. */
void mls_event_signal(struct mls_event *event);

/* A fair lock between fibers of one thread, for work that waits in the middle. Zero it. */
struct mls_mutex {
	uint64_t tickets;
	uint64_t serving;
	struct mls_fiber *holder;
	struct mls_event unlocked;
};

void mls_mutex_lock(struct mls_mutex *mutex);
void mls_mutex_unlock(struct mls_mutex *mutex);

/* Whether the calling fiber holds it. For assertions. */
static inline bool
mls_mutex_is_held(const struct mls_mutex *mutex)
{
	return mutex->holder == mls_fiber_self();
}

/* Fibers of one thread that are waited for together. Zero it. */
struct mls_fiber_group {
	unsigned running;
	struct mls_event ended;
};

int mls_fiber_group_spawn(struct mls_fiber_group *fibers, struct mls_thread *thread,
			  void (*fn)(void *arg), void *arg);
void mls_fiber_group_join(struct mls_fiber_group *fibers);

#endif
