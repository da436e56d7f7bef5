/* SPDX-License-Identifier: BSD-3-Clause */

#include "worker.h"

#include "spdk/cpuset.h"
#include "spdk/env.h"
#include "spdk/event.h"

/* Workers that have users. */
static TAILQ_HEAD(, vbdev_mls_worker) g_workers = TAILQ_HEAD_INITIALIZER(g_workers);
/* Those too that are on their way out. */
static unsigned g_worker_count;
static void (*g_drained)(void);

bool
vbdev_mls_has_reactors(void)
{
	return spdk_cpuset_count(spdk_app_get_core_mask()) > 0;
}

int
vbdev_mls_worker_check_core(uint32_t core, const char *parameter, struct mls_error *error)
{
	struct spdk_cpuset reactors;

	if (core == VBDEV_MLS_MAIN_CORE || !vbdev_mls_has_reactors()) {
		return 0;
	}
	spdk_cpuset_copy(&reactors, spdk_app_get_core_mask());
	if (core < SPDK_CPUSET_SIZE && spdk_cpuset_get_cpu(&reactors, core)) {
		return 0;
	}
	return mls_error_set(error, -EINVAL,
			     "%s is %u, where no reactor runs: choose a core of the mask 0x%s",
			     parameter, core, spdk_cpuset_fmt(&reactors));
}

static struct spdk_thread *
create_thread(uint32_t core)
{
	struct spdk_cpuset mask = {0};
	struct spdk_thread *thread;
	char name[32];

	/* fio's plugin cannot take a thread that it did not make. */
	if (!vbdev_mls_has_reactors()) {
		return spdk_thread_get_app_thread();
	}
	spdk_cpuset_set_cpu(&mask, core, true);
	snprintf(name, sizeof(name), "mls_worker_%u", core);
	thread = spdk_thread_create(name, &mask);
	if (thread) {
		spdk_thread_bind(thread, true);
	}
	return thread;
}

struct vbdev_mls_worker *
vbdev_mls_worker_get(uint32_t core)
{
	struct vbdev_mls_worker *worker;

	if (core == VBDEV_MLS_MAIN_CORE || !vbdev_mls_has_reactors()) {
		core = spdk_env_get_main_core();
	}
	TAILQ_FOREACH(worker, &g_workers, link) {
		if (worker->core == core) {
			worker->users++;
			return worker;
		}
	}
	worker = calloc(1, sizeof(*worker));
	if (!worker) {
		return NULL;
	}
	worker->thread = create_thread(core);
	if (!worker->thread) {
		free(worker);
		return NULL;
	}
	worker->core = core;
	worker->users = 1;
	TAILQ_INSERT_TAIL(&g_workers, worker, link);
	g_worker_count++;
	return worker;
}

int
vbdev_mls_worker_check_pinned(const struct vbdev_mls_worker *worker, const char *parameter,
			      struct mls_error *error)
{
	/* SPDK puts a thread elsewhere, in silence, if its reactor is not polling. */
	if (vbdev_mls_has_reactors() && spdk_env_get_current_core() != worker->core) {
		return mls_error_set(error, -EINVAL,
				     "%s is %u, a core that the dynamic scheduler has put to "
				     "sleep: choose another, or create the volume before setting "
				     "the scheduler",
				     parameter, worker->core);
	}
	return 0;
}

static void
report_if_drained(void)
{
	void (*done)(void) = g_drained;

	if (done && g_worker_count == 0) {
		g_drained = NULL;
		done();
	}
}

static void
free_worker(void *worker)
{
	free(worker);
	g_worker_count--;
	report_if_drained();
}

static void
stop_worker(void *arg)
{
	struct vbdev_mls_worker *worker = arg;

	if (!spdk_thread_is_app_thread(worker->thread)) {
		spdk_thread_exit(worker->thread);
	}
	spdk_thread_send_msg(spdk_thread_get_app_thread(), free_worker, worker);
}

void
vbdev_mls_worker_put(struct vbdev_mls_worker *worker)
{
	if (worker && --worker->users == 0) {
		TAILQ_REMOVE(&g_workers, worker, link);
		spdk_thread_send_msg(worker->thread, stop_worker, worker);
	}
}

void
vbdev_mls_workers_drain(void (*done)(void))
{
	g_drained = done;
	report_if_drained();
}
