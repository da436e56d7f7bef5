/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An append-only log, and the shape of its Merkle tree.
 *
 * Each block is sealed under a random key of its own. That key and the block's tag are its *entry*.
 * Every `fanout` entries of one level make a node, which is sealed likewise and has an entry on the
 * level above. A node is written twice, straight after the block that completed it:
 *
 *   fanout 3:   D0 D1 D2 N N  D3 D4 D5 N N  D6 D7 D8 N N N' N'  D9 ...
 *
 * Entries that do not fill a node yet (the frontier) and bytes that do not fill a block yet (the
 * tail) are not in the log's own blocks at all: they travel in the journal. So no block is ever
 * written a second time, and a small commit writes none.
 *
 * A block's *position* is its number in that sequence. Parity (parity.h) is over positions.
 */

#ifndef MLS_LOGSTORE_LOG_H
#define MLS_LOGSTORE_LOG_H

#include <sys/queue.h>

#include "base/cache.h"
#include "crypto/aead.h"
#include "l1_logstore/parity.h"

#define MLS_ENTRY_SIZE (MLS_KEY_SIZE + MLS_TAG_SIZE)
#define MLS_MIN_FANOUT 3u
#define MLS_MAX_FANOUT (MLS_BLOCK_SIZE / MLS_ENTRY_SIZE)
#define MLS_MAX_LOG_LEVELS 16u
#define MLS_MAX_LOG_BLOCKS (UINT32_C(1) << 22)
/* A log in this bucket or a higher one is complete before it is added to the table. */
#define MLS_FIRST_FIXED_BUCKET 256u

struct mls_store;

/* The writer thread's. Another may read one that is not growing, or fill one not yet added. */
struct mls_log {
	struct mls_store *store;
	uint64_t id;
	uint32_t bucket;
	/* 2 if the data blocks are written twice as well. */
	uint8_t copies;
	uint8_t fanout;
	uint8_t levels;

	struct mls_extents extents;
	struct mls_parity parity;
	/* Whole blocks that the extents have room for. */
	uint64_t capacity;
	uint64_t length;

	/* In secret memory: the tail, then `fanout` entries for each level. */
	uint8_t *secrets;
	mls_cache_slot *node_slots;

	/* What the owner says of the log. The journal keeps it. */
	uint8_t *meta;
	uint32_t meta_len;

	/* A block of it was bad, so it should be moved. Readers on any thread set this. */
	_Atomic bool damaged;
	/* The last write to it that failed, or no blocks. */
	struct mls_extent refused;
	/* For whoever moves logs: the tries that have failed, and when the next is due. */
	uint8_t failed_moves;
	uint64_t move_due_ns;

	uint32_t refs;
	/* What the journal has of it. */
	bool journalled;
	bool meta_changed;
	bool parity_changed;
	uint64_t journalled_length;
	/* In the store's list of changed logs, or in one of deleted logs. */
	bool changed;
	LIST_ENTRY(mls_log) changed_link;
	struct mls_log *next_deleted;
};

/* The blocks of the base that `blocks` of data take, which is also where the next one goes. */
uint64_t mls_log_span(unsigned fanout, unsigned copies, uint64_t blocks);

/* The levels of entries that a log of up to `blocks` has. */
unsigned mls_log_levels(unsigned fanout, uint64_t blocks);

/* An empty log with one reference. NULL if memory is short. */
struct mls_log *mls_log_new(unsigned fanout, unsigned copies, const struct mls_extents *extents,
			    uint32_t meta_len);
void mls_log_free(struct mls_log *log);
size_t mls_log_memory(const struct mls_log *log);

static inline uint64_t
mls_log_blocks(const struct mls_log *log)
{
	return log->length / MLS_BLOCK_SIZE;
}

static inline bool
mls_bucket_grows(uint32_t bucket)
{
	return bucket < MLS_FIRST_FIXED_BUCKET;
}

/* The positions that the log's whole blocks and their nodes take. */
static inline uint64_t
mls_log_end(const struct mls_log *log)
{
	return mls_log_span(log->fanout, log->copies, mls_log_blocks(log));
}

static inline uint8_t *
mls_log_tail(const struct mls_log *log)
{
	return log->secrets;
}

/* Where the frontier keeps entry `index` of a level. Level 0 has the entries of the data. */
static inline uint8_t *
mls_log_frontier(const struct mls_log *log, unsigned level, uint64_t index)
{
	return log->secrets + MLS_BLOCK_SIZE +
	       ((size_t)level * log->fanout + index % log->fanout) * MLS_ENTRY_SIZE;
}

/* How many entries a level has once the log has `blocks`. */
uint64_t mls_log_entries(const struct mls_log *log, unsigned level, uint64_t blocks);

/* The position of the first copy of a data block (level 0) or of a node. */
uint64_t mls_log_position(const struct mls_log *log, unsigned level, uint64_t index);

mls_cache_slot *mls_log_node_slot(const struct mls_log *log, unsigned level, uint64_t index);
uint64_t mls_log_node_count(const struct mls_log *log);

static inline uint64_t
mls_log_address(const struct mls_log *log, uint64_t position, uint64_t *run)
{
	return mls_extents_address(&log->extents, position, run);
}

/* Asks for the log to be moved. Any thread may, which holds the log or is lent it. */
void mls_log_flag_damage(const struct mls_log *log);

/*
 * Writes blocks to the log's own extents or to those of its parity. Waits. After -EIO the log's
 * `refused` says where.
 */
int mls_log_write(struct mls_log *log, const struct mls_extents *extents, uint64_t position,
		  uint32_t count, const struct mls_log_io *io);

#endif
