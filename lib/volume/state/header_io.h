/* SPDX-License-Identifier: BSD-3-Clause */

/* The live header: mending its copies, and changing it together with the journal. These wait. */

#ifndef MLS_VOLUME_HEADER_IO_H
#define MLS_VOLUME_HEADER_IO_H

#include "volume/state/state.h"

int mls_state_write_header(struct mls_volume_state *state, uint64_t place, const uint8_t *block);
/* Writes the marker for blkid if it is not there. The next commit flushes it. Never fails. */
void mls_state_mark_occupied(struct mls_volume_state *state);
/*
 * Returns how many copies differ from the live header. `mend` writes those, as far as they let it,
 * and may then return -EAGAIN if the base is away, or the error of a flush.
 */
int mls_state_check_headers(struct mls_volume_state *state, bool mend);
/*
 * How many copies of the header and journal are behind because they refuse writes. Does not wait.
 */
unsigned mls_state_missing_copies(const struct mls_volume_state *state);

int mls_state_wipe_retired_journal(struct mls_volume_state *state,
				   const struct mls_journal_layout *retired);

struct mls_header_change {
	struct mls_header header;
	uint8_t volume_key[MLS_KEY_SIZE];
	/* What else goes with it: between header A and the cut, and once the header is the live
	 * one. */
	struct mls_commit_stages extra;
};

/* Starts from the live header. */
void mls_header_change_init(struct mls_header_change *change, const struct mls_volume_state *state);
/*
 * Wipes the change's key, whatever it returns. A change that removes a key fails with -EIO, though
 * it was made, if a copy of the header refuses it and so may keep the slot.
 */
int mls_state_change_header(struct mls_volume_state *state, struct mls_header_change *change,
			    struct mls_error *error);

#endif
