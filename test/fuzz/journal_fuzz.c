/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is the first bytes of each block of a small journal, in order. */

#include "fuzz/harness.h"
#include "l0_journal/block.h"

#define FIRST_BLOCK 300u
#define AREA 5u
#define BLOCKS (4 * AREA)
#define KEPT_BYTES 80u

static struct mls_journal *
create(void)
{
	static const struct mls_journal_layout layout = {
		{FIRST_BLOCK, FIRST_BLOCK + 2 * AREA}, AREA, 2};
	static const uint8_t zeroes[MLS_KEY_SIZE];
	struct mls_journal *journal = mls_journal_create(&g_fuzz.disk);

	mls_journal_place(journal, &layout, zeroes, zeroes);
	return journal;
}

static void
sample(struct mls_encoder *input)
{
	static const uint8_t zeroes[MLS_BLOCK_SIZE];
	struct mls_journal *journal = create();
	uint8_t block[MLS_BLOCK_SIZE];

	for (unsigned i = 0; i < 5; i++) {
		FUZZ_REQUIRE(mls_journal_commit(journal, i % 3 == 0, &(struct mls_header_stamp){0},
						zeroes,
						i % 3 == 2 ? 1 : sizeof(zeroes) >> i % 2) == 0);
	}
	for (unsigned i = 0; i < BLOCKS; i++) {
		sim_image_read(&g_fuzz.device.image, FIRST_BLOCK + i, block);
		mls_encode_bytes(input, block, KEPT_BYTES);
	}
	mls_journal_destroy(journal);
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_decoder input = {.data = data, .left = size};
	struct mls_journal_contents contents = {0};
	struct mls_journal *journal = create();
	uint8_t block[MLS_BLOCK_SIZE] = {0};
	int rc;

	for (unsigned i = 0; i < BLOCKS; i++) {
		mls_decode_into(&input, block, KEPT_BYTES);
		sim_device_poke(&g_fuzz.device, FIRST_BLOCK + i, block);
	}
	rc = mls_journal_recover(journal, &contents);
	FUZZ_REQUIRE(rc == 0 || rc == -ENODATA || rc == -EBADMSG);
	if (rc == 0) {
		FUZZ_REQUIRE(journal->length <= AREA);
		FUZZ_REQUIRE(mls_journal_blocks(contents.bytes.len) <= journal->length);
		FUZZ_REQUIRE(mls_journal_verify(journal) <= 2 * journal->length);
	}
	mls_encoder_free(&contents.bytes);
	mls_journal_destroy(journal);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run, .in_fiber = true};
