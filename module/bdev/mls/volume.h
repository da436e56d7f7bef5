/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume as the module sees it, from bdev_mls_create until it is gone.
 *
 *   WAITING --base appears--> OPENING --> OPEN --> CLOSING --> gone
 *                                |
 *                                +--> REFUSED, or gone if the create can still return the error
 *
 * All of it belongs to the app thread, but for the steps in lifecycle.c that say otherwise. Only a
 * volume in phase OPEN takes new calls for its writer, and those that it took end before it closes.
 */

#ifndef VBDEV_MLS_VOLUME_H
#define VBDEV_MLS_VOLUME_H

#include "config.h"
#include "executor.h"
#include "latency.h"
#include "mirror/members.h"
#include "name_guard.h"
#include "poller.h"
#include "queue.h"
#include "snapshot/send.h"
#include "worker.h"

enum vbdev_mls_phase {
	VBDEV_MLS_WAITING,
	VBDEV_MLS_OPENING,
	VBDEV_MLS_OPEN,
	VBDEV_MLS_CLOSING,
	VBDEV_MLS_REFUSED,
};

struct vbdev_mls;

/*
 * The callback of a create, a wait or a delete. With a status other than 0, `volume->error` is set.
 */
struct vbdev_mls_waiter {
	void (*done)(void *arg, const struct vbdev_mls *volume, int status);
	void *arg;
};

/* What the module gives to each of its volumes, so that the files below it need not include it. */
struct vbdev_mls_owner {
	/* Claims the base and registers the bdev. */
	struct spdk_bdev_module *module;
	/* For the descriptors of its bases, with the volume as the argument. */
	spdk_bdev_event_cb_t base_event;
	/* The base is being removed. The owner must close the volume, now or later. */
	void (*base_removed)(struct vbdev_mls *volume);
	/* The bdev is registered and serves I/O. */
	void (*opened)(struct vbdev_mls *volume);
	/* The volume has released its base, after a close or a failed open. */
	void (*closed)(struct vbdev_mls *volume);
};

/*
 * One of the engine's two background threads: the writer, which commits, or the compactor, which
 * merges the index. If both are on one worker, they share the writer's poller and queue.
 */
struct vbdev_mls_thread {
	struct vbdev_mls_worker *worker;
	struct vbdev_mls_poller poller;
	struct vbdev_mls_queue queue;
};

/* See identity.h. */
struct vbdev_mls_identity {
	/* The UUIDs that the copies of the header claim, each once. A blank base has none. */
	struct spdk_uuid candidates[3];
	unsigned count;
	unsigned tried;
	/* One of those, which no other volume may take; or NULL. */
	const struct spdk_uuid *reserved;
	struct mls_device_request request;
	mls_done_fn done;
	struct mls_approval *approval;
	int verdict;
};

struct vbdev_mls {
	struct spdk_bdev bdev;
	const struct vbdev_mls_owner *owner;
	struct vbdev_mls_config config;
	enum vbdev_mls_phase phase;
	/* As of the open, or of the latest call to the writer. */
	struct mls_info info;

	/* Held until the open has ended. */
	struct mls_key *key;
	struct mls_anchor *anchor;
	struct mls_anchor *previous_anchor;

	/* Closed while the volume is a mirror. */
	struct vbdev_mls_base base;
	struct vbdev_mls_mirror mirror;
	/* All zero unless a base is thin. */
	struct mls_thin_base thin;
	struct vbdev_mls_executor executor;
	struct vbdev_mls_thread writer;
	struct vbdev_mls_thread compactor;
	struct vbdev_mls_identity identity;
	struct vbdev_mls_name_guard name_guard;
	struct mls_volume *engine;
	/* These two are for the channels, on any thread: see channel.c. */
	atomic_bool commits_each_write;
	atomic_bool warned_of_export;
	struct vbdev_mls_latencies latencies;
	struct vbdev_mls_sending sending;
	/* Registered with SPDK as an io_device, so that threads can get channels. */
	bool is_io_device;
	/* A second io_device, whose channels only keep the volume from closing: see channel.c. */
	struct {
		void (*released)(void *volume);
	} holds;
	/* Called when the bdev is unregistered and its last user has closed it. */
	void (*destruct)(struct vbdev_mls *volume);

	/* The step of the open or close under way. */
	const struct vbdev_mls_step *step;
	struct spdk_poller *claim_timer;
	unsigned claim_attempts;
	/* Why the open failed. */
	int status;
	struct mls_error error;
	/* Close as soon as the open under way allows. */
	bool close_requested;
	/* The bdev layer waits for the end of the open; for the end of the close. */
	bool examine_pending;
	bool destruct_pending;
	/* bdev_mls_create; or once that has returned, bdev_mls_wait. */
	struct vbdev_mls_waiter opener;
	bool create_returned;
	struct vbdev_mls_waiter deleter;

	/* A reference keeps this struct allocated, not the volume open. The list holds one. */
	unsigned references;
	TAILQ_ENTRY(vbdev_mls) link;
};

/* Every volume, in any phase. */
TAILQ_HEAD(vbdev_mls_list, vbdev_mls);
extern struct vbdev_mls_list g_vbdev_mls_volumes;

/* Finds a volume in any phase. Sets `error` and returns NULL if there is none. */
struct vbdev_mls *vbdev_mls_find(const char *name, struct mls_error *error);
/* Drops a reference, and frees the volume with the last. */
void vbdev_mls_put(struct vbdev_mls *volume);

#endif
