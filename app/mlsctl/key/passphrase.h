/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading a passphrase, and turning it into a key with libsodium's Argon2id. */

#ifndef MLSCTL_KEY_PASSPHRASE_H
#define MLSCTL_KEY_PASSPHRASE_H

#include "../ctl.h"

/*
 * Takes the first line of `ctl->keys->text`, without a BOM or its LF or CRLF, in Unicode's form
 * NFC. `origin` names it in messages. -ENOKEY if it is empty, too long or not UTF-8.
 */
int passphrase_parse(struct ctl *ctl, size_t len, const char *origin,
		     struct passphrase *passphrase);

/* Reads no further than the end of the first line, and parses that. */
int passphrase_read(struct ctl *ctl, int fd, const char *origin, struct passphrase *passphrase);
int passphrase_read_file(struct ctl *ctl, const char *path, struct passphrase *passphrase);

/* Chooses the costs, from the options, and the salt of a new slot. */
int passphrase_plan(struct ctl *ctl, struct mls_slot_info *slot);

/* Sets `key->bytes`. -ENOMEM if this machine cannot afford the slot. */
int passphrase_derive(struct ctl *ctl, const struct passphrase *passphrase,
		      const struct mls_slot_info *slot, struct mls_key *key);

#endif
