/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/mirror/device.h"

#include "device/mirror/mend.h"
#include "device/mirror/queue.h"

static uint64_t
block_count(struct mls_device *device)
{
	const struct mls_mirror *mirror = MLS_CONTAINER(device, struct mls_mirror, device);
	const struct mls_seat *view = mls_mirror_view(mirror);
	uint64_t least = UINT64_MAX;

	MLS_FOR_SEATS(seat, mirror) {
		if (seat->member && (view ? seat == view : mls_seat_is_in_use(seat))) {
			least = mls_min(least,
					seat->member->device->block_count(seat->member->device));
		}
	}
	return least == UINT64_MAX ? 0 : least;
}

static void *
alloc_buffer(struct mls_device *device, size_t len)
{
	return aligned_alloc(MLS_BLOCK_SIZE, len);
}

static void
free_buffer(struct mls_device *device, void *buf)
{
	free(buf);
}

int
mls_mirror_init(struct mls_mirror *mirror, struct mls_thread *thread, uint64_t blocks)
{
	mirror->copies = (struct mls_copies){{mls_mirror_submit}, thread, mls_mirror_mend};
	mirror->device = (struct mls_device){block_count, alloc_buffer, free_buffer, true, true};
	MLS_FOR_SEATS(seat, mirror) {
		mls_seat_clear(seat);
	}
	return mls_changes_init(&mirror->changes, blocks);
}

void
mls_mirror_destroy(struct mls_mirror *mirror)
{
	struct mls_task *operation;

	assert(!mirror->unsent && LIST_EMPTY(&mirror->repairs));
	mls_timer_cancel(mirror->copies.thread, &mirror->watchdog);
	while ((operation = mls_task_list_pop(&mirror->operations))) {
		free(operation);
	}
	MLS_FOR_SEATS(seat, mirror) {
		if (seat->lane) {
			mls_lane_close(seat->lane);
		}
	}
	mls_changes_destroy(&mirror->changes);
}
