/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reading a WAL that has lost blocks. Frames do not line up with blocks, so after a gap the reader
 * must find out where in a frame it is. It tries each possibility, and takes the first under which
 * every byte up to the next gap parses. All these bytes are authentic, and a record holds a random
 * tag that passes for nothing else, so a wrong guess fails within a few words.
 */

#ifndef MLS_INDEX_WAL_SCAN_H
#define MLS_INDEX_WAL_SCAN_H

#include "l2_index/wal.h"

/* What a WAL of this volume can hold. */
struct mls_wal_limits {
	uint64_t key_limit;
	bool (*is_block_ref)(void *arg, uint64_t block_ref);
	void *arg;
};

struct mls_wal_loss {
	/* At most this many records are lost; 0 if the WAL is whole. */
	uint64_t records;
	/* This many of the memtable's first entries come before a gap, which may supersede them. */
	uint32_t entries_before;
};

/* Fills an empty memtable with every record that can be read. Waits. 0, -EIO or -ENOMEM. */
int mls_wal_scan(struct mls_reader *reader, const struct mls_log *log,
		 const struct mls_wal_limits *limits, struct mls_memtable *memtable,
		 struct mls_wal_loss *loss);

#endif
