/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding overwritten blocks by look-up, without waiting for compaction to drop their records. */

#include "l2_index/internal.h"
#include "l2_index/lookup.h"

#define BATCH 4096u
/* Look-ups whose cache misses overlap; and those whose reads of the base do. */
#define ROUND 32u
#define MOST_SEEKERS 16u

/* No block reference is either of these: its last three bytes would be out of any range. */
#define NO_BLOCK_REF UINT64_MAX
#define UNKNOWN (UINT64_MAX - 1)

/* For each of the entries [from, to), `found` gets the block reference of the put that it
 * supersedes. */
struct search {
	struct mls_index *index;
	const struct mls_entry *entries;
	uint64_t *found;
	uint32_t from;
	uint32_t to;
	uint32_t unknown;
	/* The next entry for a seeker. */
	uint32_t next;
	int status;
};

static uint64_t
block_ref_of(const uint8_t *record)
{
	return mls_record_kind(record) == MLS_PUT ? mls_record_word(record) : NO_BLOCK_REF;
}

static void
search_memory(struct search *search, uint32_t first, uint32_t count)
{
	const struct mls_view *view = mls_index_view(search->index);
	const struct mls_entry *entries = search->entries + first;
	struct mls_finger fingers[MLS_MAX_LEVELS] = {0};
	const uint8_t *hints[ROUND] = {0};
	uint64_t following = MLS_NO_KEY;

	for (uint32_t i = 0; i < count; i++) {
		uint64_t key = mls_record_key(entries[i].record.bytes);

		if (mls_record_settled(entries[i].record.bytes)) {
			continue;
		}
		if (entries[i].previous) {
			hints[i] = search->entries[entries[i].previous - 1].record.bytes;
			mls_prefetch(hints[i] + MLS_HEAD_SIZE);
		} else {
			/* The fingers lead to the keys of a large write. */
			hints[i] = key == following
					   ? NULL
					   : mls_index_prefetch_older(search->index, view, key);
		}
		following = key + 1;
	}
	for (uint32_t i = 0; i < count; i++) {
		const uint8_t *older;

		if (mls_record_settled(entries[i].record.bytes)) {
			search->found[first + i - search->from] = NO_BLOCK_REF;
			continue;
		}
		older = entries[i].previous
				? hints[i]
				: mls_index_try_get_older(search->index, view,
							  mls_record_key(entries[i].record.bytes),
							  hints[i], fingers);
		search->found[first + i - search->from] = older ? block_ref_of(older) : UNKNOWN;
		search->unknown += !older;
	}
}

/* An unreadable block ends the batch before its entry, and has its table repaired if it can be. */
static void
search_base(void *arg)
{
	struct search *search = arg;

	while (search->next < search->to && search->status == 0) {
		uint32_t i = search->next++;
		struct mls_table_block lost;
		struct mls_record older;
		int rc;

		if (search->found[i - search->from] != UNKNOWN) {
			continue;
		}
		rc = mls_index_get_older(search->index,
					 mls_record_key(search->entries[i].record.bytes), &older,
					 &lost);
		if (rc == 0) {
			search->found[i - search->from] = block_ref_of(older.bytes);
		} else if (rc == -EBADMSG) {
			/* Only the maintenance fiber drops tables, so this one is still there. */
			lost.table->rewrite = true;
			search->to = mls_min(search->to, i);
			search->status = i == search->from ? rc : search->status;
		} else {
			search->status = rc;
		}
	}
}

/* Leaves the block references at the start of `found`, and returns their number. */
static size_t
find_superseded(struct search *search)
{
	struct mls_fiber_group seekers = {0};
	uint64_t wanted;
	size_t count = 0;

	for (uint32_t i = search->from; i < search->to; i += ROUND) {
		search_memory(search, i, mls_min(search->to - i, ROUND));
		if ((i - search->from) % (8 * ROUND) == 0) {
			mls_fiber_pause();
		}
	}
	wanted = mls_min(mls_min(search->unknown / 8, MOST_SEEKERS),
			 search->index->cache.capacity / 16);
	while (seekers.running < wanted &&
	       mls_fiber_group_spawn(&seekers, mls_fiber_thread(), search_base, search) == 0) {
	}
	if (search->unknown > 0) {
		search_base(search);
		mls_fiber_group_join(&seekers);
	}
	for (uint32_t i = 0; i < search->to - search->from; i++) {
		search->found[count] = search->found[i];
		count += search->found[i] != NO_BLOCK_REF;
	}
	return count;
}

int
mls_index_find_dead(struct mls_index *index)
{
	const struct mls_index_client *client = &index->params.client;
	struct mls_memtable *memtable = index->active;
	const uint64_t frame = MLS_FRAME_SIZE + 4;
	uint64_t room = mls_index_wal_room(index);
	uint64_t most = mls_min(BATCH, (room - mls_min(room, frame)) / MLS_BLOCK_REF_SIZE);
	struct search search = {
		.index = index,
		.entries = memtable->entries,
		.found = index->block_refs,
		.from = memtable->settled,
		.to = mls_min(memtable->count, memtable->settled + most),
		.next = memtable->settled,
	};
	size_t count;
	int rc;

	index->wal_promised = frame + (uint64_t)(search.to - search.from) * MLS_BLOCK_REF_SIZE;
	count = find_superseded(&search);
	rc = search.status;
	if (rc == 0 && count > 0) {
		rc = client->prepare(client->arg, index->block_refs, count);
	}
	if (rc == 0 && search.to > search.from) {
		mls_mutex_lock(index->params.lock);
		memtable->settled = search.to;
		index->reporting = count;
		index->found_by_lookup += count;
		rc = mls_index_unlock(index,
				      mls_index_report(index, MLS_FRAME_SETTLED, count, search.to));
		rc = rc != 0 ? rc : 1;
	}
	index->wal_promised = 0;
	return rc;
}
