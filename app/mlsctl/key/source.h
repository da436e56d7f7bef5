/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keys that come from a file or a key source. The source is always the user's word, and never
 * read from the base: anyone can seal a key of their own to a TPM or a Tang server.
 */

#ifndef MLSCTL_KEY_SOURCE_H
#define MLSCTL_KEY_SOURCE_H

#include "../ctl.h"

/* The one source that gives a passphrase, and so is not for source_read. */
#define SOURCE_ASK_PASSWORD "ask-password"

/* Checks the syntax. Returns 0 or -EINVAL. */
int source_check(const char *source, struct mls_error *error);

/* The file or program that a key depends on; NULL if there is none. */
const char *source_path(const struct key_spec *spec);

/* A key is named as the last part of its path, without an extension. -ENOKEY on any failure. */
int source_read(struct ctl *ctl, const char *source, struct mls_key *key);
int source_read_file(struct ctl *ctl, const char *path, struct mls_key *key);

#endif
