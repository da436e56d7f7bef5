/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/readback.h"

#include <CUnit/Basic.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLOCKS 32768u
#define SPAN MLS_DEVICE_MAX_BLOCKS
#define WAITING 1

/* A base whose blocks each repeat one byte, with a volatile cache. A request acts as it ends. */
static struct {
	uint8_t cached[BLOCKS], durable[BLOCKS];
	struct mls_device_request *pending[1024];
	unsigned depth, seen[MLS_DEVICE_UNMAP + 1];
	int status[MLS_DEVICE_UNMAP + 1];
} g_base;

static struct mls_device g_device;
static struct mls_device_queue *g_queue;
static unsigned g_in_flight, g_failed;

static void
base_submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	CU_ASSERT_FATAL(g_base.depth < 1024);
	g_base.seen[request->op]++;
	g_base.pending[g_base.depth++] = request;
}

static void
complete(unsigned index)
{
	struct mls_device_request *request = g_base.pending[index];
	int status = g_base.status[request->op];

	g_base.depth--;
	for (unsigned i = index; i < g_base.depth; i++) {
		g_base.pending[i] = g_base.pending[i + 1];
	}
	if (request->op == MLS_DEVICE_FLUSH) {
		memcpy(g_base.durable, g_base.cached, BLOCKS);
	}
	for (size_t i = 0; status == 0 && i < request->count; i++) {
		uint8_t *block = &g_base.cached[request->block + i];
		uint8_t *buf = request->buf;

		if (request->op == MLS_DEVICE_READ) {
			memset(buf + i * MLS_BLOCK_SIZE, *block, MLS_BLOCK_SIZE);
		} else {
			*block = request->op == MLS_DEVICE_WRITE ? buf[i * MLS_BLOCK_SIZE] : 0;
		}
	}
	request->done(request, status);
	CU_ASSERT(g_in_flight > 0 || g_base.depth == 0);
}

static void
drain(void)
{
	while (g_base.depth > 0) {
		complete(0);
	}
	CU_ASSERT_EQUAL(g_in_flight, 0);
}

static void
lose_cache(void)
{
	memcpy(g_base.cached, g_base.durable, BLOCKS);
}

static void *
device_alloc(struct mls_device *device, size_t len)
{
	return aligned_alloc(MLS_BLOCK_SIZE, len);
}

static void
device_free(struct mls_device *device, void *buf)
{
	free(buf);
}

static void
begin(bool can_flush)
{
	static struct mls_device_queue base = {base_submit};

	mls_readback_destroy(g_queue);
	memset(&g_base, 0, sizeof(g_base));
	g_device = (struct mls_device){
		.alloc = device_alloc, .free = device_free, .can_flush = can_flush};
	g_queue = mls_readback_create(&g_device, &base);
	g_failed = 0;
	CU_ASSERT_PTR_NOT_NULL_FATAL(g_queue);
}

static void
request_done(struct mls_device_request *request, int status)
{
	if (request->arg) {
		*(int *)request->arg = status;
	}
	g_failed += status != 0;
	g_in_flight--;
	free(request->buf);
	free(request);
}

static void
start(enum mls_device_op op, uint64_t block, uint32_t count, uint8_t fill, int *status)
{
	struct mls_device_request *request = malloc(sizeof(*request));

	*request = (struct mls_device_request){
		.op = op, .block = block, .count = count, .done = request_done, .arg = status};
	if (op == MLS_DEVICE_WRITE) {
		request->buf = device_alloc(&g_device, (size_t)count * MLS_BLOCK_SIZE);
		memset(request->buf, fill, (size_t)count * MLS_BLOCK_SIZE);
	}
	g_in_flight++;
	g_queue->submit(g_queue, request);
}

static void
write_now(uint64_t block, uint32_t count, uint8_t fill)
{
	start(MLS_DEVICE_WRITE, block, count, fill, NULL);
	drain();
}

static int
flush_now(void)
{
	int status = WAITING;

	start(MLS_DEVICE_FLUSH, 0, 0, 0, &status);
	CU_ASSERT_EQUAL(status, WAITING);
	drain();
	return status;
}

static void
adjacent_blocks_are_read_back_together_and_once(void)
{
	begin(true);
	write_now(10, 3, 1);
	write_now(500, 1, 2);
	write_now(13, 5, 3);
	CU_ASSERT_EQUAL(flush_now(), 0);
	CU_ASSERT_EQUAL(flush_now(), 0);
	CU_ASSERT_EQUAL(g_base.seen[MLS_DEVICE_READ], 2);
}

static void
one_lost_block_fails_every_later_flush(void)
{
	for (unsigned lost = 0; lost < 6 * SPAN; lost += 29) {
		begin(lost % 2 == 0);
		for (unsigned i = 0; i < 6; i++) {
			write_now(i * SPAN, SPAN, 7);
		}
		g_base.cached[lost] = 0;
		CU_ASSERT_EQUAL(flush_now(), -EILSEQ);
		write_now(lost, 1, 7);
		CU_ASSERT_EQUAL(flush_now(), -EILSEQ);
		CU_ASSERT_EQUAL(g_base.seen[MLS_DEVICE_FLUSH] > 0, g_device.can_flush);
	}
}

static void
a_failed_flush_or_read_is_sticky(void)
{
	const enum mls_device_op ops[] = {MLS_DEVICE_FLUSH, MLS_DEVICE_READ};

	for (unsigned i = 0; i < 2; i++) {
		begin(true);
		write_now(1, 1, 1);
		g_base.status[ops[i]] = -EIO;
		CU_ASSERT_EQUAL(flush_now(), -EIO);
		g_base.status[ops[i]] = 0;
		CU_ASSERT_EQUAL(flush_now(), -EIO);
	}
}

static void
a_read_that_fails_or_lies_once_fails_no_flush(void)
{
	for (int lies = 0; lies < 2; lies++) {
		int status = WAITING;

		begin(true);
		write_now(1, 3, 7);
		start(MLS_DEVICE_FLUSH, 0, 0, 0, &status);
		complete(0);
		g_base.status[MLS_DEVICE_READ] = lies ? 0 : -EIO;
		g_base.cached[2] = 0;
		complete(0);
		g_base.status[MLS_DEVICE_READ] = 0;
		g_base.cached[2] = 7;
		drain();
		CU_ASSERT_EQUAL(status, 0);
		CU_ASSERT_EQUAL(g_base.seen[MLS_DEVICE_READ], 2);
	}
}

static void
a_failed_write_is_reported_and_not_checked(void)
{
	begin(true);
	g_base.status[MLS_DEVICE_WRITE] = -EIO;
	write_now(1, 4, 1);
	CU_ASSERT_EQUAL(g_failed, 1);
	CU_ASSERT_EQUAL(flush_now(), 0);
}

static void
a_write_that_ends_during_a_flush_is_left_to_the_next(void)
{
	int status = WAITING;

	begin(true);
	start(MLS_DEVICE_WRITE, 5, 1, 9, NULL);
	start(MLS_DEVICE_FLUSH, 0, 0, 0, &status);
	complete(0);
	lose_cache();
	drain();
	CU_ASSERT_EQUAL(status, 0);
	CU_ASSERT_EQUAL(flush_now(), -EILSEQ);
}

static void
a_full_table_is_verified_before_more_is_written(void)
{
	for (int lose = 0; lose < 2; lose++) {
		begin(true);
		write_now(0, SPAN, 1);
		if (lose) {
			lose_cache();
		}
		for (unsigned block = SPAN; block < BLOCKS; block += SPAN) {
			write_now(block, SPAN, 1);
		}
		CU_ASSERT_EQUAL(g_base.seen[MLS_DEVICE_FLUSH], 1);
		CU_ASSERT_EQUAL(g_failed, 0);
		CU_ASSERT_EQUAL(flush_now(), lose ? -EILSEQ : 0);
	}
}

static void
rewrites_and_unmaps_in_any_order_raise_no_false_alarm(void)
{
	for (unsigned seed = 1; seed <= 4; seed++) {
		unsigned short state[3] = {seed};
		long range = seed % 2 ? 100 : BLOCKS / 2;

		begin(seed != 3);
		for (unsigned step = 0; step < 8000; step++) {
			long dice = nrand48(state) % 100, block = nrand48(state) % range;

			if (dice < 30) {
				start(MLS_DEVICE_WRITE, block, 1 + dice, step, NULL);
			} else if (dice < 33) {
				start(MLS_DEVICE_UNMAP, block, dice == 30 ? 9000 : 5, 0, NULL);
			} else if (dice < 36 && seed != 4) {
				start(MLS_DEVICE_FLUSH, 0, 0, 0, NULL);
			} else if (g_base.depth > 0) {
				complete(nrand48(state) % g_base.depth);
			}
		}
		drain();
		CU_ASSERT_EQUAL(flush_now(), 0);
		CU_ASSERT_EQUAL(g_failed, 0);
	}
}

static void
any_number_of_requests_is_taken(void)
{
	begin(true);
	for (unsigned i = 0; i < 2000; i++) {
		start(MLS_DEVICE_WRITE, i, 1, 1, NULL);
		start(MLS_DEVICE_FLUSH, 0, 0, 0, NULL);
	}
	drain();
	CU_ASSERT_EQUAL(g_failed, 0);
	CU_ASSERT_EQUAL(g_base.seen[MLS_DEVICE_WRITE], 2000);
	CU_ASSERT_EQUAL(g_base.seen[MLS_DEVICE_FLUSH], 2);
}

int
main(void)
{
	CU_initialize_registry();
	CU_pSuite suite = CU_add_suite("readback", NULL, NULL);

	CU_ADD_TEST(suite, adjacent_blocks_are_read_back_together_and_once);
	CU_ADD_TEST(suite, one_lost_block_fails_every_later_flush);
	CU_ADD_TEST(suite, a_failed_flush_or_read_is_sticky);
	CU_ADD_TEST(suite, a_read_that_fails_or_lies_once_fails_no_flush);
	CU_ADD_TEST(suite, a_failed_write_is_reported_and_not_checked);
	CU_ADD_TEST(suite, a_write_that_ends_during_a_flush_is_left_to_the_next);
	CU_ADD_TEST(suite, a_full_table_is_verified_before_more_is_written);
	CU_ADD_TEST(suite, rewrites_and_unmaps_in_any_order_raise_no_false_alarm);
	CU_ADD_TEST(suite, any_number_of_requests_is_taken);
	CU_basic_set_mode(CU_BRM_VERBOSE);
	CU_basic_run_tests();

	unsigned failures = CU_get_number_of_failures();

	mls_readback_destroy(g_queue);
	CU_cleanup_registry();
	return failures != 0;
}
