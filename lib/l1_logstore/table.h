/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of logs, as the files of L1 share it. */

#ifndef MLS_LOGSTORE_TABLE_H
#define MLS_LOGSTORE_TABLE_H

#include "l1_logstore/store.h"

/* Makes room for `count` more logs. Returns 0 or -ENOMEM. */
int mls_store_reserve(struct mls_store *store, size_t count);

/* These move the table's reference in and out. */
void mls_store_insert(struct mls_store *store, struct mls_log *log);
void mls_store_remove(struct mls_store *store, struct mls_log *log);

/* The chunks of a log, and of its parity if it has any. */
uint64_t mls_log_room(const struct mls_log *log);

/* The ring that the log needs, for all that it may come to hold. */
uint32_t mls_log_ring_needed(const struct mls_log *log);

/* Has the allocator avoid the place where the base last refused a write to the log. */
void mls_store_note_refusal(struct mls_log *log);

/* As mls_store_create, for a log that is to take over the blocks of `original`. */
int mls_store_create_copy(const struct mls_log *original, struct mls_log **copy);

/* The log takes the chunks and parity of its copy, which keeps the old ones while it must. */
void mls_store_exchange_places(struct mls_log *log, struct mls_log *copy);

/* For a log in the table. Returns 0 or -ENOMEM. */
int mls_store_drop_parity(struct mls_log *log);

/* Follows the arrival of a log's chunks in the table. */
void mls_store_keep_ration(struct mls_log *log);

/* ration.c. `blocks` are to be added to the table, in place of `replaced` unless that is NULL. */

/* Drops any parity that stands in their way. */
void mls_ration_make_room(struct mls_store *store, uint64_t blocks, const struct mls_log *replaced);

/* Whether they would fit if only parity that matters less than a bucket's were dropped. */
bool mls_ration_allows(const struct mls_store *store, uint32_t bucket, uint64_t blocks,
		       const struct mls_log *replaced);

#endif
