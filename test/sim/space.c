/* SPDX-License-Identifier: BSD-3-Clause */

/* A full volume, and writes that race for one block. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define RACERS 3u
#define RACES 200u

struct racer {
	struct mls_io io;
	struct iovec iov;
	struct sim_waiter waiter;
	uint32_t stamp;
	uint64_t data[MLS_BLOCK_SIZE / sizeof(uint64_t)];
};

void
scenario_full_volume(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct mix mix = {.depth = WORKLOAD_MAX_DEPTH, .reads = 20, .writes = 200};
	struct world *world;
	struct mls_stats stats;

	setup.sync_mode = MLS_SYNC_ORDERED;
	setup.spare_percent = 5;
	world = world_start(&setup, rng);

	for (unsigned round = 0; round < 4; round++) {
		workload_fill(world);
		mix.flushes = round % 2;
		mix.max_blocks = 1u << 2 * round;
		mix.requests = 4 * world_blocks(world) / (mix.max_blocks + 1) + 100;
		workload_run(world, mix);
		g_tally.full_volumes++;
		world_check(world);
		workload_churn(world, 400);
		recovery_crash(world, SIM_TEAR);
	}

	/* A flood of unmaps of what is not there, after one of everything. */
	workload_fill(world);
	workload_request(world, MLS_IO_UNMAP, 0, world_blocks(world));
	workload_run(world,
		     (struct mix){.requests = 2000, .depth = 32, .unmaps = 1, .max_blocks = 9});
	workload_request(world, MLS_IO_UNMAP, 0, world_blocks(world));
	world_flush(world);
	world_check(world);
	stats = sim_volume_stats(&world->v);
	SIM_REQUIRE(stats.space_live_bytes <= stats.space_unsettled_bytes,
		    "%" PRIu64 " bytes are live in an empty volume", stats.space_live_bytes);
	workload_fill(world);
	recovery_reopen(world);
	world_destroy(world);
}

static void
racer_done(struct mls_io *io, int status)
{
	sim_wake(&SIM_OWNER(io, struct racer, io)->waiter, status);
}

static void
launch(struct world *world, struct racer *racer, unsigned channel)
{
	struct sim_rng *rng = &world->rng;
	bool whole = sim_one_in(rng, 3), unmap = sim_one_in(rng, 5);
	uint64_t first = whole ? 0 : sim_below(rng, SIM_SECTORS_PER_BLOCK);
	uint64_t count =
		whole ? SIM_SECTORS_PER_BLOCK : sim_between(rng, 1, SIM_SECTORS_PER_BLOCK - first);

	racer->stamp = unmap ? STAMP_ZERO : pattern_new_stamp();
	racer->waiter = (struct sim_waiter){0};
	racer->iov = (struct iovec){racer->data, count * SIM_SECTOR};
	racer->io = (struct mls_io){
		.type = unmap ? MLS_IO_UNMAP : MLS_IO_WRITE,
		.offset = first * SIM_SECTOR,
		.length = count * SIM_SECTOR,
		.iov = &racer->iov,
		.iovcnt = 1,
		.done = racer_done,
	};
	pattern_fill(racer->data, racer->io.offset, racer->io.length, racer->stamp);
	mls_channel_submit(sim_volume_channel(&world->v, channel), &racer->io);
	sim_run_for(&world->v.executor, sim_below(rng, world->setup.latency_ns));
}

static void
read_first_block(struct world *world, uint32_t *stamps)
{
	uint64_t data[MLS_BLOCK_SIZE / sizeof(uint64_t)];

	SIM_REQUIRE(sim_volume_read(&world->v, 0, data, sizeof(data)) == 0, "a read failed");
	for (uint64_t i = 0; i < SIM_SECTORS_PER_BLOCK; i++) {
		stamps[i] =
			pattern_identify((char *)data + i * SIM_SECTOR, i * SIM_SECTOR, SIM_SECTOR);
	}
}

static bool
some_order_gives(const struct racer *racers, const uint32_t *before, const uint32_t *after)
{
	static const unsigned orders[][RACERS] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
						  {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};

	for (size_t order = 0; order < SIM_COUNT(orders); order++) {
		uint32_t stamps[SIM_SECTORS_PER_BLOCK];

		memcpy(stamps, before, sizeof(stamps));
		for (unsigned i = 0; i < RACERS; i++) {
			const struct racer *racer = &racers[orders[order][i]];

			for (uint64_t at = 0; at < racer->io.length; at += SIM_SECTOR) {
				stamps[(racer->io.offset + at) / SIM_SECTOR] = racer->stamp;
			}
		}
		if (memcmp(stamps, after, sizeof(stamps)) == 0) {
			return true;
		}
	}
	return false;
}

void
scenario_racing_writes(struct sim_rng *rng)
{
	uint32_t before[SIM_SECTORS_PER_BLOCK], after[SIM_SECTORS_PER_BLOCK];
	struct setup setup = setup_random(rng);
	struct racer racers[RACERS];
	struct world *world;

	setup.block_size = SIM_SECTOR;
	world = world_start(&setup, rng);
	read_first_block(world, before);
	for (unsigned race = 1; race <= RACES; race++) {
		for (unsigned i = 0; i < RACERS; i++) {
			launch(world, &racers[i], sim_below(rng, SIM_CHANNELS));
		}
		for (unsigned i = 0; i < RACERS; i++) {
			SIM_REQUIRE(sim_wait(&world->v.executor, &racers[i].waiter, "a write") == 0,
				    "a racing write failed");
		}
		read_first_block(world, after);
		SIM_REQUIRE(some_order_gives(racers, before, after),
			    "no order of the writes gives what race %u left", race);
		if (race % 50 == 0) {
			world_flush(world);
			sim_volume_crash(&world->v, SIM_TEAR);
			world_open(world);
		}
		read_first_block(world, before);
		SIM_REQUIRE(memcmp(before, after, sizeof(after)) == 0, "race %u changed its winner",
			    race);
	}
	world_destroy(world);
}
