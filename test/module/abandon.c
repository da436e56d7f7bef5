/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: abandon CONFIG BDEV
 *
 * Writes two blocks, closes its channel with requests in flight, and stops at once. It fails if the
 * volume touches their buffer afterwards. The volume needs blocks of 512 bytes, and slow reads.
 */

#include "spdk/stdinc.h"

#include "spdk/bdev.h"
#include "spdk/env.h"
#include "spdk/event.h"
#include "spdk/thread.h"

#define BLOCK UINT64_C(4096)
#define ROUNDS 8u

static const char *g_name;
static struct spdk_bdev_desc *g_desc;
static struct spdk_io_channel *g_channel;
static struct spdk_poller *g_timer;
static char *g_buffer;
/* A read that was abandoned would fill this. */
static char g_unread[BLOCK] __attribute__((aligned(BLOCK)));

static void
require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "abandon: %s\n", what);
		_exit(EXIT_FAILURE);
	}
}

static void
on_abandoned(struct spdk_bdev_io *io, bool success, void *unused)
{
	require(false, "a request ended, so the base is too fast");
}

static int
abandon(void *unused)
{
	spdk_poller_unregister(&g_timer);
	spdk_put_io_channel(g_channel);
	spdk_bdev_close(g_desc);
	spdk_app_stop(0);
	return SPDK_POLLER_BUSY;
}

static void
on_flushed(struct spdk_bdev_io *io, bool success, void *unused)
{
	int rc = 0;

	spdk_bdev_free_io(io);
	require(success, "the first flush failed");
	for (unsigned i = 0; i < ROUNDS; i++) {
		rc |= spdk_bdev_read(g_desc, g_channel, g_unread, 0, BLOCK, on_abandoned, NULL);
		rc |= spdk_bdev_write(g_desc, g_channel, g_buffer, 512, 512, on_abandoned, NULL);
		rc |= spdk_bdev_unmap(g_desc, g_channel, BLOCK + 512, 512, on_abandoned, NULL);
	}
	require(rc == 0, "cannot submit");
	g_timer = SPDK_POLLER_REGISTER(abandon, NULL, 1000);
}

static void
on_written(struct spdk_bdev_io *io, bool success, void *unused)
{
	spdk_bdev_free_io(io);
	require(success && spdk_bdev_flush(g_desc, g_channel, 0, BLOCK, on_flushed, NULL) == 0,
		"the first write failed");
}

static void
on_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *unused)
{
}

static void
on_started(void *unused)
{
	require(spdk_bdev_open_ext(g_name, true, on_event, NULL, &g_desc) == 0, "no such bdev");
	g_channel = spdk_bdev_get_io_channel(g_desc);
	g_buffer = spdk_dma_malloc(2 * BLOCK, BLOCK, NULL);
	require(g_channel != NULL && g_buffer != NULL, "no memory");
	memset(g_buffer, 'x', 2 * BLOCK);
	require(spdk_bdev_write(g_desc, g_channel, g_buffer, 0, 2 * BLOCK, on_written, NULL) == 0,
		"cannot submit");
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;
	int rc;

	require(argc == 3, "usage: abandon CONFIG BDEV");
	g_name = argv[2];

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "abandon";
	opts.json_config_file = argv[1];
	opts.rpc_addr = NULL;
	opts.no_huge = true;
	opts.no_pci = true;
	opts.mem_size = 1024;
	opts.disable_cpumask_locks = true;

	rc = spdk_app_start(&opts, on_started, NULL);
	spdk_app_fini();
	require(g_unread[0] == 0, "an abandoned read filled its buffer");
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
