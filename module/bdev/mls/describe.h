/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume in JSON. Each function writes members of an object that is open. */

#ifndef VBDEV_MLS_DESCRIBE_H
#define VBDEV_MLS_DESCRIBE_H

#include "config.h"

void vbdev_mls_describe_config(const struct vbdev_mls_config *config,
			       struct spdk_json_write_ctx *w);
void vbdev_mls_describe_info(const struct mls_info *info, struct spdk_json_write_ctx *w);
void vbdev_mls_describe_state(const char *state, const struct mls_error *last_error,
			      struct spdk_json_write_ctx *w);
void vbdev_mls_describe_stats(const struct mls_stats *stats, struct spdk_json_write_ctx *w);
void vbdev_mls_describe_redundancy(const struct mls_redundancy *redundancy,
				   struct spdk_json_write_ctx *w);
void vbdev_mls_describe_damage(const struct mls_range *ranges, size_t count,
			       struct spdk_json_write_ctx *w);

/* Writes an array instead: the group, name, kind and meaning of each figure in the stats. */
void vbdev_mls_describe_figures(struct spdk_json_write_ctx *w);

/*
 * Replaces with '?' each byte that is not valid UTF-8, which SPDK would refuse to write. Messages
 * and slot labels can be cut inside a character, and can quote a server.
 */
void vbdev_mls_sanitize_utf8(char *text);

#endif
