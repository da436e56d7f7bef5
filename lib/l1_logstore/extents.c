/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/extents.h"

void
mls_extents_number(struct mls_extents *extents)
{
	extents->blocks = 0;
	for (uint32_t i = 0; i < extents->count; i++) {
		extents->list[i].position = extents->blocks;
		extents->blocks += extents->list[i].blocks;
	}
}

int
mls_extents_copy(struct mls_extents *copy, const struct mls_extents *extents)
{
	struct mls_extent *list = calloc((size_t)extents->count + 1, sizeof(*list));

	if (!list) {
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < extents->count; i++) {
		list[i] = extents->list[i];
	}
	*copy = (struct mls_extents){.list = list, .count = extents->count};
	mls_extents_number(copy);
	return 0;
}

uint64_t
mls_extents_address(const struct mls_extents *extents, uint64_t position, uint64_t *run)
{
	const struct mls_extent *extent = extents->list;
	uint64_t offset;

	assert(position < extents->blocks);
	for (uint32_t count = extents->count; count > 1;) {
		uint32_t half = count / 2;

		extent += extent[half].position <= position ? half : 0;
		count -= half;
	}
	offset = position - extent->position;
	*run = mls_min(*run, extent->blocks - offset);
	return extent->start + offset;
}
