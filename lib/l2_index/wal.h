/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The write-ahead log of one memtable. It is a stream of frames, each a type (1), a count (3) and:
 *
 *   1 note      `count` bytes from the layer above; the first frame
 *   2 entries   `count` records, which the memtable took in this order
 *   3 settled   how many entries are now settled (4), and the `count` block references found
 *   4 merged    `count` block references that a compaction reported
 *
 * The block references are the layer above's allocation log. The log's meta (8) is 0 while its
 * memtable takes entries, and then the key below which the tables have them.
 */

#ifndef MLS_INDEX_WAL_H
#define MLS_INDEX_WAL_H

#include "l1_logstore/store.h"
#include "l2_index/memtable.h"

#define MLS_WAL_META_SIZE 8u
#define MLS_FRAME_SIZE 4u

enum mls_frame {
	MLS_FRAME_NOTE = 1,
	MLS_FRAME_ENTRIES,
	MLS_FRAME_SETTLED,
	MLS_FRAME_MERGED,
};

/* Who hears of a WAL's contents when it is replayed. Each may wait, and returns 0 or an errno. */
struct mls_replay {
	int (*note)(void *arg, const uint8_t *bytes, size_t len);
	int (*added)(void *arg, const struct mls_record *records, size_t count);
	int (*reported)(void *arg, const uint64_t *block_refs, size_t count);
	void *arg;
};

/* These wait. `settled` counts for MLS_FRAME_SETTLED only. */
int mls_wal_append(struct mls_appender *wal, enum mls_frame type, const void *items, size_t count,
		   uint32_t settled);

/* Fills an empty memtable. Returns 0, -EBADMSG, -EIO, or what a callback did. */
int mls_wal_replay(struct mls_reader *reader, const struct mls_log *log,
		   struct mls_memtable *memtable, uint64_t key_limit,
		   const struct mls_replay *replay);

#endif
