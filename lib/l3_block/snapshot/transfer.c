/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/snapshot/transfer.h"

#include "l2_index/lookup.h"
#include "l2_index/scan.h"

#define SCAN_KEYS 16384u
/* A step puts about so many records, under the deltas' lock. */
#define STEP_RECORDS 64u

struct transfer {
	struct mls_order *order;
	struct mls_deltas *deltas;
	uint64_t id;
	unsigned slot;
	/* Some key was passed over, since the index is unreadable there. */
	bool met_damage;

	struct mls_scan scan;
	uint64_t keys[SCAN_KEYS];
	uint32_t key_count;

	/*
	 * The step under way: the delta that inherits, if any; the blocks that leave; its records.
	 */
	struct mls_delta *heir;
	uint64_t blocks;
	struct mls_record out[STEP_RECORDS + MLS_HOLES_PER_RECORD + 1];
	uint32_t out_count;
};

/* Plans what becomes of one record of the delta. Returns 0, -EBADMSG to leave it, or an errno. */
typedef int plan_fn(struct transfer *transfer, uint64_t key, const struct mls_record *record);

static int
get(struct transfer *transfer, uint64_t key, struct mls_record *record)
{
	int rc = mls_index_get(&transfer->order->common->index, key, record);

	return rc == 0 && mls_record_unread(record->bytes) ? -EBADMSG : rc;
}

static void
add_hole(struct transfer *transfer, uint64_t key)
{
	mls_record_make(transfer->out[transfer->out_count++].bytes, MLS_RECORD_SIZE, key, MLS_HOLE,
			0);
}

static void
add_move(struct transfer *transfer, uint64_t key, const struct mls_record *record, uint64_t to)
{
	struct mls_record *pair = &transfer->out[transfer->out_count++];

	add_hole(transfer, key);
	mls_hand_on(pair, record, to);
}

/* Returns 1 if the heir has an older version of the block, 0 if not, or an errno. */
static int
heir_has(struct transfer *transfer, uint64_t address)
{
	const struct mls_delta *heir = transfer->heir;
	struct mls_record found;
	int rc = get(transfer, mls_delta_key(heir->slot, address), &found);

	if (rc != 0 || mls_record_kind(found.bytes) != MLS_HOLE) {
		return rc != 0 ? rc : 1;
	}
	rc = get(transfer, mls_holes_key(heir->slot, address), &found);
	return rc != 0 ? rc
		       : mls_record_kind(found.bytes) == MLS_POISON ||
				 mls_holes_has(&found, address);
}

static int
fold_record(struct transfer *transfer, uint64_t key, const struct mls_record *record)
{
	const int rc = transfer->heir ? heir_has(transfer, mls_key_address(key)) : 1;

	if (rc < 0) {
		return rc;
	}
	if (rc > 0) {
		add_hole(transfer, key);
	} else {
		mls_delta_will_have(transfer->heir, MLS_DELTA_HAS_RECORDS);
		add_move(transfer, key, record,
			 mls_delta_key(transfer->heir->slot, mls_key_address(key)));
	}
	transfer->blocks += mls_record_is_put(record);
	return 0;
}

/* Where the heir has a record too, that is older, and it is the one that counts. */
static int
fold_holes(struct transfer *transfer, uint64_t key, const struct mls_record *record)
{
	if (transfer->heir) {
		const uint64_t to = mls_delta_key(transfer->heir->slot, mls_key_address(key));
		struct mls_record *holes = &transfer->out[transfer->out_count];
		int rc = get(transfer, to, holes);

		if (rc != 0) {
			return rc;
		}
		if (mls_record_kind(holes->bytes) != MLS_POISON) {
			mls_holes_renew(holes, to);
			for (unsigned i = MLS_HEAD_SIZE; i < MLS_RECORD_SIZE; i++) {
				holes->bytes[i] |= record->bytes[i];
			}
			mls_delta_will_have(transfer->heir, MLS_DELTA_HAS_HOLES);
			transfer->out_count++;
		}
	}
	add_hole(transfer, key);
	return 0;
}

static int
undo_record(struct transfer *transfer, uint64_t key, const struct mls_record *record)
{
	add_move(transfer, key, record, mls_key_address(key));
	transfer->blocks += mls_record_is_put(record);
	return 0;
}

/* An address that has a record too gets that afterwards. */
static int
undo_holes(struct transfer *transfer, uint64_t key, const struct mls_record *record)
{
	const uint64_t first = mls_holes_first(key);
	const uint64_t end = mls_min(first + MLS_HOLES_PER_RECORD, transfer->order->common->size);

	for (uint64_t address = first; address < end; address++) {
		if (mls_holes_has(record, address)) {
			add_hole(transfer, address);
		}
	}
	add_hole(transfer, key);
	return 0;
}

/* Deals with the keys from `*at` on, as far as one step goes. */
static int
take_step(struct transfer *transfer, plan_fn *plan, uint32_t *at)
{
	struct mls_deltas *deltas = transfer->deltas;
	const int place = mls_deltas_place(deltas, transfer->id);
	int rc = 0;

	transfer->heir = mls_deltas_previous(deltas, place) >= 0 ? &deltas->list[place - 1] : NULL;
	transfer->blocks = transfer->out_count = 0;
	for (uint32_t keys = 0; keys < STEP_RECORDS && transfer->out_count < STEP_RECORDS &&
				*at < transfer->key_count && rc == 0;
	     keys++) {
		const uint64_t key = transfer->keys[(*at)++];
		struct mls_record record;

		rc = get(transfer, key, &record);
		if (rc == 0 && mls_record_kind(record.bytes) != MLS_HOLE) {
			rc = mls_record_kind(record.bytes) == MLS_POISON
				     ? -EBADMSG
				     : plan(transfer, key, &record);
		}
		transfer->met_damage |= rc == -EBADMSG;
		rc = rc == -EBADMSG ? 0 : rc;
	}
	rc = rc != 0 ? rc
		     : mls_order_put_aside(transfer->order, transfer->out, transfer->out_count);
	if (rc == 0) {
		mls_delta_note_loss(&deltas->list[place], transfer->blocks);
	}
	return rc;
}

static int
keep_keys(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct transfer *transfer = MLS_CONTAINER(scan, struct transfer, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (transfer->key_count == SCAN_KEYS) {
			return 1;
		}
		if (mls_record_kind(record) == MLS_POISON) {
			transfer->met_damage = true;
		} else {
			transfer->keys[transfer->key_count++] = mls_record_key(record);
		}
	}
	return 0;
}

/* Goes through the delta's records, or its records of holes. */
static int
run(struct transfer *transfer, bool holes, plan_fn *plan)
{
	struct mls_common *common = transfer->order->common;
	uint64_t first = mls_delta_key(transfer->slot, holes ? MLS_FIRST_HOLES : 0);
	const uint64_t end = mls_delta_key(transfer->slot, holes ? MLS_SLOT_KEYS : MLS_FIRST_HOLES);
	int more;
	int rc;

	do {
		transfer->scan = (struct mls_scan){
			.family = MLS_FAMILY_MAIN, .first = first, .end = end, .visit = keep_keys};
		transfer->key_count = 0;
		more = mls_index_scan(&common->index, &transfer->scan);
		rc = more < 0 ? more : 0;
		for (uint32_t at = 0; at < transfer->key_count && rc == 0;) {
			mls_mutex_lock(&transfer->deltas->lock);
			rc = mls_is_working(common) ? take_step(transfer, plan, &at) : -ECANCELED;
			mls_mutex_unlock(&transfer->deltas->lock);
			first = transfer->keys[at > 0 ? at - 1 : 0] + 1;
			mls_fiber_pause();
		}
		/* Whoever deletes a snapshot wants the space back. */
		mls_maintenance_request(transfer->order->maintenance,
					(struct mls_work){.kind = MLS_WORK_FIND_DEAD});
		mls_signal_progress(common);
	} while (rc == 0 && more > 0);
	return rc == 0 && transfer->met_damage ? -EBADMSG : rc;
}

/* The second pass would let a bit hide a record that the first has left. */
static int
run_both(struct mls_order *order, uint64_t id, bool undoes)
{
	struct transfer *transfer = calloc(1, sizeof(*transfer));
	int rc;

	if (!transfer) {
		return -ENOMEM;
	}
	transfer->order = order;
	transfer->deltas = order->deltas;
	transfer->id = id;
	transfer->slot = order->deltas->list[mls_deltas_place(order->deltas, id)].slot;
	rc = run(transfer, undoes, undoes ? undo_holes : fold_record);
	rc = rc != 0 ? rc : run(transfer, !undoes, undoes ? undo_record : fold_holes);
	free(transfer);
	return rc;
}

int
mls_erase_keys(struct mls_order *order, uint64_t first, uint64_t end)
{
	int rc = 0;

	/* An unmap erases under this lock too, and one erasure can be under way. */
	mls_mutex_lock(&order->deltas->lock);
	while (rc == 0 && mls_is_rebuilding(order->maintenance)) {
		rc = mls_is_working(order->common)
			     ? mls_maintenance_await(order->maintenance, false)
			     : -ECANCELED;
	}
	if (rc == 0) {
		rc = mls_maintenance_request(
			order->maintenance,
			(struct mls_work){MLS_WORK_ERASE, true, first, .end = end});
	}
	mls_mutex_unlock(&order->deltas->lock);
	return rc;
}

int
mls_fold_delta(struct mls_order *order, uint64_t id)
{
	struct mls_deltas *deltas = order->deltas;
	int rc = run_both(order, id, false);
	const int place = mls_deltas_place(deltas, id);
	const uint64_t first = mls_delta_key(deltas->list[place].slot, 0);

	if (rc == -EBADMSG && mls_deltas_previous(deltas, place) < 0) {
		rc = mls_erase_keys(order, first, first + MLS_SLOT_KEYS);
	}
	if (rc == 0) {
		mls_mutex_lock(&deltas->lock);
		mls_mutex_lock(&order->common->lock);
		rc = mls_deltas_remove(deltas, mls_deltas_place(deltas, id));
		mls_mutex_unlock(&order->common->lock);
		mls_mutex_unlock(&deltas->lock);
	}
	return rc;
}

int
mls_undo_delta(struct mls_order *order, uint64_t id)
{
	struct mls_deltas *deltas = order->deltas;
	int rc = run_both(order, id, true);

	if (rc == 0) {
		mls_mutex_lock(&deltas->lock);
		mls_deltas_note_emptied(deltas, mls_deltas_place(deltas, id));
		mls_mutex_unlock(&deltas->lock);
	}
	return rc;
}

struct search {
	struct mls_scan scan;
	enum mls_sought sought;
};

static int
stop_at_sought(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	const enum mls_sought sought = MLS_CONTAINER(scan, struct search, scan)->sought;

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (sought == MLS_SEEK_ANYTHING ||
		    (mls_record_kind(record) == MLS_POISON &&
		     (sought == MLS_SEEK_DAMAGE || !mls_record_unread(record)))) {
			return 1;
		}
	}
	return 0;
}

int
mls_index_has(struct mls_order *order, uint64_t first, uint64_t end, enum mls_sought sought)
{
	struct search search = {
		{.family = MLS_FAMILY_MAIN, .first = first, .end = end, .visit = stop_at_sought},
		sought};

	return mls_index_scan(&order->common->index, &search.scan);
}
