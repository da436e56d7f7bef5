/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CUnit/Basic.h>

#include "mls/posix.h"

#define BLOCKS 8u

static struct mls_loop *g_loop;
static struct mls_error g_error;
static char g_path[64];

static void
request_done(struct mls_device_request *request, int status)
{
	request->arg = request;
	mls_loop_done(g_loop, status);
}

static int
perform(struct mls_file *file, enum mls_device_op op, uint64_t block, void *buf)
{
	struct mls_device_request request = {
		.op = op, .block = block, .count = 1, .buf = buf, .done = request_done};
	struct mls_volume_params params;

	mls_file_fill_params(file, &params);
	params.writer.queue->submit(params.writer.queue, &request);
	CU_ASSERT_PTR_NULL(request.arg);
	return mls_loop_wait(g_loop);
}

static void
a_block_is_kept_until_it_is_unmapped(void)
{
	char written[MLS_BLOCK_SIZE] = "block 3", found[MLS_BLOCK_SIZE];
	struct mls_volume_params params;
	struct mls_file *file;
	struct stat status;

	CU_ASSERT_FATAL(mls_file_open(g_loop, g_path, false, &file, NULL) == 0);
	mls_file_fill_params(file, &params);
	CU_ASSERT_EQUAL(params.device->block_count(params.device), BLOCKS);
	CU_ASSERT_EQUAL(perform(file, MLS_DEVICE_WRITE, 3, written), 0);
	CU_ASSERT_EQUAL(perform(file, MLS_DEVICE_FLUSH, 0, NULL), 0);
	CU_ASSERT_EQUAL(perform(file, MLS_DEVICE_READ, 3, found), 0);
	CU_ASSERT_STRING_EQUAL(found, written);
	CU_ASSERT_EQUAL(perform(file, MLS_DEVICE_READ, BLOCKS, found), -EIO);
	CU_ASSERT_EQUAL(perform(file, MLS_DEVICE_UNMAP, 3, NULL), 0);
	CU_ASSERT(stat(g_path, &status) == 0 && status.st_blocks == 0);
	mls_file_close(file);
}

static void
only_readers_share_a_file(void)
{
	char block[MLS_BLOCK_SIZE] = "";

	for (int modes = 0; modes < 4; modes++) {
		bool first_reads = modes & 1, second_reads = modes & 2;
		struct mls_file *first, *second = NULL;
		int rc;

		CU_ASSERT_FATAL(mls_file_open(g_loop, g_path, first_reads, &first, NULL) == 0);
		rc = mls_file_open(g_loop, g_path, second_reads, &second, &g_error);
		CU_ASSERT_EQUAL(rc, first_reads && second_reads ? 0 : -EBUSY);
		CU_ASSERT(rc == 0 || strstr(g_error.message, "in use") != NULL);
		CU_ASSERT_EQUAL(perform(first, MLS_DEVICE_WRITE, 0, block) != 0, first_reads);
		mls_file_close(first);
		mls_file_close(second);
	}
}

static void
what_is_no_file_is_refused(void)
{
	struct mls_file *file;

	CU_ASSERT_EQUAL(mls_file_open(g_loop, ".", true, &file, NULL), -EINVAL);
	CU_ASSERT_EQUAL(mls_file_open(g_loop, "no such image", true, &file, &g_error), -ENOENT);
	CU_ASSERT_PTR_NOT_NULL(strstr(g_error.message, "no such image"));
}

static void
end_wait(struct mls_task *task)
{
	mls_loop_done(g_loop, -ECANCELED);
}

static void *
post_later(void *task)
{
	usleep(20000);
	mls_thread_post(mls_loop_thread(g_loop), task);
	return NULL;
}

static void
another_thread_wakes_the_loop(void)
{
	struct mls_task task = {.fn = end_wait};
	pthread_t thread;

	CU_ASSERT_FATAL(pthread_create(&thread, NULL, post_later, &task) == 0);
	CU_ASSERT_EQUAL(mls_loop_wait(g_loop), -ECANCELED);
	pthread_join(thread, NULL);
}

int
main(void)
{
	int fd = memfd_create("base", 0);
	CU_pSuite suite;
	unsigned failures;

	g_loop = mls_loop_create();
	if (g_loop == NULL || ftruncate(fd, BLOCKS * MLS_BLOCK_SIZE + 1) != 0) {
		return 1;
	}
	snprintf(g_path, sizeof(g_path), "/proc/self/fd/%d", fd);
	CU_initialize_registry();
	suite = CU_add_suite("posix", NULL, NULL);
	CU_ADD_TEST(suite, a_block_is_kept_until_it_is_unmapped);
	CU_ADD_TEST(suite, only_readers_share_a_file);
	CU_ADD_TEST(suite, what_is_no_file_is_refused);
	CU_ADD_TEST(suite, another_thread_wakes_the_loop);
	CU_basic_run_tests();
	failures = CU_get_number_of_failures();
	CU_cleanup_registry();
	mls_loop_destroy(g_loop);
	return failures != 0;
}
