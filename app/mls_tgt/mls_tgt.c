/* SPDX-License-Identifier: BSD-3-Clause */

/* SPDK's storage target with bdev_mls linked in. It takes the flags of spdk_tgt. */

#include "spdk/stdinc.h"

#include <systemd/sd-daemon.h>

#include "spdk/config.h"
#include "spdk/event.h"
#include "spdk/file.h"
#include "spdk/json.h"
#include "spdk/log.h"
#include "spdk/string.h"
#include "spdk/version.h"
#ifdef SPDK_CONFIG_VHOST
#include "spdk/vhost.h"
#endif
#ifdef SPDK_CONFIG_VFIO_USER
#include "spdk/vfu_target.h"
#endif

#include "mls/version.h"

#include "config.h"
#include "sleep.h"

#if defined(SPDK_CONFIG_VHOST) || defined(SPDK_CONFIG_VFIO_USER)
#define OPTIONS "f:S:"
#else
#define OPTIONS "f:"
#endif

/* Beyond the numbers of SPDK's own long options. */
#define OPTION_WRITE_THROUGH 0x4d00

static const struct option g_long_options[] = {
	{"write-through", no_argument, NULL, OPTION_WRITE_THROUGH},
	{0},
};

static const char *g_pid_file;
static bool g_told_to_stop;

static void
print_options(void)
{
	printf(" -f <file>                 write the process id to this file once started\n");
	printf("     --write-through       make write_through the default sync_mode\n");
	if (strchr(OPTIONS, 'S') != NULL) {
		printf(" -S <dir>                  folder for vhost and vfio-user sockets\n");
	}
}

static int
set_socket_folder(const char *folder)
{
	int rc = 0;

#ifdef SPDK_CONFIG_VHOST
	rc |= spdk_vhost_set_socket_path(folder);
#endif
#ifdef SPDK_CONFIG_VFIO_USER
	rc |= spdk_vfu_set_socket_path(folder);
#endif
	return rc == 0 ? 0 : -EINVAL;
}

static int
parse_option(int option, char *value)
{
	switch (option) {
	case 'f':
		g_pid_file = value;
		return 0;
	case OPTION_WRITE_THROUGH:
		vbdev_mls_config_default_to_write_through();
		return 0;
	case 'S':
		return set_socket_folder(value);
	default:
		return -EINVAL;
	}
}

static int
write_pid_file(const char *path)
{
	FILE *file = fopen(path, "we");

	if (file == NULL) {
		return -errno;
	}
	fprintf(file, "%d\n", getpid());
	return fclose(file) == 0 ? 0 : -errno;
}

static void
on_started(void *unused)
{
	int rc = g_pid_file != NULL ? write_pid_file(g_pid_file) : 0;

	if (rc != 0) {
		SPDK_ERRLOG("cannot write the pid file %s: %s\n", g_pid_file, spdk_strerror(-rc));
		spdk_app_stop(EXIT_FAILURE);
		return;
	}
	if (!g_told_to_stop) {
		sleep_until_iscsi_is_used();
		sd_notify(0, "READY=1");
	}
}

/* A stop in mid-start fails the rest of the configuration, which is no failure of the target. */
static void
on_stop_signal(void)
{
	g_told_to_stop = true;
	sleep_stop_watching();
	spdk_app_stop(0);
}

/* SPDK's parser would answer with its own version alone. */
static bool
wants_version(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--version") == 0 || strcmp(argv[i], "-v") == 0) {
			return true;
		}
	}
	return false;
}

/* SPDK refuses bad JSON without saying where. */
static void
point_at_bad_json(const char *path, char *text, size_t size)
{
	void *end = text;
	size_t line = 1;

	if (spdk_json_parse(text, size, NULL, 0, &end, SPDK_JSON_PARSE_FLAG_ALLOW_COMMENTS) >= 0) {
		return;
	}
	for (const char *at = text; at < (char *)end; at++) {
		line += *at == '\n';
	}
	fprintf(stderr, "mls_tgt: %s is not JSON: the mistake is on line %zu, or just before it\n",
		path, line);
}

/* Some editors save a byte order mark, which SPDK's parser refuses. Returns memory to free. */
static char *
load_config(struct spdk_app_opts *opts)
{
	static const char mark[3] = {'\xef', '\xbb', '\xbf'};
	size_t size = 0;
	size_t skip;
	char *text = opts->json_config_file
			     ? spdk_posix_file_load_from_name(opts->json_config_file, &size)
			     : NULL;

	/* SPDK says why a file cannot be read. */
	if (text == NULL || size == 0) {
		return text;
	}
	skip = size > sizeof(mark) && memcmp(text, mark, sizeof(mark)) == 0 ? sizeof(mark) : 0;
	point_at_bad_json(opts->json_config_file, text + skip, size - skip);
	opts->json_config_file = NULL;
	opts->json_data = text + skip;
	opts->json_data_size = size - skip;
	return text;
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;
	char *config;
	int rc;

	if (wants_version(argc, argv)) {
		printf("mls_tgt %s (format %u, SPDK %d.%02d)\n", MLS_VERSION,
		       (unsigned)MLS_FORMAT_VERSION, SPDK_VERSION_MAJOR, SPDK_VERSION_MINOR);
		return EXIT_SUCCESS;
	}

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "mls_tgt";
	/* SPDK would lift the limit on core dumps, and a dump holds plaintext. */
	opts.enable_coredump = false;
	opts.shutdown_cb = on_stop_signal;

	rc = spdk_app_parse_args(argc, argv, &opts, OPTIONS, g_long_options, parse_option,
				 print_options);
	if (rc != SPDK_APP_PARSE_ARGS_SUCCESS) {
		return rc == SPDK_APP_PARSE_ARGS_HELP ? EXIT_SUCCESS : EXIT_FAILURE;
	}

	config = load_config(&opts);
	rc = spdk_app_start(&opts, on_started, NULL);
	spdk_app_fini();
	free(config);
	return rc == 0 || g_told_to_stop ? EXIT_SUCCESS : EXIT_FAILURE;
}
