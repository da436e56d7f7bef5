/* SPDX-License-Identifier: BSD-3-Clause */

/* The members of a volume that `open` serves. Each is an aio bdev that is named after its path. */

#ifndef MLSCTL_MIRROR_SERVED_H
#define MLSCTL_MIRROR_SERVED_H

#include "../served/online.h"

/* The bdev that an image has in an open volume, or would get. */
struct member_name served_find_bdev(const struct online *online, const char *path);

/* Makes an image's bdev in the process that serves the volume `name`. */
int served_add_bdev(struct ctl *ctl, const char *name, const char *path);

/* Makes one for each image, and names them in `create`, the parameters of bdev_mls_create. */
int served_add_bases(struct ctl *ctl, const char *name, json_t *create);

/* The list of members in a volume's stats, and one of those or NULL. */
json_t *served_members(json_t *stats);
json_t *served_member(json_t *stats, const char *bdev);

/* Makes the members that an open mirror has attached the command's images. */
void served_take_images(struct ctl *ctl, json_t *stats);

/* As members_report. */
void served_report_members(struct ctl *ctl, json_t *stats);

#endif
