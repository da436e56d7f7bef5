/* SPDX-License-Identifier: BSD-3-Clause */

/* What other commands need of snapshots. */

#ifndef MLSCTL_SNAPSHOT_SNAPSHOTS_H
#define MLSCTL_SNAPSHOT_SNAPSHOTS_H

#include "../ctl.h"
#include "../served/driver.h"

/* Turns the engine's statuses for a name that is missing or taken into that of a bad argument. */
int snapshot_status(int rc);

/* Has the session's reads and lists, of the volume that is open, go to a snapshot. */
int snapshot_select(struct ctl *ctl, const char *name);

/* Makes a snapshot of the served volume `name` a bdev, and gives `shape` its name and size. */
int snapshot_serve(struct ctl *ctl, const char *name, struct device_shape *shape);

/* After a scrub. Returns -EBADMSG if it found damage in a snapshot. */
int snapshots_require_sound(struct ctl *ctl);

#endif
