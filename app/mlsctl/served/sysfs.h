/* SPDX-License-Identifier: BSD-3-Clause */

/* Files of one line, such as those of /sys and /proc. */

#ifndef MLSCTL_SERVED_SYSFS_H
#define MLSCTL_SERVED_SYSFS_H

#include "record.h"

/* Without the line's end; empty after any error. */
struct path sysfs_read(const char *path);

/* Returns whether it worked, and sets errno if not. */
bool sysfs_write(const char *path, const char *text);

#endif
