/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is the length of a note (1), the note, and a log of data keys. */

#include "fuzz/harness.h"
#include "l3_block/keys/keys.h"

#define LIMIT 8u

static void
sample(struct mls_encoder *input)
{
	struct mls_keys keys = {.log = fuzz_add_log(MLS_BUCKET_KEYS, "", 0, "", 0)};

	FUZZ_REQUIRE(mls_keys_init(&keys, LIMIT, 256) == 0);
	for (unsigned i = 0; i < 3; i++) {
		FUZZ_REQUIRE(mls_keys_add(&keys, &g_fuzz.disk, i,
					  i % 2 ? MLS_CIPHER_AEGIS : MLS_CIPHER_AES256_GCM) == 0);
		keys.blocks[i] = i;
	}
	mls_encode(input, 1, 2 * MLS_KEY_NOTE_SIZE);
	mls_keys_encode_note(&keys, input);
	fuzz_copy_log(input, keys.log);
	mls_keys_destroy(&keys);
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_decoder input = {.data = data, .left = size};
	size_t note_len = mls_decode(&input, 1);
	const uint8_t *note = mls_decode_bytes(&input, note_len);
	struct mls_keys keys = {0};
	uint32_t count = 0;
	int rc;

	if (input.failed) {
		return -EBADMSG;
	}
	fuzz_add_log(MLS_BUCKET_KEYS, input.data, input.left, "", 0);
	FUZZ_REQUIRE(mls_keys_init(&keys, LIMIT, 256) == 0);
	rc = mls_keys_load(&keys, &g_fuzz.store, &g_fuzz.disk);
	rc = rc != 0 ? rc : mls_keys_decode_note(&keys, note, note_len);
	mls_keys_drop_idle(&keys);
	mls_keys_retire_least_used(&keys);
	for (uint32_t id = 0; id < MLS_KEY_IDS(LIMIT); id++) {
		count += mls_keys_get(&keys, id) != NULL;
	}
	FUZZ_REQUIRE(keys.count == count && keys.id_end <= MLS_KEY_IDS(LIMIT));
	mls_keys_destroy(&keys);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run, .in_fiber = true};
