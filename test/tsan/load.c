/* SPDX-License-Identifier: BSD-3-Clause */

#include "tsan/load.h"

#include "base/util.h"
#include "support/fail.h"

#include <inttypes.h>

static void submit_next(struct load_lane *lane);

static void
open_channel(struct mls_task *task)
{
	struct load_core *core = SIM_OWNER(task, struct load_core, start);

	if (atomic_load_explicit(&core->load->mode, memory_order_relaxed) == LOAD_STOP) {
		core->load->running--;
		return;
	}
	SIM_REQUIRE(mls_channel_open(core->load->volume, core->host.port, &core->channel) == 0,
		    "cannot open a channel");
	core->busy = LOAD_LANES;
	core->lifetime = sim_between(&core->rng, 20, 400);
	for (unsigned i = 0; i < LOAD_LANES; i++) {
		submit_next(&core->lanes[i]);
	}
}

/* A sector starts and ends with its address and its version. */
static void
check_read(const struct load_lane *lane)
{
	const struct load *load = lane->core->load;
	const size_t words = load->sector_size / 8;

	for (uint64_t i = 0; i < lane->io.length / load->sector_size; i++) {
		uint64_t sector = lane->io.offset / load->sector_size + i;
		uint64_t stamp = lane->words[i * words];
		bool own = sector - lane->first < load->lane_sectors;

		SIM_REQUIRE(stamp == lane->words[(i + 1) * words - 1] &&
				    (stamp == 0 || stamp >> 32 == sector) &&
				    (!own || (uint32_t)stamp == load->versions[sector]),
			    "sector %" PRIu64 " reads as %" PRIx64, sector, stamp);
	}
}

static void
request_done(struct mls_io *io, int status)
{
	struct load_lane *lane = SIM_OWNER(io, struct load_lane, io);
	struct load_core *core = lane->core;

	SIM_REQUIRE(status == 0, "a request of type %d failed: %s", io->type, strerror(-status));
	if (io->type == MLS_IO_READ) {
		check_read(lane);
	}
	atomic_fetch_add_explicit(&core->load->requests, 1, memory_order_relaxed);
	if (core->lifetime > 0) {
		core->lifetime--;
		submit_next(lane);
	} else if (--core->busy == 0) {
		mls_channel_close(core->channel);
		mls_thread_post(core->host.port.thread, &core->start);
	}
}

static void
prepare_change(struct load_lane *lane, uint64_t first, uint64_t count)
{
	const struct load *load = lane->core->load;
	const size_t words = load->sector_size / 8;
	uint32_t version = lane->io.type == MLS_IO_WRITE ? ++lane->writes : 0;

	for (uint64_t i = 0; i < count; i++) {
		load->versions[first + i] = version;
		if (version != 0) {
			lane->words[i * words] = (first + i) << 32 | version;
			lane->words[(i + 1) * words - 1] = lane->words[i * words];
		}
	}
}

static enum mls_io_type
pick_type(struct load_core *core)
{
	uint64_t dice = sim_below(&core->rng, 100);

	if (dice < 40 ||
	    atomic_load_explicit(&core->load->mode, memory_order_relaxed) != LOAD_MIXED) {
		/* In atomic mode background work needs flushes. */
		return dice == 0 ? MLS_IO_FLUSH : MLS_IO_READ;
	}
	return dice < 95 ? MLS_IO_WRITE : dice < 98 ? MLS_IO_UNMAP : MLS_IO_FLUSH;
}

static void
submit_next(struct load_lane *lane)
{
	const struct load *load = lane->core->load;
	struct sim_rng *rng = &lane->core->rng;
	enum mls_io_type type = pick_type(lane->core);
	uint64_t most = LOAD_MAX_BYTES / load->sector_size / (sim_one_in(rng, 10) ? 1 : 10);
	uint64_t count = sim_between(
		rng, 1, type == MLS_IO_UNMAP && sim_one_in(rng, 8) ? load->lane_sectors : most);
	uint64_t first = lane->first;

	if (type == MLS_IO_READ && sim_one_in(rng, 2)) {
		first = sim_below(rng, LOAD_CORES * LOAD_LANES) * load->lane_sectors;
	}
	first += sim_below(rng, load->lane_sectors - count + 1);
	lane->iov = (struct iovec){lane->words, sizeof(lane->words)};
	lane->io = (struct mls_io){.type = type,
				   .fua = type == MLS_IO_WRITE && sim_one_in(rng, 50),
				   .offset = first * load->sector_size,
				   .length = count * load->sector_size,
				   .iov = &lane->iov,
				   .iovcnt = 1,
				   .done = request_done};
	if (type == MLS_IO_WRITE || type == MLS_IO_UNMAP) {
		prepare_change(lane, first, count);
	}
	mls_channel_submit(lane->core->channel, &lane->io);
}

void
load_start(struct load_core *core, struct load *load, unsigned number, uint64_t seed)
{
	core->load = load;
	core->rng.state = sim_mix(seed * LOAD_CORES + number);
	core->start.fn = open_channel;
	for (unsigned i = 0; i < LOAD_LANES; i++) {
		core->lanes[i].core = core;
		core->lanes[i].first = (i * LOAD_CORES + number) * load->lane_sectors;
	}
	load->running++;
	mls_thread_post(core->host.port.thread, &core->start);
}
