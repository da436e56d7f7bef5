/* SPDX-License-Identifier: BSD-3-Clause */

#include "shutdown.h"

#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/util.h"

#include "channel.h"

#define POLL_US 1000
/* A user of a deleted volume may ignore its removal, and let go only at its own shutdown. */
#define REMOVAL_TIMEOUT_NS (30 * SPDK_SEC_TO_NSEC)

/* SPDK exports these for subsystems built outside its tree, but does not install their header. */
struct spdk_subsystem {
	const char *name;
	void (*init)(void);
	void (*fini)(void);
	void (*write_config_json)(struct spdk_json_write_ctx *w);
	TAILQ_ENTRY(spdk_subsystem) tailq;
};
void spdk_add_subsystem(struct spdk_subsystem *subsystem);
void spdk_subsystem_fini_next(void);

static void (*g_stopping)(void);
static struct spdk_poller *g_poller;
static unsigned g_commits_pending;
static uint64_t g_deadline_ns;

static void
on_committed(void *arg, int status)
{
	const struct vbdev_mls *volume = arg;

	if (status != 0) {
		SPDK_WARNLOG(
			"%s: no commit at the start of shutdown (%s): it is tried again at the "
			"close\n",
			volume->config.name, spdk_strerror(-status));
	}
	g_commits_pending--;
}

static bool
a_removal_is_pending(void)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->phase == VBDEV_MLS_CLOSING && !volume->destruct_pending) {
			return true;
		}
	}
	return false;
}

static int
poll_volumes(void *unused)
{
	if (g_commits_pending > 0 ||
	    (a_removal_is_pending() && vbdev_mls_now_ns() < g_deadline_ns)) {
		return SPDK_POLLER_IDLE;
	}
	spdk_poller_unregister(&g_poller);
	spdk_subsystem_fini_next();
	return SPDK_POLLER_BUSY;
}

static void
begin_shutdown(void)
{
	const char *no_methods[] = {NULL};
	struct vbdev_mls *volume;

	/* SPDK would go on serving calls to the parts that it is taking down. */
	spdk_rpc_set_allowlist(no_methods);
	g_stopping();
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->is_io_device && !volume->destruct_pending &&
		    !volume->config.read_only && volume->config.sync_mode == MLS_SYNC_ORDERED) {
			g_commits_pending++;
			vbdev_mls_commit_from_now_on(volume, on_committed);
		}
	}
	g_deadline_ns = vbdev_mls_now_ns() + REMOVAL_TIMEOUT_NS;
	g_poller = SPDK_POLLER_REGISTER(poll_volumes, NULL, POLL_US);
	if (!g_poller) {
		spdk_subsystem_fini_next();
	}
}

static void
write_no_config(struct spdk_json_write_ctx *w)
{
	spdk_json_write_array_begin(w);
	spdk_json_write_array_end(w);
}

/*
 * By now SPDK has sorted its subsystems, so this one stays last and is the first to stop. Declaring
 * that it depends on the targets would not do: an application need not have them.
 */
void
vbdev_mls_shutdown_register(void (*stopping)(void))
{
	static struct spdk_subsystem subsystem = {
		.name = "bdev_mls",
		.fini = begin_shutdown,
		.write_config_json = write_no_config,
	};

	if (!g_stopping) {
		spdk_add_subsystem(&subsystem);
	}
	g_stopping = stopping;
}
