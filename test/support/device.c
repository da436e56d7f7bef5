/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/device.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define NO_FAULT (-1)
#define IN_FLIGHT UINT64_MAX
/* Later than any flush, so it is never made durable. */
#define FORGOTTEN (UINT64_MAX - 1)

/* A block written, or a range unmapped, that is not yet durable. */
struct sim_change {
	uint64_t block;
	uint64_t count;
	struct sim_page *page;
	/* sim_device.clock when its request was submitted, and when it ended. */
	uint64_t submitted;
	uint64_t ended;
};

struct sim_buffer {
	char *start;
	size_t len;
};

struct flight {
	struct sim_device *device;
	struct mls_device_request *request;
	uint64_t submitted;
	int fault;
	/* The fault's range; no blocks stand for all. */
	struct mls_range range;
};

static bool
is_struck(const struct flight *flight, enum sim_fault_kind kind, uint64_t block)
{
	return flight->fault == (int)kind &&
	       (flight->range.length == 0 || block - flight->range.offset < flight->range.length);
}

static bool
fails(const struct flight *flight)
{
	return flight->fault == SIM_FAULT_FAIL || flight->fault == SIM_FAULT_REFUSE;
}

static void
apply(struct sim_image *image, const struct sim_change *change)
{
	if (change->page != NULL) {
		sim_image_set(image, change->block, change->page);
	} else {
		sim_image_zero(image, change->block, change->count);
	}
}

static void
apply_torn(struct sim_image *image, const struct sim_change *change, struct sim_rng *rng)
{
	uint64_t sectors = sim_next(rng);
	uint8_t bytes[MLS_BLOCK_SIZE];

	if (change->page == NULL) {
		uint64_t skip = sim_below(rng, change->count);

		sim_image_zero(image, change->block + skip,
			       sim_between(rng, 1, change->count - skip));
		return;
	}
	sim_image_read(image, change->block, bytes);
	for (unsigned at = 0; at < MLS_BLOCK_SIZE; at += SIM_SECTOR, sectors >>= 1) {
		if (sectors & 1) {
			memcpy(bytes + at, change->page->bytes + at, SIM_SECTOR);
		}
	}
	sim_image_write(image, change->block, bytes);
}

static void
add_change(struct sim_device *device, uint64_t block, uint64_t count, struct sim_page *page)
{
	if (device->change_count == device->change_room) {
		device->change_room = 2 * device->change_room + 64;
		device->changes = sim_resize(device->changes,
					     device->change_room * sizeof(struct sim_change));
	}
	device->changes[device->change_count++] =
		(struct sim_change){block, count, page, device->clock, IN_FLIGHT};
}

static bool
is_dropped(const struct sim_device *device, uint64_t block)
{
	for (size_t i = 0; i < device->dropped_count; i++) {
		if (block - device->dropped[i].offset < device->dropped[i].length) {
			return true;
		}
	}
	return false;
}

static uint8_t *
block_of(const struct mls_device_request *request, uint64_t index)
{
	return (uint8_t *)request->buf + index * MLS_BLOCK_SIZE;
}

static bool
overlaps(const struct sim_change *a, const struct sim_change *b)
{
	return a->block < b->block + b->count && b->block < a->block + a->count;
}

/* A change that will never be durable must not come back on top of a later one that is. */
static size_t
drop_superseded(struct sim_change *changes, size_t count, const struct sim_change *later)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (changes[i].ended == FORGOTTEN && overlaps(&changes[i], later)) {
			sim_page_release(changes[i].page);
		} else {
			changes[kept++] = changes[i];
		}
	}
	return kept;
}

/* Makes durable what had ended by the time `cut`. */
static void
harden(struct sim_device *device, uint64_t cut)
{
	size_t kept = 0;

	for (size_t i = 0; i < device->change_count; i++) {
		struct sim_change change = device->changes[i];

		if (change.ended > cut) {
			device->changes[kept++] = change;
			continue;
		}
		kept = drop_superseded(device->changes, kept, &change);
		apply(&device->durable, &change);
		sim_page_release(change.page);
	}
	device->change_count = kept;
}

static void
end_flush(struct sim_device *device, const struct flight *flight)
{
	if (flight->fault == SIM_FAULT_FAIL) {
		for (size_t i = 0; i < device->change_count; i++) {
			if (device->changes[i].ended < flight->submitted &&
			    sim_one_in(&device->executor->rng, 2)) {
				device->changes[i].ended = FORGOTTEN;
			}
		}
	} else if (flight->fault != SIM_FAULT_IGNORE) {
		harden(device, flight->submitted);
	}
}

/* The request's changes move to the back: the list keeps the order in which reads saw them. */
static void
end_change(struct sim_device *device, const struct flight *flight)
{
	const struct mls_device_request *request = flight->request;
	struct sim_change own[MLS_DEVICE_MAX_BLOCKS], *changes = device->changes;
	size_t first = device->change_count, count = 0;

	while (first > 0 && changes[first - 1].submitted != flight->submitted) {
		first--;
	}
	for (; first > 0 && changes[first - 1].submitted == flight->submitted; first--) {
		count++;
	}
	if (count == 0) {
		return;
	}
	memcpy(own, changes + first, count * sizeof(*own));
	device->change_count -= count;
	memmove(changes + first, changes + first + count,
		(device->change_count - first) * sizeof(*own));
	for (struct sim_change *change = own; change < own + count; change++) {
		SIM_REQUIRE(change->page == NULL ||
				    memcmp(change->page->bytes,
					   block_of(request, change->block - request->block),
					   MLS_BLOCK_SIZE) == 0,
			    "the buffer for block %" PRIu64 " changed in flight", change->block);
		if (fails(flight) && sim_one_in(&device->executor->rng, 2)) {
			sim_page_release(change->page);
			continue;
		}
		change->ended = device->clock;
		apply(&device->image, change);
		changes[device->change_count++] = *change;
	}
	if (!device->base.can_flush) {
		harden(device, device->clock);
	}
}

static void
end_read(struct sim_device *device, const struct flight *flight)
{
	const struct mls_device_request *request = flight->request;
	const struct sim_image *image =
		flight->fault == SIM_FAULT_SUBSTITUTE ? &device->other : &device->image;

	if (flight->fault == SIM_FAULT_IGNORE || flight->fault == SIM_FAULT_FAIL) {
		return;
	}
	for (uint32_t i = 0; i < request->count; i++) {
		sim_image_read(image, request->block + i, block_of(request, i));
		if (is_struck(flight, SIM_FAULT_SCRAMBLE, request->block + i)) {
			sim_fill(&device->executor->rng, block_of(request, i), MLS_BLOCK_SIZE);
		}
	}
	if (flight->fault == SIM_FAULT_GARBLE) {
		uint64_t bit =
			sim_below(&device->executor->rng, request->count * MLS_BLOCK_SIZE * 8);

		block_of(request, 0)[bit / 8] ^= 1u << bit % 8;
	}
}

static void
end_request(void *arg)
{
	struct flight flight = *(struct flight *)arg;
	struct sim_device *device = flight.device;

	free(arg);
	device->clock++;
	if (flight.request->op == MLS_DEVICE_READ) {
		end_read(device, &flight);
	} else if (flight.request->op == MLS_DEVICE_FLUSH) {
		end_flush(device, &flight);
	} else {
		end_change(device, &flight);
	}
	device->in_flight--;
	if (device->on_end != NULL) {
		device->on_end(device->hook_arg, flight.request);
	}
	flight.request->done(flight.request, fails(&flight) ? -EIO : 0);
}

static void
pick_fault(struct sim_device *device, struct flight *flight)
{
	const struct mls_device_request *request = flight->request;

	for (struct sim_fault *f = device->faults; f < device->faults + device->fault_count; f++) {
		if (f->times == 0 || !(f->ops & SIM_OP(request->op)) ||
		    (f->until_ns != 0 && device->executor->now >= f->until_ns) ||
		    (f->count != 0 && (request->block >= f->block + f->count ||
				       f->block >= request->block + request->count))) {
			continue;
		}
		if (f->skip > 0) {
			f->skip--;
			continue;
		}
		f->times -= f->times != SIM_FOREVER;
		device->faults_struck++;
		flight->fault = f->kind;
		flight->range = (struct mls_range){f->block, f->count};
		return;
	}
}

/* One request may touch the ranges of several faults. */
static bool
is_refused(const struct sim_device *device, const struct flight *flight, uint64_t block)
{
	for (unsigned i = 0; i < device->fault_count && flight->fault == SIM_FAULT_REFUSE; i++) {
		const struct sim_fault *f = &device->faults[i];

		if (f->kind == SIM_FAULT_REFUSE && block - f->block < f->count) {
			return true;
		}
	}
	return is_struck(flight, SIM_FAULT_REFUSE, block);
}

static bool
is_allocated(const struct sim_device *device, const char *start, size_t len)
{
	for (size_t i = 0; i < device->buffer_count; i++) {
		const struct sim_buffer *buffer = &device->buffers[i];

		if (start >= buffer->start && start + len <= buffer->start + buffer->len) {
			return true;
		}
	}
	return false;
}

static void
check_request(const struct sim_device *device, const struct mls_device_request *request)
{
	if (request->op == MLS_DEVICE_FLUSH) {
		SIM_REQUIRE(device->base.can_flush, "a flush of a base that has none");
		return;
	}
	SIM_REQUIRE(request->count > 0 && request->block < device->blocks &&
			    request->count <= device->blocks - request->block,
		    "a request for %u blocks at %" PRIu64 ", on a base of %" PRIu64, request->count,
		    request->block, device->blocks);
	if (request->op == MLS_DEVICE_UNMAP) {
		SIM_REQUIRE(device->base.can_unmap, "an unmap on a base that has none");
		return;
	}
	SIM_REQUIRE(request->count <= MLS_DEVICE_MAX_BLOCKS, "a request of %u blocks",
		    request->count);
	SIM_REQUIRE((uintptr_t)request->buf % MLS_BLOCK_SIZE == 0 &&
			    is_allocated(device, request->buf, request->count * MLS_BLOCK_SIZE),
		    "the buffer for block %" PRIu64 " is not fit for I/O", request->block);
}

static void
submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct sim_device *device = SIM_OWNER(queue, struct sim_device, queue);
	struct flight *flight = sim_alloc(sizeof(*flight));
	uint64_t latency;

	check_request(device, request);
	if (device->on_submit != NULL) {
		device->on_submit(device->hook_arg, request);
	}
	*flight = (struct flight){device, request, ++device->clock, .fault = NO_FAULT};
	pick_fault(device, flight);
	device->requests[request->op]++;
	device->request_blocks[request->op] += request->count;
	device->in_flight++;
	if (request->op == MLS_DEVICE_UNMAP && flight->fault != SIM_FAULT_IGNORE) {
		add_change(device, request->block, request->count, NULL);
	} else if (request->op == MLS_DEVICE_WRITE && flight->fault != SIM_FAULT_IGNORE) {
		for (uint32_t i = 0; i < request->count; i++) {
			if (!is_dropped(device, request->block + i) &&
			    !is_refused(device, flight, request->block + i)) {
				add_change(device, request->block + i, 1,
					   sim_page_create(block_of(request, i)));
			}
		}
	}
	latency = flight->fault == SIM_FAULT_DELAY ? 2 * SIM_SECOND : device->latency_ns;
	sim_after(device->executor,
		  sim_limit_wait_ns(&device->limit, device->executor->now, request) +
			  sim_below(&device->executor->rng, latency),
		  end_request, flight);
}

static uint64_t
block_count(struct mls_device *base)
{
	return SIM_OWNER(base, struct sim_device, base)->blocks;
}

static void *
alloc_buffer(struct mls_device *base, size_t len)
{
	struct sim_device *device = SIM_OWNER(base, struct sim_device, base);
	void *start;

	if (device->allocs_left == 0 || posix_memalign(&start, MLS_BLOCK_SIZE, len) != 0) {
		return NULL;
	}
	/* What the last owner left here must not pass for something that the engine put there. */
	for (size_t at = 0; at + sizeof(uint64_t) <= len; at += MLS_BLOCK_SIZE) {
		memset((char *)start + at, 0xa5, sizeof(uint64_t));
	}
	device->allocs_left -= device->allocs_left != SIM_FOREVER;
	device->allocated_bytes += len;
	device->buffers =
		sim_resize(device->buffers, (device->buffer_count + 1) * sizeof(struct sim_buffer));
	device->buffers[device->buffer_count++] = (struct sim_buffer){start, len};
	return start;
}

static void
free_buffer(struct mls_device *base, void *buf)
{
	struct sim_device *device = SIM_OWNER(base, struct sim_device, base);

	for (size_t i = 0; i < device->buffer_count; i++) {
		if (device->buffers[i].start == buf) {
			device->allocated_bytes -= device->buffers[i].len;
			device->buffers[i] = device->buffers[--device->buffer_count];
			free(buf);
			return;
		}
	}
	SIM_REQUIRE(buf == NULL, "a buffer that the device did not allocate is freed");
}

void
sim_device_init(struct sim_device *device, struct sim_executor *executor, uint64_t blocks,
		const struct sim_image *image)
{
	*device = (struct sim_device){
		.base = {block_count, alloc_buffer, free_buffer, true, true},
		.queue = {submit},
		.executor = executor,
		.blocks = blocks,
		.latency_ns = 200 * SIM_US,
		.allocs_left = SIM_FOREVER,
	};
	if (image != NULL) {
		sim_device_load(device, image);
	}
}

void
sim_device_fini(struct sim_device *device)
{
	SIM_REQUIRE(device->buffer_count == 0, "%zu I/O buffers leaked", device->buffer_count);
	sim_device_load(device, &(struct sim_image){0});
	sim_image_free(&device->other);
	free(device->changes);
	free(device->buffers);
	free(device->dropped);
}

void
sim_device_load(struct sim_device *device, const struct sim_image *image)
{
	struct sim_image copy = sim_image_clone(image);

	SIM_REQUIRE(device->in_flight == 0, "%u requests are still in flight", device->in_flight);
	device->loads++;
	while (device->change_count > 0) {
		sim_page_release(device->changes[--device->change_count].page);
	}
	sim_image_free(&device->image);
	sim_image_free(&device->durable);
	device->image = copy;
	device->durable = sim_image_clone(&copy);
}

void
sim_device_inherit(struct sim_device *device, const struct sim_device *from)
{
	sim_device_load(device, &from->durable);
	for (size_t i = 0; i < from->change_count; i++) {
		const struct sim_change *change = &from->changes[i];

		if (change->ended == IN_FLIGHT && sim_one_in(&device->executor->rng, 2)) {
			continue;
		}
		if (change->page != NULL) {
			change->page->refs++;
		}
		add_change(device, change->block, change->count, change->page);
		device->changes[device->change_count - 1].ended = device->clock++;
		apply(&device->image, change);
	}
	if (!device->base.can_flush) {
		harden(device, device->clock);
	}
	device->clock++;
}

static void
tear(struct sim_image *image, const struct sim_device *device, struct sim_rng *rng)
{
	size_t count = device->change_count, *order = sim_alloc(count * sizeof(*order));

	for (size_t i = 0; i < count; i++) {
		size_t other = sim_below(rng, i + 1);

		order[i] = order[other];
		order[other] = i;
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t fate = sim_below(rng, 4);

		if (fate == 0) {
			apply_torn(image, &device->changes[order[i]], rng);
		} else if (fate > 1) {
			apply(image, &device->changes[order[i]]);
		}
	}
	free(order);
}

struct sim_image
sim_device_crash_image(const struct sim_device *device, enum sim_loss loss, struct sim_rng *rng)
{
	struct sim_image image = sim_image_clone(&device->durable);
	size_t count = device->change_count, victim = sim_below(rng, count);

	if (loss == SIM_TEAR) {
		tear(&image, device, rng);
		return image;
	}
	for (size_t i = 0; i < count; i++) {
		const struct sim_change *change = &device->changes[i];

		if (loss == SIM_LOSE_NONE || (loss == SIM_LOSE_ONE && i != victim) ||
		    (loss == SIM_KEEP_SOME && sim_one_in(rng, 2)) ||
		    (loss == SIM_KEEP_LAST &&
		     change->submitted == device->changes[count - 1].submitted)) {
			apply(&image, change);
		}
	}
	return image;
}

void
sim_device_power_cycle(struct sim_device *device, enum sim_loss loss)
{
	struct sim_image image = sim_device_crash_image(device, loss, &device->executor->rng);

	sim_device_load(device, &image);
	sim_image_free(&image);
}

void
sim_device_poke(struct sim_device *device, uint64_t block, const void *bytes)
{
	struct sim_page *page = bytes != NULL ? sim_page_create(bytes) : NULL;

	sim_image_set(&device->image, block, page);
	sim_image_set(&device->durable, block, page);
	sim_page_release(page);
}

void
sim_device_flip_bit(struct sim_device *device, uint64_t block, unsigned bit)
{
	uint8_t bytes[MLS_BLOCK_SIZE];

	sim_image_read(&device->image, block, bytes);
	bytes[bit / 8 % MLS_BLOCK_SIZE] ^= 1u << bit % 8;
	sim_device_poke(device, block, bytes);
}

void
sim_device_add_fault(struct sim_device *device, struct sim_fault fault)
{
	SIM_REQUIRE(device->fault_count < SIM_MAX_FAULTS, "too many faults");
	device->faults[device->fault_count++] = fault;
}

void
sim_device_refuse_writes(struct sim_device *device, uint64_t block, uint64_t count)
{
	sim_device_add_fault(device, (struct sim_fault){SIM_FAULT_REFUSE, SIM_OP(MLS_DEVICE_WRITE),
							block, count, .times = SIM_FOREVER});
}

void
sim_device_clear_faults(struct sim_device *device)
{
	device->fault_count = 0;
}

void
sim_device_drop_payloads(struct sim_device *device, uint64_t block, uint64_t count)
{
	device->dropped =
		sim_resize(device->dropped, (device->dropped_count + 1) * sizeof(*device->dropped));
	device->dropped[device->dropped_count++] = (struct mls_range){block, count};
}
