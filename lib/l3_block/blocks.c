/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls of blocks.h that pass a request on to the part that serves it. */

#include <stdarg.h>
#include <stdio.h>

#include "l3_block/clean/compare.h"
#include "l3_block/clean/sweep.h"
#include "l3_block/io/channel.h"
#include "l3_block/maintain/check.h"
#include "l3_block/maintain/repair.h"
#include "l3_block/order/intake.h"
#include "l3_block/parts.h"

int
mls_blocks_add_segments(struct mls_blocks *blocks, uint64_t start, uint32_t segment_blocks,
			uint32_t count)
{
	int rc = mls_space_add_region(&blocks->space, start, segment_blocks, count);

	return rc == 0 && blocks->thin.serving ? mls_thin_grow(&blocks->thin) : rc;
}

int
mls_blocks_provision(struct mls_blocks *blocks)
{
	return mls_thin_open(&blocks->thin);
}

int
mls_blocks_hold(struct mls_blocks *blocks, uint64_t block, uint64_t count, bool blank)
{
	return mls_thin_hold(&blocks->thin, block, count, blank);
}

int
mls_blocks_prepare_growth(struct mls_blocks *blocks, uint64_t base_blocks)
{
	return mls_thin_prepare_growth(&blocks->thin, base_blocks);
}

void
mls_blocks_unmap_again(struct mls_blocks *blocks)
{
	mls_thin_unmap_again(&blocks->thin);
}

int
mls_blocks_open_channel(struct mls_blocks *blocks, uint64_t snapshot, struct mls_port port,
			struct mls_channel **channel)
{
	struct mls_channel_links links = blocks->links;

	links.snapshot = snapshot;
	return mls_channel_create(&links, port, channel);
}

void
mls_blocks_unmap_base(struct mls_blocks *blocks)
{
	mls_cleaner_unmap_base(&blocks->cleaner);
	mls_thin_return_spare(&blocks->thin);
}

enum mls_state
mls_blocks_state(const struct mls_blocks *blocks)
{
	return blocks->common.state;
}

bool
mls_blocks_is_closing(const struct mls_blocks *blocks)
{
	return blocks->common.winding_down;
}

const char *
mls_blocks_last_error(const struct mls_blocks *blocks)
{
	return blocks->common.last_error.message;
}

int
mls_blocks_fail(struct mls_blocks *blocks, int status, const char *what)
{
	return mls_fail(&blocks->common, status, what);
}

void
mls_blocks_fence(struct mls_blocks *blocks, const char *why)
{
	mls_fence(&blocks->common, why);
}

void
mls_blocks_announce(struct mls_blocks *blocks, const char *text)
{
	mls_announce(&blocks->common, MLS_LOG_ERROR, "%s", text);
}

void
mls_blocks_warn(struct mls_blocks *blocks, const char *format, ...)
{
	struct mls_error text;
	va_list args;

	va_start(args, format);
	vsnprintf(text.message, sizeof(text.message), format, args);
	va_end(args);
	mls_warn(&blocks->common, "%s", text.message);
}

int
mls_blocks_commit(struct mls_blocks *blocks, const struct mls_commit_stages *stages)
{
	int rc;

	mls_order_drain(&blocks->order);
	if (!stages || !stages->pause_maintenance) {
		return mls_commit_now(&blocks->commit, stages);
	}
	mls_mutex_lock(&blocks->maintenance.lock);
	rc = mls_commit_now(&blocks->commit, stages);
	mls_mutex_unlock(&blocks->maintenance.lock);
	return rc;
}

void
mls_blocks_commit_soon(struct mls_blocks *blocks)
{
	mls_commit_hurry(&blocks->commit);
}

int
mls_blocks_commit_snapshot(struct mls_blocks *blocks)
{
	return mls_commit_snapshot(&blocks->commit);
}

int
mls_blocks_between_commits(struct mls_blocks *blocks, int (*run)(void *arg), void *arg)
{
	return mls_commit_exclude(&blocks->commit, run, arg);
}

void
mls_blocks_end_flushes(struct mls_task_list *flushes, int status)
{
	mls_items_end(flushes, status);
}

void
mls_blocks_grow(struct mls_blocks *blocks, const struct mls_index_shape *shape, uint32_t key_limit)
{
	assert(mls_mutex_is_held(&blocks->maintenance.lock));
	mls_index_reshape(&blocks->common.index, shape);
	mls_keys_set_limit(&blocks->keys, key_limit);
	mls_resize(&blocks->common, shape->keys[MLS_FAMILY_MAIN]);
	mls_blocks_request(blocks, (struct mls_work){.kind = MLS_WORK_DUE});
}

int
mls_blocks_request(struct mls_blocks *blocks, struct mls_work work)
{
	return mls_maintenance_request(&blocks->maintenance, work);
}

int
mls_blocks_spawn(struct mls_blocks *blocks, void (*fn)(void *arg), void *arg)
{
	return mls_fiber_group_spawn(&blocks->background, blocks->common.writer, fn, arg);
}

int
mls_blocks_start_defrag(struct mls_blocks *blocks, uint32_t rate_mib)
{
	return mls_defrag_start(&blocks->defrag, rate_mib);
}

void
mls_blocks_stop_defrag(struct mls_blocks *blocks)
{
	mls_defrag_stop(&blocks->defrag);
}

struct mls_sweep *
mls_blocks_sweep(struct mls_blocks *blocks)
{
	mls_order_drain(&blocks->order);
	return mls_sweep_create(&blocks->order);
}

int
mls_blocks_create_log(struct mls_blocks *blocks, uint32_t bucket, unsigned copies, uint64_t bytes,
		      uint32_t meta_len, struct mls_log **log)
{
	return mls_index_await_log(&blocks->common.index, bucket, copies, bytes, meta_len, log);
}

/* A log that may grow is held still, with its blocks written. */
unsigned
mls_blocks_verify_log(struct mls_blocks *blocks, struct mls_reader *reader, struct mls_log *log,
		      uint64_t *at)
{
	const bool grows = log->bucket < MLS_BUCKET_TABLES;
	unsigned bad = 0;

	mls_log_get(log);
	if (grows) {
		mls_mutex_lock(&blocks->common.lock);
		if (mls_index_sync(&blocks->common.index) != 0) {
			mls_blocks_fail(blocks, -EIO, "writing the WAL");
		}
	}
	for (unsigned i = 0; i < MLS_READ_AHEAD && *at < mls_log_blocks(log); i++) {
		bad += mls_reader_verify(reader, log, (*at)++);
	}
	if (grows) {
		mls_mutex_unlock(&blocks->common.lock);
	}
	mls_log_put(log);
	return bad;
}

int
mls_blocks_repair_log(struct mls_blocks *blocks, uint64_t id)
{
	return mls_repair_log(&blocks->maintenance, id);
}

void
mls_blocks_await_writes(struct mls_blocks *blocks)
{
	mls_await_writes(&blocks->order);
}

int
mls_blocks_compare(struct mls_blocks *blocks, struct mls_comparison *comparison)
{
	return mls_compare_data(&blocks->order, comparison);
}

int
mls_blocks_check(struct mls_blocks *blocks, struct mls_error *error)
{
	mls_order_drain(&blocks->order);
	return mls_check_tables(&blocks->maintenance, error);
}
