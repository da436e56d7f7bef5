/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The Confidential Data Hub of Confidential Containers, which runs in the guest and releases a
 * resource once its key broker has attested the guest. It speaks plain HTTP, so it must be local.
 *
 * A URI is kbs:///REPO/TYPE/TAG, for the hub at $MLS_CDH_URL or else at its usual address; or the
 * whole of http://HOST:PORT/cdh/resource/REPO/TYPE/TAG.
 */

#ifndef MLSCTL_KEY_HUB_H
#define MLSCTL_KEY_HUB_H

#include "../ctl.h"

/* Returns 0 or -EINVAL. */
int hub_check(const char *uri, struct mls_error *error);

/* Leaves the resource in `ctl->keys->text`. Returns its length, or a negative errno. */
ssize_t hub_fetch(struct ctl *ctl, const char *uri, uint32_t timeout_s);

#endif
