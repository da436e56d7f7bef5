/* SPDX-License-Identifier: BSD-3-Clause */

/* The systemd unit of a line of the table. */

#ifndef MLSCTL_BOOT_UNIT_H
#define MLSCTL_BOOT_UNIT_H

#include "table.h"

/* Prints the unit of an entry that has a name. `program` is the path of mlsctl. */
void unit_print(FILE *unit, const struct table *table, const struct table_entry *entry,
		const char *program);

/*
 * Writes mls@NAME.service into a generator's folder, with the links that start it at boot and when
 * /dev/mls/NAME is needed. A line with a mistake gets one too, which fails and tells of it.
 */
int unit_write(struct ctl *ctl, const char *folder, const struct table *table,
	       const struct table_entry *entry);

#endif
