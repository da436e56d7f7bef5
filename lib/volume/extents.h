/* SPDX-License-Identifier: BSD-3-Clause */

/* A map of an open volume's base, by which tests aim their damage. Call on the writer thread. */

#ifndef MLS_VOLUME_EXTENTS_H
#define MLS_VOLUME_EXTENTS_H

#include "mls/volume.h"

enum mls_role {
	MLS_ROLE_HEADER,
	MLS_ROLE_JOURNAL,
	MLS_ROLE_WAL,
	MLS_ROLE_LBT,
	MLS_ROLE_RIT,
	MLS_ROLE_BVT,
	MLS_ROLE_KEYS,
	MLS_ROLE_LINEAGE,
	/* Of any log. */
	MLS_ROLE_PARITY,
	MLS_ROLE_DATA,
};

/* Tells where on the base the metadata and the data areas lie now, in blocks. */
void mls_volume_list_extents(const struct mls_volume *volume,
			     void (*visit)(void *arg, enum mls_role role, uint64_t block,
					   uint64_t count),
			     void *arg);

#endif
