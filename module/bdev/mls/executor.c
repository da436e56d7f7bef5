/* SPDX-License-Identifier: BSD-3-Clause */

#include "executor.h"

#include "spdk/env.h"
#include "spdk/log.h"
#include "spdk/util.h"

#define TICK_SHIFT 32

/* Nanoseconds per tick, in fixed point: the clock is read in every poll, and division is slow. */
static uint64_t g_tick_scale;

void
vbdev_mls_clock_init(void)
{
	g_tick_scale = ((uint64_t)SPDK_SEC_TO_NSEC << TICK_SHIFT) / spdk_get_ticks_hz();
}

uint64_t
vbdev_mls_ns_since(uint64_t ticks)
{
	return ((unsigned __int128)(spdk_get_ticks() - ticks) * g_tick_scale) >> TICK_SHIFT;
}

uint64_t
vbdev_mls_now_ns(void)
{
	return vbdev_mls_ns_since(0);
}

static uint64_t
now_ns(struct mls_executor *executor)
{
	return vbdev_mls_now_ns();
}

static void
write_log(struct mls_executor *base, enum mls_log_level level, const char *line)
{
	struct vbdev_mls_executor *executor =
		SPDK_CONTAINEROF(base, struct vbdev_mls_executor, executor);

	switch (level) {
	case MLS_LOG_ERROR:
		SPDK_ERRLOG("%s: %s\n", executor->name, line);
		break;
	case MLS_LOG_WARNING:
		SPDK_WARNLOG("%s: %s\n", executor->name, line);
		break;
	case MLS_LOG_NOTICE:
		SPDK_NOTICELOG("%s: %s\n", executor->name, line);
		break;
	}
}

static void
offload(struct mls_executor *base, struct mls_task *task)
{
	struct vbdev_mls_executor *executor =
		SPDK_CONTAINEROF(base, struct vbdev_mls_executor, executor);

	executor->task = task;
	sem_post(&executor->ready);
}

static void *
run_offloaded(void *arg)
{
	struct vbdev_mls_executor *executor = arg;

	pthread_setname_np(pthread_self(), "mls_offload");
	for (;;) {
		if (sem_wait(&executor->ready) != 0) {
			continue;
		}
		if (!executor->task) {
			return NULL;
		}
		executor->task->fn(executor->task);
	}
}

int
vbdev_mls_spawn_unpinned(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	pthread_attr_t attributes;
	cpu_set_t every_cpu;
	int rc = pthread_attr_init(&attributes);

	if (rc != 0) {
		return -rc;
	}
	memset(&every_cpu, 0xff, sizeof(every_cpu));
	rc = pthread_attr_setaffinity_np(&attributes, sizeof(every_cpu), &every_cpu);
	if (rc == 0) {
		rc = pthread_create(thread, &attributes, run, arg);
	}
	pthread_attr_destroy(&attributes);
	return -rc;
}

int
vbdev_mls_executor_start(struct vbdev_mls_executor *executor, const char *name)
{
	int rc;

	executor->executor = (struct mls_executor){
		.now_ns = now_ns,
		.random = mls_system_random,
		.offload = offload,
		.log = write_log,
	};
	executor->name = name;
	sem_init(&executor->ready, 0, 0);
	rc = vbdev_mls_spawn_unpinned(&executor->thread, run_offloaded, executor);
	executor->started = rc == 0;
	return rc;
}

void
vbdev_mls_executor_stop(struct vbdev_mls_executor *executor)
{
	if (!executor->started) {
		return;
	}
	/* With the volume closed the thread has no work, so this is brief. */
	offload(&executor->executor, NULL);
	pthread_join(executor->thread, NULL);
	sem_destroy(&executor->ready);
	executor->started = false;
}
