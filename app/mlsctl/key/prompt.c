/* SPDX-License-Identifier: BSD-3-Clause */

#include "prompt.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include "../files.h"
#include "../text.h"
#include "passphrase.h"
#include "program.h"

bool
prompt_is_possible(void)
{
	return isatty(STDIN_FILENO) || isatty(STDERR_FILENO);
}

static int
ask(struct ctl *ctl, FILE *terminal, const char *question, struct passphrase *passphrase)
{
	const int fd = fileno(terminal);
	struct termios before, silent;
	int rc;

	if (tcgetattr(fd, &before) != 0) {
		return fail_with_errno(ctl, "use", "the terminal");
	}
	silent = before;
	silent.c_lflag = (silent.c_lflag | ICANON) & ~(tcflag_t)(ECHO | ECHONL);
	silent.c_iflag |= ICRNL;
	if (tcsetattr(fd, TCSADRAIN, &silent) != 0) {
		return fail_with_errno(ctl, "hide the input on", "the terminal");
	}
	print_sanitized(terminal, question);
	fputc(' ', terminal);
	fflush(terminal);
	rc = passphrase_read(ctl, fd, "the terminal", passphrase);
	/* What is left of a refused passphrase must not reach the shell. */
	tcsetattr(fd, rc == 0 ? TCSADRAIN : TCSAFLUSH, &before);
	fputc('\n', terminal);
	return rc;
}

int
prompt_on_terminal(struct ctl *ctl, const char *question, struct passphrase *passphrase)
{
	int fd = isatty(STDIN_FILENO) ? STDIN_FILENO : STDERR_FILENO;
	FILE *terminal;
	int rc;

	/* After su, the terminal's own path may be closed to us while the descriptor works. */
	fd = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR ? fcntl(fd, F_DUPFD_CLOEXEC, 0)
							: open("/dev/tty", O_RDWR | O_CLOEXEC);
	terminal = fd >= 0 ? fdopen(fd, "w") : NULL;
	if (terminal == NULL) {
		return fail_with_errno(ctl, "use", "the terminal");
	}
	rc = ask(ctl, terminal, question, passphrase);
	fclose(terminal);
	return rc;
}

int
prompt_through_systemd(struct ctl *ctl, const char *question, struct passphrase *passphrase)
{
	const char *argv[] = {
		"systemd-ask-password", "--no-tty", "--timeout=0", "--", question, NULL};
	ssize_t len = program_run(ctl, argv, -1, (uint32_t)ctl->options.number[OPT_KEY_TIMEOUT]);

	return len < 0 ? (int)len : passphrase_parse(ctl, (size_t)len, argv[0], passphrase);
}
