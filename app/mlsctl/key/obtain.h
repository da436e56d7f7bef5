/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one way in which mlsctl gets a user's key. Whatever its form, the result is a plain key, so
 * neither the engine nor a serving process ever sees a passphrase or runs another program.
 */

#ifndef MLSCTL_KEY_OBTAIN_H
#define MLSCTL_KEY_OBTAIN_H

#include "../ctl.h"

/*
 * Gets a key of the volume in `image`. Only a passphrase needs the image, which is read without a
 * lock; a wrong one gives -EKEYREJECTED. -ENOKEY if the key cannot be had.
 */
int key_obtain(struct ctl *ctl, const struct key_spec *spec, const char *image,
	       struct mls_key *key);

/*
 * Gets the key for a new slot, and what the slot must record. `image` holds the volume that gains
 * the slot, or is NULL for a new volume. The key's name is the slot's label.
 */
int key_create(struct ctl *ctl, const struct key_spec *spec, const char *image, struct mls_key *key,
	       struct mls_slot_info *slot);

/* Adds a recovery key from key_create to the report. Call it once its slot is durable. */
void key_report_recovery(struct ctl *ctl, const struct mls_key *key);

/*
 * Reads a key's place as a table of volumes gives it: "/PATH" of a key file, "passphrase:/PATH", a
 * key source, or "none" or "-" for ask-password. `spec` points into `field`. Returns 0 or -EINVAL.
 */
int key_spec_parse(const char *field, struct key_spec *spec, struct mls_error *error);

#endif
