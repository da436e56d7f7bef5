/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of logs, as store.c and edit.c share it. */

#ifndef MLS_LOGSTORE_TABLE_H
#define MLS_LOGSTORE_TABLE_H

#include "l1_logstore/store.h"

/* Makes room for `count` more logs. Returns 0 or -ENOMEM. */
int mls_store_reserve(struct mls_store *store, size_t count);

/* These move the table's reference in and out. */
void mls_store_insert(struct mls_store *store, struct mls_log *log);
void mls_store_remove(struct mls_store *store, struct mls_log *log);

#endif
