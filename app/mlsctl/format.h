/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a volume, for format and import. */

#ifndef MLSCTL_FORMAT_H
#define MLSCTL_FORMAT_H

#include "ctl.h"

/* Whether the image is missing, or has only zeroes in its first and last MiB. */
bool image_is_vacant(struct ctl *ctl);
/* The same for one member. */
bool path_is_vacant(const char *path);
/* Whether the image has nothing but a volume's own blocks, or zeroes, up to its second header. */
bool path_starts_as_volume(const char *path);

/*
 * Gets the new key, formats the image and leaves the volume open. An image file is made or
 * extended until hosts get `volume_bytes`, unless that is 0. Without `may_destroy`, only a blank
 * image is formatted, and only if no anchor or receipt tells of a volume.
 */
int volume_make(struct ctl *ctl, uint64_t volume_bytes, bool may_destroy);

#endif
