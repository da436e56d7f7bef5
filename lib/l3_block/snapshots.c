/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls of blocks.h that are about snapshots. */

#include "l3_block/delta/pressure.h"
#include "l3_block/delta/view.h"
#include "l3_block/order/change.h"
#include "l3_block/order/intake.h"
#include "l3_block/parts.h"
#include "l3_block/snapshot/reclaim.h"
#include "l3_block/snapshot/transfer.h"

const struct mls_snapshot *
mls_blocks_next_snapshot(const struct mls_blocks *blocks, uint64_t after)
{
	for (unsigned i = 0; i < blocks->deltas.count; i++) {
		const struct mls_delta *delta = &blocks->deltas.list[i];

		if (delta->snapshot.id > after && !mls_delta_is_deleted(delta)) {
			return &delta->snapshot;
		}
	}
	return NULL;
}

uint64_t
mls_blocks_reverting(const struct mls_blocks *blocks)
{
	return mls_deltas_reverting(&blocks->deltas);
}

static bool
is_damaged(const struct mls_blocks *blocks, const struct mls_delta *delta)
{
	const uint64_t first = mls_delta_key(delta->slot, 0);

	return mls_damage_next(&blocks->common.damage, first).first < first + MLS_SLOT_KEYS;
}

struct mls_snapshot_use
mls_blocks_snapshot_use(const struct mls_blocks *blocks, uint64_t id)
{
	const struct mls_deltas *deltas = &blocks->deltas;
	const int place = mls_deltas_find(deltas, id);
	struct mls_snapshot_use use = {.blocks = deltas->list[place].blocks};

	for (unsigned i = place; i < deltas->count; i++) {
		use.changed |= !mls_delta_is_empty(&deltas->list[i]);
		use.damaged |= is_damaged(blocks, &deltas->list[i]);
	}
	return use;
}

void
mls_blocks_get_snapshot_space(const struct mls_blocks *blocks, struct mls_snapshot_space *space)
{
	const struct mls_deltas *deltas = &blocks->deltas;

	*space = (struct mls_snapshot_space){
		.held_bytes = mls_bytes(mls_deltas_held(deltas, false)),
		.releasing_bytes = mls_bytes(mls_deltas_held(deltas, true)),
		.room_bytes = mls_bytes(mls_deltas_room(deltas)),
		.dropped = deltas->dropped,
		.low = mls_deltas_hold_much(deltas),
	};
}

struct changing {
	struct mls_blocks *blocks;
	const struct mls_snapshot_change *change;
	unsigned slot;
	struct mls_log *marker;
};

static int
make_change(void *arg)
{
	const struct changing *changing = arg;
	const struct mls_snapshot_change *change = changing->change;
	struct mls_deltas *deltas = &changing->blocks->deltas;
	const int place = mls_deltas_find(deltas, change->id);
	int rc = 0;

	if (change->id != MLS_LIVE && change->deletes) {
		mls_deltas_delete(deltas, place);
	} else if (change->id != MLS_LIVE) {
		mls_delta_set_flags(&deltas->list[place], change->flags);
	}
	if (change->before_cut) {
		change->before_cut(change->arg, change->taken);
	}
	if (change->taken) {
		rc = mls_deltas_add(deltas, change->taken, changing->slot, changing->marker);
	}
	mls_order_update_allowance(&changing->blocks->order);
	mls_event_signal(&deltas->wanted);
	return rc;
}

/* A free slot holds nothing, unless the index has lost a block near it. */
static int
prepare_slot(struct changing *changing)
{
	struct mls_order *order = &changing->blocks->order;
	uint64_t first;
	int rc;

	if (mls_deltas_free_slot(order->deltas) == 0 || mls_deltas_crowd_index(order->deltas)) {
		mls_reclaim_await(order, MLS_LIVE);
	}
	changing->slot = mls_deltas_free_slot(order->deltas);
	if (changing->slot == 0 || mls_deltas_crowd_index(order->deltas)) {
		return -ENOSPC;
	}
	first = mls_delta_key(changing->slot, 0);
	rc = mls_index_has(order, first, first + MLS_SLOT_KEYS, MLS_SEEK_ANYTHING);
	rc = rc > 0 ? mls_erase_keys(order, first, first + MLS_SLOT_KEYS) : rc;
	return rc != 0 ? rc : mls_deltas_prepare(order->deltas, &changing->marker);
}

/* In atomic mode a revert's own changes would hold up its commits, with no host to flush them. */
static int
drain(struct mls_blocks *blocks)
{
	const int rc = mls_order_drain(&blocks->order);

	if (mls_deltas_reverting(&blocks->deltas) != MLS_LIVE) {
		mls_commit_waive_flush(&blocks->commit);
	}
	return rc;
}

int
mls_blocks_change_snapshots(struct mls_blocks *blocks, const struct mls_snapshot_change *change)
{
	struct changing changing = {.blocks = blocks, .change = change};
	const struct mls_commit_stages stages = {
		.what = "changing the snapshots", .before_cut = make_change, .arg = &changing};
	int rc = change->taken ? prepare_slot(&changing) : 0;

	rc = rc != 0 ? rc : drain(blocks);
	if (rc == 0) {
		mls_mutex_lock(&blocks->deltas.lock);
		rc = mls_deltas_find(&blocks->deltas, change->id) < 0
			     ? -ENOENT
			     : mls_commit_now(&blocks->commit, &stages);
		mls_mutex_unlock(&blocks->deltas.lock);
	}
	mls_log_put(changing.marker);
	return rc;
}

int
mls_blocks_await_release(struct mls_blocks *blocks)
{
	int rc = mls_reclaim_await(&blocks->order, MLS_LIVE);

	return rc != 0 ? rc
		       : mls_blocks_request(
				 blocks,
				 (struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
}

struct mls_listing *
mls_blocks_listing(struct mls_blocks *blocks, const struct mls_listing_params *params)
{
	return mls_listing_create(&blocks->deltas, params);
}

int
mls_blocks_prepare_revert(struct mls_blocks *blocks, uint64_t id)
{
	const struct mls_deltas *deltas = &blocks->deltas;
	int rc = mls_order_drain(&blocks->order);
	uint64_t slots = 0;

	rc = rc != 0 ? rc : mls_reclaim_await(&blocks->order, id);
	if (rc == 0 && mls_deltas_find(deltas, id) < 0) {
		return -ENOENT;
	}
	for (int i = mls_deltas_find(deltas, id); rc == 0 && i < (int)deltas->count; i++) {
		slots |= mls_bit(deltas->list[i].slot);
	}
	for (; slots != 0 && rc == 0; slots &= slots - 1) {
		const uint64_t first = mls_delta_key(__builtin_ctzll(slots), 0);

		rc = mls_index_has(&blocks->order, first, first + MLS_SLOT_KEYS, MLS_SEEK_DAMAGE);
	}
	return rc > 0 ? -EBADMSG : rc;
}

int
mls_blocks_reserve_revert(struct mls_blocks *blocks, const struct mls_revert_needs *needs,
			  uint64_t *missing)
{
	struct mls_backing *backing = &blocks->space.backing;
	const uint64_t needed = backing->floor + needs->wanted + MLS_BATCH_BLOCKS;

	*missing = mls_deltas_shortfall(&blocks->deltas, needs->wanted, needs->freed);
	if (*missing > 0 || !mls_deltas_index_takes(&blocks->deltas, needs->changed)) {
		return -ENOSPC;
	}
	if (!mls_backing_is_thin(backing) || needs->wanted == 0) {
		return 0;
	}
	mls_backing_hold(backing, true);
	do {
		const uint64_t unused = mls_segments_unused(&blocks->space.segments) + needs->freed;

		*missing = needed - mls_min(needed, unused);
	} while (*missing > 0 && mls_backing_extend(backing, MLS_BACKING_DATA));
	/* A pool that has given all that was asked for holds no write up. */
	*missing = backing->full ? *missing : 0;
	return *missing > 0 || backing->index_is_short ? -ENOSPC : 0;
}

void
mls_blocks_end_reservation(struct mls_blocks *blocks)
{
	mls_backing_hold(&blocks->space.backing, false);
	mls_signal_progress(&blocks->common);
}

int
mls_blocks_undo_changes(struct mls_blocks *blocks)
{
	const struct mls_deltas *deltas = &blocks->deltas;
	const uint64_t id = deltas->list[mls_deltas_newest(deltas)].snapshot.id;
	int rc = drain(blocks);

	rc = rc != 0 ? rc : mls_reclaim_await(&blocks->order, id);
	return rc != 0 ? rc : mls_undo_delta(&blocks->order, id);
}

int
mls_blocks_lose_block(struct mls_blocks *blocks, uint64_t address)
{
	struct mls_record lost;
	uint32_t done;
	int rc;

	mls_record_make(lost.bytes, MLS_RECORD_SIZE, address, MLS_LOST, 0);
	mls_mutex_lock(&blocks->deltas.lock);
	rc = mls_order_change(&blocks->order, &lost, 1, &done);
	mls_mutex_unlock(&blocks->deltas.lock);
	return rc;
}

int
mls_blocks_clear_new_addresses(struct mls_blocks *blocks)
{
	const uint64_t size = blocks->common.size;
	int rc = mls_index_has(&blocks->order, size, MLS_SLOT_KEYS, MLS_SEEK_LOSS);

	return rc > 0 ? mls_erase_keys(&blocks->order, size, MLS_SLOT_KEYS) : rc;
}
