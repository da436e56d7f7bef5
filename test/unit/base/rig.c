/* SPDX-License-Identifier: BSD-3-Clause */

#include "unit/base/rig.h"

#include <CUnit/Basic.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct rig g_rig;

struct suite {
	const char *name;
	const struct rig_test *tests;
	size_t count;
	CU_SetUpFunc set_up;
	CU_TearDownFunc tear_down;
	bool done;
	int status;
};

static uint64_t
seed(void)
{
	const char *text = getenv("MLS_SEED");

	return text ? strtoull(text, NULL, 0) : 1;
}

void
rig_pass(void)
{
	CU_PASS("");
}

void
rig_fail(const char *file, int line, const char *format, ...)
{
	char message[512];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	/* At once, since what the test leaves behind may end the run before CUnit reports. */
	fprintf(stderr, "%s:%d: %s: %s\nreplay: MLS_SEED=%" PRIu64 " %s\n", file, line,
		CU_get_current_test()->pName, message, seed(), program_invocation_name);
	CU_assertImplementation(CU_FALSE, line, message, file, "", CU_TRUE);
	abort();
}

void
rig_compare(const char *file, int line, const char *what, int64_t found, int64_t expected)
{
	if (found != expected) {
		rig_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, found, expected);
	}
	rig_pass();
}

static void
seed_test(void)
{
	g_rig.rng.state = sim_mix(~seed() << 8);
}

static void
attach_device(void)
{
	seed_test();
	sim_device_init(&g_rig.device, &g_rig.executor, RIG_BLOCKS, NULL);
	g_rig.disk = (struct mls_disk){
		.device = &g_rig.device.base, .queue = &g_rig.device.queue, .takes_flush = true};
}

static void
detach_device(void)
{
	sim_device_fini(&g_rig.device);
}

static void
run_suite(void *arg)
{
	struct suite *suite = arg;
	CU_pSuite added;

	CU_initialize_registry();
	added = CU_add_suite_with_setup_and_teardown(suite->name, NULL, NULL, suite->set_up,
						     suite->tear_down);
	for (size_t i = 0; i < suite->count; i++) {
		CU_add_test(added, suite->tests[i].name, suite->tests[i].run);
	}
	CU_basic_set_mode(CU_BRM_VERBOSE);
	CU_basic_run_tests();
	suite->status =
		CU_get_number_of_failures() != 0 || CU_get_number_of_tests_run() != suite->count;
	CU_cleanup_registry();
	suite->done = true;
}

int
rig_run(const char *name, const struct rig_test *tests, size_t count)
{
	struct suite suite = {.name = name, .tests = tests, .count = count, .set_up = seed_test};

	run_suite(&suite);
	return suite.status;
}

/* CUnit itself runs in the fiber, so that a fatal assertion jumps within one stack. */
int
rig_run_in_fiber(const char *name, const struct rig_test *tests, size_t count)
{
	struct suite suite = {.name = name,
			      .tests = tests,
			      .count = count,
			      .set_up = attach_device,
			      .tear_down = detach_device};

	sim_executor_init(&g_rig.executor, seed());
	g_rig.executor.patience_ns = 86400 * SIM_SECOND;
	g_rig.other = sim_thread_create(&g_rig.executor);
	SIM_REQUIRE(mls_fiber_spawn(sim_thread_create(&g_rig.executor), run_suite, &suite) == 0,
		    "no memory for a fiber");
	sim_run_until(&g_rig.executor, &suite.done, name);
	sim_executor_fini(&g_rig.executor);
	return suite.status;
}

void
rig_spoil(uint64_t block)
{
	sim_device_flip_bit(&g_rig.device, block, rig_below(8 * MLS_BLOCK_SIZE));
}

void
rig_fail_requests(enum mls_device_op op, uint64_t block, uint64_t count)
{
	sim_device_add_fault(&g_rig.device, (struct sim_fault){.kind = SIM_FAULT_FAIL,
							       .ops = SIM_OP(op),
							       .block = block,
							       .count = count,
							       .times = SIM_FOREVER});
}

void
rig_store_init(struct mls_store *store, unsigned fanout, uint32_t chunks)
{
	CHECK_OK(mls_store_init(store, fanout, 8));
	CHECK_OK(mls_chunks_add_region(&store->chunks, RIG_CHUNKS_START, 2, chunks));
}

uint64_t
rig_log_address(const struct mls_log *log, unsigned level, uint64_t index, unsigned copy)
{
	uint64_t run = 1;

	return mls_log_address(log, mls_log_position(log, level, index) + copy, &run);
}
