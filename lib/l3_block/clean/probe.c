/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/probe.h"

/* Limits are commonly enforced each millisecond, so a burst has to last for several. */
#define BURST_NS (12 * MLS_MS)
#define FEWEST_SMALL 32u
#define USUAL_SMALL 128u
#define MOST_SMALL 256u
#define FEWEST_LARGE 6u
#define MOST_LARGE 12u
/* Like gaps, the small reads are close together, and cannot be merged. */
#define SMALL_STRIDE 3u

struct burst {
	struct mls_fiber *fiber;
	struct mls_thread *thread;
	struct mls_disk *disk;
	struct mls_span span;
	uint32_t count;
	uint32_t ended;
	int status;
	uint64_t first_ns;
	uint64_t last_ns;
	struct mls_device_request requests[MOST_SMALL];
};

static void
read_done(struct mls_device_request *request, int status)
{
	struct burst *burst = request->arg;

	burst->status = status != 0 ? -EIO : burst->status;
	burst->last_ns = mls_thread_now(burst->thread);
	burst->first_ns = burst->ended == 0 ? burst->last_ns : burst->first_ns;
	if (++burst->ended == burst->count) {
		mls_fiber_resume(burst->fiber);
	}
}

/* Returns the time for each request. They share no memory, in which a transport may check a sum. */
static uint64_t
run_burst(struct burst *burst, uint32_t count, uint32_t blocks)
{
	struct mls_disk *disk = burst->disk;
	uint8_t *buffer = mls_disk_alloc(disk, count * blocks);

	if (!buffer) {
		burst->status = -ENOMEM;
		return 0;
	}
	burst->count = count;
	burst->ended = 0;
	mls_count(&disk->read_blocks, (uint64_t)count * blocks);
	for (uint32_t i = 0; i < count; i++) {
		burst->requests[i] = (struct mls_device_request){
			.op = MLS_DEVICE_READ,
			.block = burst->span.start +
				 i * (blocks == 1 ? SMALL_STRIDE : blocks) % burst->span.blocks,
			.count = blocks,
			.buf = buffer + mls_bytes((uint64_t)i * blocks),
			.done = read_done,
			.arg = burst,
		};
		disk->queue->submit(disk->queue, &burst->requests[i]);
	}
	mls_fiber_suspend();
	mls_disk_free(disk, buffer);
	return (burst->last_ns - burst->first_ns) / (count - 1);
}

static uint32_t
burst_length(uint64_t each_ns, uint32_t fewest, uint32_t most)
{
	return mls_clamp(BURST_NS / mls_max(each_ns, 1), fewest, most);
}

static struct mls_costs
measure(struct burst *burst, const struct mls_costs *last)
{
	const bool was_cheap = mls_requests_are_cheap(last);
	struct mls_costs costs = {0};

	costs.small_ns = run_burst(
		burst,
		was_cheap ? USUAL_SMALL : burst_length(last->small_ns, FEWEST_SMALL, MOST_SMALL),
		1);
	if ((!was_cheap || !mls_requests_are_cheap(&costs)) && burst->status == 0) {
		costs.large_ns =
			run_burst(burst, burst_length(last->large_ns, FEWEST_LARGE, MOST_LARGE),
				  MLS_DEVICE_MAX_BLOCKS);
	}
	return costs;
}

static int
probe(struct mls_disk *disk, const struct mls_segments *segments, const struct mls_costs *last,
      struct mls_costs *costs)
{
	const uint32_t used = mls_segment_pick_victim(segments, MLS_NO_SEGMENT);
	struct burst *burst;
	int rc;

	if (used == MLS_NO_SEGMENT) {
		return -ENOENT;
	}
	burst = calloc(1, sizeof(*burst));
	if (!burst) {
		return -ENOMEM;
	}
	burst->fiber = mls_fiber_self();
	burst->thread = mls_fiber_thread();
	burst->disk = disk;
	burst->span = mls_segment_span(segments, used);
	*costs = measure(burst, last);
	rc = burst->status;
	free(burst);
	return rc;
}

int
mls_probe_costs(struct mls_disk *disk, const struct mls_segments *segments, unsigned rounds,
		struct mls_costs *costs)
{
	struct mls_costs sum = {0};

	assert(rounds > 0);
	for (unsigned i = 0; i < rounds; i++) {
		struct mls_costs found;
		int rc;

		mls_fiber_sleep(i > 0 ? BURST_NS : 0);
		rc = probe(disk, segments, costs, &found);
		if (rc != 0) {
			return rc;
		}
		sum.small_ns += found.small_ns;
		sum.large_ns += found.large_ns;
	}
	costs->small_ns = sum.small_ns / rounds;
	costs->large_ns =
		mls_requests_are_cheap(costs) ? 0 : mls_max(sum.large_ns / rounds, costs->small_ns);
	return 0;
}
