/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The supply of whole segments, by which the cleaner sets the pace of those who write into them.
 *
 * The *stock* is the room in free segments and under the write heads, and the part of each draining
 * segment that the cleaner has been through. So it rises with each batch that is cleaned, not with
 * each segment. Hosts may use what lies above the *reserve*; the rest gives moves somewhere to go
 * until a commit frees their segments. No write depends on this: if the cleaner cannot deliver,
 * hosts fill gaps. All on the writer thread.
 */

#ifndef MLS_BLOCK_SUPPLY_H
#define MLS_BLOCK_SUPPLY_H

#include "l3_block/space/space.h"

/* Which defragmentation is under way. */
enum mls_supply_defrag {
	MLS_SUPPLY_NO_DEFRAG,
	MLS_SUPPLY_DEFRAG_UNASKED,
	MLS_SUPPLY_DEFRAG_ASKED,
};

/* Zero it, and set `space`. */
struct mls_supply {
	const struct mls_space *space;
	/* The placement is `segments`. */
	bool for_hosts;
	enum mls_supply_defrag for_defrag;
	/* The cleaner can deliver, as far as anyone knows; and how often it has. */
	bool flowing;
	uint64_t deliveries;
	/* Of the draining segments, the blocks that the cleaner has not been through. */
	uint64_t unswept;
	/* Someone waits for a segment to fall free. */
	bool starved;
};

uint64_t mls_supply_stock(const struct mls_supply *supply);
uint64_t mls_supply_reserve(const struct mls_supply *supply);

/* Whether the cleaner should add to the stock. */
bool mls_supply_is_short(const struct mls_supply *supply);

/* Whether a head would have to fill gaps with some of so many blocks. */
bool mls_supply_lacks_segment(const struct mls_supply *supply, enum mls_head head, uint32_t blocks);

static inline bool
mls_supply_is_wanted(const struct mls_supply *supply)
{
	return supply->for_hosts || supply->for_defrag != MLS_SUPPLY_NO_DEFRAG;
}

/* Whether hosts are held back for it. If not, it is the cleaner that gives way to them. */
static inline bool
mls_supply_is_urgent(const struct mls_supply *supply)
{
	return supply->for_hosts || supply->for_defrag == MLS_SUPPLY_DEFRAG_ASKED;
}

static inline void
mls_supply_want_for_hosts(struct mls_supply *supply, bool wanted)
{
	supply->for_hosts = wanted;
}

static inline void
mls_supply_want_for_defrag(struct mls_supply *supply, enum mls_supply_defrag wanted)
{
	supply->for_defrag = wanted;
}

static inline void
mls_supply_set_flowing(struct mls_supply *supply, bool flowing)
{
	supply->flowing = flowing;
	supply->deliveries += flowing;
}

static inline void
mls_supply_set_starved(struct mls_supply *supply, bool starved)
{
	supply->starved = starved;
}

/* The unswept part of one segment goes from `*counted` to `blocks`. */
static inline void
mls_supply_count_unswept(struct mls_supply *supply, uint32_t *counted, uint32_t blocks)
{
	supply->unswept = supply->unswept - *counted + blocks;
	*counted = blocks;
}

#endif
