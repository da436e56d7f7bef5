/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The keys that one RPC needs, loaded from SPDK's keyring without blocking. Their bytes lie only in
 * secret memory. All on the app thread.
 */

#ifndef VBDEV_MLS_KEYS_H
#define VBDEV_MLS_KEYS_H

#include "spdk/queue.h"
#include "spdk/thread.h"

#include "mls/info.h"

#include "key_read.h"

struct vbdev_mls_keys {
	/*
	 * The key that was named; or NULL, with a status of vbdev_mls_key_read_result. The caller
	 * may take it, and leave NULL.
	 */
	struct mls_key *named;
	int named_status;
	struct mls_error named_error;

	/* The keyring's well-formed keys, if asked for, and their names there. */
	struct mls_key *all;
	const char **names;
	size_t count;

	/* The rest is keys.c's. */
	struct vbdev_mls_key_read *named_read;
	struct vbdev_mls_key_read **reads;
	size_t read_count;
	size_t capacity;
	struct spdk_poller *poller;
	uint64_t deadline_ns;
	mls_done_fn done;
	void *arg;
	TAILQ_ENTRY(vbdev_mls_keys) link;
};

/*
 * Loads the key `name`, unless that is NULL; and with `volume`, every key that could open one of
 * its slots. Gives up on a file after 10 seconds. `keys` must be zeroed, and freed in any case.
 * Returns -ENOMEM; or 0, and calls `done` later with 0 or -ESHUTDOWN.
 */
int vbdev_mls_keys_load(struct vbdev_mls_keys *keys, const char *name,
			const struct mls_info *volume, mls_done_fn done, void *arg);
/* Not while the load is under way. */
void vbdev_mls_keys_free(struct vbdev_mls_keys *keys);
/* Ends every load under way with -ESHUTDOWN. */
void vbdev_mls_keys_cancel_all(void);

/* Wipes and frees `*key`, which may be NULL, and clears it. */
void vbdev_mls_key_free(struct mls_key **key);

#endif
