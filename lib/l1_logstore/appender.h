/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writing to the end of a log. An appender serves one log at a time, from one fiber at a time.
 *
 * If the base refuses a write to a log that grows, the log is moved (move.h) and the append goes
 * on. For any other log that is -EIO, and the next log keeps clear of the place.
 */

#ifndef MLS_LOGSTORE_APPENDER_H
#define MLS_LOGSTORE_APPENDER_H

#include "base/disk.h"
#include "l1_logstore/log.h"

struct mls_appender;

/* NULL if memory is short. */
struct mls_appender *mls_appender_create(struct mls_disk *disk, enum mls_cause cause);
void mls_appender_destroy(struct mls_appender *appender);

/* Turns to a log, and forgets whatever was not drained. */
void mls_appender_start(struct mls_appender *appender, struct mls_log *log);

/*
 * Waits when its buffer is full. -ENOSPC appends nothing. After any other failure the log is not
 * what its length says, and must not be committed.
 */
int mls_append(struct mls_appender *appender, const void *data, size_t len);

/* Waits until the log's whole blocks are written, as a commit or a reader needs. */
int mls_appender_drain(struct mls_appender *appender);

/* Drains a log that does not grow, and writes its parity. It takes no more appends. Waits. */
int mls_appender_finish(struct mls_appender *appender);

/*
 * Drains, and brings up to date the parity of all logs in the store's table, as a cut needs. No log
 * of the table may be appended to meanwhile, nor a cut made. While the last cut is not yet durable
 * it only drains. Waits.
 */
int mls_appender_sync(struct mls_appender *appender, struct mls_store *store);

/* Appends and drains, with an appender of its own: for a log that is seldom written. Waits. */
int mls_append_once(struct mls_disk *disk, enum mls_cause cause, struct mls_log *log,
		    const void *data, size_t len);

#endif
