/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping the headers and the journal alike on the members that have commits. */

#ifndef MLS_VOLUME_MIRROR_ROOTS_H
#define MLS_VOLUME_MIRROR_ROOTS_H

#include "volume/mirror/membership.h"

/* After the mount: whether a member that is to get commits may lack the last one. */
bool mls_mirroring_is_uneven(const struct mls_mirroring *mirroring);
/*
 * Gives it that commit. This comes before any other write of the open, since those may overwrite
 * the journal area, the header and the blocks of the commit before. 0 or -EIO.
 */
int mls_mirroring_even_out(struct mls_mirroring *mirroring, struct mls_error *error);

/* Before the first commit of a writable open: mends each member's headers, and notes the roster. */
int mls_mirroring_take_charge(struct mls_mirroring *mirroring);

/* Checks each member's headers and journal, and has the bad ones written anew. */
int mls_mirroring_check_roots(struct mls_mirroring *mirroring);

#endif
