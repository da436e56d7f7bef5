/* SPDX-License-Identifier: BSD-3-Clause */

/* The side of mls_thread that only the engine uses. All of it is called on the thread. */

#ifndef MLS_BASE_THREAD_H
#define MLS_BASE_THREAD_H

#include "base/util.h"
#include "mls/executor.h"

/* Zero it, and set `task.fn`. */
struct mls_timer {
	struct mls_task task;
	uint64_t due;
	struct mls_timer *next;
	bool armed;
};

struct mls_executor *mls_thread_executor(const struct mls_thread *thread);
uint64_t mls_thread_now(const struct mls_thread *thread);

/* As mls_thread_post, but cheaper, and in no order with posted tasks. */
void mls_thread_defer(struct mls_thread *thread, struct mls_task *task);

void mls_timer_arm(struct mls_thread *thread, struct mls_timer *timer, uint64_t due);
/* Once this returns the timer does not fire. It need not be armed. */
void mls_timer_cancel(struct mls_thread *thread, struct mls_timer *timer);

/* A first-in, first-out list of tasks. Zero it to start. */
struct mls_task_list {
	struct mls_task *head;
	struct mls_task *tail;
};

static inline void
mls_task_list_push(struct mls_task_list *list, struct mls_task *task)
{
	task->next = NULL;
	if (list->head) {
		list->tail->next = task;
	} else {
		list->head = task;
	}
	list->tail = task;
}

static inline struct mls_task *
mls_task_list_pop(struct mls_task_list *list)
{
	struct mls_task *task = list->head;

	if (task) {
		list->head = task->next;
	}
	return task;
}

/* Moves all of `from` to the end of `to`. */
static inline void
mls_task_list_join(struct mls_task_list *to, struct mls_task_list *from)
{
	if (!from->head) {
		return;
	}
	if (to->head) {
		to->tail->next = from->head;
	} else {
		to->head = from->head;
	}
	to->tail = from->tail;
	from->head = NULL;
}

/* Pushes on a stack that any thread may add to. Returns whether it was empty. */
bool mls_task_stack_push(_Atomic(struct mls_task *) *stack, struct mls_task *task);
/* Empties it, and returns its tasks in the order in which they came. */
struct mls_task_list mls_task_stack_take(_Atomic(struct mls_task *) *stack);

#endif
