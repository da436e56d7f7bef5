/* SPDX-License-Identifier: BSD-3-Clause */

/* What open volumes and the table of volumes need of systemd. */

#ifndef MLSCTL_SERVED_SYSTEMD_H
#define MLSCTL_SERVED_SYSTEMD_H

#include "record.h"

/* An absolute path as part of a unit's name: "/dev/mls/a-b" gives "dev-mls-a\x2db". */
struct path unit_name_of(const char *path);

/*
 * Moves us and mls_serve out of the caller's session, into a unit that stops only after the device
 * is unmounted. A session is killed before that. Does nothing on a system without systemd.
 */
void systemd_adopt(const struct record *record);

#endif
