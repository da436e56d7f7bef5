/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * mls_serve SOCKET [SUPERVISOR]: the process behind /dev/mls/NAME, which only mlsctl starts. It is
 * the SPDK module on one reactor that sleeps, with no network and no module that examines a base.
 * mlsctl opens the volume through SOCKET, and then calls mls_serve_attach. The process closes the
 * volume and ends when the kernel's device goes away.
 *
 * SUPERVISOR is the id of the parent, which removes the device once nothing uses it. So while that
 * process lives, SIGTERM and SIGINT are passed on to it.
 */

#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "spdk/accel.h"
#include "spdk/event.h"
#include "spdk/string.h"

#include "export.h"
#include "rpc.h"

/*
 * Address space for SPDK's pools and the buffers of the base. Only what is used becomes resident.
 */
#define HEAP_MIB 256
#define MESSAGES 8191
/* SPDK's own RPC server would wake 250 times a second. */
#define RPC_POLL_US 20000

static struct {
	const char *socket_path;
	pid_t supervisor;
	cpu_set_t cpus;
	int signal_fd;
	struct spdk_interrupt *signals;
	struct spdk_rpc_server *rpc;
	struct spdk_poller *rpc_poller;
} g_app;

static void
rpc_attach(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct values {
		char *name;
		uint32_t ublk_id;
		uint32_t nbd_fd;
	} values = {0};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, name, TEXT), .max = VBDEV_MLS_NAME_MAX,
		 .required = true},
		{VBDEV_MLS_PARAM(struct values, ublk_id, NUMBER), .max = INT32_MAX},
		{VBDEV_MLS_PARAM(struct values, nbd_fd, NUMBER), .min = 1, .max = INT32_MAX},
		{0},
	};
	struct mls_error error;
	int rc;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	rc = values.nbd_fd != 0 ? nbd_serve(values.name, (int)values.nbd_fd)
				: ublk_serve(values.name, values.ublk_id);
	if (rc == 0) {
		/* The volume now has users, so it outlives its supervisor. */
		prctl(PR_SET_PDEATHSIG, 0);
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		mls_error_set(&error, rc, "cannot serve the device: %s", spdk_strerror(-rc));
		vbdev_mls_rpc_fail(request, rc, &error);
	}
	vbdev_mls_params_free(table, &values);
}
SPDK_RPC_REGISTER("mls_serve_attach", rpc_attach, SPDK_RPC_RUNTIME)

static int
on_signal(void *unused)
{
	struct signalfd_siginfo info;

	if (read(g_app.signal_fd, &info, sizeof(info)) != sizeof(info)) {
		return SPDK_POLLER_IDLE;
	}
	if (export_is_open() && getppid() == g_app.supervisor) {
		kill(g_app.supervisor, SIGTERM);
	} else {
		export_end(EXIT_SUCCESS);
	}
	return SPDK_POLLER_BUSY;
}

/* One round accepts a client, the next reads its call, and the third sends the answer. */
static int
poll_rpc(void *unused)
{
	for (int round = 0; round < 3; round++) {
		spdk_rpc_server_accept(g_app.rpc);
	}
	return SPDK_POLLER_IDLE;
}

static void
on_started(void *unused)
{
	/* DPDK pinned this thread, and every volume would otherwise stay where it started. */
	sched_setaffinity(0, sizeof(g_app.cpus), &g_app.cpus);
	/* SPDK has named it reactor_0, and ps shows that for the process. */
	prctl(PR_SET_NAME, "mls_serve");
	g_app.rpc = spdk_rpc_server_listen(g_app.socket_path);
	g_app.rpc_poller = g_app.rpc ? SPDK_POLLER_REGISTER(poll_rpc, NULL, RPC_POLL_US) : NULL;
	g_app.signals = SPDK_INTERRUPT_REGISTER(g_app.signal_fd, on_signal, NULL);
	if (!g_app.rpc_poller || !g_app.signals) {
		export_end(EXIT_FAILURE);
	}
}

static void
stop_app(int status)
{
	spdk_poller_unregister(&g_app.rpc_poller);
	spdk_interrupt_unregister(&g_app.signals);
	spdk_app_stop(status);
}

/* Not to syslog, which blocks, and may be waiting for this very volume. */
static void
write_log(int level, const char *file, const int line, const char *function, const char *format,
	  va_list arguments)
{
	if (level <= SPDK_LOG_WARN || (file && strstr(file, "bdev/mls/"))) {
		vdprintf(STDERR_FILENO, format, arguments);
	}
}

/* SPDK's defaults suit a target with hundreds of queues, and would take over 200 MiB. */
static int
shrink_pools(void)
{
	struct spdk_iobuf_opts buffers;
	struct spdk_bdev_opts bdev;
	struct spdk_accel_opts accel;

	spdk_iobuf_get_opts(&buffers, sizeof(buffers));
	buffers.small_pool_count = 128;
	buffers.large_pool_count = 16;
	spdk_bdev_get_opts(&bdev, sizeof(bdev));
	bdev.bdev_io_pool_size = 2047;
	bdev.iobuf_small_cache_size = 8;
	bdev.iobuf_large_cache_size = 1;
	spdk_accel_get_opts(&accel, sizeof(accel));
	accel.task_count = accel.sequence_count = accel.buf_count = 64;
	accel.small_cache_size = 8;
	accel.large_cache_size = 1;
	return spdk_iobuf_set_opts(&buffers) | spdk_bdev_set_opts(&bdev) |
	       spdk_accel_set_opts(&accel);
}

static int
prepare_process(void)
{
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_SETMASK, &stops, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	g_app.signal_fd = signalfd(-1, &stops, SFD_NONBLOCK | SFD_CLOEXEC);
	/*
	 * Plaintext goes to no core dump and no swap, and no request waits for a page to come back.
	 */
	if (g_app.signal_fd < 0 || sched_getaffinity(0, sizeof(g_app.cpus), &g_app.cpus) != 0 ||
	    prctl(PR_SET_DUMPABLE, 0) != 0 ||
	    (g_app.supervisor && mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0)) {
		perror("cannot prepare the process");
		return -1;
	}
	return shrink_pools();
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts;
	char cores[32];
	int rc;

	if (argc < 2 || argc > 3 || argv[1][0] != '/') {
		fprintf(stderr, "mls_serve is started by \"mlsctl open\"\n");
		return EXIT_FAILURE;
	}
	g_app.socket_path = argv[1];
	g_app.supervisor = argc == 3 ? (pid_t)spdk_strtol(argv[2], 10) : 0;
	if (prepare_process() != 0) {
		return EXIT_FAILURE;
	}
	export_init(stop_app);
	snprintf(cores, sizeof(cores), "0@%d", sched_getcpu());

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "mls_serve";
	opts.lcore_map = cores;
	opts.mem_size = HEAP_MIB;
	opts.msg_mempool_size = MESSAGES;
	opts.no_huge = opts.no_pci = opts.interrupt_mode = true;
	opts.disable_cpumask_locks = opts.disable_signal_handlers = true;
	opts.enable_coredump = false;
	opts.num_entries = 0;
	opts.rpc_addr = NULL;
	opts.log = write_log;
	opts.print_level = SPDK_LOG_WARN;
	rc = spdk_app_start(&opts, on_started, NULL);
	if (g_app.rpc) {
		spdk_rpc_server_close(g_app.rpc);
	}
	spdk_app_fini();
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
