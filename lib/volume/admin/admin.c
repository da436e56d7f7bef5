/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/admin.h"

/* What lives in mls_call.engine. */
struct __attribute__((may_alias)) pending {
	struct mls_task task;
	mls_call_fn *run;
	struct mls_call_args args;
	int status;
};

_Static_assert(sizeof(struct pending) <= sizeof(((struct mls_call *)0)->engine),
	       "room in mls_call");

static struct mls_call *
call_of(struct mls_task *task)
{
	return MLS_CONTAINER(task, struct mls_call, engine);
}

static void
end_call(struct mls_task *task)
{
	struct mls_call *call = call_of(task);

	call->done(call->arg, MLS_CONTAINER(task, struct pending, task)->status);
}

void
mls_admin_call(struct mls_admin *admin, struct mls_call *call, mls_call_fn *run,
	       struct mls_call_args args)
{
	struct pending *pending = (struct pending *)call->engine;

	*pending = (struct pending){.task.fn = end_call, .run = run, .args = args};
	call->error.message[0] = '\0';
	mls_task_list_push(&admin->calls, &pending->task);
	mls_event_signal(&admin->called);
}

void
mls_admin_serve(struct mls_admin *admin)
{
	while (admin->calls.head || !admin->closing) {
		struct mls_task *task = mls_task_list_pop(&admin->calls);
		struct pending *pending;

		if (!task) {
			mls_event_wait(&admin->called);
			continue;
		}
		pending = MLS_CONTAINER(task, struct pending, task);
		mls_mutex_lock(&admin->lock);
		pending->status = pending->run(admin, &pending->args, &call_of(task)->error);
		mls_mutex_unlock(&admin->lock);
		mls_thread_defer(admin->state->params->writer.thread, task);
	}
}

void
mls_admin_close(struct mls_admin *admin)
{
	admin->closing = true;
	mls_event_signal(&admin->called);
}

void
mls_admin_alert(struct mls_admin *admin)
{
	mls_event_signal(&admin->keys_wanted);
	mls_event_signal(&admin->scrub.changed);
}

int
mls_admin_change_header(struct mls_admin *admin, struct mls_header_change *change,
			struct mls_error *error)
{
	const uint64_t generation = admin->state->header.generation;
	int rc;

	assert(mls_mutex_is_held(&admin->lock));
	rc = mls_state_change_header(admin->state, change, error);
	/* With the anchor past the old header, an old image no longer passes with a removed key. */
	if (admin->state->header.generation != generation) {
		mls_anchoring_update_soon(admin->anchoring);
	}
	return rc;
}
