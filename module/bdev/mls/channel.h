/* SPDX-License-Identifier: BSD-3-Clause */

/* The I/O path. Each SPDK channel has an engine channel, a poller and a queue to the base. */

#ifndef VBDEV_MLS_CHANNEL_H
#define VBDEV_MLS_CHANNEL_H

#include "volume.h"

/* On the app thread: makes the open volume an SPDK io_device. */
void vbdev_mls_channels_register(struct vbdev_mls *volume);
/* Undoes that, if it was done. Calls `done` with the volume when its last channel has closed. */
void vbdev_mls_channels_unregister(struct vbdev_mls *volume, void (*done)(void *volume));

/*
 * On the app thread: commits what is acknowledged, and every later write before it is. Calls `done`
 * with the volume when the first is over, perhaps at once.
 */
void vbdev_mls_commit_from_now_on(struct vbdev_mls *volume, mls_done_fn done);

/* For a snapshot's bdev: the thread's way to the engine, the end of a request, and a reset. */
struct mls_port vbdev_mls_channel_port(struct spdk_io_channel *io_channel);
void vbdev_mls_complete(struct spdk_bdev_io *bdev_io, int status);
void vbdev_mls_reset(struct spdk_bdev_io *bdev_io);

/* For the bdev's function table and the module's. */
void vbdev_mls_submit(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io);
int vbdev_mls_io_size(void);

/*
 * On its thread, once the volume is a mirror: closes a channel's queue to the base, if it is idle.
 */
void vbdev_mls_channel_leave_base(struct spdk_io_channel *io_channel);

#endif
