/* SPDX-License-Identifier: BSD-3-Clause */

/* What remove-key asks before it clears a slot. */

#ifndef MLSCTL_KEY_REMOVAL_H
#define MLSCTL_KEY_REMOVAL_H

#include "../ctl.h"

/*
 * The slot to go is that of `key` or, if that is NULL, the one labelled `name`. Requires that
 * `ctl->keys->given[0]`, or a passphrase that it asks for, opens another; -ECANCELED if none is
 * shown to. Also asks before a removal by label, which the user may be unable to undo. --force
 * skips both. Only reads the image, and leaves to the engine what the engine refuses.
 */
int removal_check(struct ctl *ctl, const struct mls_key *key, const char *name);

#endif
