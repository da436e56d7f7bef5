/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MLSCTL_SNAPSHOT_STREAM_KEY_H
#define MLSCTL_SNAPSHOT_STREAM_KEY_H

#include "../ctl.h"

/* Whether the options give a key that can serve for a stream. Before any key is read. */
int stream_key_check(struct ctl *ctl);

/* Reads that of --stream-key-file, or else the volume's, into `ctl->keys->other`. */
int stream_key_read(struct ctl *ctl, bool has_volume_key);

#endif
