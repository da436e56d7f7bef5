/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is a receipt. A text that is taken must hold the whole of one, bare or in JSON. */

#include "fuzz/harness.h"
#include "volume/freshness/receipt.h"

#define PREFIX "mls1-"
#define BODY "x-_0123456789AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

static void
sample(struct mls_encoder *input)
{
	static const char text[] = "\xef\xbb\xbf " PREFIX BODY "\r\n";

	mls_encode_bytes(input, text, strlen(text));
}

static bool
holds_a_receipt(const char *text)
{
	for (const char *at = text; (at = strstr(at, PREFIX)); at++) {
		if (strcspn(at, " \t\r\n\"") == strlen(PREFIX BODY)) {
			return true;
		}
	}
	/* JSON may spell any character with an escape. */
	return strchr(text, '"') && strstr(text, "\\");
}

static int
run(const uint8_t *data, size_t size)
{
	char *text = fuzz_string(data, size);
	struct mls_error error;
	struct mls_mark mark;
	int rc = mls_receipt_parse(text, &mark, &error);

	FUZZ_REQUIRE(rc == -EINVAL || (rc == 0 && holds_a_receipt(text)));
	free(text);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
