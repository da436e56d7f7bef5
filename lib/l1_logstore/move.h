/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moving a log: its blocks are read, checked, rebuilt if need be, and written to other chunks with
 * new parity. That repairs damage, gets away from blocks that refuse writes, and gives parity to a
 * log that has none. A sealed block is not bound to its place, so the id, the keys and whatever is
 * cached of the log all stay good.
 *
 * On the writer thread. These wait.
 */

#ifndef MLS_LOGSTORE_MOVE_H
#define MLS_LOGSTORE_MOVE_H

#include "l1_logstore/log.h"

/*
 * Meanwhile nobody may append to the log, or read it on another thread. A cut may fall. The last
 * `unwritten` positions are not on the base, but at the start of the buffer of `from`. The old
 * chunks are kept as a deleted log's are. A failure changes nothing: -EBADMSG if a block cannot be
 * read or rebuilt, -EIO, -ENOSPC or -ENOMEM.
 */
int mls_log_move(struct mls_log *log, const struct mls_log_io *from, uint32_t unwritten);

/*
 * Sums the columns of a recovered log, so that its parity can follow appends. Returns 0, -EIO or
 * -ENOMEM. A log that cannot be read whole is flagged; if it grows before it is moved, it loses its
 * parity until then.
 */
int mls_log_resume(struct mls_log *log, struct mls_disk *disk);

#endif
