/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of logs against a model: an array of logs, and a copy of it at each cut. */

#include "unit/base/rig.h"

#define LOGS 12u
#define BUCKETS 3u
#define CHUNKS 400u
#define MAX_BYTES mls_bytes(30)

/* An id of 0 is no log. The contents follow from `salt`. */
struct model_log {
	uint64_t id;
	uint64_t salt;
	uint64_t room;
	uint64_t length;
	uint64_t meta;
};

struct model {
	struct model_log logs[LOGS];
};

static struct mls_store g_store;
static struct mls_appender *g_appender;
static struct model g_applied, g_cut, g_durable;
/* What the journal has, and what it will have once the pending cut is durable. */
static struct mls_encoder g_journal, g_next_journal;
static bool g_pending;

static const uint8_t *
contents_of(const struct model_log *model)
{
	static uint8_t bytes[30 * MLS_BLOCK_SIZE];

	sim_fill(&(struct sim_rng){model->salt}, bytes, model->length);
	return bytes;
}

static void
append(struct model_log *model, struct mls_log *log)
{
	uint64_t len = mls_min(model->room - model->length, rig_below(1u << rig_below(17)));

	model->length += len;
	mls_appender_start(g_appender, log);
	CHECK_OK(mls_append(g_appender, contents_of(model) + log->length, len));
	CHECK_OK(mls_appender_drain(g_appender));
}

static void
replace(struct model_log *model)
{
	struct model_log fresh = {.salt = sim_next(&g_rig.rng), .room = rig_below(MAX_BYTES)};
	struct mls_log *log;
	int rc = mls_store_create(&g_store, fresh.salt % BUCKETS, 1 + rig_below(2), fresh.room, 8,
				  &log);

	if (rc == -ENOSPC) {
		return;
	}
	CHECK_OK(rc);
	fresh.id = log->id;
	append(&fresh, log);
	if (rig_below(3) == 0) {
		mls_store_trim(log);
		fresh.room = fresh.length;
	}
	/* One in eight is given up. */
	if (rig_below(8) != 0) {
		CHECK_OK(mls_store_replace(&g_store, mls_store_log(&g_store, model->id), log));
		*model = fresh;
	}
	mls_log_put(log);
}

static void
change_something(void)
{
	struct model_log *model = &g_applied.logs[rig_below(LOGS)];
	struct mls_log *log = mls_store_log(&g_store, model->id);
	unsigned choice = log ? rig_below(10) : 0;

	if (choice == 0) {
		replace(model);
	} else if (choice == 1) {
		CHECK_OK(mls_store_replace(&g_store, log, NULL));
		*model = (struct model_log){0};
	} else if (choice == 2) {
		mls_store(log->meta, 8, model->meta = sim_next(&g_rig.rng));
		mls_store_meta_changed(log);
	} else {
		append(model, log);
		mls_store_appended(log);
	}
}

static void
check_against(const struct model *model)
{
	static uint8_t found[30 * MLS_BLOCK_SIZE];
	struct mls_reader *reader = mls_reader_create(&g_rig.disk, &g_store.nodes, MLS_READ_AHEAD);
	size_t count = 0;

	for (const struct model_log *wanted = model->logs; wanted < model->logs + LOGS; wanted++) {
		struct mls_log *log =
			mls_store_next(&g_store, wanted->salt % BUCKETS, wanted->id - 1);

		if (wanted->id != 0) {
			CHECK(log && log->id == wanted->id && log->length == wanted->length);
			CHECK(log->meta_len == 8 && mls_load(log->meta, 8) == wanted->meta);
			CHECK_OK(mls_read(reader, log, 0, log->length, found));
			CHECK_SAME(found, contents_of(wanted), log->length);
			count++;
		}
	}
	CHECK_EQ(g_store.log_count, count);
	CHECK_OK(mls_store_check(&g_store));
	mls_reader_destroy(reader);
}

static void
cut(void)
{
	mls_encoder_reset(&g_next_journal);
	if (rig_below(6) == 0) {
		mls_store_encode_snapshot(&g_store, &g_next_journal);
	} else {
		mls_encode_bytes(&g_next_journal, g_journal.data, g_journal.len);
		mls_store_encode_edit(&g_store, &g_next_journal);
	}
	mls_store_cut(&g_store);
	CHECK(!mls_store_has_changes(&g_store));
	g_cut = g_applied;
	g_pending = true;
}

static void
end_commit(void)
{
	mls_encoder_reset(&g_journal);
	mls_encode_bytes(&g_journal, g_next_journal.data, g_next_journal.len);
	mls_store_durable(&g_store);
	g_durable = g_cut;
	g_pending = false;
}

/* Every write has landed, which is the worst case for a block that was reused too soon. */
static void
crash(unsigned fanout)
{
	if (g_pending && rig_below(2) == 0) {
		end_commit();
	}
	mls_store_destroy(&g_store);
	rig_store_init(&g_store, fanout, CHUNKS);
	CHECK_OK(mls_store_recover(&g_store, g_journal.data, g_journal.len));
	g_applied = g_durable;
	g_pending = false;
}

static void
run_model(unsigned fanout)
{
	g_applied = g_durable = (struct model){0};
	g_pending = false;
	rig_store_init(&g_store, fanout, CHUNKS);
	for (unsigned i = 0; i < 2500; i++) {
		change_something();
		if (rig_below(6) == 0) {
			(g_pending ? end_commit : cut)();
		}
		if (rig_below(50) == 0) {
			check_against(&g_applied);
			crash(fanout);
			check_against(&g_durable);
		}
	}
	mls_store_destroy(&g_store);
	mls_encoder_free(&g_journal);
	mls_encoder_free(&g_next_journal);
}

static void
a_crash_finds_the_last_cut_whole(void)
{
	g_appender = mls_appender_create(&g_rig.disk, MLS_CAUSE_WAL);
	run_model(3);
	run_model(5);
	run_model(MLS_MAX_FANOUT);
	mls_appender_destroy(g_appender);
}

static struct mls_log *
add_log(void)
{
	struct mls_log *log;

	CHECK_OK(mls_store_create(&g_store, 1, 1, mls_bytes(2), 0, &log));
	CHECK_OK(mls_store_replace(&g_store, NULL, log));
	mls_log_put(log);
	return log;
}

static uint64_t
used_blocks(void)
{
	return g_store.chunks.total_blocks - g_store.chunks.free_blocks;
}

static void
a_deleted_log_keeps_its_chunks_while_anything_names_it(void)
{
	struct mls_log *logs[2];

	rig_store_init(&g_store, 3, CHUNKS);
	CHECK_OK(mls_store_replace(&g_store, add_log(), NULL));
	CHECK(used_blocks() == 0 && !mls_store_has_changes(&g_store));

	logs[0] = add_log();
	logs[1] = mls_log_get(add_log());
	mls_store_cut(&g_store);
	CHECK_OK(mls_tx_commit(&g_store, &(struct mls_tx){.deleted = logs, .deleted_count = 2}));
	CHECK(!mls_store_next(&g_store, 1, 0));
	/* That commit was cut before the deletion. */
	mls_store_durable(&g_store);
	CHECK_EQ(used_blocks(), 4);
	mls_store_cut(&g_store);
	CHECK_EQ(used_blocks(), 4);
	mls_store_durable(&g_store);
	CHECK_EQ(used_blocks(), 2);
	mls_log_put(logs[1]);
	CHECK_EQ(used_blocks(), 0);
	mls_store_destroy(&g_store);
}

static int
recover(const uint8_t *bytes, size_t len)
{
	int rc;

	rig_store_init(&g_store, 3, CHUNKS);
	rc = mls_store_recover(&g_store, bytes, len);
	mls_store_destroy(&g_store);
	return rc;
}

static void
an_edit_that_cannot_be_is_refused(void)
{
	/* Log 1 in two blocks at 512, with one byte in it; then log 2 in two blocks at 514. */
	static const uint8_t sound[] = {1, 1, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 1, 1, 0, 0, 0, 0, 2,
					0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 3, 1, 0, 0, 0, 0, 0, 0, 0, 1,
					0, 0, 0, 0, 0, 0, 0, 7, 1, 2, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0,
					0, 1, 1, 0, 0, 0, 2, 2, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0};
	static const uint8_t changes[][2] = {
		{0, 7},	 {1, 0},  {13, 3},    {17, 1}, {18, 1},	  {19, 0}, {26, 3},
		{30, 0}, {31, 2}, {40, 0x30}, {49, 1}, {56, 128}, {66, 0},
	};

	for (size_t len = 0; len <= sizeof(sound); len++) {
		bool whole = len == 0 || len == 30 || len == 48 || len == sizeof(sound);

		CHECK_EQ(recover(sound, len), whole ? 0 : -EBADMSG);
	}
	for (unsigned i = 0; i < MLS_COUNT_OF(changes); i++) {
		uint8_t bytes[sizeof(sound)];

		memcpy(bytes, sound, sizeof(sound));
		bytes[changes[i][0]] = changes[i][1];
		CHECK_EQ(recover(bytes, sizeof(bytes)), -EBADMSG);
	}
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_crash_finds_the_last_cut_whole),
		TEST(a_deleted_log_keeps_its_chunks_while_anything_names_it),
		TEST(an_edit_that_cannot_be_is_refused),
	};

	return rig_run_in_fiber("store", tests, MLS_COUNT_OF(tests));
}
