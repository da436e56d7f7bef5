/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/mirror/lane.h"

#include <sys/queue.h>

#include "base/disk.h"
#include "device/readback.h"

#define FLIGHTS 256u
/* Buffers are runs of blocks in slabs, the lowest first so that they stay in the cache. */
#define SLABS 32u
#define SLAB_BLOCKS 64u

_Static_assert(SLAB_BLOCKS == MLS_DEVICE_MAX_BLOCKS, "any request fits in an empty slab");

/* A request that the member has. */
struct flight {
	struct mls_device_request down;
	/* NULL once it is given up. */
	struct mls_device_request *origin;
	uint64_t tick;
	unsigned slab;
	uint64_t taken;
	TAILQ_ENTRY(flight) link;
};

struct fifo {
	struct mls_device_request *first, *last;
};

struct mls_lane {
	struct mls_member *member;
	struct mls_thread *thread;
	struct mls_device_queue *readback;
	bool closed;
	unsigned load;
	unsigned abandoned;
	uint64_t ticks;

	struct fifo waiting;
	/* `report` is deferred while this has any. */
	struct fifo given_up;
	struct mls_task report;
	TAILQ_HEAD(, flight) idle, awaited;
	struct flight flights[FLIGHTS];

	unsigned slab_count;
	uint8_t *slabs[SLABS];
	uint64_t taken[SLABS];
};

static void
push(struct fifo *fifo, struct mls_device_request *request)
{
	request->next = NULL;
	*(fifo->first ? &fifo->last->next : &fifo->first) = request;
	fifo->last = request;
}

static void
free_if_ended(struct mls_lane *lane)
{
	struct mls_member *member = lane->member;

	if (!lane->closed || lane->load > 0 || lane->given_up.first) {
		return;
	}
	for (unsigned i = 0; i < lane->slab_count; i++) {
		member->device->free(member->device, lane->slabs[i]);
	}
	mls_readback_destroy(lane->readback);
	free(lane);
	if (member->released) {
		member->released(member);
	}
}

static bool
add_slab(struct mls_lane *lane)
{
	struct mls_disk disk = {.device = lane->member->device};
	uint8_t *slab = lane->slab_count < SLABS ? mls_disk_alloc(&disk, SLAB_BLOCKS) : NULL;

	if (slab) {
		lane->slabs[lane->slab_count++] = slab;
	}
	return slab != NULL;
}

static bool
take_buffer(struct mls_lane *lane, struct flight *flight, uint32_t count)
{
	for (unsigned i = 0; i < lane->slab_count || add_slab(lane); i++) {
		uint64_t starts = ~lane->taken[i];

		for (uint32_t run = 1; run < count && starts != 0;) {
			const uint32_t step = mls_min(run, count - run);

			starts &= starts >> step;
			run += step;
		}
		if (starts != 0) {
			flight->slab = i;
			flight->taken = UINT64_MAX >> (64 - count) << __builtin_ctzll(starts);
			flight->down.buf = lane->slabs[i] + mls_bytes(__builtin_ctzll(starts));
			lane->taken[i] |= flight->taken;
			return true;
		}
	}
	return false;
}

static void flight_done(struct mls_device_request *down, int status);

static bool
start(struct mls_lane *lane, struct mls_device_request *request)
{
	struct mls_device_queue *queue = lane->readback ? lane->readback : lane->member->queue;
	struct flight *flight = TAILQ_FIRST(&lane->idle);

	if (!flight) {
		return false;
	}
	flight->down = (struct mls_device_request){.op = request->op,
						   .block = request->block,
						   .count = request->count,
						   .done = flight_done,
						   .arg = lane};
	flight->taken = 0;
	if (request->op <= MLS_DEVICE_WRITE && !take_buffer(lane, flight, request->count)) {
		return false;
	}
	if (request->op == MLS_DEVICE_WRITE) {
		memcpy(flight->down.buf, request->buf, mls_bytes(request->count));
	}
	flight->origin = request;
	flight->tick = lane->ticks;
	TAILQ_REMOVE(&lane->idle, flight, link);
	TAILQ_INSERT_TAIL(&lane->awaited, flight, link);
	queue->submit(queue, &flight->down);
	return true;
}

static void
flight_done(struct mls_device_request *down, int status)
{
	struct flight *flight = MLS_CONTAINER(down, struct flight, down);
	struct mls_device_request *origin = flight->origin;
	struct mls_lane *lane = down->arg;

	if (origin) {
		TAILQ_REMOVE(&lane->awaited, flight, link);
	} else {
		lane->abandoned--;
	}
	if (origin && down->op == MLS_DEVICE_READ && status == 0) {
		mls_copy_exposed(origin->buf, down->buf, mls_bytes(down->count));
	}
	lane->taken[flight->slab] &= ~flight->taken;
	TAILQ_INSERT_HEAD(&lane->idle, flight, link);
	lane->load--;
	while (lane->waiting.first && start(lane, lane->waiting.first)) {
		lane->waiting.first = lane->waiting.first->next;
	}
	if (origin) {
		origin->done(origin, status == 0 || status == -EILSEQ ? status : -EIO);
	} else {
		free_if_ended(lane);
	}
}

void
mls_lane_submit(struct mls_lane *lane, struct mls_device_request *request)
{
	lane->load++;
	if (lane->waiting.first || !start(lane, request)) {
		push(&lane->waiting, request);
	}
}

static void
report_given_up(struct mls_task *task)
{
	struct mls_lane *lane = MLS_CONTAINER(task, struct mls_lane, report);
	struct mls_device_request *request = lane->given_up.first;

	lane->given_up.first = NULL;
	free_if_ended(lane);
	while (request) {
		struct mls_device_request *next = request->next;

		request->done(request, -ETIMEDOUT);
		request = next;
	}
}

void
mls_lane_give_up(struct mls_lane *lane)
{
	const bool deferred = lane->given_up.first != NULL;
	struct mls_device_request *request;
	struct flight *flight;

	TAILQ_FOREACH(flight, &lane->awaited, link) {
		push(&lane->given_up, flight->origin);
		flight->origin = NULL;
		lane->abandoned++;
	}
	TAILQ_INIT(&lane->awaited);
	while ((request = lane->waiting.first)) {
		lane->waiting.first = request->next;
		push(&lane->given_up, request);
		lane->load--;
	}
	if (lane->given_up.first && !deferred) {
		mls_thread_defer(lane->thread, &lane->report);
	}
}

unsigned
mls_lane_load(const struct mls_lane *lane)
{
	return lane->load;
}

bool
mls_lane_is_stuck(const struct mls_lane *lane)
{
	return lane->abandoned > 0;
}

bool
mls_lane_offers(const struct mls_lane *lane, enum mls_device_op op)
{
	const struct mls_device *device = lane->member->device;

	if (op == MLS_DEVICE_FLUSH) {
		return device->can_flush || lane->readback;
	}
	return op != MLS_DEVICE_UNMAP || device->can_unmap;
}

unsigned
mls_lane_tick(struct mls_lane *lane)
{
	const struct flight *oldest = TAILQ_FIRST(&lane->awaited);

	lane->ticks++;
	return oldest ? lane->ticks - oldest->tick : 0;
}

void
mls_lane_forgive(struct mls_lane *lane)
{
	struct flight *flight;

	TAILQ_FOREACH(flight, &lane->awaited, link) {
		flight->tick = lane->ticks;
	}
}

int
mls_lane_reset(struct mls_lane *lane)
{
	struct mls_device_queue *fresh;

	assert(lane->load == 0);
	if (!lane->readback) {
		return 0;
	}
	fresh = mls_readback_create(lane->member->device, lane->member->queue);
	if (!fresh) {
		return -ENOMEM;
	}
	mls_readback_destroy(lane->readback);
	lane->readback = fresh;
	return 0;
}

struct mls_lane *
mls_lane_create(struct mls_member *member, struct mls_thread *thread, bool read_back)
{
	struct mls_lane *lane = calloc(1, sizeof(*lane));

	if (!lane) {
		return NULL;
	}
	lane->member = member;
	lane->thread = thread;
	lane->report.fn = report_given_up;
	TAILQ_INIT(&lane->idle);
	TAILQ_INIT(&lane->awaited);
	for (unsigned i = 0; i < FLIGHTS; i++) {
		TAILQ_INSERT_TAIL(&lane->idle, &lane->flights[i], link);
	}
	lane->readback = read_back ? mls_readback_create(member->device, member->queue) : NULL;
	/* With one slab, no request can wait for ever. */
	if ((read_back && !lane->readback) || !add_slab(lane)) {
		mls_readback_destroy(lane->readback);
		free(lane);
		return NULL;
	}
	return lane;
}

void
mls_lane_close(struct mls_lane *lane)
{
	mls_lane_give_up(lane);
	lane->closed = true;
	free_if_ended(lane);
}
