/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fiber that looks after the data keys. It replaces the current one when that has done its
 * share, re-encrypts the blocks of retiring ones, and finishes a rekey by writing all metadata
 * anew. It keeps no position on the base: a block is done once its key is not a retiring one.
 */

#ifndef MLS_VOLUME_REKEY_H
#define MLS_VOLUME_REKEY_H

#include "volume/admin/admin.h"

/* It takes the struct mls_admin. */
void mls_rekey_main(void *admin);

/* Retires data keys if there are more than the limit. Far past it, re-encrypts at once. Waits. */
int mls_rekey_shed_keys(struct mls_admin *admin);

/* Returns -EBUSY if a rekey would take a key id that later opens may need. Does not wait. */
int mls_rekey_admit(const struct mls_admin *admin, struct mls_error *error);

enum mls_work_status mls_rekey_status(const struct mls_admin *admin);

#endif
