/* SPDX-License-Identifier: BSD-3-Clause */

/* The keys, the image and its volume. Each function runs the engine until its work is done. */

#ifndef MLSCTL_SESSION_H
#define MLSCTL_SESSION_H

#include <time.h>

#include "ctl.h"

enum access {
	READ_WRITE,
	READ_ONLY,
};

/* Fills `ctl->params` from the options and, unless the command has `own_keys`, reads the keys. */
int session_begin(struct ctl *ctl);

/* Fills `ctl->keys` as the options say, for the volume that the image holds. */
int session_read_keys(struct ctl *ctl);

/* Closes everything. Returns `rc`, or the result of closing the volume if `rc` is 0. */
int session_end(struct ctl *ctl, int rc);

/* Opens and locks the image file or block device, and those of --mirror. */
int image_open(struct ctl *ctl, enum access access);
/* Of `ctl->file`. */
uint64_t image_size(struct ctl *ctl);

/*
 * Opens the volume, and the image if necessary. If the volume is open already, reopens it. For
 * writing, it first brings a mirror's members up to date.
 */
int volume_open(struct ctl *ctl, enum access access);

/*
 * Adds to the error of a refused open the image, and the way out in mlsctl's words. Returns `rc`.
 */
int explain_refusal(struct ctl *ctl, int rc);

/* Locks the image for writing but opens the volume read-only, to inspect it before a prompt. */
int volume_preview(struct ctl *ctl);
int volume_close(struct ctl *ctl);

/* Waits for an engine call that was started with `ctl->call`, and returns its status. */
int volume_wait(struct ctl *ctl);
int volume_io(struct ctl *ctl, enum mls_io_type type, uint64_t offset, void *buf, uint64_t length);

/* Calls `visit` for each mapped range, in order. A non-zero result stops it and is returned. */
int volume_for_each_mapped(struct ctl *ctl, int (*visit)(void *arg, struct mls_range range),
			   void *arg);

/* Runs background work briefly and gets the stats. Fails on a signal, or if the volume has. */
int volume_poll(struct ctl *ctl, struct mls_stats *stats);

/*
 * Background work waits for ever for what it cannot read, and a command must not. Call this with
 * the work's status after each poll, and `*since` zeroed at first. True once it has waited too
 * long.
 */
bool work_is_stuck(enum mls_work_status status, time_t *since);

#endif
