/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The engine on real threads, for ThreadSanitizer: a writer, a compactor, a thread for the anchor,
 * and cores with I/O, while each kind of background work takes its turn. Usage: mls_tsan [ROUNDS]
 */

#include "support/volume.h"
#include "tsan/load.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define BASE_BLOCKS UINT64_C(4096)
#define PATIENCE_NS (120 * SIM_SECOND)

static struct host_base g_base;
static struct host_core g_writer, g_compactor, g_blocker;
static struct load_core g_cores[LOAD_CORES];
static struct load g_load;
static struct mls_stats g_stats;
static struct mls_call g_call;
static bool g_atomic;

static uint64_t
now(void)
{
	struct mls_executor *executor = mls_loop_executor(g_writer.loop);

	return executor->now_ns(executor);
}

/* Serves as the writer, and takes the stats as it goes. */
#define RUN_UNTIL(condition)                                                                       \
	for (uint64_t start = now(); mls_volume_get_stats(g_load.volume, &g_stats), !(condition);  \
	     mls_loop_step(g_writer.loop, 1)) {                                                    \
		SIM_REQUIRE(now() - start < PATIENCE_NS, "waited in vain for %s", #condition);     \
	}

static struct mls_call *
call(void)
{
	g_call = (struct mls_call){.done = mls_loop_done, .arg = g_writer.loop};
	return &g_call;
}

static void
await(const char *what)
{
	SIM_REQUIRE(mls_loop_wait(g_writer.loop) == 0, "%s failed: %s", what, g_call.error.message);
}

static void
offload(struct mls_executor *executor, struct mls_task *task)
{
	mls_thread_post(g_blocker.port.thread, task);
}

static void
serve_requests(uint64_t count)
{
	uint64_t goal = atomic_load_explicit(&g_load.requests, memory_order_relaxed) + count;

	RUN_UNTIL(atomic_load_explicit(&g_load.requests, memory_order_relaxed) >= goal);
}

static void
set_mode(enum load_mode mode)
{
	atomic_store_explicit(&g_load.mode, mode, memory_order_relaxed);
}

/* In atomic mode a call that commits is refused until the hosts pause and flush. */
static bool
must_repeat(const char *what)
{
	int status = mls_loop_wait(g_writer.loop);

	SIM_REQUIRE(status == 0 || (status == -EBUSY && g_atomic), "%s failed: %s", what,
		    g_call.error.message);
	set_mode(status == 0 ? LOAD_MIXED : LOAD_READS);
	serve_requests(status == 0 ? 0 : 100);
	return status != 0;
}

static void
look_after(const struct mls_key *key)
{
	const struct mls_key keys[] = {*key, sim_key(1)};
	struct mls_range ranges[16];
	struct mls_mapped_query query = {.ranges = ranges, .max = SIM_COUNT(ranges)};

	RUN_UNTIL(g_stats.space_gap_segments > 20);
	do {
		mls_volume_add_key(g_load.volume, &keys[1], call());
	} while (must_repeat("adding a key"));
	mls_volume_scrub_start(g_load.volume, 0);
	do {
		mls_volume_rekey(g_load.volume, keys, SIM_COUNT(keys), 0, call());
	} while (must_repeat("a rekey"));
	RUN_UNTIL(!g_stats.rekey_running && g_stats.scrub_completed > 0);

	/* The cleaner works when hosts only read. */
	set_mode(LOAD_READS);
	RUN_UNTIL(g_stats.cleaner_segments > 1);
	set_mode(LOAD_MIXED);

	g_base.blocks = 2 * BASE_BLOCKS;
	do {
		mls_volume_grow(g_load.volume, call());
	} while (must_repeat("growth"));
	mls_volume_list_mapped(g_load.volume, &query, call());
	await("listing");
	serve_requests(500);
	mls_volume_check(g_load.volume, call());
	await("the check");
}

static void
run_round(unsigned round)
{
	static const enum mls_sync_mode modes[] = {MLS_SYNC_ORDERED, MLS_SYNC_ATOMIC,
						   MLS_SYNC_WRITE_THROUGH};
	const struct mls_key key = sim_key(0);
	struct mls_tuning tuning = sim_tiny_tuning();
	struct sim_anchor anchor;
	const struct mls_volume_params params = {
		.device = &g_base.device,
		.writer = g_writer.port,
		.compactor = g_compactor.port,
		.key = &key,
		.format = MLS_FORMAT_FORCE,
		.block_size = round % 2 ? 512 : MLS_BLOCK_SIZE,
		.sync_mode = modes[round % SIM_COUNT(modes)],
		.verify_commits = round % 4 == 3,
		.anchor = &anchor.base,
		.tuning = &tuning,
	};
	struct mls_info info;

	tuning.memtable_entries = round % 2 ? 512 : 128;
	tuning.table_leaves = 2;
	tuning.level_ratio = 4;
	tuning.key_blocks = 2048;
	g_atomic = params.sync_mode == MLS_SYNC_ATOMIC;
	sim_anchor_init(&anchor);
	g_base.blocks = BASE_BLOCKS;
	SIM_REQUIRE(mls_volume_open(&params, &g_load.volume, &call()->error, mls_loop_done,
				    g_writer.loop) == 0,
		    "no memory for a volume");
	await("the format");

	mls_volume_get_info(g_load.volume, &info);
	g_load.sector_size = info.block_size;
	/* Odd, so that lanes of small sectors share blocks. */
	g_load.lane_sectors = (info.size_bytes / info.block_size / LOAD_CORES / LOAD_LANES - 1) | 1;
	g_load.versions = sim_alloc(info.size_bytes / info.block_size * sizeof(uint32_t));
	set_mode(LOAD_MIXED);
	for (unsigned i = 0; i < LOAD_CORES; i++) {
		load_start(&g_cores[i], &g_load, i, round);
	}
	look_after(&key);
	set_mode(LOAD_STOP);
	RUN_UNTIL(g_load.running == 0);

	SIM_REQUIRE(g_stats.state == MLS_STATE_ONLINE && g_stats.failed_data_checks == 0 &&
			    g_stats.failed_metadata_checks == 0,
		    "the volume met trouble: %s", g_stats.last_error.message);
	SIM_REQUIRE(g_stats.cache_table_misses > 0 && g_stats.written_rekey_bytes > 0 &&
			    g_stats.anchor_updates > 0,
		    "a mechanism was never at work");
	printf("tsan: round %u: %" PRIu64 " compactions, %" PRIu64 " cache misses, %" PRIu64
	       " blocks cleaned, %" PRIu64 " commits\n",
	       round, g_stats.index_compactions, g_stats.cache_table_misses,
	       g_stats.cleaner_moved_blocks, g_stats.commit_count);
	mls_volume_close(g_load.volume, mls_loop_done, g_writer.loop);
	await("the close");
	free(g_load.versions);
}

int
main(int argc, char **argv)
{
	struct host_core *others[2 + LOAD_CORES] = {&g_compactor, &g_blocker};
	unsigned long rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 3;

	SIM_REQUIRE(rounds > 0, "usage: mls_tsan [ROUNDS]");
	host_base_init(&g_base, 2 * BASE_BLOCKS);
	host_core_init(&g_writer, &g_base);
	mls_loop_executor(g_writer.loop)->offload = offload;
	for (unsigned i = 0; i < SIM_COUNT(others); i++) {
		others[i] = i < 2 ? others[i] : &g_cores[i - 2].host;
		host_core_init(others[i], &g_base);
		host_core_start(others[i]);
	}
	for (unsigned round = 0; round < rounds; round++) {
		run_round(round);
	}
	for (unsigned i = 0; i < SIM_COUNT(others); i++) {
		host_core_stop(others[i]);
		host_core_fini(others[i]);
	}
	host_core_fini(&g_writer);
	host_base_fini(&g_base);
	return 0;
}
