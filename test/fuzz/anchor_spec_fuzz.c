/* SPDX-License-Identifier: BSD-3-Clause */

/* The input is anchor specs, one on each line. They are only parsed: no anchor is ever called. */

#include "fuzz/harness.h"

static void
sample(struct mls_encoder *input)
{
	static const char text[] =
		"file:/an%20anchor?timeout_ms=100\n"
		"tpm2:0x01000100?auth_file=/a&owner_auth_file=/o&tcti=device\n"
		"etcd:key?endpoints=https://a.invalid:1,https://b.invalid&ca_file=/c&user=u"
		"&password_file=/p&allow_http=true";

	mls_encode_bytes(input, text, strlen(text));
}

static int
run(const uint8_t *data, size_t size)
{
	char *text = fuzz_string(data, size);
	int refused = 0;

	for (char *rest = text; rest;) {
		struct mls_error error = {""};
		struct mls_anchor *anchor;
		int rc = mls_anchor_create(strsep(&rest, "\n"), &anchor, &error);

		FUZZ_REQUIRE(rc == 0 ? anchor != NULL : rc == -EINVAL && error.message[0] != '\0');
		if (rc == 0) {
			anchor->destroy(anchor);
		}
		refused += rc != 0;
	}
	free(text);
	return refused;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
