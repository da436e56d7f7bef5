/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/order/supply.h"

/* Room that lies in reserve makes the other segments fuller, but a small one means many commits. */
#define RESERVE_SHARE 8u
#define LEAST_RESERVE_SEGMENTS 6u
#define MOST_RESERVE_SEGMENTS 24u

uint64_t
mls_supply_stock(const struct mls_supply *supply)
{
	const struct mls_segments *segments = &supply->space->segments;
	uint64_t blocks = segments->free_blocks + segments->draining_blocks;

	for (enum mls_head head = 0; head < MLS_HEADS; head++) {
		blocks += mls_space_head_room(supply->space, head);
	}
	return blocks - mls_min(blocks, supply->unswept);
}

uint64_t
mls_supply_reserve(const struct mls_supply *supply)
{
	const struct mls_segments *segments = &supply->space->segments;
	const uint64_t size = mls_segments_size(segments);

	return mls_min(mls_clamp(mls_segments_unused(segments) / RESERVE_SHARE,
				 LEAST_RESERVE_SEGMENTS * size, MOST_RESERVE_SEGMENTS * size),
		       mls_segments_unused(segments) / 3);
}

bool
mls_supply_is_short(const struct mls_supply *supply)
{
	return mls_supply_is_wanted(supply) &&
	       mls_supply_stock(supply) <= mls_supply_reserve(supply) * 5 / 4;
}

bool
mls_supply_lacks_segment(const struct mls_supply *supply, enum mls_head head, uint32_t blocks)
{
	return supply->space->segments.free_count == 0 &&
	       mls_space_head_room(supply->space, head) < blocks;
}
