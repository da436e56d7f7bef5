/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/mirror/transfer.h"

static void
transfer_done(struct mls_device_request *request, int status)
{
	struct mls_transfer *transfer = MLS_CONTAINER(request, struct mls_transfer, request);
	struct mls_transfers *transfers = request->arg;

	transfer->status = status;
	transfer->seat->stats.errors += status != 0 && status != -ETIMEDOUT;
	if (--transfers->pending == 0) {
		mls_event_signal(&transfers->ended);
	}
}

void
mls_transfer_start(struct mls_mirror *mirror, struct mls_transfers *transfers,
		   struct mls_transfer *transfer)
{
	struct mls_device_request *request = &transfer->request;
	struct mls_seat *seat = transfer->seat;

	transfer->status = -EIO;
	/* Behind requests that were given up, this one might wait where no watchdog sees it. */
	if (!seat->lane || mls_lane_is_stuck(seat->lane) ||
	    request->block + request->count >
		    seat->member->device->block_count(seat->member->device)) {
		return;
	}
	if (!mls_lane_offers(seat->lane, request->op)) {
		transfer->status = 0;
		return;
	}
	request->done = transfer_done;
	request->arg = transfers;
	transfers->pending++;
	mls_mirror_send(mirror, seat, request);
}

void
mls_transfers_wait(struct mls_transfers *transfers)
{
	while (transfers->pending > 0) {
		mls_event_wait(&transfers->ended);
	}
}

int
mls_mirror_transfer(struct mls_mirror *mirror, struct mls_seat *seat,
		    struct mls_device_request request)
{
	struct mls_transfer transfer = {.request = request, .seat = seat};
	struct mls_transfers transfers = {0};

	mls_transfer_start(mirror, &transfers, &transfer);
	mls_transfers_wait(&transfers);
	return transfer.status;
}

static void
merge(struct mls_mirror *mirror, const struct mls_device_request *request, const uint8_t *read,
      uint64_t *ranks)
{
	for (uint32_t i = 0; i < request->count; i++) {
		const uint8_t *copy = read + mls_bytes(i);
		uint8_t *out = (uint8_t *)request->buf + mls_bytes(i);
		uint64_t rank;

		if (ranks[i] > 0 && memcmp(out, copy, MLS_BLOCK_SIZE) == 0) {
			continue;
		}
		rank = 1 + mirror->owner->rank(mirror, request->block + i, copy);
		if (rank > ranks[i]) {
			ranks[i] = rank;
			memcpy(out, copy, MLS_BLOCK_SIZE);
		}
		mls_fiber_pause();
	}
}

int
mls_mirror_read_roots(struct mls_mirror *mirror, const struct mls_device_request *request)
{
	uint64_t ranks[MLS_DEVICE_MAX_BLOCKS] = {0};
	struct mls_device_request read = *request;
	bool whole = true;

	read.buf = malloc(mls_bytes(request->count));
	MLS_FOR_SEATS(seat, mirror) {
		if (!read.buf || !mls_seat_has_commits(seat)) {
			continue;
		}
		if (mls_mirror_transfer(mirror, seat, read) == 0) {
			merge(mirror, request, read.buf, ranks);
		} else {
			whole = false;
		}
	}
	free(read.buf);
	/* After a failure the caller asks for single blocks, and each member gives what it can. */
	return ranks[0] > 0 && (whole || request->count == 1) ? 0 : -EIO;
}
