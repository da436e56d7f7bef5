/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Starting an epoch, as a format, each writable open and each rekey do. Its seed enters the lineage
 * in its first commit, and in no earlier one: a rekey's must never be under the old volume key.
 */

#ifndef MLS_VOLUME_EPOCH_H
#define MLS_VOLUME_EPOCH_H

#include "volume/state/state.h"

/* Reads where the latest epoch began, after recovery. */
int mls_state_load_epoch(struct mls_volume_state *state);

/* The rest are about `next_epoch`, in this order. */
int mls_state_draw_epoch(struct mls_volume_state *state);
/* Makes room for it and its data key, which may take a commit. */
int mls_state_prepare_epoch(struct mls_volume_state *state);
/* As the stage before a cut: makes that commit its first, with a data key of its own. */
int mls_state_enter_epoch(void *state);
/* Wipes its seed, entered or not. Does not wait. */
void mls_state_forget_epoch(struct mls_volume_state *state);

/* Prepares and enters a drawn epoch, and commits, for a volume that does not serve yet. */
int mls_state_begin_epoch(struct mls_volume_state *state);

#endif
