/* SPDX-License-Identifier: BSD-3-Clause */

/* Asking a person for a passphrase. */

#ifndef MLSCTL_KEY_PROMPT_H
#define MLSCTL_KEY_PROMPT_H

#include "../ctl.h"

/* Whether standard input or standard error is a terminal. */
bool prompt_is_possible(void);

/* Nothing that is typed is shown. */
int prompt_on_terminal(struct ctl *ctl, const char *question, struct passphrase *passphrase);

/* For a service, which has no terminal: systemd's agents ask at the console. */
int prompt_through_systemd(struct ctl *ctl, const char *question, struct passphrase *passphrase);

#endif
