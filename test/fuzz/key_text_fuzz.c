/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is a key file. A key that is taken must come back from its hex. */

#include "fuzz/harness.h"

#include <stdio.h>

static void
sample(struct mls_encoder *input)
{
	static const char text[] = "\xef\xbb\xbf"
				   "3q2+7wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhs=\r\n";

	mls_encode_bytes(input, text, strlen(text));
}

static int
run(const uint8_t *data, size_t size)
{
	char hex[2 * MLS_KEY_SIZE + 1];
	struct mls_error error = {""};
	struct mls_key key, again;
	int rc = mls_key_parse(&key, "key", data, size, &error);

	if (rc != 0) {
		FUZZ_REQUIRE(rc == -EINVAL && error.message[0] != '\0');
		return rc;
	}
	FUZZ_REQUIRE(size >= MLS_KEY_SIZE && size <= MLS_KEY_TEXT_MAX);
	for (size_t i = 0; i < MLS_KEY_SIZE; i++) {
		snprintf(hex + 2 * i, 3, "%02X", key.bytes[i]);
	}
	FUZZ_REQUIRE(mls_key_parse(&again, "key", hex, strlen(hex), &error) == 0);
	FUZZ_REQUIRE(memcmp(key.bytes, again.bytes, MLS_KEY_SIZE) == 0);
	return 0;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
