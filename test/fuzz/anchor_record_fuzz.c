/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is what an anchor holds, as text. A record that is taken must encode to the same. */

#include "anchor/backend.h"
#include "fuzz/harness.h"
#include "volume/freshness/anchor_record.h"

#include <strings.h>

static void
encode(const struct mls_anchor_record *record, char *text)
{
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];

	mls_anchor_record_encode(record, bytes);
	mls_anchor_encode(text, bytes);
}

static void
sample(struct mls_encoder *input)
{
	char text[MLS_ANCHOR_TEXT_LEN + 1];

	encode(&(struct mls_anchor_record){.mark.commit.sync_id = 0xabc}, text);
	mls_encode_bytes(input, text, MLS_ANCHOR_TEXT_LEN);
}

static int
run(const uint8_t *data, size_t size)
{
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	char text[MLS_ANCHOR_TEXT_LEN + 1];
	struct mls_anchor_record record;
	struct mls_error error;

	if (mls_anchor_decode(bytes, (const char *)data, size, &error) != 0 ||
	    !mls_anchor_record_decode(bytes, &record)) {
		return -EBADMSG;
	}
	encode(&record, text);
	FUZZ_REQUIRE(size == strlen(text) && strncasecmp(text, (const char *)data, size) == 0);
	return 0;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
