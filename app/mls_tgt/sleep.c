/* SPDX-License-Identifier: BSD-3-Clause */

#include "sleep.h"

#include "spdk/env.h"
#include "spdk/log.h"
#include "spdk/thread.h"

/* The first login to a new portal waits this long at most. */
#define WATCH_US 250000

/* SPDK exports these for its schedulers and RPCs, but does not install their headers. */
struct spdk_poller *spdk_thread_get_first_active_poller(struct spdk_thread *thread);
struct spdk_poller *spdk_thread_get_next_active_poller(struct spdk_poller *previous);
struct spdk_poller *spdk_thread_get_first_timed_poller(struct spdk_thread *thread);
struct spdk_poller *spdk_thread_get_next_timed_poller(struct spdk_poller *previous);
const char *spdk_poller_get_name(struct spdk_poller *poller);
int spdk_reactor_set_interrupt_mode(uint32_t core, bool interrupt_mode,
				    void (*done)(void *arg, void *unused), void *arg);

static struct spdk_poller *g_watcher;

static bool
has_portal(void)
{
	for (struct spdk_poller *poller = spdk_thread_get_first_timed_poller(spdk_get_thread());
	     poller; poller = spdk_thread_get_next_timed_poller(poller)) {
		if (strcmp(spdk_poller_get_name(poller), "iscsi_portal_group_poll") == 0) {
			return true;
		}
	}
	return false;
}

/* A poller with no interrupt of its own runs only while its reactor polls. */
static void
quiet_iscsi(void *unused)
{
	for (struct spdk_poller *poller = spdk_thread_get_first_active_poller(spdk_get_thread());
	     poller; poller = spdk_thread_get_next_active_poller(poller)) {
		if (strcmp(spdk_poller_get_name(poller), "iscsi_poll_group_poll") == 0) {
			spdk_poller_register_interrupt(poller, NULL, NULL);
		}
	}
}

static void
on_all_quiet(void *unused)
{
}

static void
on_polling(void *arg, void *unused)
{
}

static int
watch(void *unused)
{
	uint32_t core;
	int rc = 0;

	if (!has_portal()) {
		return SPDK_POLLER_IDLE;
	}
	SPDK_ENV_FOREACH_CORE(core)
	{
		rc |= spdk_reactor_set_interrupt_mode(core, false, on_polling, NULL);
	}
	if (rc == 0) {
		SPDK_NOTICELOG("iSCSI is in use, so the reactors poll from now on\n");
		spdk_poller_unregister(&g_watcher);
	}
	return SPDK_POLLER_BUSY;
}

void
sleep_until_iscsi_is_used(void)
{
	if (spdk_interrupt_mode_is_enabled() && !has_portal()) {
		g_watcher = SPDK_POLLER_REGISTER(watch, NULL, WATCH_US);
	}
	if (g_watcher) {
		spdk_for_each_thread(quiet_iscsi, NULL, on_all_quiet);
	}
}

void
sleep_stop_watching(void)
{
	spdk_poller_unregister(&g_watcher);
}
