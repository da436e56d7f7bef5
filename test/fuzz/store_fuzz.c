/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is a snapshot and its edits. The table that it makes must survive a snapshot. */

#include "fuzz/harness.h"

static void
sample(struct mls_encoder *input)
{
	static const uint8_t zeroes[4 * MLS_BLOCK_SIZE + 5];
	struct mls_log *first = fuzz_add_log(1, zeroes, 9, "meta", 4);

	mls_store_set_policy(&g_fuzz.store, MLS_PARITY_ALL, 2);
	fuzz_add_log(2, zeroes, sizeof(zeroes), "", 0);
	mls_store_encode_snapshot(&g_fuzz.store, input);
	mls_store_cut(&g_fuzz.store);
	FUZZ_REQUIRE(mls_store_replace(&g_fuzz.store, first, NULL) == 0);
	fuzz_add_log(3, zeroes, MLS_BLOCK_SIZE, "m", 1);
	mls_store_encode_edit(&g_fuzz.store, input);
}

static void
read_ends(const struct mls_store *store)
{
	struct mls_reader *reader = mls_reader_create(&g_fuzz.disk, &g_fuzz.store.nodes, 4);
	uint8_t byte;

	for (size_t i = 0; i < store->log_count; i++) {
		const struct mls_log *log = store->logs[i];

		if (log->length > 0) {
			mls_read(reader, log, 0, 1, &byte);
			mls_read(reader, log, log->length - 1, 1, &byte);
		}
	}
	mls_reader_destroy(reader);
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_encoder first = {0}, second = {0};
	struct mls_store copy;
	int rc = mls_store_recover(&g_fuzz.store, data, size);

	if (rc != 0) {
		FUZZ_REQUIRE(rc == -EBADMSG);
		return rc;
	}
	FUZZ_REQUIRE(mls_store_check(&g_fuzz.store) == 0);
	read_ends(&g_fuzz.store);
	mls_store_encode_snapshot(&g_fuzz.store, &first);
	FUZZ_REQUIRE(mls_store_init(&copy, g_fuzz.store.fanout, 1) == 0);
	FUZZ_REQUIRE(mls_chunks_add_region(&copy.chunks, 512, 2, 1024) == 0);
	FUZZ_REQUIRE(mls_store_recover(&copy, first.data, first.len) == 0);
	FUZZ_REQUIRE(copy.chunks.free_blocks == g_fuzz.store.chunks.free_blocks);
	mls_store_encode_snapshot(&copy, &second);
	FUZZ_REQUIRE(first.len == second.len);
	FUZZ_REQUIRE(first.len == 0 || memcmp(first.data, second.data, first.len) == 0);
	mls_store_destroy(&copy);
	mls_encoder_free(&first);
	mls_encoder_free(&second);
	return 0;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run, .in_fiber = true};
