/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a stream in the background, one at a time for each volume. All on the app thread. */

#ifndef VBDEV_MLS_SNAPSHOT_SEND_H
#define VBDEV_MLS_SNAPSHOT_SEND_H

#include "spdk/json.h"

#include "mls/stream.h"

struct vbdev_mls;
struct vbdev_mls_send;

/* A volume's latest send. Zero it. */
struct vbdev_mls_sending {
	/* NULL once it has let go of the volume. */
	struct vbdev_mls_send *running;
	enum mls_work_status status;
	/* The sends that have begun since the volume opened. */
	uint64_t number;
	struct mls_stream_info info;
	int code;
	struct mls_error error;
};

typedef void (*vbdev_mls_send_fn)(void *arg, int status, const struct mls_error *error);

/*
 * For a volume in phase OPEN. Calls `started`, perhaps at once, when the path is open or the send
 * is refused. `params` must last until then.
 */
void vbdev_mls_send_start(struct vbdev_mls *volume, const struct mls_send_params *params,
			  const char *path, vbdev_mls_send_fn started, void *arg);
void vbdev_mls_send_stop(struct vbdev_mls *volume);

/* Writes the member `send` of an object that is open. */
void vbdev_mls_describe_send(const struct vbdev_mls_sending *sending,
			     struct spdk_json_write_ctx *w);

#endif
