/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The input is a mark, the volume's sync id (8), and the logs of a lineage, each as the lengths of
 * its meta (1) and its entries (1), and those.
 */

#include "fuzz/harness.h"
#include "l3_block/parts.h"
#include "volume/state/lineage.h"

#define MOST_LOGS 10u

static void
sample(struct mls_encoder *input)
{
	static const uint8_t seed[MLS_SEED_SIZE] = {7};
	struct mls_mark mark = {.commit.sync_id = 25};
	uint8_t bytes[MLS_MARK_SIZE];

	FUZZ_REQUIRE(mls_derive_id(mark.commit.epoch, seed, mark.uuid, "epoch") == 0);
	mls_mark_encode(&mark, bytes);
	mls_encode_bytes(input, bytes, sizeof(bytes));
	mls_encode(input, 8, 40);
	for (uint64_t first = 1; first < 40; first += 20) {
		const uint64_t log[] = {first, 7, 0, first, 8, 0, first + 10};

		mls_encode(input, 1, 8);
		mls_encode(input, 1, sizeof(log) - 8);
		mls_encode_bytes(input, log, sizeof(log));
	}
}

static void
add_logs(struct mls_decoder *input)
{
	for (unsigned i = 0; i < MOST_LOGS && !input->failed; i++) {
		uint32_t meta_len = mls_decode(input, 1);
		size_t len = mls_decode(input, 1);
		const uint8_t *bytes = mls_decode_bytes(input, meta_len + len);

		if (bytes) {
			fuzz_add_log(MLS_BUCKET_LINEAGE, bytes + meta_len, len, bytes, meta_len);
		}
	}
}

static int
run(const uint8_t *data, size_t size)
{
	static struct mls_blocks blocks = {.common.index.params.store = &g_fuzz.store};
	const struct mls_lineage lineage = {&blocks, &g_fuzz.store, &g_fuzz.disk};
	struct mls_decoder input = {.data = data, .left = size};
	uint8_t bytes[MLS_MARK_SIZE];
	struct mls_mark mark;
	uint64_t sync_id, first;
	int rc;

	mls_decode_into(&input, bytes, sizeof(bytes));
	mark = mls_mark_decode(bytes);
	sync_id = mls_decode(&input, 8);
	add_logs(&input);
	rc = mls_lineage_judge(&lineage, sync_id, &mark);
	FUZZ_REQUIRE(rc != MLS_DESCENDS || mark.commit.sync_id <= sync_id);
	if (mls_lineage_latest(&lineage, &first) == 0) {
		struct mls_epoch epoch = {0};

		FUZZ_REQUIRE(mls_lineage_prepare(&lineage, 4, &epoch) == 0);
		FUZZ_REQUIRE(mls_lineage_add(&lineage, 4, &epoch, sync_id + 1) == 0);
		mls_epoch_forget(&epoch);
		mls_lineage_rewrite(&lineage, g_fuzz.store.logs[0]);
	}
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run, .in_fiber = true};
