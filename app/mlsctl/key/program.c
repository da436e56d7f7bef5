/* SPDX-License-Identifier: BSD-3-Clause */

#include "program.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../terminal.h"

#define STEP_MS 10

struct child {
	const char *name;
	pid_t pid;
	/* With a group, its own children can be killed too. Without, it can use the terminal. */
	bool has_group;
	int output;
	size_t len;
	int status;
};

/* Returns 0 or an errno. */
static int
spawn(struct child *child, const char *const *argv, int input, int output)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t ignored;
	int rc;

	sigemptyset(&ignored);
	sigaddset(&ignored, SIGPIPE);
	sigaddset(&ignored, SIGXFSZ);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &ignored);
	posix_spawnattr_setflags(&attributes,
				 POSIX_SPAWN_SETSIGDEF |
					 (child->has_group ? POSIX_SPAWN_SETPGROUP : 0));
	posix_spawn_file_actions_init(&files);
	rc = input >= 0 ? posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO)
			: posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null",
							   O_RDONLY, 0);
	rc = rc != 0 ? rc : posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
	/* An agent that it leaves running must not keep the image's lock. */
	rc = rc != 0 ? rc : posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
	if (rc == 0) {
		rc = posix_spawnp(&child->pid, argv[0], &files, &attributes, (char *const *)argv,
				  environ);
	}
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return rc;
}

/* Takes what is there, after waiting for it at most `wait_ms`. */
static void
take_output(struct ctl *ctl, struct child *child, int wait_ms)
{
	struct pollfd ready = {.fd = child->output, .events = POLLIN};

	while (child->len < sizeof(ctl->keys->text) && poll(&ready, 1, wait_ms) == 1) {
		ssize_t got = read(child->output, ctl->keys->text + child->len,
				   sizeof(ctl->keys->text) - child->len);

		if (got <= 0) {
			close(child->output);
			child->output = -1;
			return;
		}
		child->len += (size_t)got;
		wait_ms = 0;
	}
}

static uint64_t
now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / MLS_MS;
}

/* Waits for the program's end, and not for that of the pipe, which an agent may have inherited. */
static int
await_end(struct ctl *ctl, struct child *child, uint32_t timeout_s)
{
	const uint64_t deadline_ms = now_ms() + 1000 * (uint64_t)timeout_s;
	int rc = 0;

	while (rc == 0) {
		if (waitpid(child->pid, &child->status, WNOHANG) == child->pid) {
			take_output(ctl, child, 0);
			return 0;
		}
		take_output(ctl, child, STEP_MS);
		if (child->len > MLS_KEY_TEXT_MAX) {
			rc = mls_error_set(&ctl->error, -ENOKEY, "%s printed over %u bytes",
					   child->name, MLS_KEY_TEXT_MAX);
		} else if (timeout_s != 0 && now_ms() > deadline_ms) {
			rc = mls_error_set(&ctl->error, -ENOKEY,
					   "%s gave no key in %" PRIu32
					   " s; --key-timeout sets that limit",
					   child->name, timeout_s);
		} else {
			rc = check_interrupt(ctl);
		}
	}
	kill(child->has_group ? -child->pid : child->pid, SIGKILL);
	waitpid(child->pid, NULL, 0);
	return rc;
}

ssize_t
program_run(struct ctl *ctl, const char *const *argv, int input, uint32_t timeout_s)
{
	struct child child = {.name = argv[0], .output = -1};
	int ends[2], rc;

	child.has_group = !isatty(STDIN_FILENO) && !isatty(STDERR_FILENO);
	/* If our parent left it ignored, there would be no status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	rc = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
	if (rc == 0) {
		rc = spawn(&child, argv, input, ends[1]);
		close(ends[1]);
		child.output = ends[0];
	}
	rc = rc == 0 ? await_end(ctl, &child, timeout_s)
		     : mls_error_set(&ctl->error, -ENOKEY, "cannot run %s: %s", child.name,
				     strerror(rc));
	if (child.output >= 0) {
		close(child.output);
	}
	if (rc == 0 && WIFSIGNALED(child.status)) {
		rc = mls_error_set(&ctl->error, -ENOKEY, "%s was ended by signal %d", child.name,
				   WTERMSIG(child.status));
	} else if (rc == 0 && WEXITSTATUS(child.status) != 0) {
		rc = mls_error_set(&ctl->error, -ENOKEY, "%s failed with status %d", child.name,
				   WEXITSTATUS(child.status));
	}
	return rc != 0 ? rc : (ssize_t)child.len;
}
