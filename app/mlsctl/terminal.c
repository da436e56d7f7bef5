/* SPDX-License-Identifier: BSD-3-Clause */

#include "terminal.h"

#include <signal.h>
#include <stdarg.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "text.h"

#define BAR_WIDTH 24
#define REDRAW_NS (100 * MLS_MS)
#define CLEAR_LINE "\r\033[K"

static volatile sig_atomic_t g_signal;
static bool g_bar_shown;

static void
record_signal(int number)
{
	g_signal = number;
}

void
catch_interrupts(void)
{
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
	/* A second signal of the kind ends the process at once, which a volume survives too. */
	struct sigaction action = {.sa_handler = record_signal, .sa_flags = SA_RESETHAND}, before;

	for (size_t i = 0; i < MLS_COUNT_OF(numbers); i++) {
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) {
			sigaction(numbers[i], &action, NULL);
		}
	}
	/* With these ignored, write() fails with EPIPE or EFBIG, which we report. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

bool
interrupted(void)
{
	if (g_signal != 0) {
		errno = EINTR;
	}
	return g_signal != 0;
}

int
check_interrupt(struct ctl *ctl)
{
	return interrupted() ? mls_error_set(&ctl->error, -EINTR, "interrupted") : 0;
}

void
reraise_interrupt(void)
{
	if (g_signal != 0) {
		raise(g_signal);
	}
}

void
print_message(const char *line)
{
	progress_clear();
	fputs("mlsctl: ", stderr);
	print_sanitized(stderr, line);
	fputc('\n', stderr);
}

int
confirm(struct ctl *ctl, const char *format, ...)
{
	char action[sizeof(ctl->error.message)], answer[16];
	va_list args;

	if (ctl->options.text[OPT_FORCE] != NULL) {
		return 0;
	}
	va_start(args, format);
	vsnprintf(action, sizeof(action), format, args);
	va_end(args);
	if (ctl->stdin_claimed || !isatty(STDIN_FILENO)) {
		return mls_error_set(&ctl->error, -ECANCELED,
				     "this would %s; give --force if you mean it", action);
	}
	fputs("This will ", stderr);
	print_sanitized(stderr, action);
	fputs(".\nType \"yes\" to go on: ", stderr);
	if (fgets(answer, sizeof(answer), stdin) == NULL || strcasecmp(answer, "yes\n") != 0) {
		return mls_error_set(&ctl->error, -ECANCELED, "not confirmed; nothing was changed");
	}
	return 0;
}

void
progress_show(const char *label, uint64_t done, uint64_t total)
{
	static uint64_t next_ns;
	struct timespec now;
	uint64_t now_ns;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	now_ns = (uint64_t)now.tv_sec * MLS_SECOND + (uint64_t)now.tv_nsec;
	if (now_ns < next_ns) {
		return;
	}
	next_ns = now_ns + REDRAW_NS;
	if (!isatty(STDERR_FILENO)) {
		return;
	}
	g_bar_shown = true;
	fprintf(stderr, CLEAR_LINE "%s ", label);
	if (total > 0) {
		uint64_t percent = mls_min(done, total) * 100 / total;
		char bar[BAR_WIDTH + 1] = "";

		memset(bar, '#', percent * BAR_WIDTH / 100);
		fprintf(stderr, "[%-*s] %3" PRIu64 "%%  ", BAR_WIDTH, bar, percent);
	}
	fputs(size_text(done).text, stderr);
}

void
progress_clear(void)
{
	if (g_bar_shown) {
		fputs(CLEAR_LINE, stderr);
		g_bar_shown = false;
	}
}
