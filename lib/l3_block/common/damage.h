/* SPDX-License-Identifier: BSD-3-Clause */

/* The logical ranges that are known to be unreadable. It is a report only: reads do not use it. */

#ifndef MLS_BLOCK_DAMAGE_H
#define MLS_BLOCK_DAMAGE_H

#include "base/util.h"
#include "mls/admin.h"

/* In blocks, in order, and apart. Zero it to start. */
struct mls_damage {
	struct {
		uint64_t first;
		uint64_t end;
	} ranges[MLS_DAMAGE_RANGES + 1];
	size_t count;
};

void mls_damage_add(struct mls_damage *damage, uint64_t first, uint64_t end);
void mls_damage_heal(struct mls_damage *damage, uint64_t first, uint64_t end);
bool mls_damage_has(const struct mls_damage *damage, uint64_t block);
uint64_t mls_damage_blocks(const struct mls_damage *damage);

#endif
