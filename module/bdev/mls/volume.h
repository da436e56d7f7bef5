/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume as the module sees it, from bdev_mls_create until it is gone.
 *
 *   WAITING --base appears--> OPENING --> OPEN --> CLOSING --> gone
 *                                |
 *                                +--> REFUSED, or gone if the caller can still be told
 *
 * All of it belongs to the app thread, but for the steps in lifecycle.c that say otherwise. Only a
 * volume in phase OPEN takes new calls for its writer, and those that it took end before it closes.
 */

#ifndef VBDEV_MLS_VOLUME_H
#define VBDEV_MLS_VOLUME_H

#include "config.h"
#include "executor.h"
#include "pump.h"
#include "queue.h"
#include "worker.h"

enum vbdev_mls_phase {
	VBDEV_MLS_WAITING,
	VBDEV_MLS_OPENING,
	VBDEV_MLS_OPEN,
	VBDEV_MLS_CLOSING,
	VBDEV_MLS_REFUSED,
};

struct vbdev_mls;

/* Told once how a create or a delete ended. With a status other than 0, `volume->error` is set. */
struct vbdev_mls_waiter {
	void (*done)(void *arg, const struct vbdev_mls *volume, int status);
	void *arg;
};

/* Where the writer or the compactor runs. On one worker, both use the writer's pump and queue. */
struct vbdev_mls_station {
	struct vbdev_mls_worker *worker;
	struct vbdev_mls_pump pump;
	struct vbdev_mls_queue queue;
};

/* See identity.h. */
struct vbdev_mls_identity {
	/* Nil if the volume is to be formatted with a random one. */
	struct spdk_uuid uuid;
	bool reserved;
	struct mls_device_request request;
	mls_done_fn done;
};

struct vbdev_mls {
	struct spdk_bdev bdev;
	struct vbdev_mls_config config;
	enum vbdev_mls_phase phase;
	/* As of the open, or of the latest call to the writer. */
	struct mls_info info;

	/* Held until the open has ended. */
	struct mls_key *key;
	struct mls_anchor *anchor;
	struct mls_anchor *previous_anchor;

	struct vbdev_mls_base base;
	struct vbdev_mls_executor executor;
	struct vbdev_mls_station writer;
	struct vbdev_mls_station compactor;
	struct vbdev_mls_identity identity;
	struct mls_volume *engine;
	bool takes_channels;

	/* The step of the open or close under way. */
	const struct vbdev_mls_step *step;
	struct spdk_poller *claim_timer;
	unsigned claim_attempts;
	/* Why the open failed. */
	int status;
	struct mls_error error;
	/* To go away as soon as the open under way allows. */
	bool unwanted;
	/* The bdev layer waits for the end of the open; for the end of the close. */
	bool owes_examine;
	bool owes_destruct;
	struct vbdev_mls_waiter creator;
	struct vbdev_mls_waiter deleter;

	/* Keep the memory, `config` and `error`, and nothing else. The list has one. */
	unsigned references;
	TAILQ_ENTRY(vbdev_mls) link;
};

/* module.c: the list of volumes, and what SPDK asks of a module. */

TAILQ_HEAD(vbdev_mls_list, vbdev_mls);
extern struct vbdev_mls_list g_vbdev_mls_volumes;
extern struct spdk_bdev_module g_vbdev_mls_module;

/* Takes over `config`. Unless this fails, `creator` is told later. */
int vbdev_mls_create(struct vbdev_mls_config *config, struct vbdev_mls_waiter creator,
		     struct mls_error *error);
/* Unless this fails, `deleter` is told, perhaps at once. */
int vbdev_mls_delete(struct vbdev_mls *volume, struct vbdev_mls_waiter deleter,
		     struct mls_error *error);
/* In any phase. Sets `error` and returns NULL if there is none. */
struct vbdev_mls *vbdev_mls_find(const char *name, struct mls_error *error);
void vbdev_mls_put(struct vbdev_mls *volume);

/* The two ends that lifecycle.c reports: the volume serves, or it has let go of its base. */
void vbdev_mls_opened(struct vbdev_mls *volume);
void vbdev_mls_closed(struct vbdev_mls *volume);

/* lifecycle.c: opening and closing. */

/* Claims the base before it returns, and opens the volume later. */
void vbdev_mls_open(struct vbdev_mls *volume);
/* Closes a volume that is open or opening, once its users have let go. */
void vbdev_mls_retire(struct vbdev_mls *volume);
/* The bdev's destructor. */
int vbdev_mls_destruct(void *arg);
/* All that the engine needs to know to open the volume. */
struct mls_volume_params vbdev_mls_params(struct vbdev_mls *volume);

/* bdev.c: the bdev that hosts see. */

int vbdev_mls_bdev_register(struct vbdev_mls *volume);

#endif
