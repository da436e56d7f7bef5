/* SPDX-License-Identifier: BSD-3-Clause */

/* Members that come and go while the volume serves. */

#ifndef MLS_VOLUME_MEMBERS_H
#define MLS_VOLUME_MEMBERS_H

#include "volume/mirror/membership.h"

/* The fiber that tries failed members again. It takes the struct mls_mirroring. */
void mls_members_main(void *mirroring);

/* As the calls of mls/mirror.h. The first two wait, and need the admin lock. */
int mls_members_add(struct mls_mirroring *mirroring, struct mls_member *member, bool force,
		    struct mls_error *error);
int mls_members_remove(struct mls_mirroring *mirroring, const char *name, bool force,
		       struct mls_error *error);
int mls_members_detach(struct mls_mirroring *mirroring, const struct mls_member *member);

/* The seat with this name, or NULL. The empty name finds a free one. */
struct mls_seat *mls_members_find(struct mls_mirroring *mirroring, const char *name);

#endif
