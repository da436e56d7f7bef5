/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both look at the live content first and then at ever older deltas, the way that records travel.
 * They start again if the list changes meanwhile, since a slot may then be another's.
 */

#include "l3_block/delta/view.h"

#include "l2_index/lookup.h"
#include "l2_index/scan.h"

/* A listing finds its candidates for so many blocks at a time. */
#define WINDOW (UINT32_C(1) << 18)

static int
get_run(struct mls_index *index, uint64_t first, uint32_t count, struct mls_record *records)
{
	int rc = 0;

	if (!mls_index_try_get(index, mls_index_view(index), first, count, NULL, records)) {
		for (uint32_t i = 0; i < count && rc == 0; i++) {
			rc = mls_index_get(index, first + i, &records[i]);
		}
	}
	return rc;
}

/* Puts what a delta has of the blocks in place of what newer ones had. */
static int
overlay(struct mls_index *index, const struct mls_delta *delta, uint64_t first, uint32_t count,
	struct mls_record *records)
{
	const unsigned slot = delta->slot;
	const unsigned state = delta->state;
	struct mls_record found[MLS_VIEW_RECORDS];
	int rc = 0;

	for (uint32_t i = 0; state & MLS_DELTA_HAS_HOLES && i < count; i++) {
		if (i == 0 || (first + i) % MLS_HOLES_PER_RECORD == 0) {
			rc = mls_index_get(index, mls_holes_key(slot, first + i), found);
		}
		if (rc != 0) {
			return rc;
		}
		if (mls_record_kind(found->bytes) == MLS_POISON) {
			records[i] = *found;
		} else if (mls_holes_has(found, first + i)) {
			records[i] = (struct mls_record){{MLS_HOLE}};
		}
	}
	if (state & MLS_DELTA_HAS_RECORDS) {
		rc = get_run(index, mls_delta_key(slot, first), count, found);
		for (uint32_t i = 0; i < count && rc == 0; i++) {
			if (mls_record_kind(found[i].bytes) != MLS_HOLE) {
				records[i] = found[i];
			}
		}
	}
	return rc;
}

int
mls_deltas_look_up(const struct mls_deltas *deltas, uint64_t id, uint64_t first, uint32_t count,
		   struct mls_record *records)
{
	struct mls_index *index = &deltas->common->index;
	uint64_t generation;
	int rc;

	assert(count <= MLS_VIEW_RECORDS);
	do {
		const int place = mls_deltas_find(deltas, id);

		generation = deltas->generation;
		rc = place < 0 ? -ENOENT : get_run(index, first, count, records);
		for (int i = (int)deltas->count;
		     i-- > place && rc == 0 && generation == deltas->generation;) {
			rc = overlay(index, &deltas->list[i], first, count, records);
		}
	} while (rc == 0 && generation != deltas->generation);
	return rc;
}

struct mls_listing {
	const struct mls_deltas *deltas;
	struct mls_listing_params params;
	struct mls_scan scan;
	uint64_t size;
	/* The next block to give; and the blocks that `candidates` is about. */
	uint64_t position;
	uint64_t first;
	uint64_t end;
	/* The least address that the scans met. */
	uint64_t least;
	uint64_t candidates[WINDOW / 64];
};

struct mls_listing *
mls_listing_create(const struct mls_deltas *deltas, const struct mls_listing_params *params)
{
	struct mls_listing *listing = calloc(1, sizeof(*listing));
	const int place = mls_deltas_find(deltas, params->id);

	if (listing) {
		listing->deltas = deltas;
		listing->params = *params;
		/* A revert must also empty what growth has added. */
		listing->size = place < 0 || params->id == MLS_LIVE ||
						(params->changes && params->other > params->id)
					? deltas->common->size
					: deltas->list[place].snapshot.label.size;
		listing->position = params->first;
	}
	return listing;
}

void
mls_listing_destroy(struct mls_listing *listing)
{
	free(listing);
}

/* The scan ends at the first record beyond the window. */
static int
note_candidates(struct mls_scan *scan, const uint8_t *bytes, size_t count)
{
	struct mls_listing *listing = MLS_CONTAINER(scan, struct mls_listing, scan);
	const struct mls_record *record = (const struct mls_record *)bytes;

	for (; count-- > 0; record++) {
		const uint64_t key = mls_record_key(record->bytes);
		const bool holes = mls_key_is_of_holes(key);
		const bool sifts = holes && mls_record_kind(record->bytes) == MLS_LOST;
		const uint64_t first = holes ? mls_holes_first(key) : mls_key_address(key);
		const uint64_t end = first + (mls_record_end(record->bytes) - key) *
						     (holes ? MLS_HOLES_PER_RECORD : 1);

		listing->least = mls_min(listing->least, first);
		if (first >= listing->end) {
			return 1;
		}
		for (uint64_t at = first; at < mls_min(end, listing->end); at++) {
			if (!sifts || mls_holes_has(record, at)) {
				mls_bit_set(listing->candidates, at - listing->first);
			}
		}
	}
	return 0;
}

static int
scan_keys(struct mls_listing *listing, uint64_t first, uint64_t end)
{
	int rc;

	listing->scan = (struct mls_scan){
		.family = MLS_FAMILY_MAIN, .first = first, .end = end, .visit = note_candidates};
	rc = mls_index_scan(&listing->deltas->common->index, &listing->scan);
	return rc < 0 ? rc : 0;
}

/* A snapshot's data is live or in a later delta. What changed is in the deltas between the two. */
static int
scan_sources(struct mls_listing *listing, uint64_t end)
{
	const struct mls_deltas *deltas = listing->deltas;
	const struct mls_listing_params *params = &listing->params;
	const uint64_t generation = deltas->generation;
	const int own = mls_deltas_find(deltas, params->id);
	const int other = mls_deltas_find(deltas, params->changes ? params->other : MLS_LIVE);
	int rc;

	if (own < 0 || other < 0) {
		return -ENOENT;
	}
	rc = params->changes ? 0 : scan_keys(listing, listing->first, end);
	for (int i = (int)mls_max(own, other);
	     i-- > (int)mls_min(own, other) && rc == 0 && generation == deltas->generation;) {
		const unsigned slot = deltas->list[i].slot;
		const unsigned state = deltas->list[i].state;

		if (state & MLS_DELTA_HAS_RECORDS) {
			rc = scan_keys(listing, mls_delta_key(slot, listing->first),
				       mls_delta_key(slot, end));
		}
		if (rc == 0 && params->changes && state & MLS_DELTA_HAS_HOLES) {
			rc = scan_keys(listing, mls_holes_key(slot, listing->first),
				       mls_holes_key(slot, end - 1) + 1);
		}
	}
	return rc == 0 && generation != deltas->generation ? -EAGAIN : rc;
}

/* A scan sorts the memtables' share of its range, so only one after an empty window looks far. */
static int
next_window(struct mls_listing *listing)
{
	const bool far = listing->end > 0 && listing->least >= listing->end;
	int rc;

	listing->first = listing->position / MLS_HOLES_PER_RECORD * MLS_HOLES_PER_RECORD;
	listing->end = mls_min(listing->first + WINDOW, listing->size);
	do {
		memset(listing->candidates, 0, mls_div_up(listing->end - listing->first, 64) * 8);
		listing->least = listing->size;
		rc = scan_sources(listing, far ? listing->size : listing->end);
	} while (rc == -EAGAIN);
	if (rc != 0) {
		listing->end = 0;
	} else if (listing->least >= listing->end) {
		listing->position = far ? listing->least : listing->end;
	}
	return rc;
}

static bool
is_candidate(const struct mls_listing *listing, uint64_t address)
{
	return address < listing->end &&
	       mls_bit_test(listing->candidates, address - listing->first);
}

static void
skip_to_candidate(struct mls_listing *listing)
{
	while (listing->position < listing->end && !is_candidate(listing, listing->position)) {
		const uint64_t at = listing->position - listing->first;

		listing->position += listing->candidates[at / 64] >> at % 64 ? 1 : 64 - at % 64;
		listing->position = mls_min(listing->position, listing->end);
	}
}

/* Takes the candidates from the position on, as far as they are adjacent and of one kind. */
static int
take_stretch(struct mls_listing *listing, uint32_t most, struct mls_stretch *stretch)
{
	struct mls_record records[MLS_VIEW_RECORDS];
	uint32_t count;
	uint32_t taken;

	*stretch = (struct mls_stretch){.first = listing->position};
	do {
		const uint64_t first = stretch->first + stretch->blocks;
		int rc;

		for (count = 0; count < mls_min(MLS_VIEW_RECORDS, most - stretch->blocks) &&
				is_candidate(listing, first + count);) {
			count++;
		}
		rc = mls_deltas_look_up(listing->deltas, listing->params.id, first, count, records);
		if (rc != 0) {
			return rc;
		}
		for (taken = 0; taken < count; taken++, stretch->blocks++) {
			const bool mapped = mls_record_kind(records[taken].bytes) != MLS_HOLE;

			if (stretch->blocks > 0 && mapped != stretch->mapped) {
				break;
			}
			stretch->mapped = mapped;
		}
		mls_fiber_pause();
	} while (taken == MLS_VIEW_RECORDS);
	listing->position += stretch->blocks;
	return stretch->mapped || listing->params.changes;
}

int
mls_listing_next(struct mls_listing *listing, uint32_t most, struct mls_stretch *stretch)
{
	int rc = 0;

	assert(most > 0);
	while (rc == 0 && listing->position < listing->size) {
		skip_to_candidate(listing);
		if (listing->position < listing->end) {
			rc = take_stretch(listing, most, stretch);
		} else if (listing->position < listing->size) {
			rc = next_window(listing);
		}
	}
	return rc;
}
