/* SPDX-License-Identifier: BSD-3-Clause */

/* How large a base must be for a volume of a given size. */

#ifndef MLSCTL_SIZING_H
#define MLSCTL_SIZING_H

#include "ctl.h"

/*
 * Sets `*base_bytes` to `present` if a base of that size gives hosts `volume_bytes`, and otherwise
 * to a larger, whole number of MiB that does. `header` is a sound copy of the header of the volume
 * that would grow, or NULL for one formatted with `ctl->params`. -EINVAL if no base would do.
 */
int base_size_for(struct ctl *ctl, const void *header, uint64_t volume_bytes, uint64_t present,
		  uint64_t *base_bytes);

#endif
