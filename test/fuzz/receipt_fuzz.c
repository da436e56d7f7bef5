/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is a receipt. A text that is taken must hold the whole of one. */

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

static int
run(const uint8_t *data, size_t size)
{
	char *text = fuzz_string(data, size);
	struct mls_error error;
	struct mls_mark mark;
	int rc = mls_receipt_parse(text, &mark, &error);
	const char *start = strstr(text, PREFIX);

	FUZZ_REQUIRE(rc == -EINVAL || (start && strcspn(start, " \t\r\n") == strlen(PREFIX BODY)));
	free(text);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
