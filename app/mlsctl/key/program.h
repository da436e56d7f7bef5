/* SPDX-License-Identifier: BSD-3-Clause */

/* Running another program for the secret that it prints. */

#ifndef MLSCTL_KEY_PROGRAM_H
#define MLSCTL_KEY_PROGRAM_H

#include "../ctl.h"

/*
 * Runs `argv` from the PATH, with no shell. Its standard input is `input`, or empty if that is -1,
 * and its standard error is ours. It is killed after `timeout_s`, unless that is 0. Returns the
 * length of its output, which is in `ctl->keys->text`, or -ENOKEY unless it ended with status 0.
 */
ssize_t program_run(struct ctl *ctl, const char *const *argv, int input, uint32_t timeout_s);

#endif
