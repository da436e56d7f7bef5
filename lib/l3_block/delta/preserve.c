/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/delta/preserve.h"

#include "l2_index/lookup.h"

#define LINE_BLOCKS 512u
#define MOST_LINES 32768u
/* A line's number is below this. */
#define LINES_PER_ROUND (MLS_SLOT_KEYS / LINE_BLOCKS)
/* Look-ups whose reads of the base overlap. */
#define MOST_SEEKERS 16u
/* As for a write that the base refuses: the waits double from a millisecond, to four seconds. */
#define RETRIES 12u

/* Adjacent addresses, with a bit for each that the newest snapshot is known to have. */
struct line {
	uint64_t tag;
	uint64_t bits[LINE_BLOCKS / 64];
};

struct mls_preserver {
	struct mls_deltas *deltas;
	/* Rises at each restart, which empties every line. */
	uint64_t round;
	/* No bit was lost since the snapshot's delta was empty, so a clear one needs no look-up. */
	bool complete;
	/* The keys of the last block of the index that stayed unreadable. */
	uint64_t bad_first;
	uint64_t bad_end;

	/* The addresses that the seekers look up. */
	uint64_t sought[MLS_BATCH_BLOCKS];
	uint32_t sought_count;
	struct mls_record out[2 * MLS_BATCH_BLOCKS];
	uint32_t out_count;

	uint32_t line_count;
	struct line lines[];
};

int
mls_preserver_create(struct mls_deltas *deltas)
{
	const uint32_t entries = deltas->common->index.params.shape.memtable_entries;
	const uint32_t lines = mls_pow2_floor(mls_clamp(entries / 16, 1, MOST_LINES));

	if (!deltas->preserver) {
		deltas->preserver =
			calloc(1, sizeof(struct mls_preserver) + lines * sizeof(struct line));
		if (!deltas->preserver) {
			return -ENOMEM;
		}
		deltas->preserver->deltas = deltas;
		deltas->preserver->round = 1;
		deltas->preserver->line_count = lines;
	}
	return 0;
}

void
mls_preserver_destroy(struct mls_deltas *deltas)
{
	free(deltas->preserver);
}

size_t
mls_preserver_memory(const struct mls_deltas *deltas)
{
	const struct mls_preserver *preserver = deltas->preserver;

	return preserver ? sizeof(*preserver) + preserver->line_count * sizeof(struct line) : 0;
}

void
mls_preserver_restart(struct mls_deltas *deltas, bool empty)
{
	deltas->preserver->round++;
	deltas->preserver->complete = empty;
}

static inline struct line *
line_of(struct mls_preserver *preserver, uint64_t address)
{
	return &preserver->lines[address / LINE_BLOCKS & (preserver->line_count - 1)];
}

static inline uint64_t
tag_of(const struct mls_preserver *preserver, uint64_t address)
{
	return preserver->round * LINES_PER_ROUND + address / LINE_BLOCKS;
}

static inline bool
is_known(struct mls_preserver *preserver, uint64_t address)
{
	const struct line *line = line_of(preserver, address);

	return line->tag == tag_of(preserver, address) &&
	       mls_bit_test(line->bits, address % LINE_BLOCKS);
}

static void
make_known(struct mls_preserver *preserver, uint64_t address)
{
	struct line *line = line_of(preserver, address);

	if (line->tag != tag_of(preserver, address)) {
		preserver->complete &= line->tag / LINES_PER_ROUND != preserver->round;
		*line = (struct line){.tag = tag_of(preserver, address)};
	}
	mls_bit_set(line->bits, address % LINE_BLOCKS);
}

/* Giving up on a record costs the snapshot a block, so a fault is given time to pass. */
static int
look_up(struct mls_preserver *preserver, uint64_t key, struct mls_record *record)
{
	struct mls_common *common = preserver->deltas->common;

	for (unsigned tries = 0;; tries++) {
		int rc = mls_index_get(&common->index, key, record);

		if (rc == 0 && (!mls_record_unread(record->bytes) ||
				(key >= preserver->bad_first && key < preserver->bad_end))) {
			return 0;
		}
		if (rc == 0 && tries == RETRIES) {
			preserver->bad_first = mls_record_key(record->bytes);
			preserver->bad_end = mls_record_end(record->bytes);
			mls_warn(common, "a block of the index cannot be read, so snapshots lose "
					 "what is now overwritten there");
			return 0;
		}
		if (tries == RETRIES || !mls_is_writable(common)) {
			return -EIO;
		}
		mls_fiber_sleep(MLS_MS << tries);
	}
}

static void
seek(void *arg)
{
	struct mls_preserver *preserver = arg;
	struct mls_deltas *deltas = preserver->deltas;
	const unsigned slot = deltas->list[mls_deltas_newest(deltas)].slot;
	struct mls_record record;

	while (preserver->sought_count > 0) {
		const uint64_t address = preserver->sought[--preserver->sought_count];

		mls_index_get(&deltas->common->index, address, &record);
		if (!preserver->complete) {
			mls_index_get(&deltas->common->index, mls_delta_key(slot, address),
				      &record);
		}
	}
}

/* Brings the old records near, so that the misses of a whole batch overlap. */
static void
warm_up(struct mls_preserver *preserver, const struct mls_record *records, uint32_t count)
{
	struct mls_index *index = &preserver->deltas->common->index;
	struct mls_fiber_group seekers = {0};
	uint64_t following = MLS_NO_KEY;
	struct mls_record record;
	uint64_t wanted;

	preserver->sought_count = 0;
	for (uint32_t i = 0; i < count; i++) {
		const uint64_t address = mls_record_lba(&records[i]).block;

		if (address != following && !is_known(preserver, address) &&
		    !mls_index_prefetch(index, mls_index_view(index), address) &&
		    !mls_index_try_get(index, mls_index_view(index), address, 1, NULL, &record)) {
			preserver->sought[preserver->sought_count++] = address;
		}
		following = address + 1;
	}
	wanted = mls_min(mls_min(preserver->sought_count / 2, MOST_SEEKERS),
			 index->cache.capacity / 16);
	while (seekers.running < wanted &&
	       mls_fiber_group_spawn(&seekers, mls_fiber_thread(), seek, preserver) == 0) {
	}
	mls_fiber_group_join(&seekers);
}

/* The last record with this key among those that are about to be put, or NULL. */
static struct mls_record *
find_planned(struct mls_preserver *preserver, uint64_t key)
{
	for (uint32_t i = preserver->out_count; i-- > 0;) {
		if (mls_record_key(preserver->out[i].bytes) == key) {
			return &preserver->out[i];
		}
	}
	return NULL;
}

enum coverage {
	UNCOVERED,
	COVERED,
	/* The snapshot may lack the address, and must then not fall through to the new block. */
	UNREADABLE,
};

/* Asks the snapshot's delta, and those of deleted snapshots after it. Returns that, or -EIO. */
static int
coverage_of(struct mls_preserver *preserver, int newest, uint64_t address)
{
	const struct mls_deltas *deltas = preserver->deltas;

	if (preserver->complete) {
		return UNCOVERED;
	}
	if (find_planned(preserver, address)) {
		return COVERED;
	}
	for (const struct mls_delta *delta = &deltas->list[newest];
	     delta < deltas->list + deltas->count; delta++) {
		struct mls_record record = {{MLS_HOLE}};
		int rc = 0;

		if (delta->state & MLS_DELTA_HAS_RECORDS) {
			rc = look_up(preserver, mls_delta_key(delta->slot, address), &record);
		}
		if (rc == 0 && mls_record_kind(record.bytes) == MLS_HOLE &&
		    delta->state & MLS_DELTA_HAS_HOLES) {
			rc = look_up(preserver, mls_holes_key(delta->slot, address), &record);
			if (rc == 0 && mls_record_kind(record.bytes) == MLS_LOST &&
			    !mls_holes_has(&record, address)) {
				continue;
			}
		}
		if (rc != 0 || mls_record_kind(record.bytes) != MLS_HOLE) {
			return rc != 0				 ? rc
			       : mls_record_unread(record.bytes) ? UNREADABLE
								 : COVERED;
		}
	}
	return UNCOVERED;
}

/* A bit may go in ahead of its block's new record. Returns 1, 0 if it cannot go in, or -EIO. */
static int
preserve_hole(struct mls_preserver *preserver, struct mls_delta *delta, uint64_t address)
{
	const uint64_t key = mls_holes_key(delta->slot, address);
	struct mls_record *holes = find_planned(preserver, key);

	if (!holes) {
		int rc;

		holes = &preserver->out[preserver->out_count];
		rc = look_up(preserver, key, holes);
		if (rc != 0 || mls_record_kind(holes->bytes) == MLS_POISON) {
			return rc;
		}
		mls_holes_renew(holes, key);
		mls_delta_will_have(delta, MLS_DELTA_HAS_HOLES);
		preserver->out_count++;
	}
	mls_holes_add(holes, address);
	return 1;
}

static int
add_first_change(struct mls_preserver *preserver, int newest, const struct mls_record *change)
{
	struct mls_delta *delta = &preserver->deltas->list[newest];
	const uint64_t address = mls_record_lba(change).block;
	const int coverage = coverage_of(preserver, newest, address);
	struct mls_record old = {{MLS_LOST}};
	struct mls_record *pair;
	int rc = coverage < 0 ? coverage : coverage == COVERED;

	if (coverage == UNCOVERED) {
		rc = look_up(preserver, address, &old);
	}
	if (rc == 0 && mls_record_kind(old.bytes) == MLS_HOLE) {
		rc = preserve_hole(preserver, delta, address);
	}
	if (rc < 0) {
		return rc;
	}
	make_known(preserver, address);
	pair = &preserver->out[preserver->out_count];
	if (rc > 0) {
		preserver->out[preserver->out_count++] = *change;
		return 0;
	}
	pair[1] = *change;
	mls_hand_on(pair, &old, mls_delta_key(delta->slot, address));
	mls_delta_will_have(delta, MLS_DELTA_HAS_RECORDS);
	preserver->out_count += 2;
	return 0;
}

int
mls_preserve(struct mls_deltas *deltas, const struct mls_record *records, uint32_t count,
	     const struct mls_record **all)
{
	struct mls_preserver *preserver = deltas->preserver;
	const int newest = mls_deltas_newest(deltas);
	int rc = 0;

	assert(mls_mutex_is_held(&deltas->lock) && newest >= 0 && count <= MLS_BATCH_BLOCKS);
	warm_up(preserver, records, count);
	preserver->out_count = 0;
	for (uint32_t i = 0; i < count && rc == 0; i++) {
		if (is_known(preserver, mls_record_lba(&records[i]).block)) {
			preserver->out[preserver->out_count++] = records[i];
		} else {
			rc = add_first_change(preserver, newest, &records[i]);
		}
	}
	*all = preserver->out;
	return rc != 0 ? rc : (int)preserver->out_count;
}
