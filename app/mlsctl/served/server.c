/* SPDX-License-Identifier: BSD-3-Clause */

#include "server.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "../files.h"
#include "../terminal.h"
#include "client.h"
#include "device.h"
#include "sysfs.h"

#define START_POLL_MS 10
#define CLOSE_RETRY_MS 250

static void
say(const struct server *server, const char *line)
{
	if (server->logs_to_syslog) {
		syslog(LOG_DAEMON | LOG_NOTICE, "%s", line);
	} else {
		print_message(line);
	}
}

/* Passes on what the log has. Returns false at its end. */
static bool
relay_log(const struct server *server)
{
	char text[PIPE_BUF + 1], *rest = text, *line;
	ssize_t len = read(server->log, text, sizeof(text) - 1);

	text[len > 0 ? len : 0] = '\0';
	while ((line = strsep(&rest, "\n")) != NULL) {
		if (*line != '\0') {
			say(server, line);
		}
	}
	return len != 0;
}

static int
find_program(struct ctl *ctl, struct path *program)
{
	char *self = realpath("/proc/self/exe", NULL);

	if (self == NULL) {
		return fail_with_errno(ctl, "read", "/proc/self/exe");
	}
	*strrchr(self, '/') = '\0';
	*program = path_printf("%s/../lib/bdev_mls/mls_serve", self);
	free(self);
	return access(program->text, X_OK) == 0 ? 0 : fail_with_errno(ctl, "run", program->text);
}

/*
 * mls_serve inherits both. With the first, the kernel never makes it wait for the writes that it is
 * there to serve. The second keeps the OOM killer from taking the disk away.
 */
static int
protect_from_memory_pressure(struct ctl *ctl)
{
	if (prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0) != 0 ||
	    !sysfs_write("/proc/self/oom_score_adj", "-1000")) {
		return mls_error_set(
			&ctl->error, -EIO,
			"cannot make the device safe under memory pressure, which needs "
			"Linux 5.6 and CAP_SYS_RESOURCE: %s",
			strerror(errno));
	}
	return 0;
}

static void
become_server(const char *program, const char *name, int log, int alive, int socket)
{
	const struct path supervisor = path_printf("%d", getppid());

	/* It drops a line of its log rather than wait for us. */
	if (dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
	    dup2(log, STDERR_FILENO) >= 0 && fcntl(log, F_SETFL, O_NONBLOCK) == 0 &&
	    fcntl(alive, F_SETFD, 0) == 0 && fcntl(socket, F_SETFD, 0) == 0 && chdir("/") == 0 &&
	    setenv("RUNTIME_DIRECTORY", record_path(name, "").text, 1) == 0 &&
	    prctl(PR_SET_PDEATHSIG, SIGTERM) == 0) {
		execl(program, "mls_serve", record_path(name, "rpc.sock").text, supervisor.text,
		      NULL);
	}
	perror(program);
	_exit(EXIT_FAILURE);
}

static int
await_answer(struct ctl *ctl, const struct server *server)
{
	struct pollfd log = {.fd = server->log, .events = POLLIN};
	int rc;

	while ((rc = client_call(ctl, server->record.name, "spdk_get_version", json_object(),
				 NULL)) == -ECONNREFUSED) {
		if (poll(&log, 1, START_POLL_MS) > 0 && !relay_log(server)) {
			return mls_error_set(&ctl->error, -EIO, "mls_serve did not start");
		}
		if (interrupted()) {
			return check_interrupt(ctl);
		}
	}
	return rc;
}

int
server_start(struct ctl *ctl, struct server *server, struct device_shape *shape)
{
	struct record *record = &server->record;
	struct path program;
	int log[2], pair[2], alive;
	int rc = find_program(ctl, &program) ?: protect_from_memory_pressure(ctl);

	if (rc != 0) {
		return rc;
	}
	if (pipe2(log, O_CLOEXEC) != 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) {
		return fail_with_errno(ctl, "start", "mls_serve");
	}
	alive = record_lock(ctl, record->name, "alive");
	if (alive < 0) {
		return alive;
	}
	record->pid = fork();
	if (record->pid == 0) {
		become_server(program.text, record->name, log[1], alive, pair[1]);
	}
	rc = record->pid < 0 ? fail_with_errno(ctl, "start", "mls_serve") : 0;
	server->log = log[0];
	shape->kernel_socket = pair[0];
	shape->server_socket = pair[1];
	close(log[1]);
	close(pair[1]);
	close(alive);
	return rc ?: await_answer(ctl, server);
}

static int
reap(const struct server *server)
{
	int status = 0;

	while (waitpid(server->record.pid, &status, 0) < 0 && errno == EINTR) {
	}
	return status;
}

void
server_abandon(struct server *server, bool show_log)
{
	if (server->record.pid <= 0) {
		return;
	}
	/* Nothing was written through it, and a volume survives this at any point of its open. */
	kill(server->record.pid, SIGKILL);
	reap(server);
	while (show_log && relay_log(server)) {
	}
	device_remove(&server->record);
	record_remove(&server->record);
}

static sigset_t
stop_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGHUP);
	return set;
}

void
server_block_signals(void)
{
	const sigset_t set = stop_signals();

	sigprocmask(SIG_BLOCK, &set, NULL);
}

/* Runs `action` under the lock, unless `mlsctl close` has dealt with this server already. */
static int
if_still_recorded(struct ctl *ctl, struct server *server,
		  int (*action)(struct ctl *ctl, struct record *record))
{
	int lock = record_lock(ctl, server->record.name, "lock"), rc = 0;
	struct record record;

	if (lock < 0) {
		return lock;
	}
	if (record_read(ctl, server->record.name, &record) == 0 &&
	    record.pid == server->record.pid) {
		rc = action(ctl, &record);
	}
	close(lock);
	return rc;
}

/* The record stays, so that `status` and the metrics tell of the death. */
static int
remove_dead_device(struct ctl *ctl, struct record *record)
{
	device_remove(record);
	return record_write(ctl, record);
}

static int
after_end(struct ctl *ctl, struct server *server)
{
	const int status = reap(server);

	if (status == 0) {
		return if_still_recorded(ctl, server, device_close);
	}
	if_still_recorded(ctl, server, remove_dead_device);
	return mls_error_set(&ctl->error, -EIO,
			     "the process that served %s %s; the volume opens again at its last "
			     "commit",
			     server->record.name,
			     WIFSIGNALED(status)
				     ? path_printf("died: %s", strsignal(WTERMSIG(status))).text
				     : "failed");
}

int
server_supervise(struct ctl *ctl, struct server *server)
{
	const sigset_t set = stop_signals();
	struct pollfd events[] = {
		{.fd = server->log, .events = POLLIN},
		{.fd = signalfd(-1, &set, SFD_CLOEXEC), .events = POLLIN},
	};
	bool closing = interrupted(), told = false;
	struct mls_error close_error;
	int rc = 0;

	for (;;) {
		poll(events, MLS_COUNT_OF(events), closing ? CLOSE_RETRY_MS : -1);
		if (events[0].revents != 0 && !relay_log(server)) {
			break;
		}
		if (events[1].revents != 0) {
			closing = true;
			events[1].fd = -1;
		}
		if (closing) {
			rc = if_still_recorded(ctl, server, device_close);
			close_error = ctl->error;
			closing = rc == -EBUSY;
		}
		if (closing && !told) {
			say(server,
			    path_printf("%s; it closes when that ends", close_error.message).text);
			told = true;
		}
	}
	if (after_end(ctl, server) != 0) {
		rc = -EIO;
	} else if (rc != 0 && rc != -EBUSY) {
		ctl->error = close_error;
	} else {
		return 0;
	}
	if (server->logs_to_syslog) {
		say(server, ctl->error.message);
	}
	return rc;
}
