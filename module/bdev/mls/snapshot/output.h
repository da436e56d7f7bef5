/* SPDX-License-Identifier: BSD-3-Clause */

/* Where a stream goes: a new file, or a pipe. These block, so they are for a POSIX thread. */

#ifndef VBDEV_MLS_SNAPSHOT_OUTPUT_H
#define VBDEV_MLS_SNAPSHOT_OUTPUT_H

#include <stdatomic.h>

#include "mls/types.h"

/* Zero it, and set the first two. */
struct vbdev_mls_output {
	const char *path;
	/* Ends a wait for a pipe's reader, with -ECANCELED. */
	const atomic_bool *cancelled;
	int fd;
	/* A file has this name until it is complete. NULL for a pipe. */
	char *temporary;
};

/* Overwrites nothing, and does not wait for a pipe's reader. Close it whatever this returns. */
int vbdev_mls_output_open(struct vbdev_mls_output *output, struct mls_error *error);
int vbdev_mls_output_write(struct vbdev_mls_output *output, const void *data, size_t len,
			   struct mls_error *error);
/* Makes the file durable if `status` is 0, and deletes it otherwise. Returns the first failure. */
int vbdev_mls_output_close(struct vbdev_mls_output *output, int status, struct mls_error *error);

#endif
