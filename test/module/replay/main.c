/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * mls_replay: an SPDK target for one core, with bdev_mls, a model of a disk (disk.c) and a player
 * of block traces (player.c). test/apps and test/bench/replays.py drive it by RPC.
 */

#include "spdk/stdinc.h"

#include "spdk/event.h"
#include "spdk/thread.h"

#define POLLS_BETWEEN_NAPS 16
#define NAP_US 100

static bool g_naps;

static int
nap(void *unused)
{
	static unsigned polls;

	if (++polls % POLLS_BETWEEN_NAPS == 0) {
		usleep(NAP_US);
	}
	return SPDK_POLLER_IDLE;
}

static void
on_started(void *unused)
{
	if (g_naps) {
		SPDK_POLLER_REGISTER(nap, NULL, 0);
	}
}

static int
parse_option(int option, char *value)
{
	g_naps = true;
	return 0;
}

static void
print_options(void)
{
	printf(" -N                        nap between polls, to leave the CPU to a guest\n");
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;
	int rc;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "mls_replay";
	if (spdk_app_parse_args(argc, argv, &opts, "N", NULL, parse_option, print_options) !=
	    SPDK_APP_PARSE_ARGS_SUCCESS) {
		return EXIT_FAILURE;
	}
	rc = spdk_app_start(&opts, on_started, NULL);
	spdk_app_fini();
	return rc;
}
