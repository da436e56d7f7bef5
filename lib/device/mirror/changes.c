/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/mirror/changes.h"

/* A stretch is 64 KiB, or what keeps the table to 2 MiB. */
#define LEAST_SHIFT 4u
#define MOST_ENTRIES (UINT64_C(1) << 18)

int
mls_changes_init(struct mls_changes *changes, uint64_t blocks)
{
	*changes = (struct mls_changes){.shift = LEAST_SHIFT, .now = 1, .flushed = 1};
	while (blocks >> changes->shift >= MOST_ENTRIES) {
		changes->shift++;
	}
	changes->mask = 2 * mls_pow2_floor(blocks >> changes->shift | 1) - 1;
	changes->times = calloc(changes->mask + 1, sizeof(*changes->times));
	return changes->times ? 0 : -ENOMEM;
}

void
mls_changes_destroy(struct mls_changes *changes)
{
	free(changes->times);
}

void
mls_changes_note(struct mls_changes *changes, uint64_t block, uint64_t count)
{
	const uint64_t last = (block + count - 1) >> changes->shift;

	for (uint64_t i = block >> changes->shift; i <= last; i++) {
		changes->times[i & changes->mask] = changes->now;
	}
}

void
mls_changes_note_commit(struct mls_changes *changes, uint64_t sync_id)
{
	struct mls_milestone *list = changes->milestones.list;

	if (list[0].sync_id != sync_id) {
		list[1] = list[0];
		list[0] = (struct mls_milestone){sync_id, changes->flushed};
	}
}

bool
mls_changed_since(const struct mls_changes *changes, uint64_t time, uint64_t block, uint64_t count)
{
	const uint64_t last = (block + count - 1) >> changes->shift;

	for (uint64_t i = block >> changes->shift; i <= last; i++) {
		if (changes->times[i & changes->mask] >= time) {
			return true;
		}
	}
	return false;
}

uint64_t
mls_milestones_time(const struct mls_milestones *milestones, uint64_t sync_id)
{
	for (unsigned i = 0; i < MLS_COUNT_OF(milestones->list); i++) {
		if (milestones->list[i].sync_id <= sync_id) {
			return milestones->list[i].time;
		}
	}
	return MLS_EVER;
}
