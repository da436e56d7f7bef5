/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/table_writer.h"

static uint32_t
group_leaves(const struct mls_table_writer *writer)
{
	return mls_table_group_leaves(writer->summary.filtered);
}

void
mls_table_writer_start(struct mls_table_writer *writer, bool filtered)
{
	writer->summary = (struct mls_table_summary){.filtered = filtered};
	writer->leaves = 0;
	memset(writer->index_block, 0, MLS_BLOCK_SIZE);
}

uint8_t *
mls_table_writer_leaf(struct mls_table_writer *writer)
{
	return writer->pages ? writer->pages[mls_log_blocks(writer->log)] : writer->leaf;
}

static int
end_group(struct mls_table_writer *writer)
{
	int rc = 0;

	for (unsigned copy = 0; copy < 2 && rc == 0; copy++) {
		if (writer->pages) {
			memcpy(mls_table_writer_leaf(writer), writer->index_block, MLS_BLOCK_SIZE);
		}
		rc = mls_append(writer->appender, writer->index_block, MLS_BLOCK_SIZE);
	}
	memset(writer->index_block, 0, MLS_BLOCK_SIZE);
	return rc;
}

static void
summarise(struct mls_table_writer *writer, const uint8_t *leaf, uint32_t records)
{
	struct mls_table_summary *summary = &writer->summary;
	const size_t size = writer->record_size;
	uint32_t unsettled = 0;
	uint32_t poisoned = 0;

	for (const uint8_t *record = leaf; record < leaf + records * size; record += size) {
		unsettled += !mls_record_settled(record);
		poisoned += mls_record_kind(record) == MLS_POISON;
	}
	for (uint32_t i = 0; summary->filtered && i < records; i++) {
		mls_table_filter_add(writer->index_block, mls_record_key(leaf + i * size));
	}
	if (summary->records == 0) {
		summary->first = mls_record_key(leaf);
	}
	summary->end = mls_record_end(leaf + (records - 1) * size);
	summary->records += records;
	summary->unsettled += unsettled;
	summary->poisoned += poisoned;
}

int
mls_table_writer_add(struct mls_table_writer *writer, uint32_t records)
{
	uint8_t *leaf = mls_table_writer_leaf(writer);
	size_t used = (size_t)records * writer->record_size;
	size_t in_group = writer->leaves % group_leaves(writer);
	int rc;

	if (records == 0) {
		return 0;
	}
	memset(leaf + used, 0, MLS_BLOCK_SIZE - used);
	summarise(writer, leaf, records);
	mls_store(writer->index_block + 8 * in_group, 8, mls_record_key(leaf));
	if (in_group == 0) {
		writer->group_keys[writer->leaves / group_leaves(writer)] = mls_record_key(leaf);
	}
	writer->leaves++;
	rc = mls_append(writer->appender, leaf, MLS_BLOCK_SIZE);
	return rc == 0 && in_group + 1 == group_leaves(writer) ? end_group(writer) : rc;
}

int
mls_table_writer_finish(struct mls_table_writer *writer)
{
	int rc = writer->leaves % group_leaves(writer) != 0 ? end_group(writer) : 0;

	mls_table_encode_meta(writer->log, &writer->summary, writer->group_keys,
			      mls_div_up(writer->leaves, group_leaves(writer)));
	return rc != 0 ? rc : mls_appender_finish(writer->appender);
}
