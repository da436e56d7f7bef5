/* SPDX-License-Identifier: BSD-3-Clause */

/* Choosing a segment to clean, and finding out whose blocks it holds. */

#ifndef MLS_BLOCK_VICTIM_H
#define MLS_BLOCK_VICTIM_H

#include "l2_index/scan.h"
#include "l3_block/clean/relocator.h"

struct mls_victim {
	struct mls_span span;
	/* Its valid blocks in order, each with the address that it was last written for. */
	struct mls_candidate candidates[MLS_MAX_SEGMENT_BLOCKS];
	/* `met_damage` says that some of the addresses could not be read. */
	struct mls_scan scan;
};

/*
 * The emptiest segments that the cleaner may take: the first few, and how many; the first, or none.
 */
size_t mls_victim_list_emptiest(const struct mls_segments *segments, struct mls_span *spans,
				size_t most);
struct mls_span mls_victim_emptiest(const struct mls_segments *segments);

/*
 * The segment that gives the most room for the longest, or none. A young one is left to go on
 * emptying by itself. On a large volume it is the best of a sample, which `*cursor` moves on.
 */
struct mls_span mls_victim_best(const struct mls_segments *segments, uint32_t *cursor);

/* Fills in the candidates of `victim->span`. Returns how many, or an errno. Waits. */
int mls_victim_list(struct mls_victim *victim, struct mls_order *order);

#endif
