/* SPDX-License-Identifier: BSD-3-Clause */

/* What a base holds: which header is the true one, and its last commit. Only a format writes. */

#ifndef MLS_VOLUME_MOUNT_H
#define MLS_VOLUME_MOUNT_H

#include "volume/volume.h"

/* Finds the header and the last commit, or formats; and sets up the layers. */
int mls_volume_mount(struct mls_volume *volume, struct mls_error *error);

/* The steps of that, for a mirror. */

struct mls_found {
	struct mls_journal_contents contents;
	/* For a salvage: later commits than this one are lost. */
	bool journal_cut;
};

/* Ties the copies of the header, and the warnings, to the state's journal. Does not wait. */
void mls_volume_prepare_roots(struct mls_volume *volume);
/* Sets the state's header and recovers its journal. The caller frees the bytes, whatever comes. */
int mls_volume_find(struct mls_volume *volume, struct mls_found *found, struct mls_error *error);
int mls_volume_load(struct mls_volume *volume, struct mls_found *found, struct mls_error *error);
/* Of two reasons for a refusal, the one that ranks higher tells the user more. */
int mls_refusal_rank(int status);

#endif
