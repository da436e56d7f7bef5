/* SPDX-License-Identifier: BSD-3-Clause */

/* The simulator believes its model, so the model is held to histories worked out on paper. */

#include "sim/model.c"
#include "sim/pattern.c"

#include <CUnit/Basic.h>
#include <errno.h>

#define UNITS 8u
#define Z STAMP_ZERO
#define JUDGE(rolled_back, ...)                                                                    \
	model_judge(g_model, &(struct view){UNITS, (uint32_t[UNITS]){__VA_ARGS__}}, rolled_back)
#define PASSES(...) CU_ASSERT_PTR_NULL(JUDGE(false, __VA_ARGS__))
#define FAILS(...) CU_ASSERT_PTR_NOT_NULL(JUDGE(false, __VA_ARGS__))

static struct model *g_model;

static void
start(uint32_t unit_size, bool atomic)
{
	model_destroy(g_model);
	g_model = model_create(unit_size, UNITS * unit_size, atomic);
}

/* These return the request's stamp. */
static uint32_t
submit(enum mls_io_type type, uint64_t unit, uint64_t count, unsigned channel)
{
	struct mls_io io = {.type = type,
			    .offset = unit * g_model->unit_size,
			    .length = count * g_model->unit_size};
	uint32_t op = model_begin(g_model, &io, channel);

	return g_model->ops[op].stamp;
}

static uint32_t
complete(enum mls_io_type type, uint64_t unit, uint64_t count, int status)
{
	uint32_t stamp = submit(type, unit, count, 0);

	model_end(g_model, g_model->op_count - 1, status);
	return stamp;
}

static uint32_t
put(uint64_t unit)
{
	return complete(MLS_IO_WRITE, unit, 1, 0);
}

static void
only_a_prefix_with_the_last_flush_passes(void)
{
	uint32_t a, b, c;

	start(MLS_BLOCK_SIZE, false);
	a = put(0);
	model_commit(g_model, 0);
	b = put(1);
	c = put(2);
	PASSES(a, Z, Z);
	PASSES(a, b, Z);
	PASSES(a, b, c);
	PASSES(a, STAMP_FAILED, c);
	FAILS(Z, Z, Z);
	FAILS(a, Z, c);
	FAILS(a, c, Z);
	CU_ASSERT_PTR_NULL(JUDGE(true, Z, Z, Z));
	CU_ASSERT_PTR_NOT_NULL(JUDGE(true, Z, b, Z));
}

static void
an_unmap_has_its_place_in_the_order(void)
{
	uint32_t a, b;

	start(MLS_BLOCK_SIZE, false);
	a = put(0);
	model_commit(g_model, 0);
	b = put(1);
	complete(MLS_IO_UNMAP, 0, 1, 0);
	PASSES(a, b);
	PASSES(Z, b);
	FAILS(Z, Z);
}

static void
writes_in_flight_keep_their_channels_order_only(void)
{
	uint32_t a, b, c;

	start(MLS_BLOCK_SIZE, false);
	a = submit(MLS_IO_WRITE, 0, 2, 0);
	b = submit(MLS_IO_WRITE, 2, 1, 0);
	c = submit(MLS_IO_WRITE, 3, 1, 1);
	PASSES(Z, Z, Z, c);
	PASSES(a, Z, Z, Z);
	PASSES(a, a, b, Z);
	FAILS(a, Z, b, Z);
}

static void
a_failed_write_or_flush_promises_nothing(void)
{
	uint32_t a, b;

	start(MLS_BLOCK_SIZE, false);
	a = complete(MLS_IO_WRITE, 0, 1, -EIO);
	b = put(1);
	model_commit(g_model, -EIO);
	PASSES(Z, Z);
	PASSES(Z, b);
	PASSES(a, b);
}

static void
atomic_mode_passes_only_a_flush(void)
{
	uint32_t a, b, c;

	start(MLS_BLOCK_SIZE, true);
	a = put(0);
	model_commit(g_model, 0);
	b = put(1);
	c = put(2);
	PASSES(a, Z, Z);
	FAILS(a, b, c);
	submit(MLS_IO_FLUSH, 0, 0, 0);
	PASSES(a, Z, Z);
	PASSES(a, b, c);
	FAILS(a, b, Z);
}

static void
atomic_mode_is_full_only_past_the_volumes_size(void)
{
	start(MLS_BLOCK_SIZE, true);
	complete(MLS_IO_WRITE, 0, UNITS / 2, 0);
	model_commit(g_model, 0);
	complete(MLS_IO_WRITE, 0, UNITS / 2, 0);
	complete(MLS_IO_WRITE, 0, UNITS / 2, 0);
	CU_ASSERT_FALSE(model_may_be_full(g_model, g_model->op_count - 1));
	put(UNITS - 1);
	CU_ASSERT_TRUE(model_may_be_full(g_model, g_model->op_count - 1));
}

static void
a_torn_block_fails(void)
{
	uint32_t a;

	start(SIM_SECTOR, false);
	a = submit(MLS_IO_WRITE, 1, 2, 0);
	PASSES(Z, Z, Z);
	PASSES(Z, a, a);
	FAILS(Z, a, Z);
}

static void
what_a_recovery_found_stays_and_what_it_lost_stays_lost(void)
{
	uint32_t a, b;

	start(MLS_BLOCK_SIZE, false);
	a = put(0);
	b = put(1);
	model_adopt(g_model, &(struct view){UNITS, (uint32_t[UNITS]){a, Z}});
	PASSES(a, Z);
	FAILS(Z, Z);
	FAILS(a, b);
}

static void
a_read_never_goes_back(void)
{
	uint32_t a, b;

	start(MLS_BLOCK_SIZE, false);
	a = put(0);
	b = submit(MLS_IO_WRITE, 0, 1, 0);
	CU_ASSERT_FALSE(model_read(g_model, 0, g_model->units[0].visible, Z));
	CU_ASSERT_TRUE(model_read(g_model, 0, g_model->units[0].visible, a));
	CU_ASSERT_TRUE(model_read(g_model, 0, g_model->units[0].visible, b));
	CU_ASSERT_FALSE(model_read(g_model, 0, g_model->units[0].visible, a));
}

static void
a_changed_or_misplaced_block_is_garbage(void)
{
	uint64_t data[MLS_BLOCK_SIZE / sizeof(uint64_t)];

	pattern_fill(data, MLS_BLOCK_SIZE, sizeof(data), 77);
	CU_ASSERT_EQUAL(pattern_identify(data, MLS_BLOCK_SIZE, sizeof(data)), 77);
	CU_ASSERT_EQUAL(pattern_identify(data, 0, sizeof(data)), STAMP_GARBAGE);
	data[SIM_COUNT(data) - 1] ^= 1;
	CU_ASSERT_EQUAL(pattern_identify(data, MLS_BLOCK_SIZE, sizeof(data)), STAMP_GARBAGE);
}

int
main(void)
{
	CU_pSuite suite;
	unsigned failures;

	CU_initialize_registry();
	suite = CU_add_suite("model", NULL, NULL);
	CU_ADD_TEST(suite, only_a_prefix_with_the_last_flush_passes);
	CU_ADD_TEST(suite, an_unmap_has_its_place_in_the_order);
	CU_ADD_TEST(suite, writes_in_flight_keep_their_channels_order_only);
	CU_ADD_TEST(suite, a_failed_write_or_flush_promises_nothing);
	CU_ADD_TEST(suite, atomic_mode_passes_only_a_flush);
	CU_ADD_TEST(suite, atomic_mode_is_full_only_past_the_volumes_size);
	CU_ADD_TEST(suite, a_torn_block_fails);
	CU_ADD_TEST(suite, what_a_recovery_found_stays_and_what_it_lost_stays_lost);
	CU_ADD_TEST(suite, a_read_never_goes_back);
	CU_ADD_TEST(suite, a_changed_or_misplaced_block_is_garbage);
	CU_basic_run_tests();
	failures = CU_get_number_of_failures();
	CU_cleanup_registry();
	model_destroy(g_model);
	return failures != 0;
}
