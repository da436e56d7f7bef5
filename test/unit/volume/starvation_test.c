/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume's life with each of its allocations failing in turn. Calls may fail, but none hangs or
 * aborts, nothing leaks, and the next open finds all that was flushed.
 *
 * The allocators are wrapped at link time. The simulator repeats itself exactly, so a first run
 * notes which allocations come from a new chain of callers, and each later run fails one of those.
 */

#include "unit/base/rig.h"

#include <execinfo.h>

#define CALLERS 4
#define MOST_CHAINS 1000u
#define PIECES 24u
#define PIECE_BYTES (8 * (uint64_t)MLS_BLOCK_SIZE)

static struct {
	uint64_t count;
	uint64_t fail_first;
	uint64_t fail_end;
	bool noting;
	uint64_t chains[MOST_CHAINS];
	uint64_t firsts[MOST_CHAINS];
	unsigned chain_count;
} g_heap;

static __attribute__((noinline)) bool
must_fail(void)
{
	uint64_t number = g_heap.count++;

	if (g_heap.noting) {
		void *frames[3 + CALLERS];
		uint64_t chain = 0;
		unsigned at = 0;

		for (int i = backtrace(frames, SIM_COUNT(frames)); i-- > 0;) {
			chain = sim_mix(chain ^ (uintptr_t)frames[i]);
		}
		while (at < g_heap.chain_count && g_heap.chains[at] != chain) {
			at++;
		}
		if (at == g_heap.chain_count) {
			SIM_REQUIRE(at < MOST_CHAINS, "too many chains of callers");
			g_heap.chains[at] = chain;
			g_heap.firsts[g_heap.chain_count++] = number;
		}
	}
	return number >= g_heap.fail_first && number < g_heap.fail_end;
}

#define WRAP(name, parameters, arguments)                                                          \
	void *__real_##name parameters, *__wrap_##name parameters;                                 \
	void *__wrap_##name parameters                                                             \
	{                                                                                          \
		return must_fail() ? NULL : __real_##name arguments;                               \
	}

WRAP(malloc, (size_t len), (len))
WRAP(calloc, (size_t count, size_t len), (count, len))
WRAP(realloc, (void *memory, size_t len), (memory, len))
WRAP(aligned_alloc, (size_t alignment, size_t len), (alignment, len))
WRAP(mls_secret_alloc, (size_t len), (len))
WRAP(mls_secret_alloc_table, (size_t len), (len))

/* The simulator's own memory never runs out. */
typeof(sim_alloc) __wrap_sim_alloc;
typeof(sim_resize) __wrap_sim_resize;

void *
__wrap_sim_alloc(size_t len)
{
	return __real_calloc(1, len + 1);
}

void *
__wrap_sim_resize(void *memory, size_t len)
{
	return __real_realloc(memory, len + 1);
}

static struct sim_volume g_v;
static uint8_t g_buffer[PIECE_BYTES];
/* Each piece is filled with one byte, which only rises: the last flushed, and the last tried. */
static uint8_t g_flushed[PIECES], g_tried[PIECES];
static bool g_formatted;

static int
open_volume(void)
{
	int rc = g_formatted ? sim_volume_open(&g_v) : sim_volume_format(&g_v);

	CHECK(rc == 0 || g_v.error.message[0] != '\0');
	g_formatted |= rc == 0;
	return rc != 0 ? rc : mls_channel_open(g_v.volume, g_v.params.writer, &g_v.channels[0]);
}

static int
write_all(void)
{
	int rc = 0;

	for (unsigned i = 0; i < PIECES && rc == 0; i++) {
		unsigned piece = i * 7 % PIECES;

		memset(g_buffer, ++g_tried[piece], PIECE_BYTES);
		rc = sim_volume_write(&g_v, piece * PIECE_BYTES, g_buffer, PIECE_BYTES);
	}
	rc = rc != 0 ? rc : sim_volume_flush(&g_v);
	if (rc == 0) {
		memcpy(g_flushed, g_tried, PIECES);
	}
	return rc;
}

static int
read_all(void)
{
	for (unsigned piece = 0; piece < PIECES; piece++) {
		int rc = sim_volume_read(&g_v, piece * PIECE_BYTES, g_buffer, PIECE_BYTES);

		if (rc != 0) {
			return rc;
		}
		for (size_t at = 0; at < PIECE_BYTES; at += 512) {
			CHECK(g_buffer[at] >= g_flushed[piece] && g_buffer[at] <= g_tried[piece]);
		}
	}
	return 0;
}

/* Beyond the pieces: part of a block, a small unmap, and one that cuts a range out. */
static int
change_the_rest(void)
{
	const uint64_t start = PIECES * PIECE_BYTES;
	int rc = sim_volume_write(&g_v, start + 512, g_buffer, 512);

	for (unsigned i = 0; i < 8 && rc == 0; i++) {
		rc = sim_volume_write(&g_v, start + i * PIECE_BYTES, g_buffer, PIECE_BYTES);
	}
	rc = rc != 0 ? rc : sim_volume_unmap(&g_v, start + 512, 2 * (uint64_t)MLS_BLOCK_SIZE);
	return rc != 0 ? rc : sim_volume_unmap(&g_v, start, 8 * PIECE_BYTES);
}

static int
reopen(void)
{
	sim_volume_crash(&g_v, SIM_LOSE_ALL);
	g_v.params.verify_commits = true;
	return open_volume();
}

static int
rekey(void)
{
	mls_volume_rekey(g_v.volume, &g_v.key, 1, 0, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v);
}

static int
scrub(void)
{
	mls_volume_scrub_start(g_v.volume, 0);
	sim_run_for(&g_v.executor, 3 * SIM_SECOND);
	return 0;
}

static int
grow(void)
{
	g_v.device.blocks *= 2;
	mls_volume_grow(g_v.volume, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v);
}

static int
inspect(void)
{
	struct mls_range range;
	struct mls_mapped_query query = {.ranges = &range, .max = 1};

	mls_volume_list_mapped(g_v.volume, &query, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v) != 0 ? -1 : sim_volume_check(&g_v);
}

/* Returns whether every step succeeded. */
static bool
live(uint64_t fail_first, uint64_t failures, bool noting)
{
	static int (*const steps[])(void) = {open_volume, write_all, write_all, change_the_rest,
					     reopen,	  read_all,  inspect,	grow,
					     rekey,	  scrub,     write_all};
	int rc = 0;

	sim_volume_init(&g_v, 1, SIM_TINY_BLOCKS, NULL);
	g_v.params.block_size = 512;
	g_v.tuning.level_ratio = 4;
	g_formatted = false;
	memset(g_flushed, 0, PIECES);
	memset(g_tried, 0, PIECES);
	g_heap.count = 0;
	g_heap.fail_first = fail_first;
	g_heap.fail_end = fail_first + failures;
	g_heap.noting = noting;
	for (size_t i = 0; i < SIM_COUNT(steps) && rc == 0; i++) {
		rc = steps[i]();
		/* Lack of memory is never to be taken for damage. */
		if (rc == -EBADMSG || rc == -EKEYREJECTED || rc == -ENODATA) {
			rig_fail(__FILE__, __LINE__, "step %zu: %s: %s", i, strerror(-rc),
				 g_v.error.message);
		}
	}
	if (g_v.volume) {
		sim_volume_close(&g_v);
	}
	CHECK(g_heap.count > fail_first);
	g_heap.fail_end = 0;
	g_heap.noting = false;
	if (g_formatted) {
		g_v.params.verify_commits = false;
		CHECK_OK(open_volume());
		CHECK_OK(read_all());
		CHECK_OK(sim_volume_check(&g_v));
	}
	sim_volume_fini(&g_v);
	return rc == 0;
}

static void
a_failed_allocation_loses_nothing(void)
{
	unsigned failed = 0;

	CHECK(live(0, 0, true));
	for (unsigned i = 0; i < g_heap.chain_count; i++) {
		failed += !live(g_heap.firsts[i], 1, false);
	}
	CHECK(failed > 50);
}

static void
a_volume_closes_with_no_memory_left(void)
{
	CHECK(g_heap.chain_count > 0);
	for (unsigned i = rig_below(4); i < g_heap.chain_count; i += 4) {
		live(g_heap.firsts[i], UINT32_MAX, false);
	}
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_failed_allocation_loses_nothing),
		TEST(a_volume_closes_with_no_memory_left),
	};

	return rig_run("starvation", tests, SIM_COUNT(tests));
}
