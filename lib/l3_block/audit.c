/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The logical table is the truth about which blocks are in use. An audit reads all of it, to check
 * the tables that are derived from it, or to make them anew after damage.
 */

#include "l2_index/scan.h"
#include "l3_block/bvt.h"
#include "l3_block/commit.h"
#include "l3_block/services.h"

#define SPARE_REBUILD_TRIES 16u

/* A set of blocks of the base, in pages like the BVT's. */
struct block_set {
	uint64_t **pages;
	uint64_t page_count;
};

struct audit {
	struct mls_scan scan;
	struct mls_blocks *blocks;
	/* What the index owns, and how much of that is under each key. */
	struct block_set owned;
	uint64_t *key_blocks;
	/* For the reverse table: blocks that it need not know yet, those it must, and their sum. */
	bool with_reverse;
	struct block_set recent;
	struct block_set listed;
	uint64_t sum;
	/* The first block that is owned twice, is out of range or has no key. */
	bool unsound;
	uint64_t unsound_block;
	bool out_of_memory;
};

static bool
set_has(const struct block_set *set, mls_hba hba)
{
	uint64_t number = hba.block >> MLS_PAGE_SHIFT;

	return number < set->page_count && set->pages[number] &&
	       mls_bit_test(set->pages[number], hba.block % MLS_PAGE_BLOCKS);
}

static void
set_add(struct audit *audit, struct block_set *set, mls_hba hba)
{
	uint64_t **page = &set->pages[hba.block >> MLS_PAGE_SHIFT];

	if (!*page) {
		*page = calloc(1, MLS_PAGE_BYTES);
	}
	if (*page) {
		mls_bit_set(*page, hba.block % MLS_PAGE_BLOCKS);
	} else {
		audit->out_of_memory = true;
	}
}

static bool
own(struct audit *audit, uint64_t token)
{
	mls_hba hba = mls_token_hba(token);

	if (mls_segment_of(&audit->blocks->space.segments, hba).number == MLS_NO_SEGMENT ||
	    !mls_keys_get(&audit->blocks->keys, mls_token_key_id(token)) ||
	    set_has(&audit->owned, hba)) {
		audit->unsound_block = audit->unsound ? audit->unsound_block : hba.block;
		audit->unsound = true;
		return false;
	}
	set_add(audit, &audit->owned, hba);
	audit->key_blocks[mls_token_key_id(token)]++;
	return true;
}

static void
own_unreported(struct mls_scan *scan, uint64_t token)
{
	own(MLS_CONTAINER(scan, struct audit, scan), token);
}

static uint64_t
pair_hash(mls_hba hba, uint64_t lba)
{
	return mls_mix(mls_mix(hba.block) ^ lba);
}

static int
own_live(struct mls_scan *scan, const uint8_t *bytes, size_t count)
{
	struct audit *audit = MLS_CONTAINER(scan, struct audit, scan);
	const struct mls_record *records = (const struct mls_record *)bytes;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *record = records[i].bytes;
		mls_hba hba = mls_record_hba(&records[i]);

		if (!mls_record_is_put(&records[i])) {
			mls_damage_add(&audit->blocks->damage, mls_record_key(record),
				       mls_record_end(record));
		} else if (own(audit, mls_record_word(record)) && audit->with_reverse &&
			   !set_has(&audit->recent, hba)) {
			set_add(audit, &audit->listed, hba);
			audit->sum += pair_hash(hba, mls_record_key(record));
		}
	}
	if (audit->blocks->stopping) {
		return -ECANCELED;
	}
	return audit->out_of_memory ? -ENOMEM : 0;
}

static void
note_recent(struct audit *audit, const struct mls_memtable *memtable)
{
	for (uint32_t i = 0; memtable && i < memtable->count; i++) {
		if (mls_record_is_put(&memtable->entries[i].record)) {
			set_add(audit, &audit->recent,
				mls_record_hba(&memtable->entries[i].record));
		}
	}
}

/* The audit is to be freed whatever this returns. */
static int
run_audit(struct audit *audit, struct mls_blocks *blocks, bool for_check)
{
	struct block_set *sets[] = {&audit->owned, &audit->recent, &audit->listed};
	int rc;

	*audit = (struct audit){
		.scan = {.family = MLS_FAMILY_MAIN,
			 .first = 0,
			 .end = MLS_KEY_LIMIT,
			 .visit = own_live,
			 .unreported = own_unreported,
			 .repair = !for_check},
		.blocks = blocks,
		.key_blocks = calloc((size_t)MLS_KEY_IDS(blocks->keys.limit), sizeof(uint64_t)),
		.with_reverse = for_check,
	};
	for (size_t i = 0; i < MLS_COUNT_OF(sets); i++) {
		sets[i]->pages = calloc(blocks->space.page_count, sizeof(uint64_t *));
		sets[i]->page_count = sets[i]->pages ? blocks->space.page_count : 0;
		audit->out_of_memory |= !sets[i]->pages;
	}
	if (audit->out_of_memory || !audit->key_blocks) {
		return -ENOMEM;
	}
	if (for_check) {
		note_recent(audit, blocks->index.active);
		note_recent(audit, blocks->index.frozen);
	}
	rc = mls_index_scan(&blocks->index, &audit->scan);
	return rc == 0 && audit->out_of_memory ? -ENOMEM : rc;
}

static void
free_audit(struct audit *audit)
{
	struct block_set *sets[] = {&audit->owned, &audit->recent, &audit->listed};

	for (size_t i = 0; i < MLS_COUNT_OF(sets); i++) {
		for (uint64_t page = 0; page < sets[i]->page_count; page++) {
			free(sets[i]->pages[page]);
		}
		free(sets[i]->pages);
	}
	free(audit->key_blocks);
}

/* Calls `visit` for each word of the BVT where either it or the audit has a bit. */
static int
compare_words(struct audit *audit,
	      int (*visit)(struct audit *audit, mls_hba hba, uint64_t valid, uint64_t owned))
{
	struct mls_space *space = &audit->blocks->space;
	int rc = 0;

	for (uint64_t number = 0; number < audit->owned.page_count && rc == 0; number++) {
		const uint64_t *owned = audit->owned.pages[number];

		if (!owned && !mls_bvt_page_in_use(space, number)) {
			continue;
		}
		rc = mls_bvt_load(space, (mls_hba){number << MLS_PAGE_SHIFT});
		for (uint64_t word = 0; word < MLS_PAGE_WORDS && rc == 0; word++) {
			uint64_t valid = space->pages[number]->valid[word];
			uint64_t wanted = owned ? owned[word] : 0;

			if (valid != 0 || wanted != 0) {
				rc = visit(audit, (mls_hba){(number << MLS_PAGE_SHIFT) + 64 * word},
					   valid, wanted);
			}
		}
		mls_fiber_pause();
	}
	return rc;
}

static int
correct_word(struct audit *audit, mls_hba hba, uint64_t valid, uint64_t owned)
{
	return mls_space_set_word(&audit->blocks->space, hba, owned);
}

/* Returns -EAGAIN if it met damage that must first become a poisoned range. */
static int
rebuild_validity(struct mls_blocks *blocks)
{
	struct audit audit;
	int rc = run_audit(&audit, blocks, false);

	if (rc == 0 && (audit.scan.met_damage || audit.unsound)) {
		rc = audit.scan.met_damage ? -EAGAIN : -EUCLEAN;
	}
	if (rc == 0) {
		/* A read may have found a record just before it was lost. */
		mls_grace_wait(&blocks->reads);
		rc = compare_words(&audit, correct_word);
	}
	/* Every word but the zeroes now counts as changed, so the next checkpoint writes all. */
	if (rc == 0) {
		memcpy(blocks->keys.blocks, audit.key_blocks,
		       blocks->keys.id_end * sizeof(uint64_t));
		mls_keys_drop_idle(&blocks->keys);
		rc = mls_index_clear(&blocks->index, MLS_FAMILY_WORDS);
	}
	free_audit(&audit);
	return rc;
}

/* As many live records as one run of the reverse table may have. */
struct harvest {
	struct mls_scan scan;
	struct mls_entry *entries;
	uint32_t count;
	uint32_t most;
	uint64_t resume;
};

static int
harvest_puts(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct harvest *harvest = MLS_CONTAINER(scan, struct harvest, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (harvest->count == harvest->most) {
			harvest->resume = mls_record_key(record);
			return 1;
		}
		memcpy(harvest->entries[harvest->count++].record.bytes, record, MLS_RECORD_SIZE);
	}
	return 0;
}

static int
rebuild_reverse(struct mls_blocks *blocks)
{
	struct harvest harvest = {.most = blocks->index.active->capacity};
	int rc = mls_index_clear(&blocks->index, MLS_FAMILY_REVERSE);

	harvest.entries = malloc(harvest.most * sizeof(*harvest.entries));
	if (!harvest.entries) {
		return -ENOMEM;
	}
	while (rc == 0 && harvest.resume != MLS_KEY_LIMIT) {
		struct mls_selection selection = {
			.entries = harvest.entries, .end = MLS_KEY_LIMIT, .reversed = true};
		struct mls_run run = {0};

		harvest.scan = (struct mls_scan){.family = MLS_FAMILY_MAIN,
						 .first = harvest.resume,
						 .end = MLS_KEY_LIMIT,
						 .visit = harvest_puts};
		harvest.resume = MLS_KEY_LIMIT;
		harvest.count = 0;
		rc = mls_index_scan(&blocks->index, &harvest.scan);
		selection.count = harvest.count;
		if (rc >= 0) {
			rc = harvest.scan.met_damage ? -EAGAIN : mls_run_sort(&run, &selection);
		}
		mls_index_ingest(&blocks->index, MLS_FAMILY_REVERSE, &run);
		if (rc == 0) {
			rc = mls_keeper_drain(blocks);
		}
		/* A step may have begun a checkpoint, whose run is then the one in the tree. */
		if (blocks->index.trees[MLS_FAMILY_REVERSE].run.entries == harvest.entries) {
			mls_index_ingest(&blocks->index, MLS_FAMILY_REVERSE, &(struct mls_run){0});
		}
	}
	free(harvest.entries);
	return rc;
}

static int
checkpoint(struct mls_blocks *blocks)
{
	blocks->keeper.goal.checkpoint = true;
	return mls_keeper_drain(blocks);
}

/*
 * Poison goes to the bottom first. Above it, it would hide records that later merges still report.
 * The mark stays in every commit until the end, so a crash starts all of this again.
 */
int
mls_audit_rebuild(struct mls_blocks *blocks)
{
	struct mls_keeper *keeper = &blocks->keeper;
	uint64_t damage_seen;
	int rc;

	/* Each try mends a table at least, unless the base spoils them as they are written. */
	if (++keeper->rebuild_tries > blocks->store->log_count + SPARE_REBUILD_TRIES) {
		return mls_blocks_fail(blocks, -EBADMSG, "rebuilding the tables of free space");
	}
	keeper->goal.sink_poison = true;
	rc = checkpoint(blocks);
	keeper->goal.sink_poison = false;
	if (rc == 0) {
		rc = rebuild_validity(blocks);
	}
	damage_seen = keeper->damage_seen;
	if (rc == 0) {
		rc = checkpoint(blocks);
	}
	if (rc == 0) {
		rc = rebuild_reverse(blocks);
	}
	/* After a crash in mid-rebuild, the bits held for the last commit lack its live blocks. */
	if (rc == 0 && mls_commit_is_free(blocks)) {
		rc = mls_commit_now(blocks);
	}
	if (rc == 0 && damage_seen == keeper->damage_seen) {
		keeper->rebuild_log->meta[0] = 0;
		mls_store_meta_changed(keeper->rebuild_log);
		keeper->rebuild_tries = 0;
		blocks->counters.rebuilds++;
	}
	return rc == -EAGAIN ? 0 : rc;
}

static int
expect_word(struct audit *audit, mls_hba hba, uint64_t valid, uint64_t owned)
{
	if (valid == owned) {
		return 0;
	}
	audit->unsound_block = hba.block + __builtin_ctzll(valid ^ owned);
	return -EBADMSG;
}

static int
subtract_reverse(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct audit *audit = MLS_CONTAINER(scan, struct audit, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		mls_hba hba = {mls_record_key(record)};

		if (mls_record_kind(record) != MLS_PUT) {
			return -EBADMSG;
		}
		audit->sum -=
			set_has(&audit->listed, hba) ? pair_hash(hba, mls_record_word(record)) : 0;
	}
	return 0;
}

static int
check_tables(struct audit *audit, struct mls_error *error)
{
	struct mls_blocks *blocks = audit->blocks;
	uint64_t owned = 0;
	int rc;

	if (audit->scan.met_damage) {
		return mls_error_set(error, -EBADMSG, "a block of the logical table is damaged");
	}
	if (audit->unsound) {
		return mls_error_set(error, -EBADMSG,
				     "the logical table has a bad record for block %" PRIu64
				     " of the base",
				     audit->unsound_block);
	}
	rc = compare_words(audit, expect_word);
	if (mls_keeper_rebuilding(blocks)) {
		return mls_error_set(error, -EBADMSG,
				     "the validity table is damaged, or awaits its rebuild; a "
				     "writable open mends it");
	}
	if (rc == -EBADMSG) {
		return mls_error_set(error, rc,
				     "the logical and validity tables disagree about block %" PRIu64
				     " of the base",
				     audit->unsound_block);
	}
	for (uint32_t id = 0; id < blocks->keys.id_end && rc == 0; id++) {
		if (blocks->keys.blocks[id] != audit->key_blocks[id]) {
			return mls_error_set(
				error, -EBADMSG,
				"the count of blocks under data key %" PRIu32 " is wrong", id);
		}
		owned += audit->key_blocks[id];
	}
	if (rc == 0 && owned != blocks->space.segments.valid_blocks) {
		return mls_error_set(error, -EBADMSG,
				     "the segments' counts disagree with the validity table");
	}
	audit->scan = (struct mls_scan){.family = MLS_FAMILY_REVERSE,
					.first = 0,
					.end = MLS_KEY_LIMIT,
					.visit = subtract_reverse};
	if (rc == 0) {
		rc = mls_index_scan(&blocks->index, &audit->scan);
	}
	if (rc == -EBADMSG || (rc == 0 && audit->sum != 0)) {
		return mls_error_set(error, -EBADMSG,
				     "the reverse table is damaged, or disagrees with the logical "
				     "table; a scrub mends damage");
	}
	if (rc == 0) {
		rc = mls_store_check(blocks->store);
	}
	return rc == -EBADMSG
		       ? mls_error_set(error, rc,
				       "the chunk allocator disagrees with the table of logs")
		       : rc;
}

int
mls_audit_check(struct mls_blocks *blocks, struct mls_error *error)
{
	struct audit audit;
	int rc;

	do {
		while (mls_keeper_rebuilding(blocks) && mls_blocks_working(blocks)) {
			mls_event_wait(&blocks->progress);
		}
		mls_mutex_lock(&blocks->keeping);
		mls_mutex_lock(&blocks->lock);
		rc = run_audit(&audit, blocks, true);
		if (rc == 0) {
			rc = check_tables(&audit, error);
		}
		free_audit(&audit);
		mls_mutex_unlock(&blocks->lock);
		mls_mutex_unlock(&blocks->keeping);
	} while (mls_keeper_rebuilding(blocks) && mls_blocks_working(blocks));
	if (rc == -EBADMSG && blocks->state == MLS_STATE_FAILED) {
		return mls_error_set(error, -EROFS,
				     "the volume has failed, perhaps halfway through a change in "
				     "memory; open it again, and check it then");
	}
	if (rc != 0 && rc != -EBADMSG) {
		mls_error_set(error, rc, "the check could not read the index: %s", strerror(-rc));
	}
	return rc;
}
