/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How the engine gets time on a processor. It starts no thread and never blocks: the host creates
 * an mls_thread for each place where engine code is to run, and polls it.
 *
 * The built-in anchors are apart from this. They block, and each starts a thread of its own, so
 * that a call which hangs can time out.
 */

#ifndef MLS_EXECUTOR_H
#define MLS_EXECUTOR_H

#include "mls/types.h"

/* A call to make later. The caller owns the memory, which is in use until `fn` starts. */
struct mls_task {
	void (*fn)(struct mls_task *task);
	struct mls_task *next;
};

enum mls_log_level {
	MLS_LOG_ERROR,
	MLS_LOG_WARNING,
	MLS_LOG_NOTICE,
};

/* Implemented by the host, usually inside a larger structure. Called from any thread. */
struct mls_executor {
	/* Monotonic time. Called about once per poll and per 10 us of long work. */
	uint64_t (*now_ns)(struct mls_executor *executor);
	/* Secret random bytes; mls_system_random outside tests. Returns 0 or a negative errno. */
	int (*random)(struct mls_executor *executor, void *buf, size_t len);
	/*
	 * Runs the task where it may block: anchors are called there. A volume has one such task at
	 * a time. The task posts to the writer thread as its last act.
	 */
	void (*offload)(struct mls_executor *executor, struct mls_task *task);
	/* One line, with no newline. The engine limits the rate. */
	void (*log)(struct mls_executor *executor, enum mls_log_level level, const char *line);
};

/* OpenSSL's private generator, in the form of mls_executor.random. */
MLS_API int mls_system_random(struct mls_executor *executor, void *buf, size_t len);

/*
 * A queue of tasks and timers. One operating-system thread at a time may poll it; "on the thread"
 * means on that one, inside a poll or between two. Several volumes and channels may share one.
 */
struct mls_thread;

/*
 * `wake` may be NULL if the host polls without pause. Otherwise it is called, from any thread,
 * when a task arrives at an idle queue, and must lead to a poll. Returns NULL if memory is short.
 */
MLS_API struct mls_thread *mls_thread_create(struct mls_executor *executor, void (*wake)(void *arg),
					     void *arg);

/* Every volume and channel that used the thread must be closed. Not from inside its own poll. */
MLS_API void mls_thread_destroy(struct mls_thread *thread);

/* Runs the tasks that are ready and the timers that are due; returns their number. Not nested. */
MLS_API unsigned mls_thread_poll(struct mls_thread *thread);

/*
 * When the next poll is due, by the executor's clock: 0 if a task is ready, UINT64_MAX if only a
 * wake can bring work. A host that sleeps asks after each poll, on the thread.
 */
MLS_API uint64_t mls_thread_deadline(struct mls_thread *thread);

/* Queues a task, from any thread. It cannot fail, and one sender's tasks run in order. */
MLS_API void mls_thread_post(struct mls_thread *thread, struct mls_task *task);

#endif
