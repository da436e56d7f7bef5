/* SPDX-License-Identifier: BSD-3-Clause */

/* Unreadable blocks of tables that compaction goes on without: loss.h says when it may. */

#ifndef MLS_INDEX_DROPPED_H
#define MLS_INDEX_DROPPED_H

#include "l2_index/table.h"

/* The blocks that one step does without. Zero it to start, and free `blocks` at the end. */
struct mls_dropped {
	struct mls_table_block *blocks;
	size_t count;
};

static inline bool
mls_dropped_has(const struct mls_dropped *dropped, const struct mls_table_block *block)
{
	for (size_t i = 0; dropped && i < dropped->count; i++) {
		if (dropped->blocks[i].table == block->table &&
		    dropped->blocks[i].index == block->index) {
			return true;
		}
	}
	return false;
}

#endif
