/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: user_app CONFIG BDEV
 *
 * Stands for a user's own SPDK program: it prints the first line of a bdev, and knows nothing of
 * bdev_mls but for having it linked in.
 */

#include "spdk/stdinc.h"

#include "spdk/bdev.h"
#include "spdk/env.h"
#include "spdk/event.h"
#include "spdk/thread.h"

#define LENGTH 4096

static const char *g_name;
static struct spdk_bdev_desc *g_desc;
static struct spdk_io_channel *g_channel;
static char *g_buffer;

static void
stop(int rc)
{
	spdk_dma_free(g_buffer);
	if (g_channel != NULL) {
		spdk_put_io_channel(g_channel);
	}
	if (g_desc != NULL) {
		spdk_bdev_close(g_desc);
	}
	spdk_app_stop(rc);
}

static void
on_read(struct spdk_bdev_io *io, bool success, void *unused)
{
	spdk_bdev_free_io(io);
	printf("%s begins: %.*s\n", g_name, (int)strcspn(g_buffer, "\n"), g_buffer);
	stop(success ? 0 : -EIO);
}

static void
on_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *unused)
{
}

static void
on_started(void *unused)
{
	int rc = spdk_bdev_open_ext(g_name, false, on_event, NULL, &g_desc);

	if (rc == 0) {
		g_channel = spdk_bdev_get_io_channel(g_desc);
		g_buffer = spdk_dma_zmalloc(LENGTH + 1, LENGTH, NULL);
		rc = g_channel != NULL && g_buffer != NULL ? 0 : -ENOMEM;
	}
	if (rc == 0) {
		rc = spdk_bdev_read(g_desc, g_channel, g_buffer, 0, LENGTH, on_read, NULL);
	}
	if (rc != 0) {
		stop(rc);
	}
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;
	int rc;

	if (argc != 3) {
		return EXIT_FAILURE;
	}
	g_name = argv[2];

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "user_app";
	opts.json_config_file = argv[1];
	opts.rpc_addr = NULL;
	opts.no_huge = true;
	opts.no_pci = true;
	opts.mem_size = 1024;
	opts.disable_cpumask_locks = true;

	rc = spdk_app_start(&opts, on_started, NULL);
	spdk_app_fini();
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
