/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/view.h"

#define RUN_BLOCKS 64u
/* A partial view: the ends of so many of the latest requests, and runs at random. */
#define RECENT_OPS 16u
#define SAMPLE_RUNS 3u
#define SAMPLE_BLOCKS 8u

/* The reads of a view are submitted together, as far as the buffer goes. */
struct reader {
	struct world *world;
	struct view view;
	struct run {
		struct mls_io io;
		struct iovec iov;
		struct sim_waiter waiter;
	} runs[RUN_BLOCKS];
	unsigned run_count;
	uint64_t blocks;
};

unsigned g_full_view_odds = 1;

static _Alignas(64) uint8_t g_buffer[RUN_BLOCKS * MLS_BLOCK_SIZE];

static uint64_t
units_per_block(const struct world *world)
{
	return MLS_BLOCK_SIZE / world->setup.block_size;
}

static void
record(struct reader *reader, const uint8_t *bytes, uint64_t offset, int status)
{
	struct world *world = reader->world;
	uint32_t size = world->setup.block_size;

	SIM_REQUIRE(status == 0 || (status == -EIO && world->conduct != CONDUCT_HONEST) ||
			    (status == -EBADMSG && world->conduct == CONDUCT_HOSTILE),
		    "block %" PRIu64 " cannot be read: %d, %s", offset / MLS_BLOCK_SIZE, status,
		    world->v.executor.last_log);
	for (uint64_t at = 0; at < MLS_BLOCK_SIZE; at += size) {
		uint32_t stamp = pattern_identify(bytes + at, offset + at, size);

		SIM_REQUIRE(status != 0 || stamp != STAMP_GARBAGE, "garbage at %" PRIu64,
			    offset + at);
		SIM_REQUIRE(status != -EBADMSG || stamp == STAMP_ZERO,
			    "a block that failed its check is not wiped, at %" PRIu64, offset + at);
		reader->view.stamps[(offset + at) / size] = status == 0 ? stamp : STAMP_FAILED;
	}
}

static void
run_done(struct mls_io *io, int status)
{
	sim_wake(&SIM_OWNER(io, struct run, io)->waiter, status);
}

/* A run that fails is read again by blocks, to see which are at fault. */
static void
read_runs(struct reader *reader)
{
	struct sim_volume *v = &reader->world->v;
	struct run *end = reader->runs + reader->run_count;

	for (struct run *run = reader->runs; run < end; run++) {
		run->iov.iov_len = run->io.length;
		mls_channel_submit(sim_volume_channel(v, 0), &run->io);
	}
	for (struct run *run = reader->runs; run < end; run++) {
		int status = sim_wait(&v->executor, &run->waiter, "a read");

		for (uint64_t at = 0; at < run->io.length; at += MLS_BLOCK_SIZE) {
			uint8_t *bytes = (uint8_t *)run->iov.iov_base + at;
			uint64_t offset = run->io.offset + at;

			record(reader, bytes, offset,
			       status == 0 ? 0 : sim_volume_read(v, offset, bytes, MLS_BLOCK_SIZE));
		}
		SIM_REQUIRE(status == 0 || reader->world->conduct != CONDUCT_HONEST,
			    "a read at %" PRIu64 " failed with %d", run->io.offset, status);
	}
	reader->run_count = reader->blocks = 0;
}

static void
want(struct reader *reader, uint64_t block)
{
	uint64_t unit = block * units_per_block(reader->world), offset = block * MLS_BLOCK_SIZE;
	struct run *run = reader->runs + reader->run_count;

	if (unit >= reader->view.unit_count || reader->view.stamps[unit] != STAMP_UNREAD) {
		return;
	}
	reader->view.stamps[unit] = STAMP_FAILED;
	if (reader->run_count > 0 && run[-1].io.offset + run[-1].io.length == offset) {
		run[-1].io.length += MLS_BLOCK_SIZE;
	} else {
		*run = (struct run){
			.io = {.type = MLS_IO_READ,
			       .offset = offset,
			       .length = MLS_BLOCK_SIZE,
			       .iov = &run->iov,
			       .iovcnt = 1,
			       .done = run_done},
			.iov.iov_base = g_buffer + reader->blocks * MLS_BLOCK_SIZE,
		};
		reader->run_count++;
	}
	if (++reader->blocks == RUN_BLOCKS) {
		read_runs(reader);
	}
}

static void
begin(struct reader *reader, struct world *world)
{
	uint64_t units = sim_volume_size(&world->v) / world->setup.block_size;

	reader->world = world;
	reader->view = (struct view){units, sim_alloc(units * sizeof(uint32_t))};
	reader->run_count = reader->blocks = 0;
}

struct view
view_all(struct world *world)
{
	void (*at_crash_point)(struct world *) = world->at_crash_point;
	struct reader reader;

	/* A crash case would read into the same buffer. */
	world->at_crash_point = NULL;
	begin(&reader, world);
	for (uint64_t block = 0; block < reader.view.unit_count / units_per_block(world); block++) {
		want(&reader, block);
	}
	read_runs(&reader);
	world->at_crash_point = at_crash_point;
	return reader.view;
}

static void
want_op(struct reader *reader, const struct model_op *op)
{
	uint64_t per_block = units_per_block(reader->world);

	if (op->count > 0) {
		want(reader, op->first / per_block);
		want(reader, (op->first + op->count - 1) / per_block);
	}
}

struct view
view_some(struct world *world)
{
	const struct model *model = world->model;
	uint32_t newest = model->op_count - 1, flushed = newest;
	struct reader reader;

	if (sim_one_in(&world->rng, g_full_view_odds)) {
		g_tally.full_views++;
		return view_all(world);
	}
	begin(&reader, world);
	while (flushed > 0 && model->ops[flushed].submitted > model->durable_before) {
		flushed--;
	}
	/* The latest requests, those just before the last flush, and some between. */
	for (uint32_t i = 0; i < RECENT_OPS; i++) {
		want_op(&reader, &model->ops[newest - SIM_MIN(i, newest)]);
		want_op(&reader, &model->ops[flushed - SIM_MIN(i / 2, flushed)]);
		want_op(&reader, &model->ops[sim_between(&world->rng, flushed, newest)]);
	}
	for (unsigned i = 0; i < SAMPLE_RUNS; i++) {
		uint64_t first =
			sim_below(&world->rng, reader.view.unit_count) / units_per_block(world);

		for (uint64_t block = first; block < first + SAMPLE_BLOCKS; block++) {
			want(&reader, block);
		}
	}
	read_runs(&reader);
	return reader.view;
}

void
view_require_same(struct world *world, const struct view *first)
{
	uint64_t per_block = units_per_block(world);
	struct reader reader;

	begin(&reader, world);
	SIM_REQUIRE(reader.view.unit_count == first->unit_count, "the volume's size has changed");
	for (uint64_t unit = 0; unit < first->unit_count; unit += per_block) {
		if (first->stamps[unit] != STAMP_UNREAD) {
			want(&reader, unit / per_block);
		}
	}
	read_runs(&reader);
	for (uint64_t unit = 0; unit < first->unit_count; unit++) {
		SIM_REQUIRE(reader.view.stamps[unit] == first->stamps[unit],
			    "unit %" PRIu64 " had stamp %u, and now has %u", unit,
			    first->stamps[unit], reader.view.stamps[unit]);
	}
	view_free(&reader.view);
}

void
view_free(struct view *view)
{
	free(view->stamps);
}

bool
view_block_failed(const struct world *world, const struct view *view, uint64_t block)
{
	return view->stamps[block * units_per_block(world)] == STAMP_FAILED;
}

uint64_t
view_count_failed(const struct world *world, const struct view *view)
{
	uint64_t count = 0;

	for (uint64_t block = 0; block < view->unit_count / units_per_block(world); block++) {
		count += view_block_failed(world, view, block);
	}
	return count;
}

void
view_require_flushed(const struct world *world, const struct view *view)
{
	const char *wrong = model_judge(world->model, view, false);

	SIM_REQUIRE(wrong == NULL, "the volume is not a prefix with the last flush: %s", wrong);
}

void
view_require_prefix(const struct world *world, const struct view *view)
{
	const char *wrong;

	for (size_t i = 0; i < SIM_COUNT(world->relatives); i++) {
		if (world->relatives[i] != NULL &&
		    model_judge(world->relatives[i], view, true) == NULL) {
			return;
		}
	}
	wrong = model_judge(world->model, view, true);
	SIM_REQUIRE(wrong == NULL, "the volume is at no earlier commit either: %s", wrong);
}

void
view_require_current(struct world *world, const struct view *view)
{
	struct model *model = world->model;

	for (uint64_t unit = 0; unit < view->unit_count; unit++) {
		uint32_t stamp = view->stamps[unit];

		SIM_REQUIRE(stamp <= STAMP_FAILED ||
				    model_read(model, unit, model->units[unit].visible, stamp),
			    "unit %" PRIu64 " has stamp %u, which is not its latest", unit, stamp);
	}
}

void
view_resume(struct world *world)
{
	struct view view = view_all(world);

	view_require_flushed(world, &view);
	model_adopt(world->model, &view);
	view_free(&view);
}
