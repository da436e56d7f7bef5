/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/common/damage.h"

/* The first range that ends above a block. */
static size_t
find(const struct mls_damage *damage, uint64_t block)
{
	size_t low = 0;
	size_t high = damage->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (damage->ranges[middle].end <= block) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

/* Makes room for one more range. */
static bool
reserve(struct mls_damage *damage)
{
	const size_t room = mls_max(2 * damage->room, 16);
	struct mls_damage_range *ranges;

	if (damage->count < damage->room) {
		return true;
	}
	ranges = room <= MLS_DAMAGE_MOST ? realloc(damage->ranges, room * sizeof(*ranges)) : NULL;
	if (!ranges) {
		damage->omitted++;
		return false;
	}
	damage->ranges = ranges;
	damage->room = room;
	return true;
}

/* Makes `added` entries of the `removed` that start at `at`. */
static void
resize(struct mls_damage *damage, size_t at, size_t removed, size_t added)
{
	memmove(&damage->ranges[at + added], &damage->ranges[at + removed],
		(damage->count - at - removed) * sizeof(damage->ranges[0]));
	damage->count = damage->count - removed + added;
}

void
mls_damage_add(struct mls_damage *damage, uint64_t first, uint64_t end)
{
	size_t at = first > 0 ? find(damage, first - 1) : 0;
	size_t stop = at;

	for (; stop < damage->count && damage->ranges[stop].first <= end; stop++) {
		first = mls_min(first, damage->ranges[stop].first);
		end = mls_max(end, damage->ranges[stop].end);
	}
	if (stop > at || reserve(damage)) {
		resize(damage, at, stop - at, 1);
		damage->ranges[at] = (struct mls_damage_range){first, end};
	}
}

void
mls_damage_heal(struct mls_damage *damage, uint64_t first, uint64_t end)
{
	size_t at = find(damage, first);
	size_t stop = at;
	uint64_t before;
	uint64_t after;

	while (stop < damage->count && damage->ranges[stop].first < end) {
		stop++;
	}
	if (stop == at) {
		return;
	}
	before = damage->ranges[at].first;
	after = damage->ranges[stop - 1].end;
	resize(damage, at, stop - at, 0);
	if (before < first) {
		mls_damage_add(damage, before, first);
	}
	if (after > end) {
		mls_damage_add(damage, end, after);
	}
}

void
mls_damage_clear(struct mls_damage *damage)
{
	free(damage->ranges);
	*damage = (struct mls_damage){.omitted = damage->omitted};
}

struct mls_damage_range
mls_damage_next(const struct mls_damage *damage, uint64_t block)
{
	size_t at = find(damage, block);

	return at < damage->count ? damage->ranges[at]
				  : (struct mls_damage_range){UINT64_MAX, UINT64_MAX};
}
