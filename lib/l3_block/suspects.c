/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls of blocks.h by which a scrub tells damage from a passing fault. */

#include "l3_block/clean/survey.h"
#include "l3_block/parts.h"

struct mls_survey *
mls_blocks_survey(struct mls_blocks *blocks, enum mls_survey_kind kind)
{
	return mls_survey_create(&blocks->order, kind);
}

size_t
mls_blocks_count_suspects(const struct mls_blocks *blocks)
{
	return blocks->common.suspects.count;
}

/* There must be room left for ranges to split, as some of their blocks turn out to read. */
bool
mls_blocks_has_many_suspects(const struct mls_blocks *blocks)
{
	return blocks->common.suspects.count >= MLS_DAMAGE_MOST / 4;
}

uint64_t
mls_blocks_omitted_damage(const struct mls_blocks *blocks)
{
	return blocks->common.suspects.omitted + blocks->common.damage.omitted;
}

void
mls_blocks_suspect_listed(struct mls_blocks *blocks)
{
	const struct mls_damage *damage = &blocks->common.damage;

	for (size_t i = 0; i < damage->count; i++) {
		mls_suspect(&blocks->common, damage->ranges[i].first, damage->ranges[i].end);
	}
}

void
mls_blocks_end_suspicion(struct mls_blocks *blocks, bool list)
{
	struct mls_damage *suspects = &blocks->common.suspects;

	for (size_t i = 0; list && i < suspects->count; i++) {
		mls_list_damage(&blocks->common, suspects->ranges[i].first,
				suspects->ranges[i].end);
	}
	mls_damage_clear(suspects);
}

int
mls_blocks_give_up_suspects(struct mls_blocks *blocks)
{
	return mls_survey_give_up(&blocks->order);
}
