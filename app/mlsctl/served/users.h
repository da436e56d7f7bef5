/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Who has a block device open. The kernel itself tells only of a mount or another exclusive user.
 */

#ifndef MLSCTL_SERVED_USERS_H
#define MLSCTL_SERVED_USERS_H

#include "record.h"

/*
 * Returns a descriptor of `node` that keeps it from being mounted, or a negative errno: -EBUSY if
 * it or one of its partitions is in use. `shown` is its name in messages.
 */
int device_claim(struct ctl *ctl, const char *node, const char *shown);

#endif
