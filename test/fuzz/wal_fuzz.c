/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is a WAL. What its replay hands on must lie within the volume and the memtable. */

#include "fuzz/harness.h"
#include "l2_index/wal.h"

#define KEYS 1000u

static void
sample(struct mls_encoder *input)
{
	struct mls_appender *appender = mls_appender_create(&g_fuzz.disk, MLS_CAUSE_WAL);
	struct mls_log *log = fuzz_add_log(1, "", 0, "", 0);
	struct mls_record records[3];

	for (unsigned i = 0; i < MLS_COUNT_OF(records); i++) {
		mls_record_make(records[i].bytes, MLS_RECORD_SIZE, i / 2, i, i);
	}
	mls_appender_start(appender, log);
	for (enum mls_frame type = MLS_FRAME_NOTE; type <= MLS_FRAME_MERGED; type++) {
		FUZZ_REQUIRE(mls_wal_append(appender, type, records, 3, 2) == 0);
	}
	fuzz_copy_log(input, log);
	mls_appender_destroy(appender);
}

static int
note(void *handed, const uint8_t *bytes, size_t len)
{
	*(size_t *)handed += len;
	return 0;
}

static int
added(void *handed, const struct mls_record *records, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const uint64_t key = mls_record_key(records[i].bytes);

		/* An address, or a key of a snapshot. */
		FUZZ_REQUIRE(key < KEYS || (key >= MLS_SLOT_KEYS && key < MLS_KEY_LIMIT));
		FUZZ_REQUIRE(mls_record_end(records[i].bytes) == key + 1);
	}
	return note(handed, NULL, count * MLS_RECORD_SIZE);
}

static int
reported(void *handed, const uint64_t *block_refs, size_t count)
{
	return note(handed, NULL, count * MLS_BLOCK_REF_SIZE);
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_reader *reader = mls_reader_create(&g_fuzz.disk, NULL, 4);
	struct mls_memtable *memtable = mls_memtable_create(8);
	size_t handed = 0;
	int rc = mls_wal_replay(reader, fuzz_add_log(1, data, size, "", 0), memtable, KEYS,
				&(struct mls_replay){note, added, reported, &handed});

	FUZZ_REQUIRE(rc == 0 || rc == -EBADMSG);
	FUZZ_REQUIRE(handed <= size && memtable->settled <= memtable->count);
	mls_memtable_put(memtable);
	mls_reader_destroy(reader);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run, .in_fiber = true};
