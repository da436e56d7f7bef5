/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The index against a model: an array of block references by key, and the fate of each block
 * reference. The store is as small as mls_index_needs allows, and commits come at random, so a
 * table that outgrows its bound or a chunk that is reused too soon shows too.
 */

#include "l2_index/lookup.h"
#include "l2_index/scan.h"
#include "unit/base/rig.h"

#define KEYS 6000u
#define BLOCK_REFS (4 * KEYS)
#define WORDS 600u
#define FANOUT 5u

enum fate {
	UNUSED,
	LIVE,
	SUPERSEDED,
};

struct model {
	/* 0 is a hole. */
	uint32_t block_refs[KEYS];
	uint8_t fates[BLOCK_REFS];
	/* Written before the last damage, and so allowed to read as poisoned. */
	bool at_risk[KEYS];
	/* What the family of words was last given. */
	uint64_t words[WORDS];
	bool damaged;
};

static struct model g_model, g_committed;
static struct mls_encoder g_snapshot;
static struct mls_index_shape g_shape;
static struct mls_store g_store;
static struct mls_index g_index;
static struct mls_mutex g_lock;
static struct mls_goal g_goal;
static uint32_t g_next_block_ref;
static unsigned g_damage_reports;

static int
prepare(void *arg, const uint64_t *block_refs, size_t count)
{
	return 0;
}

static int
report(void *arg, const uint64_t *block_refs, size_t count)
{
	CHECK(g_lock.tickets > g_lock.serving);
	/* A write that is short of space waits only while this count says that some may come. */
	CHECK(mls_index_unsettled(&g_index) >= count);
	for (size_t i = 0; i < count; i++) {
		uint32_t key = block_refs[i] >> 40;
		uint32_t block_ref = block_refs[i];

		CHECK(key < KEYS && block_ref < BLOCK_REFS);
		if (key >= g_goal.erase_first && key < g_goal.erase_end &&
		    g_model.block_refs[key] == block_ref) {
			g_model.block_refs[key] = 0;
		} else {
			CHECK_EQ(g_model.fates[block_ref], SUPERSEDED);
		}
		g_model.fates[block_ref] = UNUSED;
	}
	return 0;
}

/* With no note this is a replay, which must hand in the same words again. */
static int
freeze(void *arg, struct mls_run *words, struct mls_encoder *note)
{
	CHECK_OK(mls_run_reserve(words, WORDS));
	for (uint32_t i = 0; i < WORDS; i++) {
		bool changes = note && g_index.wal && rig_below(10) == 0;

		if (changes) {
			g_model.words[i] = rig_below(3) * rig_below(UINT32_MAX);
		}
		if (changes || !note) {
			mls_run_add(words, i, g_model.words[i] ? MLS_PUT : MLS_HOLE,
				    g_model.words[i]);
		}
	}
	if (note) {
		mls_encode_bytes(note, "note", 4);
	}
	return 0;
}

static void
damaged(void *arg)
{
	CHECK(g_model.damaged);
	g_damage_reports++;
}

static void
broken(void *arg, int status)
{
	CHECK_OK(status);
}

static int
make_room(void *arg, unsigned tries)
{
	return -ENOSPC;
}

static void
start(void)
{
	const struct mls_index_params params = {
		.store = &g_store,
		.lock = &g_lock,
		.disk = &g_rig.disk,
		.compactor = g_rig.other,
		.compactor_disk = &g_rig.disk,
		.shape = g_shape,
		.cache_pages = 40,
		.client = {prepare, report, freeze, damaged, broken, make_room, NULL},
	};

	/* Two generations, in chunks of two blocks. */
	rig_store_init(&g_store, FANOUT, mls_index_needs(&g_shape, FANOUT, 2).blocks);
	CHECK_OK(mls_store_recover(&g_store, g_snapshot.data, g_snapshot.len));
	CHECK_OK(mls_index_init(&g_index, &params));
}

static void
commit(void)
{
	struct mls_index_needs needs = mls_index_needs(&g_shape, FANOUT, 2);

	CHECK_OK(mls_index_sync(&g_index));
	mls_encoder_reset(&g_snapshot);
	mls_store_encode_snapshot(&g_store, &g_snapshot);
	mls_store_cut(&g_store);
	mls_store_durable(&g_store);
	CHECK(g_store.chunks.total_blocks - g_store.chunks.free_blocks <= needs.blocks);
	CHECK(g_snapshot.len <= needs.snapshot_bytes + needs.blocks / 2 * MLS_EXTENT_BYTES);
	g_committed = g_model;
}

static void
format(uint32_t entries, uint32_t leaves, uint32_t ratio)
{
	g_shape = (struct mls_index_shape){entries, leaves, ratio, 4,
					   .keys = {KEYS, BLOCK_REFS, WORDS}};
	g_model = (struct model){0};
	start();
	CHECK_OK(mls_index_format(&g_index));
	commit();
}

static void
stop(void)
{
	mls_index_destroy(&g_index);
	mls_store_destroy(&g_store);
}

static int
replay_note(void *arg, const uint8_t *bytes, size_t len)
{
	CHECK(len == 4 && memcmp(bytes, "note", 4) == 0);
	return 0;
}

static int
replay_added(void *arg, const struct mls_record *records, size_t count)
{
	return 0;
}

static void
crash(void)
{
	stop();
	g_model = g_committed;
	start();
	CHECK_OK(mls_index_recover(&g_index,
				   &(struct mls_replay){replay_note, replay_added, prepare, NULL}));
}

static bool
gives_up_all(const void *arg, uint64_t first, uint64_t end)
{
	return true;
}

static bool
step(void)
{
	int rc;

	g_goal.loss = (struct mls_loss_policy){MLS_DROP_UNNEEDED, .given_up = gives_up_all};
	rc = mls_index_step(&g_index, &g_goal);
	CHECK(rc >= 0);
	return rc;
}

static void
reach(struct mls_goal goal)
{
	g_goal = goal;
	while (step()) {
	}
	g_goal = (struct mls_goal){0};
}

static void
put(uint32_t key, bool hole)
{
	struct mls_record record;

	while (mls_index_room(&g_index) == 0) {
		CHECK(step());
	}
	do {
		g_next_block_ref = g_next_block_ref % (BLOCK_REFS - 1) + 1;
	} while (g_model.fates[g_next_block_ref] != UNUSED);
	mls_record_make(record.bytes, MLS_RECORD_SIZE, key, hole ? MLS_HOLE : MLS_PUT,
			hole ? 0 : (uint64_t)key << 40 | g_next_block_ref);
	mls_mutex_lock(&g_lock);
	CHECK_OK(mls_index_put(&g_index, &record, 1));
	mls_mutex_unlock(&g_lock);
	if (g_model.block_refs[key] != 0) {
		g_model.fates[g_model.block_refs[key]] = SUPERSEDED;
	}
	g_model.block_refs[key] = hole ? 0 : g_next_block_ref;
	g_model.fates[g_next_block_ref] = hole ? UNUSED : LIVE;
	g_model.at_risk[key] = false;
}

/* Returns whether the key is poisoned. */
static bool
check_record(uint32_t key, const uint8_t *record)
{
	if (mls_record_kind(record) == MLS_POISON) {
		CHECK(g_model.at_risk[key]);
		CHECK(mls_record_key(record) <= key && key < mls_record_end(record));
		return true;
	}
	CHECK_EQ(mls_record_kind(record), g_model.block_refs[key] ? MLS_PUT : MLS_HOLE);
	CHECK_EQ((uint32_t)mls_record_word(record), g_model.block_refs[key]);
	return false;
}

/* The way that cores look up, which may find that a block is not in the cache. */
static void
check_cached(uint32_t first, uint32_t count)
{
	const struct mls_view *view = mls_index_view(&g_index);
	struct mls_record records[8];

	if (mls_index_try_get(&g_index, view, first, count,
			      mls_index_prefetch(&g_index, view, first), records)) {
		for (uint32_t i = 0; i < count; i++) {
			check_record(first + i, records[i].bytes);
		}
	}
}

static unsigned
check_gets(uint32_t first, uint32_t end)
{
	struct mls_record record;
	unsigned poisoned = 0;

	for (uint32_t key = first; key < end; key++) {
		CHECK_OK(mls_index_get(&g_index, key, &record));
		poisoned += check_record(key, record.bytes);
		if (key >= 8) {
			check_cached(key - 8, 1 + key % 8);
		}
	}
	return poisoned;
}

struct survey {
	struct mls_scan scan;
	uint64_t next;
	uint64_t values[BLOCK_REFS];
	bool unreported[BLOCK_REFS];
};

static int
visit(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct survey *survey = MLS_CONTAINER(scan, struct survey, scan);
	size_t size = g_index.trees[scan->family].shape.record_size;

	for (const uint8_t *record = records; count-- > 0; record += size) {
		CHECK(mls_record_key(record) >= survey->next &&
		      mls_record_end(record) <= scan->end);
		survey->next = mls_record_end(record);
		survey->values[mls_record_key(record)] = mls_record_word(record);
	}
	return 0;
}

static void
note_unreported(struct mls_scan *scan, uint64_t block_ref)
{
	struct survey *survey = MLS_CONTAINER(scan, struct survey, scan);

	CHECK(!survey->unreported[(uint32_t)block_ref]);
	survey->unreported[(uint32_t)block_ref] = true;
}

static const struct survey *
survey(enum mls_family family, uint64_t first, uint64_t end)
{
	static struct survey found;

	memset(&found, 0, sizeof(found));
	found.scan =
		(struct mls_scan){.family = family, .first = first, .end = end, .visit = visit};
	found.scan.unreported = family == MLS_FAMILY_MAIN ? note_unreported : NULL;
	found.next = first;
	CHECK_OK(mls_index_scan(&g_index, &found.scan));
	return &found;
}

/* Returns how many block references are superseded and not reported. */
static unsigned
check_scans(void)
{
	uint32_t first = rig_below(KEYS);
	uint32_t end = first + 1 + rig_below(KEYS - first);
	const struct survey *found = survey(MLS_FAMILY_MAIN, first, end);
	unsigned owed = 0;

	for (uint32_t key = first; key < end; key++) {
		CHECK_EQ((uint32_t)found->values[key], g_model.block_refs[key]);
	}
	found = survey(MLS_FAMILY_MAIN, 0, KEYS);
	for (uint32_t block_ref = 1; block_ref < BLOCK_REFS; block_ref++) {
		CHECK(found->unreported[block_ref] == (g_model.fates[block_ref] == SUPERSEDED));
		owed += found->unreported[block_ref];
	}
	CHECK(owed <= mls_index_unsettled(&g_index));
	return owed;
}

static void
check_other_families(void)
{
	const struct survey *found = survey(MLS_FAMILY_REVERSE, 0, BLOCK_REFS);

	for (uint32_t key = 0; key < KEYS; key++) {
		CHECK(g_model.block_refs[key] == 0 ||
		      found->values[g_model.block_refs[key]] == key);
	}
	CHECK_SAME(survey(MLS_FAMILY_WORDS, 0, WORDS)->values, g_model.words,
		   sizeof(g_model.words));
}

static void
erase(uint32_t first, uint32_t end)
{
	reach((struct mls_goal){.checkpoint = true, .erase_first = first, .erase_end = end});
	for (uint32_t key = first; key < end; key++) {
		/* A put that damage took is never reported. */
		CHECK(g_model.block_refs[key] == 0 || g_model.at_risk[key]);
		g_model.block_refs[key] = 0;
		g_model.at_risk[key] = false;
	}
	check_gets(first, end);
}

/* Scattered keys, a hot spot, or a stretch; and now and then all else that the maintenance fiber
 * does. */
static void
work(unsigned rounds)
{
	while (rounds-- > 0) {
		uint32_t base = rig_below(KEYS);
		unsigned manner = rig_below(4);
		bool holes = rig_below(8) == 0;

		for (uint32_t i = rig_below(100); i > 0; i--) {
			uint32_t offset = manner == 0 ? i : rig_below(manner == 1 ? 10 : KEYS);

			put((base + offset) % KEYS, holes);
			if (rig_below(40) == 0) {
				step();
			}
		}
		if (rig_below(4) == 0) {
			int rc = mls_index_find_dead(&g_index);

			CHECK(rc >= 0 || (rc == -EBADMSG && g_model.damaged));
		}
		if (rig_below(100) == 0) {
			erase(base, mls_min(KEYS, base + 1 + rig_below(1500)));
		}
		check_gets(base, mls_min(KEYS, base + 20));
		if (rig_below(5) == 0) {
			commit();
		}
		if (rig_below(15) == 0) {
			crash();
		}
		if (rig_below(20) == 0 && !g_model.damaged) {
			check_scans();
		}
	}
}

static void
each_superseded_put_is_reported_exactly_once(void)
{
	static const uint32_t shapes[][3] = {{64, 1, 4}, {300, 3, 2}, {700, 40, 3}, {2000, 8, 8}};

	for (unsigned i = 0; i < MLS_COUNT_OF(shapes); i++) {
		format(shapes[i][0], shapes[i][1], shapes[i][2]);
		work(500);
		check_gets(0, KEYS);
		reach((struct mls_goal){.checkpoint = true, .sink_unsettled = true});
		CHECK_EQ(check_scans(), 0);
		CHECK_EQ(mls_index_unsettled(&g_index), 0);
		check_gets(0, KEYS);
		check_other_families();
		stop();
		mls_encoder_free(&g_snapshot);
	}
}

/* Spoils a leaf on the highest level that has tables, or on the bottom one. */
static void
spoil_a_leaf(bool top)
{
	const struct mls_version *version = g_index.trees[MLS_FAMILY_MAIN].version;
	const struct mls_level *level = &version->levels[top ? version->level_count - 1 : 0];
	const struct mls_table *table;

	CHECK(version->level_count > 1 && level->count > 0);
	table = level->slices[rig_below(level->count)].table;
	rig_spoil(rig_log_address(table->log, 0, rig_below(table->leaves), 0));
	memset(g_model.at_risk, true, sizeof(g_model.at_risk));
	g_model.damaged = true;
	commit();
	crash();
}

static void
a_lost_leaf_never_shows_what_lies_under_it(void)
{
	format(300, 3, 3);
	for (unsigned i = 0; i < 6; i++) {
		unsigned reports = g_damage_reports;
		unsigned lost;

		work(i == 0 ? 300 : 40);
		reach((struct mls_goal){.checkpoint = true});
		spoil_a_leaf(i % 3 != 2);
		lost = check_gets(0, KEYS);
		CHECK(lost > 0);
		if (i % 2 == 0) {
			reach((struct mls_goal){.rewrite_below = g_store.next_id,
						.sink_poison = true});
			CHECK(g_damage_reports > reports);
			CHECK_EQ(check_gets(0, KEYS), lost);
		}
		work(20);
		check_gets(0, KEYS);
	}
	erase(0, KEYS / 2);
	for (uint32_t key = KEYS / 2; key < KEYS; key++) {
		put(key, key % 2);
	}
	reach((struct mls_goal){.checkpoint = true, .sink_unsettled = true});
	CHECK_EQ(check_gets(0, KEYS), 0);
	stop();
	mls_encoder_free(&g_snapshot);
}

/* Asks for every table to be written anew, with no leave to give anything up. */
static int
rewrite_all(enum mls_drop drop)
{
	struct mls_goal goal = {.rewrite_below = g_store.next_id, .loss.drop = drop};
	int rc;

	while ((rc = mls_index_step(&g_index, &goal)) > 0) {
	}
	return rc;
}

static void
compaction_drops_an_unreadable_leaf_only_once_no_key_needs_it(void)
{
	struct mls_record record;
	unsigned lost;

	format(300, 3, 3);
	work(300);
	reach((struct mls_goal){.checkpoint = true});
	spoil_a_leaf(false);
	lost = check_gets(0, KEYS);
	for (uint32_t key = 0; lost > 0; key++) {
		CHECK_OK(mls_index_get(&g_index, key, &record));
		if (mls_record_kind(record.bytes) == MLS_POISON) {
			CHECK_EQ(rewrite_all(MLS_DROP_UNNEEDED), -EBADMSG);
			put(key, key % 2);
			lost--;
		}
	}
	CHECK_EQ(rewrite_all(MLS_DROP_NOTHING), -EBADMSG);
	CHECK_OK(rewrite_all(MLS_DROP_IF_REST_READS));
	CHECK_EQ(check_gets(0, KEYS), 0);
	stop();
	mls_encoder_free(&g_snapshot);
}

static void
a_checkpoint_rewrites_a_small_part_of_the_tables(void)
{
	uint64_t before;

	format(64, 1, 4);
	for (uint32_t key = 0; key < KEYS; key++) {
		put(key, false);
	}
	reach((struct mls_goal){.checkpoint = true, .sink_unsettled = true});
	before = g_rig.disk.written_blocks[MLS_CAUSE_TABLE];
	for (uint32_t key = 0; key < KEYS; key += KEYS / 50) {
		put(key, false);
	}
	reach((struct mls_goal){.checkpoint = true});
	CHECK(g_rig.disk.written_blocks[MLS_CAUSE_TABLE] - before <
	      (g_store.chunks.total_blocks - g_store.chunks.free_blocks) / 4);
	stop();
	mls_encoder_free(&g_snapshot);
}

#define LONG_PUT 4000u

static void
put_many_holes(void *arg)
{
	static struct mls_record records[LONG_PUT];

	for (uint32_t i = 0; i < LONG_PUT; i++) {
		mls_record_make(records[i].bytes, MLS_RECORD_SIZE, 1 + i, MLS_HOLE, 0);
	}
	mls_mutex_lock(&g_lock);
	CHECK_OK(mls_index_put(&g_index, records, LONG_PUT));
	mls_mutex_unlock(&g_lock);
}

static void
settling_leaves_alone_the_room_of_a_put_in_mid_append(void)
{
	struct mls_fiber_group putter = {0};
	uint64_t before, after;

	format(3 * LONG_PUT, 8, 8);
	for (uint32_t i = 0; i < LONG_PUT; i++) {
		put(0, false);
	}
	/* The put fits, with less than a block to spare. The block references would take eight. */
	before = g_index.wal->length;
	after = before + MLS_FRAME_SIZE + (uint64_t)LONG_PUT * MLS_RECORD_SIZE;
	g_index.wal->capacity = after / MLS_BLOCK_SIZE;

	/* It waits for the base when the appender's buffer is full. */
	CHECK_OK(mls_fiber_group_spawn(&putter, mls_fiber_thread(), put_many_holes, NULL));
	while (g_index.wal->length == before) {
		mls_fiber_sleep(1);
	}
	CHECK(g_index.wal->length + (uint64_t)LONG_PUT * MLS_BLOCK_REF_SIZE < after);
	CHECK(mls_index_find_dead(&g_index) >= 0);
	mls_fiber_group_join(&putter);
	stop();
	mls_encoder_free(&g_snapshot);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(each_superseded_put_is_reported_exactly_once),
		TEST(a_lost_leaf_never_shows_what_lies_under_it),
		TEST(compaction_drops_an_unreadable_leaf_only_once_no_key_needs_it),
		TEST(a_checkpoint_rewrites_a_small_part_of_the_tables),
		TEST(settling_leaves_alone_the_room_of_a_put_in_mid_append),
	};

	return rig_run_in_fiber("index", tests, MLS_COUNT_OF(tests));
}
