/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef VBDEV_MLS_MIRROR_REPORT_H
#define VBDEV_MLS_MIRROR_REPORT_H

#include "spdk/json.h"

#include "mls/mirror.h"

/* Writes `mirror` in the object that is open. A plain volume's has no members. */
void vbdev_mls_describe_mirror(const struct mls_mirror_stats *stats, struct spdk_json_write_ctx *w);

#endif
