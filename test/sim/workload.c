/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/workload.h"

#include "support/polled_queue.h"

#define MAX_PIECES 4u
#define UNTOUCHED 0x5a

struct host {
	struct world *world;
	struct request *flying[WORKLOAD_MAX_DEPTH];
	unsigned count;
	bool progress;
	bool out_of_space;
	int last_status;
};

struct request {
	struct mls_io io;
	struct host *host;
	unsigned channel;
	uint32_t op;
	uint8_t *buf;
	struct iovec iov[MAX_PIECES];
	/* For a read: model_unit.visible of each unit, when it began. */
	uint32_t *visible;
};

static const char *const g_names[] = {"read", "write", "unmap", "flush"};

static bool
is_untouched(const uint8_t *bytes, size_t len)
{
	return bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, len - 1) == 0;
}

/* Even a read that fails may leave nothing in the buffer but zeroes and right data. */
static void
judge_read(const struct request *request, int status)
{
	struct model *model = request->host->world->model;

	for (uint64_t at = 0; at < request->io.length; at += model->unit_size) {
		uint64_t offset = request->io.offset + at, unit = offset / model->unit_size;
		uint32_t stamp = pattern_identify(request->buf + at, offset, model->unit_size);
		uint32_t visible = request->visible[at / model->unit_size];

		if (status != 0 &&
		    (stamp == STAMP_ZERO || is_untouched(request->buf + at, model->unit_size))) {
			continue;
		}
		SIM_REQUIRE(model_read(model, unit, visible, stamp),
			    "a read (status %d) of unit %" PRIu64
			    " found stamp %u, not %u or a later "
			    "one (%u is zeroes, %u garbage)",
			    status, unit, stamp, model->ops[model->versions[visible].op].stamp,
			    STAMP_ZERO, STAMP_GARBAGE);
	}
}

static void
judge_failure(const struct request *request, int status)
{
	struct world *world = request->host->world;
	enum mls_io_type type = request->io.type;
	bool allowed;

	if (status == -ENOSPC) {
		allowed = world->model->atomic && (type == MLS_IO_WRITE || type == MLS_IO_UNMAP) &&
			  (world->conduct != CONDUCT_HONEST ||
			   model_may_be_full(world->model, request->op));
		allowed |= (world->base_may_be_full || world->may_run_out) && type != MLS_IO_READ &&
			   type != MLS_IO_FLUSH;
		request->host->out_of_space = true;
		g_tally.capacity_errors++;
	} else if (status == -EBADMSG) {
		allowed = world->conduct == CONDUCT_HOSTILE;
	} else {
		allowed = world->conduct != CONDUCT_HONEST &&
			  (status == -EIO || (status == -EROFS && type != MLS_IO_READ));
	}
	SIM_REQUIRE(allowed, "a %s of %" PRIu64 " bytes at %" PRIu64 " failed with %d: %s",
		    g_names[type], request->io.length, request->io.offset, status,
		    world->v.executor.last_log);
}

static void
request_done(struct mls_io *io, int status)
{
	struct request *request = SIM_OWNER(io, struct request, io);
	struct host *host = request->host;
	struct model *model = host->world->model;

	if (status != 0) {
		judge_failure(request, status);
	}
	if (io->type == MLS_IO_READ) {
		judge_read(request, status);
	} else {
		model_end(model, request->op, status);
		if (model->ops[request->op].commits) {
			world_mark_crash_point(host->world);
		}
	}
	for (unsigned i = 0; i < host->count; i++) {
		if (host->flying[i] == request) {
			host->flying[i] = host->flying[--host->count];
		}
	}
	host->progress = true;
	host->last_status = status;
	free(request->buf);
	free(request->visible);
	free(request);
}

/* Cuts the buffer at any byte. The pieces may be empty. */
static void
scatter(struct request *request, struct sim_rng *rng)
{
	uint64_t at = 0, length = request->io.length;
	unsigned pieces = sim_one_in(rng, 4) ? sim_between(rng, 2, MAX_PIECES) : 1;

	request->buf = sim_resize(NULL, length);
	for (unsigned i = 0; i < pieces; i++) {
		uint64_t len = i + 1 < pieces ? sim_below(rng, length - at) : length - at;

		request->iov[i] = (struct iovec){request->buf + at, len};
		at += len;
	}
	request->io.iov = request->iov;
	request->io.iovcnt = pieces;
}

static void
submit(struct host *host, const struct mls_io *io, unsigned channel)
{
	struct request *request = sim_alloc(sizeof(*request));
	struct world *world = host->world;
	struct model *model = world->model;

	*request = (struct request){.io = *io, .host = host, .channel = channel};
	request->io.done = request_done;
	if (io->type == MLS_IO_READ) {
		uint64_t first = io->offset / model->unit_size,
			 count = io->length / model->unit_size;

		scatter(request, &world->rng);
		memset(request->buf, UNTOUCHED, io->length);
		request->visible = sim_alloc(count * sizeof(*request->visible));
		for (uint64_t i = 0; i < count; i++) {
			request->visible[i] = model->units[first + i].visible;
		}
	} else {
		request->op = model_begin(model, io, channel);
		model->ops[request->op].commits |= world->setup.sync_mode == MLS_SYNC_WRITE_THROUGH;
	}
	if (io->type == MLS_IO_WRITE) {
		scatter(request, &world->rng);
		pattern_fill(request->buf, io->offset, io->length, model->ops[request->op].stamp);
		g_tally.partial_writes += !model->ops[request->op].ordered;
	}
	g_tally.requests++;
	host->flying[host->count++] = request;
	mls_channel_submit(sim_volume_channel(&world->v, channel), &request->io);
}

static void
wait_for_fewer(struct host *host, unsigned limit)
{
	while (host->count > limit) {
		host->progress = false;
		sim_run_until(&host->world->v.executor, &host->progress,
			      g_names[host->flying[0]->io.type]);
	}
}

static bool
changes_data(const struct mls_io *io)
{
	return io->type == MLS_IO_WRITE || io->type == MLS_IO_UNMAP;
}

static bool
keeps_order(const struct mls_io *io)
{
	return io->type == MLS_IO_WRITE && (io->offset | io->length) % MLS_BLOCK_SIZE == 0;
}

/* Whether the request would race with one in flight for the same bytes, in no promised order. */
static bool
races(const struct host *host, const struct mls_io *io, unsigned channel)
{
	for (unsigned i = 0; changes_data(io) && i < host->count; i++) {
		const struct mls_io *other = &host->flying[i]->io;

		if (changes_data(other) && io->offset < other->offset + other->length &&
		    other->offset < io->offset + io->length &&
		    !(host->flying[i]->channel == channel && keeps_order(io) &&
		      keeps_order(other))) {
			return true;
		}
	}
	return false;
}

static enum mls_io_type
pick_type(const struct mix *mix, struct sim_rng *rng)
{
	const unsigned weights[] = {mix->reads, mix->writes, mix->unmaps, mix->flushes};
	uint64_t pick = sim_below(rng, mix->reads + mix->writes + mix->unmaps + mix->flushes);
	enum mls_io_type type = MLS_IO_READ;

	while (pick >= weights[type]) {
		pick -= weights[type++];
	}
	return type;
}

static struct mls_io
pick_request(struct world *world, const struct mix *mix)
{
	struct sim_rng *rng = &world->rng;
	struct mls_io io = {.type = pick_type(mix, rng)};
	uint64_t span = mix->span != 0 ? mix->span : world_blocks(world);
	uint64_t grain = sim_one_in(rng, 4) ? MLS_BLOCK_SIZE : world->model->unit_size;
	uint64_t longest = sim_one_in(rng, 2) ? 1 : SIM_MAX(mix->max_blocks, 1);

	if (io.type == MLS_IO_FLUSH) {
		return io;
	}
	if (io.type == MLS_IO_UNMAP && sim_one_in(rng, 16)) {
		longest = span;
	}
	span = span * MLS_BLOCK_SIZE / grain;
	io.length = sim_between(rng, 1, SIM_MIN(longest * MLS_BLOCK_SIZE / grain, span));
	io.offset = mix->first * MLS_BLOCK_SIZE + sim_between(rng, 0, span - io.length) * grain;
	io.length *= grain;
	io.fua = changes_data(&io) && mix->fua_odds != 0 && sim_one_in(rng, mix->fua_odds);
	return io;
}

void
workload_run(struct world *world, struct mix mix)
{
	struct sim_executor *executor = &world->v.executor;
	struct host host = {.world = world};

	for (unsigned i = 0; i < mix.requests && !world->halted; i++) {
		unsigned channel = sim_below(&world->rng, SIM_CHANNELS - mix.spares_last);
		struct mls_io io = pick_request(world, &mix);
		bool alone;

		if (host.out_of_space) {
			io = (struct mls_io){.type = MLS_IO_FLUSH};
			host.out_of_space = false;
		}
		alone = mix.lone_flushes && io.type == MLS_IO_FLUSH;
		wait_for_fewer(&host, alone ? 0 : SIM_MAX(mix.depth, 1) - 1);
		while (races(&host, &io, channel)) {
			wait_for_fewer(&host, host.count - 1);
		}
		submit(&host, &io, channel);
		wait_for_fewer(&host, alone ? 0 : WORKLOAD_MAX_DEPTH);
		while (sim_one_in(&world->rng, 2) && sim_step(executor, executor->now + SIM_MS)) {
		}
	}
	wait_for_fewer(&host, 0);
}

void
workload_run_stalled(struct world *world, struct mix stuck, void (*work)(struct world *world))
{
	const unsigned channel = SIM_CHANNELS - 1;
	struct sim_executor *executor = &world->v.executor;
	struct host host = {.world = world};
	struct mls_channel *usual = sim_volume_channel(&world->v, channel);
	struct sim_polled_queue queue;

	sim_polled_queue_init(&queue, &world->v.device.queue, world->v.threads[channel]);
	SIM_REQUIRE(mls_channel_open(world->v.volume, (struct mls_port){queue.thread, &queue.queue},
				     &world->v.channels[channel]) == 0,
		    "no memory for a channel");
	for (unsigned i = 0; host.count == 0 || (i < stuck.requests && host.count < stuck.depth);
	     i++) {
		struct mls_io io = pick_request(world, &stuck);

		if (!races(&host, &io, channel)) {
			submit(&host, &io, channel);
		}
		while (!sim_one_in(&world->rng, 4) && sim_step(executor, executor->now + SIM_MS)) {
		}
	}
	sim_thread_stall(executor, world->v.threads[channel], true);
	work(world);
	sim_thread_stall(executor, world->v.threads[channel], false);
	wait_for_fewer(&host, 0);
	mls_channel_close(world->v.channels[channel]);
	world->v.channels[channel] = usual;
}

struct mix
mix_random(struct world *world, unsigned requests)
{
	static const uint64_t lengths[] = {1, 1, 2, 4, 8, 24, 150};
	struct sim_rng *rng = &world->rng;
	uint64_t blocks = world_blocks(world);
	struct mix mix = {.requests = requests, .writes = 100};

	mix.depth = sim_between(rng, 1, sim_one_in(rng, 2) ? 4 : WORKLOAD_MAX_DEPTH);
	mix.reads = sim_below(rng, 80);
	mix.unmaps = sim_one_in(rng, 2) ? sim_below(rng, 20) : 0;
	mix.flushes = sim_one_in(rng, 4) ? 0 : 1u << sim_below(rng, 6);
	mix.fua_odds = sim_one_in(rng, 4) ? 20 : 0;
	mix.lone_flushes = sim_one_in(rng, world->model->atomic ? 2 : 8);
	mix.max_blocks = lengths[sim_below(rng, SIM_COUNT(lengths))];
	if (mix.max_blocks > 8) {
		mix.requests = requests / (mix.max_blocks / 8) + 1;
	}
	if (sim_one_in(rng, 3)) {
		mix.span = sim_between(rng, 1, sim_one_in(rng, 2) ? 8 : blocks / 2);
		mix.first = sim_between(rng, 0, blocks - mix.span);
	}
	return mix;
}

void
workload_churn(struct world *world, unsigned requests)
{
	for (unsigned part = 0; part < 4 && !world->halted; part++) {
		workload_run(world, mix_random(world, requests / 4));
		if (sim_one_in(&world->rng, 4)) {
			sim_run_for(&world->v.executor, sim_below(&world->rng, 5 * SIM_SECOND));
		}
	}
}

int
workload_submit(struct world *world, const struct mls_io *io)
{
	struct host host = {.world = world};

	submit(&host, io, sim_below(&world->rng, SIM_CHANNELS));
	wait_for_fewer(&host, 0);
	return host.last_status;
}

int
workload_request(struct world *world, enum mls_io_type type, uint64_t block, uint64_t count)
{
	struct mls_io io = {
		.type = type, .offset = block * MLS_BLOCK_SIZE, .length = count * MLS_BLOCK_SIZE};

	return workload_submit(world, &io);
}

void
workload_fill(struct world *world)
{
	uint64_t blocks = world_blocks(world), count;

	for (uint64_t block = 0; block < blocks && !world->halted; block += count) {
		count = sim_between(&world->rng, 1, SIM_MIN(96, blocks - block));
		if (workload_request(world, MLS_IO_WRITE, block, count) == -ENOSPC) {
			workload_request(world, MLS_IO_UNMAP, block, count);
			world_flush(world);
			workload_request(world, MLS_IO_WRITE, block, count);
		}
	}
}
