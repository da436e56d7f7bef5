/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The key slots of an image, read with no key and no lock. Nothing here is authenticated: it only
 * finds the key that an open then proves. The copies of the header may differ after a crash.
 */

#ifndef MLSCTL_KEY_SLOTS_H
#define MLSCTL_KEY_SLOTS_H

#include "../header.h"

/* The sound copies of the header, of every member of a mirror, newest first. */
struct slot_table {
	size_t count;
	struct header copies[HEADER_COPIES * MLS_MAX_MEMBERS];
};

/* Fails unless there is a sound copy. If `image` is the command's IMAGE, its mirrors count too. */
int slot_table_read(struct ctl *ctl, const char *image, struct slot_table *table);

/* Whether there is a slot for a passphrase or a recovery key. */
bool slot_table_takes_passphrases(const struct slot_table *table);

/* The first slot with that label, or -1. */
int slot_named(const struct header *copy, const char *name);

/* Finds the key for a passphrase or a recovery key, named as its slot. Else -EKEYREJECTED. */
int slot_table_unlock(struct ctl *ctl, const struct slot_table *table,
		      const struct passphrase *passphrase, struct mls_key *key);

#endif
