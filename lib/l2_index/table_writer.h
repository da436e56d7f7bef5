/* SPDX-License-Identifier: BSD-3-Clause */

/* Building a table, one leaf at a time, on any thread. */

#ifndef MLS_INDEX_TABLE_WRITER_H
#define MLS_INDEX_TABLE_WRITER_H

#include "l2_index/table.h"

struct mls_table_writer {
	/* Set by the caller. The appender is started on the log. */
	struct mls_appender *appender;
	struct mls_log *log;
	uint32_t record_size;
	/* Cache pages to build the blocks in, one for each block of the log, or NULL. */
	uint8_t **pages;

	struct mls_table_summary summary;
	uint32_t leaves;
	uint64_t group_keys[MLS_MAX_TABLE_LEAVES / MLS_FILTERED_GROUP_LEAVES];
	uint8_t index_block[MLS_BLOCK_SIZE];
	uint8_t leaf[MLS_BLOCK_SIZE];
};

void mls_table_writer_start(struct mls_table_writer *writer, bool filtered);

/* Where the caller puts the next leaf's records, in order. */
uint8_t *mls_table_writer_leaf(struct mls_table_writer *writer);

/* Appends that leaf. Only the last may be short, and an empty one is ignored. Waits. */
int mls_table_writer_add(struct mls_table_writer *writer, uint32_t records);

/* Writes the rest, and fills in the log's meta. Waits. */
int mls_table_writer_finish(struct mls_table_writer *writer);

#endif
