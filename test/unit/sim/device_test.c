/* SPDX-License-Identifier: BSD-3-Clause */

/* A simulated base that kept too much would hide the engine's faults. */

#include "support/device.h"

#include <CUnit/Basic.h>
#include <errno.h>

#define FAR_BLOCK (UINT64_C(1) << 37)

static struct sim_executor g_executor;
static struct sim_device g_device;
static uint8_t *g_buf;

static void
set_up(void)
{
	sim_executor_init(&g_executor, 1);
	sim_device_init(&g_device, &g_executor, FAR_BLOCK + 1, NULL);
	g_buf = g_device.base.alloc(&g_device.base, MLS_BLOCK_SIZE);
}

static void
tear_down(void)
{
	g_device.base.free(&g_device.base, g_buf);
	sim_device_fini(&g_device);
	sim_executor_fini(&g_executor);
}

static void
request_done(struct mls_device_request *request, int status)
{
	sim_wake(request->arg, status);
}

static int
run(enum mls_device_op op, uint64_t block, uint8_t fill)
{
	struct sim_waiter waiter = {0};
	struct mls_device_request request = {.op = op,
					     .count = op != MLS_DEVICE_FLUSH,
					     .block = block,
					     .buf = g_buf,
					     .done = request_done,
					     .arg = &waiter};

	memset(g_buf, fill, MLS_BLOCK_SIZE);
	g_device.queue.submit(&g_device.queue, &request);
	return sim_wait(&g_executor, &waiter, "a request");
}

/* Bit `i` is set if sector `i` of the block would start with `fill` after a crash. */
static unsigned
surviving(enum sim_loss loss, uint64_t block, uint8_t fill)
{
	struct sim_image image = sim_device_crash_image(&g_device, loss, &g_executor.rng);
	uint8_t bytes[MLS_BLOCK_SIZE];
	unsigned sectors = 0;

	sim_image_read(&image, block, bytes);
	for (unsigned i = 0; i < SIM_SECTORS_PER_BLOCK; i++) {
		sectors |= (unsigned)(bytes[i * SIM_SECTOR] == fill) << i;
	}
	sim_image_free(&image);
	return sectors;
}

static void
only_a_flush_makes_a_write_or_an_unmap_durable(void)
{
	run(MLS_DEVICE_WRITE, FAR_BLOCK, 1);
	run(MLS_DEVICE_WRITE, 0, 2);
	CU_ASSERT_EQUAL(surviving(SIM_LOSE_ALL, 0, 2), 0);
	CU_ASSERT_EQUAL(surviving(SIM_KEEP_LAST, 0, 2), 0xff);
	CU_ASSERT_EQUAL(surviving(SIM_KEEP_LAST, FAR_BLOCK, 1), 0);
	run(MLS_DEVICE_FLUSH, 0, 0);
	run(MLS_DEVICE_UNMAP, FAR_BLOCK, 0);
	CU_ASSERT_EQUAL(surviving(SIM_LOSE_ALL, FAR_BLOCK, 1), 0xff);
	CU_ASSERT_EQUAL(surviving(SIM_LOSE_NONE, FAR_BLOCK, 0), 0xff);
	CU_ASSERT_EQUAL(surviving(SIM_LOSE_NONE, 0, 2), 0xff);
}

static void
a_crash_tears_and_reorders(void)
{
	bool torn = false, first_won = false, second_won = false;

	run(MLS_DEVICE_WRITE, 5, 1);
	run(MLS_DEVICE_WRITE, 5, 2);
	for (unsigned i = 0; i < 100; i++) {
		torn |= surviving(SIM_TEAR, 5, 2) % 0xff != 0;
		first_won |= surviving(SIM_TEAR, 5, 1) == 0xff;
		second_won |= surviving(SIM_TEAR, 5, 2) == 0xff;
	}
	CU_ASSERT(torn && first_won && second_won);
}

static void
a_later_flush_does_not_make_up_for_one_that_failed(void)
{
	unsigned lost = 0;

	for (uint64_t block = 0; block < 32; block++) {
		run(MLS_DEVICE_WRITE, block, 1);
	}
	sim_device_add_fault(&g_device, (struct sim_fault){SIM_FAULT_FAIL, SIM_ANY_OP, .times = 1});
	CU_ASSERT_EQUAL(run(MLS_DEVICE_FLUSH, 0, 0), -EIO);
	CU_ASSERT_EQUAL(run(MLS_DEVICE_FLUSH, 0, 0), 0);
	for (uint64_t block = 0; block < 32; block++) {
		lost += surviving(SIM_LOSE_ALL, block, 1) == 0;
	}
	CU_ASSERT(lost > 0);
}

static void
an_ignored_or_dropped_write_succeeds_and_leaves_nothing(void)
{
	sim_device_add_fault(
		&g_device, (struct sim_fault){SIM_FAULT_IGNORE, SIM_ANY_OP, .skip = 1, .times = 1});
	sim_device_drop_payloads(&g_device, 3, 1);
	for (uint64_t block = 0; block < 4; block++) {
		CU_ASSERT_EQUAL(run(MLS_DEVICE_WRITE, block, 1), 0);
		CU_ASSERT_EQUAL(surviving(SIM_LOSE_NONE, block, 1), block % 2 ? 0 : 0xff);
	}
}

static void
a_refused_write_never_lands(void)
{
	run(MLS_DEVICE_WRITE, 7, 1);
	sim_device_refuse_writes(&g_device, 7, 1);
	for (unsigned i = 0; i < 20; i++) {
		CU_ASSERT_EQUAL(run(MLS_DEVICE_WRITE, 7, 2), -EIO);
		CU_ASSERT_EQUAL(surviving(SIM_LOSE_NONE, 7, 1), 0xff);
	}
	CU_ASSERT_EQUAL(run(MLS_DEVICE_WRITE, 8, 2), 0);
}

static void
a_lie_passes_and_leaves_the_image_alone(void)
{
	uint8_t written[MLS_BLOCK_SIZE];

	memset(written, 1, sizeof(written));
	run(MLS_DEVICE_WRITE, 7, 1);
	sim_device_add_fault(&g_device,
			     (struct sim_fault){SIM_FAULT_SCRAMBLE, SIM_OP(MLS_DEVICE_READ),
						.times = SIM_FOREVER,
						.until_ns = g_executor.now + SIM_SECOND});
	CU_ASSERT_EQUAL(run(MLS_DEVICE_READ, 7, 0), 0);
	CU_ASSERT(memcmp(g_buf, written, sizeof(written)) != 0);
	sim_run_for(&g_executor, SIM_SECOND);
	CU_ASSERT_EQUAL(run(MLS_DEVICE_READ, 7, 0), 0);
	CU_ASSERT(memcmp(g_buf, written, sizeof(written)) == 0);
}

int
main(void)
{
	CU_pSuite suite;
	unsigned failures;

	CU_initialize_registry();
	suite = CU_add_suite_with_setup_and_teardown("device", NULL, NULL, set_up, tear_down);
	CU_ADD_TEST(suite, only_a_flush_makes_a_write_or_an_unmap_durable);
	CU_ADD_TEST(suite, a_crash_tears_and_reorders);
	CU_ADD_TEST(suite, a_later_flush_does_not_make_up_for_one_that_failed);
	CU_ADD_TEST(suite, an_ignored_or_dropped_write_succeeds_and_leaves_nothing);
	CU_ADD_TEST(suite, a_refused_write_never_lands);
	CU_ADD_TEST(suite, a_lie_passes_and_leaves_the_image_alone);
	CU_basic_run_tests();
	failures = CU_get_number_of_failures();
	CU_cleanup_registry();
	return failures != 0;
}
