/* SPDX-License-Identifier: BSD-3-Clause */

/* The queue of calls from admin.h, and the small ones among them. */

#include "l3_block/services.h"
#include "l3_block/clean/walk.h"
#include "volume/volume.h"

/* What lives in mls_call.engine. */
struct __attribute__((may_alias)) pending {
	struct mls_task task;
	mls_call_fn run;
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
mls_volume_call(struct mls_volume *volume, struct mls_call *call, mls_call_fn run,
		struct mls_call_args args)
{
	struct pending *pending = (struct pending *)call->engine;

	*pending = (struct pending){.task.fn = end_call, .run = run, .args = args};
	call->error.message[0] = '\0';
	mls_task_list_push(&volume->calls, &pending->task);
	mls_event_signal(&volume->called);
}

void
mls_volume_serve_calls(struct mls_volume *volume)
{
	while (volume->calls.head || !volume->closing) {
		struct mls_task *task = mls_task_list_pop(&volume->calls);
		struct pending *pending;

		if (!task) {
			mls_event_wait(&volume->called);
			continue;
		}
		pending = MLS_CONTAINER(task, struct pending, task);
		mls_mutex_lock(&volume->admin);
		pending->status = pending->run(volume, &pending->args, &call_of(task)->error);
		mls_mutex_unlock(&volume->admin);
		mls_thread_defer(volume->params.writer.thread, task);
	}
}

int
mls_volume_require_writable(const struct mls_volume *volume, struct mls_error *error)
{
	if (mls_blocks_writable(&volume->blocks)) {
		return 0;
	}
	return mls_error_set(error, -EROFS, "%s",
			     volume->params.read_only ? "the volume was opened with read_only"
						      : volume->blocks.last_error.message);
}

static int
check(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	return mls_check_tables(&volume->blocks, error);
}

void
mls_volume_check(struct mls_volume *volume, struct mls_call *call)
{
	mls_volume_call(volume, call, check, (struct mls_call_args){0});
}

/* Joins a walk's records into ranges, and returns the block at which the next query starts. */
static uint64_t
fill_ranges(struct mls_mapped_query *query, const struct mls_walk *walk)
{
	struct mls_range *last = NULL;

	for (size_t i = 0; i < walk->count; i++) {
		uint64_t first = mls_record_key(walk->records[i].bytes);
		uint64_t length = mls_bytes(mls_record_end(walk->records[i].bytes) - first);

		if (last && last->offset + last->length == mls_bytes(first)) {
			last->length += length;
		} else if (query->count < query->max) {
			last = &query->ranges[query->count++];
			*last = (struct mls_range){mls_bytes(first), length};
		} else {
			return first;
		}
	}
	return walk->position;
}

static int
list_mapped(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_mapped_query *query = (struct mls_mapped_query *)args->data;
	const uint64_t size = volume->blocks.size;
	struct mls_walk *walk = mls_walk_create(mls_min(query->offset / MLS_BLOCK_SIZE, size));
	int rc = walk ? 0 : -ENOMEM;

	query->count = 0;
	while (rc == 0 && walk->count == 0 && walk->position < size) {
		rc = mls_walk_next(walk, &volume->blocks);
	}
	if (rc == 0) {
		query->offset = mls_bytes(fill_ranges(query, walk));
	}
	free(walk);
	return rc != 0 ? mls_error_set(error, rc, "cannot read the index: %s", strerror(-rc)) : 0;
}

void
mls_volume_list_mapped(struct mls_volume *volume, struct mls_mapped_query *query,
		       struct mls_call *call)
{
	mls_volume_call(volume, call, list_mapped, (struct mls_call_args){.data = query});
}
