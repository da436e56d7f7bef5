/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the tests of the layers share: a CUnit runner that can run them inside a fiber, so that they
 * call the engine's waiting functions directly, on a simulated device that is blank for each test.
 */

#ifndef UNIT_RIG_H
#define UNIT_RIG_H

#include "l1_logstore/store.h"
#include "support/volume.h"

#define RIG_BLOCKS (UINT64_C(1) << 20)
/* Where rig_store_init puts the chunks. */
#define RIG_CHUNKS_START 512u

struct rig {
	struct sim_executor executor;
	struct sim_device device;
	struct mls_disk disk;
	/* A thread other than the test's. */
	struct mls_thread *other;
	/* Starts alike for every test, from MLS_SEED if that is set. */
	struct sim_rng rng;
};

extern struct rig g_rig;

struct rig_test {
	const char *name;
	void (*run)(void);
};

/* clang-format off */
#define TEST(function) {#function, function}
/* clang-format on */

/* Each returns the exit status. The first sets up `g_rig.rng` alone. */
int rig_run(const char *suite, const struct rig_test *tests, size_t count);
int rig_run_in_fiber(const char *suite, const struct rig_test *tests, size_t count);

void rig_pass(void);
_Noreturn void rig_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void rig_compare(const char *file, int line, const char *what, int64_t found, int64_t expected);

/* Fatal CUnit assertions. */
#define CHECK(condition) ((condition) ? rig_pass() : rig_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQ(found, expected) rig_compare(__FILE__, __LINE__, #found, found, expected)
#define CHECK_OK(status) CHECK_EQ(status, 0)
#define CHECK_SAME(a, b, len) CHECK(memcmp(a, b, len) == 0)

/* From 0 to `bound` - 1. */
static inline uint64_t
rig_below(uint64_t bound)
{
	return sim_below(&g_rig.rng, bound);
}

/* Flips a bit of a block on the device. */
void rig_spoil(uint64_t block);

/* Fails every such request that touches the blocks, or any block if `count` is 0. */
void rig_fail_requests(enum mls_device_op op, uint64_t block, uint64_t count);

/* An empty store over `chunks` chunks of two blocks. */
void rig_store_init(struct mls_store *store, unsigned fanout, uint32_t chunks);

/* Where a copy of a log's data block (level 0) or node lies on the device. */
uint64_t rig_log_address(const struct mls_log *log, unsigned level, uint64_t index, unsigned copy);

#endif
