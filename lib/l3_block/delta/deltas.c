/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The list of deltas, and the meta of their markers:
 *
 *   0      1       2       3        11     19     27     71     135
 *   | slot | state | flags | blocks | time | size | mark | name |
 */

#include "l3_block/delta/preserve.h"

enum {
	AT_SLOT = 0,
	AT_STATE = 1,
	AT_FLAGS = 2,
	AT_BLOCKS = 3,
	AT_TIME = AT_BLOCKS + 8,
	AT_SIZE = AT_TIME + 8,
	AT_MARK = AT_SIZE + 8,
	AT_NAME = AT_MARK + MLS_SNAPSHOT_MARK_SIZE,
	META_SIZE = AT_NAME + MLS_SNAPSHOT_NAME_SIZE,
};

_Static_assert(META_SIZE == 135, "a delta's meta");

#define ALL_STATES (MLS_DELTA_DELETED | MLS_DELTA_HAS_RECORDS | MLS_DELTA_HAS_HOLES)
#define ALL_FLAGS (MLS_SNAPSHOT_KEEP | MLS_SNAPSHOT_REVERTING | MLS_SNAPSHOT_HIDDEN)

static void
encode(const struct mls_delta *delta)
{
	const struct mls_snapshot_label *label = &delta->snapshot.label;
	uint8_t *meta = delta->marker->meta;

	meta[AT_SLOT] = delta->slot;
	meta[AT_STATE] = delta->state;
	meta[AT_FLAGS] = delta->snapshot.flags;
	mls_store(meta + AT_BLOCKS, 8, delta->blocks);
	mls_store(meta + AT_TIME, 8, label->time);
	mls_store(meta + AT_SIZE, 8, label->size);
	memcpy(meta + AT_MARK, label->mark, sizeof(label->mark));
	memcpy(meta + AT_NAME, label->name, sizeof(label->name));
}

static void
save(const struct mls_delta *delta)
{
	encode(delta);
	mls_store_meta_changed(delta->marker);
}

static bool
decode(struct mls_delta *delta, struct mls_log *marker)
{
	const uint8_t *meta = marker->meta;
	struct mls_snapshot_label *label = &delta->snapshot.label;

	if (marker->meta_len != META_SIZE || marker->extents.count != 0) {
		return false;
	}
	*delta = (struct mls_delta){.snapshot = {.id = marker->id, .flags = meta[AT_FLAGS]},
				    .marker = marker,
				    .slot = meta[AT_SLOT],
				    .state = meta[AT_STATE],
				    .blocks = mls_load(meta + AT_BLOCKS, 8)};
	label->time = mls_load(meta + AT_TIME, 8);
	label->size = mls_load(meta + AT_SIZE, 8);
	memcpy(label->mark, meta + AT_MARK, sizeof(label->mark));
	memcpy(label->name, meta + AT_NAME, sizeof(label->name));
	return delta->slot >= 1 && delta->slot <= MLS_MAX_DELTAS && !(delta->state & ~ALL_STATES) &&
	       !(delta->snapshot.flags & ~ALL_FLAGS) && label->name[sizeof(label->name) - 1] == 0;
}

/* A deleted snapshot's delta is needed as long as an older snapshot is there. */
static void
note_change(struct mls_deltas *deltas)
{
	uint64_t slots = 0;

	for (unsigned i = 0; i < deltas->count; i++) {
		if (slots != 0 || !mls_delta_is_deleted(&deltas->list[i])) {
			slots |= mls_bit(deltas->list[i].slot);
		}
	}
	mls_maintenance_need_slots(deltas->maintenance, slots);
	deltas->generation++;
}

int
mls_deltas_load(struct mls_deltas *deltas)
{
	struct mls_log *marker = NULL;
	unsigned snapshots = 0;
	uint64_t slots = 0;

	while ((marker = mls_store_next(deltas->common->store, MLS_BUCKET_DELTAS,
					marker ? marker->id : 0))) {
		struct mls_delta delta;

		if (!decode(&delta, marker) || slots & mls_bit(delta.slot) ||
		    delta.snapshot.label.size > deltas->common->size ||
		    (!mls_delta_is_deleted(&delta) && ++snapshots > MLS_MAX_SNAPSHOTS)) {
			return -EBADMSG;
		}
		slots |= mls_bit(delta.slot);
		deltas->list[deltas->count++] = delta;
	}
	note_change(deltas);
	return deltas->count > 0 ? mls_preserver_create(deltas) : 0;
}

int
mls_deltas_place(const struct mls_deltas *deltas, uint64_t id)
{
	int place = (int)deltas->count;

	while (id != MLS_LIVE && place-- > 0 && deltas->list[place].snapshot.id != id) {
	}
	return place;
}

int
mls_deltas_find(const struct mls_deltas *deltas, uint64_t id)
{
	const int place = mls_deltas_place(deltas, id);

	return id != MLS_LIVE && place >= 0 && mls_delta_is_deleted(&deltas->list[place]) ? -1
											  : place;
}

int
mls_deltas_previous(const struct mls_deltas *deltas, int place)
{
	while (place-- > 0 && mls_delta_is_deleted(&deltas->list[place])) {
	}
	return place;
}

uint64_t
mls_deltas_reverting(const struct mls_deltas *deltas)
{
	for (unsigned i = 0; i < deltas->count; i++) {
		if (deltas->list[i].snapshot.flags & MLS_SNAPSHOT_REVERTING) {
			return deltas->list[i].snapshot.id;
		}
	}
	return MLS_LIVE;
}

unsigned
mls_deltas_free_slot(const struct mls_deltas *deltas)
{
	uint64_t taken = 1;

	for (unsigned i = 0; i < deltas->count; i++) {
		taken |= mls_bit(deltas->list[i].slot);
	}
	return ~taken != 0 ? __builtin_ctzll(~taken) : 0;
}

int
mls_deltas_prepare(struct mls_deltas *deltas, struct mls_log **marker)
{
	int rc = mls_preserver_create(deltas);

	return rc != 0 ? rc
		       : mls_store_create(deltas->common->store, MLS_BUCKET_DELTAS, 1, 0, META_SIZE,
					  marker);
}

int
mls_deltas_add(struct mls_deltas *deltas, struct mls_snapshot *snapshot, unsigned slot,
	       struct mls_log *marker)
{
	struct mls_delta *delta = &deltas->list[deltas->count];
	int rc;

	assert(mls_mutex_is_held(&deltas->lock) && deltas->count < MLS_MAX_DELTAS);
	snapshot->id = marker->id;
	*delta = (struct mls_delta){.snapshot = *snapshot, .marker = marker, .slot = slot};
	encode(delta);
	rc = mls_store_replace(deltas->common->store, NULL, marker);
	if (rc == 0) {
		deltas->count++;
		note_change(deltas);
		mls_preserver_restart(deltas, true);
	}
	return rc;
}

int
mls_deltas_remove(struct mls_deltas *deltas, int place)
{
	struct mls_delta *delta = &deltas->list[place];
	const uint64_t first = mls_delta_key(delta->slot, 0);
	int rc = mls_store_replace(deltas->common->store, delta->marker, NULL);

	assert(mls_mutex_is_held(&deltas->lock) && mls_delta_is_deleted(delta));
	if (rc == 0) {
		mls_forget_damage(deltas->common, first, first + MLS_SLOT_KEYS);
		memmove(delta, delta + 1, (--deltas->count - place) * sizeof(*delta));
		note_change(deltas);
	}
	return rc;
}

void
mls_deltas_delete(struct mls_deltas *deltas, int place)
{
	struct mls_delta *delta = &deltas->list[place];

	assert(mls_mutex_is_held(&deltas->lock));
	if (place == mls_deltas_newest(deltas)) {
		mls_preserver_restart(deltas, false);
	}
	delta->state |= MLS_DELTA_DELETED;
	delta->snapshot = (struct mls_snapshot){.id = delta->snapshot.id};
	save(delta);
	note_change(deltas);
	/* What held up a fold may not be needed any more. */
	for (unsigned i = 0; i < deltas->count; i++) {
		deltas->list[i].retry_ns = 0;
	}
	mls_event_signal(&deltas->wanted);
}

void
mls_deltas_note_emptied(struct mls_deltas *deltas, int place)
{
	struct mls_delta *delta = &deltas->list[place];

	assert(mls_mutex_is_held(&deltas->lock) && place + 1 == (int)deltas->count);
	delta->state = 0;
	delta->blocks = 0;
	save(delta);
	note_change(deltas);
	mls_preserver_restart(deltas, true);
}

void
mls_delta_set_flags(struct mls_delta *delta, unsigned flags)
{
	delta->snapshot.flags = flags;
	save(delta);
}

void
mls_delta_will_have(struct mls_delta *delta, enum mls_delta_state kind)
{
	if (!(delta->state & kind)) {
		delta->state |= kind;
		save(delta);
	}
}

void
mls_delta_note_loss(struct mls_delta *delta, uint64_t blocks)
{
	delta->blocks -= mls_min(delta->blocks, blocks);
	save(delta);
}

/* One call puts into one delta at most. */
void
mls_deltas_note_puts(struct mls_deltas *deltas, const struct mls_record *records, uint32_t count)
{
	uint64_t inherited = 0;
	uint64_t slot = 0;

	for (uint32_t i = 0; deltas->count > 0 && i < count; i++) {
		if (mls_record_inherited(records[i].bytes)) {
			slot = mls_record_key(records[i].bytes) / MLS_SLOT_KEYS;
			inherited++;
		}
	}
	for (unsigned i = 0; slot != 0 && i < deltas->count; i++) {
		if (deltas->list[i].slot == slot) {
			deltas->list[i].blocks += inherited;
			save(&deltas->list[i]);
		}
	}
}
