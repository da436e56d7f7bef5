/* SPDX-License-Identifier: BSD-3-Clause */

/* Interaction with the user: prompts, messages, the progress bar and signals. */

#ifndef MLSCTL_TERMINAL_H
#define MLSCTL_TERMINAL_H

#include "ctl.h"

/*
 * Asks the user to confirm the action that `format` describes, unless --force is given. Returns
 * -ECANCELED if the user declines, or if there is no terminal to ask on.
 */
int confirm(struct ctl *ctl, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Draws a progress bar if standard error is a terminal. Pass 0 if the total is unknown. */
void progress_show(const char *label, uint64_t done, uint64_t total);
void progress_clear(void);

/* Prints "mlsctl: LINE" to standard error. */
void print_message(const char *line);

/* Makes SIGINT, SIGTERM and SIGHUP set a flag, so that a command can stop cleanly. */
void catch_interrupts(void);

/* Returns -EINTR, with `ctl->error` set, if one of those signals has arrived. */
int check_interrupt(struct ctl *ctl);

/* The same test for callers that report through errno, which it sets to EINTR. */
bool interrupted(void);

/* If a signal has arrived, raises it again so that the parent process sees it. */
void reraise_interrupt(void);

#endif
