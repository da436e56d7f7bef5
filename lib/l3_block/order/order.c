/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The volume's one order. Items are applied as they reached the writer thread, a batch once the
 * base has it, and are acknowledged then. A commit holds a prefix of that order.
 */

#include "l2_index/lookup.h"
#include "l3_block/commit/commit.h"
#include "l3_block/services.h"

/*
 * In atomic mode a commit also holds the dead blocks that were not found yet at its cut. Keeping
 * those within half the spare is what lets unflushed writes use all of the advertised size.
 */
static uint32_t
room_for_records(const struct mls_blocks *blocks)
{
	uint64_t room = mls_maintenance_rebuilding(blocks) ? 0 : mls_index_room(&blocks->index);

	if (mls_blocks_atomic(blocks)) {
		uint64_t most = mls_blocks_spare(blocks) / 2;

		room = mls_min(room, most - mls_min(most, mls_index_unsettled(&blocks->index)));
	}
	return room;
}

static int
index_records(struct mls_blocks *blocks, const struct mls_record *records, uint32_t count)
{
	int rc;

	mls_memtable_expect(blocks->index.active, records, count);
	rc = mls_space_confirm(&blocks->space, records, count);
	for (uint32_t i = 0; i < count; i++) {
		blocks->keys.blocks[mls_record_key_id(&records[i])] +=
			mls_record_is_put(&records[i]);
	}
	rc = rc != 0 ? rc : mls_index_put(&blocks->index, records, count);
	return rc != 0 ? mls_blocks_fail(blocks, rc, "writing the WAL") : 0;
}

int
mls_order_put(struct mls_blocks *blocks, const struct mls_record *records, uint32_t count,
	      bool from_host, uint32_t *done)
{
	bool waited = false;
	int rc = 0;

	for (*done = 0; *done < count && rc == 0;) {
		uint32_t now = 0;

		mls_mutex_lock(&blocks->lock);
		if (mls_blocks_writable(blocks)) {
			now = mls_min(count - *done, room_for_records(blocks));
		} else {
			rc = -EROFS;
		}
		if (now > 0) {
			blocks->commit.unflushed |= from_host;
			rc = index_records(blocks, records + *done, now);
			*done += now;
			mls_commit_soon(blocks);
		}
		mls_mutex_unlock(&blocks->lock);
		if (now == 0 || mls_maintenance_is_needed(blocks)) {
			mls_event_signal(&blocks->maintenance.wanted);
		}
		if (now == 0 && rc == 0) {
			blocks->counters.index_waits += !waited;
			waited = true;
			mls_event_wait(&blocks->progress);
		}
	}
	for (uint32_t i = 0; from_host && blocks->damage.count > 0 && i < *done; i++) {
		uint64_t block = mls_record_lba(&records[i]).block;

		mls_damage_heal(&blocks->damage, block, block + 1);
	}
	return rc;
}

/* Only the applier changes what an address holds, so the answer stands until the record is put. */
static int
check_condition(struct mls_blocks *blocks, struct mls_batch *batch, uint32_t i)
{
	struct mls_record current;
	int rc = mls_index_get(&blocks->index, mls_record_lba(&batch->records[i]).block, &current);

	if (rc == 0 && !mls_record_same(&current, &batch->expected[i])) {
		batch->outdated |= mls_bit(i);
	}
	return rc == 0 ? 0 : -EIO;
}

static int
apply_batch(struct mls_blocks *blocks, struct mls_batch *batch)
{
	const bool from_host = batch->cause == MLS_CAUSE_DATA;
	uint32_t at = 0;
	int rc = batch->item.status;

	while (at < batch->count && rc == 0) {
		uint64_t later = at + 1 < 64 ? batch->conditional >> (at + 1) : 0;
		uint32_t stretch =
			later != 0 ? 1 + (uint32_t)__builtin_ctzll(later) : batch->count - at;
		uint32_t done = 0;

		if (batch->conditional & mls_bit(at)) {
			rc = check_condition(blocks, batch, at);
		}
		if (batch->outdated & mls_bit(at)) {
			if (at < batch->placed) {
				mls_space_unplace(&blocks->space,
						  mls_record_hba(&batch->records[at]));
			}
			done = 1;
		} else if (rc == 0) {
			rc = mls_order_put(blocks, batch->records + at, stretch, from_host, &done);
			blocks->counters.host_blocks += from_host ? done : 0;
			blocks->commit.moved += from_host ? 0 : done;
		}
		at += done;
	}
	for (; at < batch->placed; at++) {
		mls_space_unplace(&blocks->space, mls_record_hba(&batch->records[at]));
	}
	if (rc != 0 && batch->dependent) {
		batch->dependent->cancelled = true;
	}
	return rc;
}

/* Whether another flush can be reached with no wait for the base, and no way to fail. */
static bool
next_flush_is_ready(struct mls_item *item)
{
	while (item && item->type == MLS_ITEM_BATCH && mls_batch_of(item)->written &&
	       mls_batch_of(item)->conditional == 0) {
		item = mls_item_of(item->task.next);
	}
	return item && item->type == MLS_ITEM_FLUSH && !item->cancelled;
}

/*
 * In atomic mode a cut must fall on a flush. Changes behind a waiting flush stay out until its cut,
 * unless that cut has to wait anyway and can move on to a later flush.
 */
static bool
may_apply(struct mls_blocks *blocks, struct mls_item *item)
{
	struct mls_order *order = &blocks->order;

	if (item->type == MLS_ITEM_BATCH && !mls_batch_of(item)->written) {
		return false;
	}
	if (item->type == MLS_ITEM_FLUSH || !mls_blocks_atomic(blocks) ||
	    !blocks->commit.waiting.head || order->between_flushes ||
	    !mls_blocks_writable(blocks)) {
		return true;
	}
	order->between_flushes = blocks->commit.flushing && next_flush_is_ready(item);
	return order->between_flushes;
}

static void
note_host_change(struct mls_blocks *blocks)
{
	uint64_t now = mls_fiber_now();

	/* Those who wait for quiet sleep with no timer while it lasts. */
	if (now - blocks->order.last_change_ns >= MLS_QUIET_NS) {
		mls_event_signal(&blocks->maintenance.wanted);
		mls_event_signal(&blocks->cleaner_wanted);
	}
	blocks->order.last_change_ns = now;
}

static void
apply(struct mls_blocks *blocks, struct mls_item *item)
{
	struct mls_keys *keys = &blocks->keys;
	uint32_t key_id = atomic_load_explicit(&keys->current, memory_order_relaxed);
	int rc = 0;

	if (item->type == MLS_ITEM_BATCH) {
		rc = apply_batch(blocks, mls_batch_of(item));
	} else if (item->type == MLS_ITEM_UNMAP) {
		rc = mls_order_unmap(blocks, item->first, item->end);
	}
	if (item->type == MLS_ITEM_UNMAP ||
	    (item->type == MLS_ITEM_BATCH && mls_batch_of(item)->cause == MLS_CAUSE_DATA)) {
		note_host_change(blocks);
	}
	if (atomic_load_explicit(&keys->table[key_id].leased, memory_order_relaxed) >
	    keys->key_blocks) {
		blocks->params.alert(blocks->params.arg);
	}
	mls_task_list_pop(&blocks->order.items);
	if ((item->type == MLS_ITEM_FLUSH && !item->cancelled) ||
	    (item->type == MLS_ITEM_UNMAP && item->commit && rc == 0)) {
		blocks->order.between_flushes = false;
		mls_commit_flush(blocks, item);
		mls_event_signal(&blocks->commit.wanted);
	} else {
		mls_item_end(item, rc);
	}
	if (blocks->order.starved) {
		mls_event_signal(&blocks->order.to_place);
	}
}

void
mls_applier_main(void *arg)
{
	struct mls_blocks *blocks = arg;

	while (!blocks->stopping) {
		struct mls_item *item = mls_item_of(blocks->order.items.head);

		if (item && may_apply(blocks, item)) {
			apply(blocks, item);
			if (blocks->order.items.head) {
				mls_fiber_pause();
			}
		} else {
			mls_event_wait(&blocks->order.to_apply);
		}
	}
}
