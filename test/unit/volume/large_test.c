/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume whose index is many times its cache, and volumes that share a cache budget. */

#include "unit/base/rig.h"

#define BASE_BLOCKS 64000u
#define FILLED 48000u
#define OVERWRITES 12000u
#define RUN 64u

static struct sim_image g_image;
static uint32_t g_versions[FILLED];
static uint8_t g_data[RUN][MLS_BLOCK_SIZE];

/* The requests of one host's read, each with the length of the longest chain that leads to it. */
static struct chains {
	const struct mls_device_request *requests[64];
	unsigned lengths[64];
	unsigned count;
	unsigned longest_ended;
} g_chains;

static void
request_submitted(void *arg, const struct mls_device_request *request)
{
	CHECK(request->op == MLS_DEVICE_READ && g_chains.count < SIM_COUNT(g_chains.requests));
	g_chains.requests[g_chains.count] = request;
	g_chains.lengths[g_chains.count++] = g_chains.longest_ended + 1;
}

static void
request_ended(void *arg, const struct mls_device_request *request)
{
	for (unsigned i = 0; i < g_chains.count; i++) {
		if (g_chains.requests[i] == request) {
			g_chains.longest_ended =
				mls_max(g_chains.longest_ended, g_chains.lengths[i]);
		}
	}
}

static void
write_blocks(struct sim_volume *v, uint32_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		mls_store(g_data[i], 4, first + i);
		mls_store(g_data[i] + 4, 4, g_versions[first + i]);
	}
	CHECK_OK(sim_volume_write(v, mls_bytes(first), g_data, mls_bytes(count)));
}

static void
read_at_random(struct sim_volume *v, uint32_t count)
{
	const uint32_t first = rig_below(FILLED - count);
	const struct iovec iov = {g_data, mls_bytes(count)};

	CHECK_OK(sim_volume_submit(v, 1,
				   &(struct mls_io){.type = MLS_IO_READ,
						    .offset = mls_bytes(first),
						    .length = iov.iov_len,
						    .iov = &iov,
						    .iovcnt = 1}));
	for (uint32_t i = 0; i < count; i++) {
		CHECK_EQ(mls_load(g_data[i], 4), first + i);
		CHECK_EQ(mls_load(g_data[i] + 4, 4), g_versions[first + i]);
	}
}

static void
init(struct sim_volume *v, const struct sim_image *image)
{
	sim_volume_init(v, sim_next(&g_rig.rng), BASE_BLOCKS, image);
	v->tuning = (struct mls_tuning){
		.memtable_entries = 2048, .table_leaves = 71, .level_ratio = 4, .cache_pages = 48};
}

/* On a copy of one volume, which was filled and then overwritten here and there. */
static void
init_filled(struct sim_volume *v)
{
	static bool made;

	if (!made) {
		init(v, NULL);
		v->tuning.cache_pages = 0;
		v->params.cipher = MLS_CIPHER_AEGIS;
		CHECK_OK(sim_volume_format(v));
		for (uint32_t first = 0; first < FILLED; first += RUN) {
			write_blocks(v, first, RUN);
		}
		for (uint32_t i = 0; i < OVERWRITES; i++) {
			uint32_t block = rig_below(FILLED);

			g_versions[block]++;
			write_blocks(v, block, 1);
		}
		CHECK_OK(sim_volume_close(v));
		g_image = sim_device_crash_image(&v->device, SIM_LOSE_NONE, &g_rig.rng);
		sim_volume_fini(v);
		made = true;
	}
	init(v, &g_image);
}

static void
open_warm(struct sim_volume *v)
{
	init_filled(v);
	v->params.read_only = true;
	CHECK_OK(sim_volume_open(v));
	for (unsigned i = 0; i < 2000; i++) {
		read_at_random(v, 1);
	}
}

static void
a_read_that_misses_takes_two_requests_in_a_row_and_no_other_thread(void)
{
	static struct sim_volume v;
	const unsigned reads = 2000;
	unsigned of_two = 0;
	unsigned of_more = 0;

	open_warm(&v);
	CHECK(sim_volume_stats(&v).index_levels >= 3);
	v.device.on_submit = request_submitted;
	v.device.on_end = request_ended;
	for (unsigned i = 0; i < reads; i++) {
		/* For the second half, the writer is not polled. */
		v.executor.cores[0].busy_until = i < reads / 2 ? 0 : UINT64_MAX / 2;
		g_chains = (struct chains){0};
		read_at_random(&v, i % 10 == 0 ? 32 : 1);
		CHECK(g_chains.longest_ended <= 2);
		of_two += i % 10 != 0 && g_chains.count == 2;
		of_more += i % 10 != 0 && g_chains.count > 2;
	}
	/* Most missed, and many on several levels at once. */
	CHECK(of_two > reads / 4 && of_more > reads / 20);
	v.executor.cores[0].busy_until = 0;
	v.device.on_submit = v.device.on_end = NULL;
	sim_volume_fini(&v);
}

static void
a_leaf_that_is_read_often_gets_into_a_full_cache(void)
{
	static struct sim_volume v;
	uint64_t misses = 0;

	open_warm(&v);
	for (unsigned i = 0; i < 200; i++) {
		misses = i == 100 ? sim_volume_stats(&v).cache_table_misses : misses;
		CHECK_OK(sim_volume_submit(
			&v, 1,
			&(struct mls_io){.type = MLS_IO_READ,
					 .offset = mls_bytes(FILLED / 3),
					 .length = MLS_BLOCK_SIZE,
					 .iov = &(struct iovec){g_data, MLS_BLOCK_SIZE},
					 .iovcnt = 1}));
	}
	CHECK_EQ(sim_volume_stats(&v).cache_table_misses, misses);
	sim_volume_fini(&v);
}

static struct sim_volume g_sharers[4];

static int
open_sharing(struct sim_volume *v, struct mls_cache_budget *budget)
{
	init_filled(v);
	v->params.cache_budget = budget;
	return sim_volume_open(v);
}

/*
 * For some seconds, of which the first `busy` volumes serve reads, and writes that change nothing.
 */
static void
share_for_a_while(unsigned open, unsigned busy)
{
	for (unsigned round = 0; round < 12; round++) {
		for (unsigned i = 0; i < open; i++) {
			for (unsigned j = 0; i < busy && j < 300; j++) {
				read_at_random(&g_sharers[i], 1);
				if (j % 3 == 0) {
					write_blocks(&g_sharers[i], rig_below(FILLED), 1);
				}
			}
			sim_run_for(&g_sharers[i].executor, SIM_SECOND / 2);
		}
	}
}

static uint64_t
share_kib(unsigned i)
{
	const struct mls_stats stats = sim_volume_stats(&g_sharers[i]);

	CHECK(stats.memory_cache_bytes <= stats.memory_cache_budget_bytes);
	return stats.memory_cache_budget_bytes / 1024;
}

static void
a_budget_goes_to_the_volumes_that_are_in_use(void)
{
	struct mls_cache_budget *budget = mls_cache_budget_create(3);

	CHECK_OK(open_sharing(&g_sharers[1], budget));
	for (unsigned i = 0; i < 4000; i++) {
		read_at_random(&g_sharers[1], 1);
	}
	CHECK_EQ(share_kib(1), 3072);
	CHECK(sim_volume_stats(&g_sharers[1]).memory_cache_bytes > UINT64_C(1600) * 1024);

	CHECK_OK(open_sharing(&g_sharers[0], budget));
	share_for_a_while(2, 2);
	CHECK(share_kib(0) == 1536 && share_kib(1) == 1536);
	share_for_a_while(2, 1);
	CHECK(share_kib(0) == 2048 && share_kib(1) == 1024);

	CHECK_OK(open_sharing(&g_sharers[2], budget));
	CHECK_EQ(open_sharing(&g_sharers[3], budget), -ENOMEM);
	CHECK(strstr(g_sharers[3].error.message, "cache budget of 3 MiB"));
	share_for_a_while(3, 1);
	CHECK(share_kib(0) == 1024 && share_kib(1) == 1024 && share_kib(2) == 1024);

	for (unsigned i = 1; i < 4; i++) {
		sim_volume_fini(&g_sharers[i]);
	}
	share_for_a_while(1, 1);
	CHECK_EQ(share_kib(0), 3072);
	CHECK_OK(sim_volume_check(&g_sharers[0]));
	sim_volume_fini(&g_sharers[0]);
	mls_cache_budget_destroy(budget);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_read_that_misses_takes_two_requests_in_a_row_and_no_other_thread),
		TEST(a_leaf_that_is_read_often_gets_into_a_full_cache),
		TEST(a_budget_goes_to_the_volumes_that_are_in_use),
	};
	int status = rig_run("large", tests, SIM_COUNT(tests));

	sim_image_free(&g_image);
	return status;
}
