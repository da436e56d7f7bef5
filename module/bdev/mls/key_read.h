/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One read of one key of SPDK's keyring. A key file is read on a POSIX thread of its own, since it
 * may hang for ever; that thread touches nothing of SPDK's. All calls are on the app thread.
 */

#ifndef VBDEV_MLS_KEY_READ_H
#define VBDEV_MLS_KEY_READ_H

#include "spdk/keyring.h"

#include "mls/key.h"

struct vbdev_mls_key_read;

/* `source` is needed only during the call. Returns NULL if memory is short. */
struct vbdev_mls_key_read *vbdev_mls_key_read_start(struct spdk_key *source);
bool vbdev_mls_key_read_ended(const struct vbdev_mls_key_read *read);
/* The key's whole name in the keyring. */
const char *vbdev_mls_key_read_name(const struct vbdev_mls_key_read *read);

/*
 * Returns 0, -ENOKEY if the key could not be read, -EINVAL if it is malformed, or -ETIMEDOUT if the
 * read has not ended.
 */
int vbdev_mls_key_read_result(const struct vbdev_mls_key_read *read, struct mls_key *key,
			      struct mls_error *error);

/* At any time: a read that has not ended cleans up after itself. `read` may be NULL. */
void vbdev_mls_key_read_free(struct vbdev_mls_key_read *read);

#endif
