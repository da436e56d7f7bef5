/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Bounds the waits of a backend. A file system, a TPM driver or a resolver can hang in a call that
 * nothing interrupts, so the backend runs on a worker that the caller can walk away from.
 *
 * The worker runs one call at a time. So a read after a swap that timed out waits for that swap.
 */

#include "anchor/backend.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Lets a backend that keeps its own deadline say what went wrong. */
#define GRACE_MS 250u

struct call {
	bool is_swap, has_expected;
	uint8_t expected[MLS_ANCHOR_RECORD_SIZE], record[MLS_ANCHOR_RECORD_SIZE];
	int status;
	struct mls_error error;
};

struct bounded {
	struct mls_anchor ops;
	struct mls_anchor_backend *backend;
	char name[200];
	pthread_t worker;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool started, stopping;
	/* While set, the call is the worker's. */
	bool busy;
	/* Destroyed while busy: the worker frees all. */
	bool orphaned;
	struct call call;
};

uint64_t
mls_anchor_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void
release(struct bounded *bounded)
{
	if (bounded->backend->ops.destroy) {
		bounded->backend->ops.destroy(&bounded->backend->ops);
	}
	free(bounded->backend);
	pthread_cond_destroy(&bounded->changed);
	pthread_mutex_destroy(&bounded->lock);
	free(bounded);
}

static void *
work(void *arg)
{
	struct bounded *bounded = arg;
	struct mls_anchor *ops = &bounded->backend->ops;
	struct call *call = &bounded->call;

	pthread_setname_np(pthread_self(), "mls_anchor");
	pthread_mutex_lock(&bounded->lock);
	while (!bounded->stopping) {
		if (!bounded->busy) {
			pthread_cond_wait(&bounded->changed, &bounded->lock);
			continue;
		}
		pthread_mutex_unlock(&bounded->lock);
		if (call->is_swap) {
			call->status = ops->swap(ops, call->has_expected ? call->expected : NULL,
						 call->record, &call->error);
		} else {
			call->status = ops->read(ops, call->record, &call->error);
		}
		pthread_mutex_lock(&bounded->lock);
		bounded->busy = false;
		pthread_cond_broadcast(&bounded->changed);
	}
	pthread_mutex_unlock(&bounded->lock);
	if (bounded->orphaned) {
		release(bounded);
	}
	return NULL;
}

/* The worker takes no signal, so a broken connection raises no SIGPIPE in the host. */
static int
start_worker(struct bounded *bounded)
{
	sigset_t all, before;
	int rc;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	rc = pthread_create(&bounded->worker, NULL, work, bounded);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	bounded->started = rc == 0;
	return -rc;
}

static bool
await_idle(struct bounded *bounded, uint64_t deadline_ms)
{
	struct timespec deadline = {(time_t)(deadline_ms / 1000), deadline_ms % 1000 * 1000000};
	int rc = 0;

	while (bounded->busy && rc == 0) {
		rc = pthread_cond_timedwait(&bounded->changed, &bounded->lock, &deadline);
	}
	return !bounded->busy;
}

static int
run(struct bounded *bounded, struct call *call, struct mls_error *error)
{
	uint32_t timeout_ms = bounded->backend->timeout_ms;
	uint64_t deadline_ms = mls_anchor_now_ms() + timeout_ms + GRACE_MS;

	if (!bounded->started && start_worker(bounded) != 0) {
		return mls_error_set(error, -EAGAIN, "anchor %s: cannot start a thread",
				     bounded->name);
	}
	call->status =
		mls_error_set(&call->error, -ETIMEDOUT, "no answer within %u ms", timeout_ms);
	pthread_mutex_lock(&bounded->lock);
	if (await_idle(bounded, deadline_ms)) {
		bounded->call = *call;
		bounded->call.error.message[0] = '\0';
		bounded->busy = true;
		pthread_cond_broadcast(&bounded->changed);
		if (await_idle(bounded, deadline_ms)) {
			*call = bounded->call;
		}
	}
	pthread_mutex_unlock(&bounded->lock);
	if (call->status != 0 || (call->is_swap && call->error.message[0] != '\0')) {
		mls_error_set(error, call->status, "anchor %s: %s", bounded->name,
			      call->status == -ENOENT ? "it is empty" : call->error.message);
	}
	return call->status;
}

static int
bounded_read(struct mls_anchor *anchor, uint8_t *record, struct mls_error *error)
{
	struct call call = {0};
	int rc = run((struct bounded *)anchor, &call, error);

	if (rc == 0) {
		memcpy(record, call.record, sizeof(call.record));
	}
	return rc;
}

static int
bounded_swap(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *record,
	     struct mls_error *error)
{
	struct call call = {.is_swap = true, .has_expected = expected != NULL};

	if (expected) {
		memcpy(call.expected, expected, sizeof(call.expected));
	}
	memcpy(call.record, record, sizeof(call.record));
	return run((struct bounded *)anchor, &call, error);
}

static void
bounded_destroy(struct mls_anchor *anchor)
{
	struct bounded *bounded = (struct bounded *)anchor;
	pthread_t worker = bounded->worker;
	bool hung;

	pthread_mutex_lock(&bounded->lock);
	hung = bounded->orphaned = bounded->busy;
	bounded->stopping = true;
	pthread_cond_broadcast(&bounded->changed);
	pthread_mutex_unlock(&bounded->lock);
	if (hung) {
		pthread_detach(worker);
		return;
	}
	if (bounded->started) {
		pthread_join(worker, NULL);
	}
	release(bounded);
}

struct mls_anchor *
mls_anchor_bound(struct mls_anchor_backend *backend, const char *name)
{
	struct bounded *bounded = calloc(1, sizeof(*bounded));
	pthread_condattr_t monotonic;

	if (!bounded) {
		return NULL;
	}
	bounded->ops = (struct mls_anchor){bounded_read, bounded_swap, bounded_destroy};
	bounded->backend = backend;
	snprintf(bounded->name, sizeof(bounded->name), "%s", name);
	pthread_mutex_init(&bounded->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&bounded->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	return &bounded->ops;
}
