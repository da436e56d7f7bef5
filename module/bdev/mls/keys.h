/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys from SPDK's keyring. Their bytes lie only in secret memory. All on the app thread. */

#ifndef VBDEV_MLS_KEYS_H
#define VBDEV_MLS_KEYS_H

#include "mls/info.h"

/* Returns 0, -ENOKEY if the keyring cannot give the key, -EINVAL if it is malformed, or -ENOMEM. */
int vbdev_mls_key_load(const char *name, struct mls_key **key, struct mls_error *error);
/* Wipes and frees `*key`, which may be NULL, and clears it. */
void vbdev_mls_key_free(struct mls_key **key);

struct vbdev_mls_key_set {
	struct mls_key *keys;
	/* Each key's whole name in the keyring. */
	char **names;
	size_t count;
	size_t capacity;
};

/* Loads every key of the keyring that could open one of the volume's slots. 0 or -ENOMEM. */
int vbdev_mls_key_set_load(struct vbdev_mls_key_set *set, const struct mls_info *info,
			   struct mls_error *error);
/* Takes a zeroed set too. */
void vbdev_mls_key_set_free(struct vbdev_mls_key_set *set);

#endif
