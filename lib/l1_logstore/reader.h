/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reading logs. A reader has the buffers for one fiber, and serves any log.
 *
 * A block that the base cannot read, or that fails its check, is tried again, taken from its twin,
 * or rebuilt from parity; the log is then flagged to be moved. All reads wait, and return 0, -EIO
 * if the base is away, or -EBADMSG if the block or a node above it can be neither read nor rebuilt
 * now. That says nothing of other blocks, nor of this one at a later time.
 */

#ifndef MLS_LOGSTORE_READER_H
#define MLS_LOGSTORE_READER_H

#include "base/disk.h"
#include "l1_logstore/log.h"

#define MLS_READ_AHEAD 32u

/* The Merkle nodes of all logs. Only readers on the writer thread may use it. */
struct mls_node_cache {
	struct mls_cache pages;
	uint64_t hits;
	uint64_t misses;
};

struct mls_reader;

/* `cache` may be NULL. `window` is the most blocks read at once. NULL if memory is short. */
struct mls_reader *mls_reader_create(struct mls_disk *disk, struct mls_node_cache *cache,
				     uint32_t window);
void mls_reader_destroy(struct mls_reader *reader);

/* Reads a whole block, and fetches up to `ahead` blocks, itself included, for the next calls. */
int mls_read_block(struct mls_reader *reader, const struct mls_log *log, uint64_t index,
		   uint32_t ahead, uint8_t *out);

/* Gives the key and the tag of a whole block, with which anybody can open it. */
int mls_read_entry(struct mls_reader *reader, const struct mls_log *log, uint64_t index,
		   uint8_t *entry);

/* Reads bytes within the log's length, its tail included, and fetches ahead. */
int mls_read(struct mls_reader *reader, const struct mls_log *log, uint64_t offset, size_t len,
	     void *out);

/*
 * Checks every copy of a block, and of the nodes that it completes, as they are on the base; with
 * block 0, the log's parity too. Returns how many are bad, and flags nothing. Nobody may
 * append to the log meanwhile, or write its parity.
 */
unsigned mls_reader_verify(struct mls_reader *reader, const struct mls_log *log, uint64_t index);

/* Calls `visit` with what should be on the base at each position, in order, until it fails. */
typedef int mls_log_visitor(void *arg, uint64_t position, const uint8_t *sealed);
int mls_reader_walk(struct mls_reader *reader, const struct mls_log *log, mls_log_visitor *visit,
		    void *arg);

/* Sets `*sums` to what the log's parity should be, for the caller to free. May return -ENOMEM. */
int mls_reader_sum(struct mls_reader *reader, const struct mls_log *log, uint8_t **sums);

/*
 * Has mls_read add all that it reads to `sums`, until this is called with NULL. One pass over a
 * whole log then gives what mls_reader_sum would.
 */
void mls_reader_sum_reads(struct mls_reader *reader, uint8_t *sums);

/* Has the reader take the blocks from a position on from memory. It then serves that log alone. */
void mls_reader_supply(struct mls_reader *reader, uint64_t position, const uint8_t *blocks);

#endif
