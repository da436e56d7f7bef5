/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/freshness/anchor_record.h"

#include "mls/anchor.h"

enum {
	AT_STATE = 3,
	AT_MARK = 4,
	AT_OWNER = AT_MARK + MLS_MARK_SIZE,
};

_Static_assert(AT_OWNER + MLS_EPOCH_SIZE == MLS_ANCHOR_RECORD_SIZE, "an anchor's record");

static const uint8_t g_magic[AT_STATE] = {'M', 'L', 'S'};

void
mls_anchor_record_encode(const struct mls_anchor_record *record, uint8_t *bytes)
{
	memcpy(bytes, g_magic, AT_STATE);
	bytes[AT_STATE] = record->state + 1;
	mls_mark_encode(&record->mark, bytes + AT_MARK);
	memcpy(bytes + AT_OWNER, record->owner, MLS_EPOCH_SIZE);
}

bool
mls_anchor_record_decode(const uint8_t *bytes, struct mls_anchor_record *record)
{
	record->state = (uint8_t)(bytes[AT_STATE] - 1);
	record->mark = mls_mark_decode(bytes + AT_MARK);
	memcpy(record->owner, bytes + AT_OWNER, MLS_EPOCH_SIZE);
	return memcmp(bytes, g_magic, AT_STATE) == 0 && record->state <= MLS_ANCHOR_RESERVED;
}

struct exchange {
	struct mls_anchor *anchor;
	const uint8_t *expected;
	const uint8_t *wanted;
	uint8_t found[MLS_ANCHOR_RECORD_SIZE];
	struct mls_error error;
};

static int
read_blocking(void *arg)
{
	struct exchange *exchange = arg;

	return exchange->anchor->read(exchange->anchor, exchange->found, &exchange->error);
}

static int
swap_blocking(void *arg)
{
	struct exchange *exchange = arg;

	return exchange->anchor->swap(exchange->anchor, exchange->expected, exchange->wanted,
				      &exchange->error);
}

static int
unreachable(const struct exchange *exchange, int status, struct mls_error *error)
{
	return mls_error_set(error, -EHOSTUNREACH, "the anchor is unreachable: %s",
			     exchange->error.message[0] ? exchange->error.message
							: strerror(-status));
}

int
mls_anchor_fetch(struct mls_anchor *anchor, uint8_t *bytes, struct mls_error *error)
{
	struct exchange exchange = {.anchor = anchor};
	int rc = mls_fiber_offload(read_blocking, &exchange);

	memcpy(bytes, exchange.found, MLS_ANCHOR_RECORD_SIZE);
	return rc == 0 || rc == -ENOENT ? rc : unreachable(&exchange, rc, error);
}

int
mls_anchor_replace(struct mls_blocks *blocks, struct mls_anchor *anchor, const uint8_t *expected,
		   const uint8_t *bytes, struct mls_error *error)
{
	struct exchange exchange = {.anchor = anchor, .expected = expected, .wanted = bytes};
	int rc = mls_fiber_offload(swap_blocking, &exchange);

	if (rc == 0 && exchange.error.message[0] != '\0') {
		mls_blocks_warn(blocks, "%s", exchange.error.message);
	}
	if (rc == 0 || rc == -ESTALE) {
		return rc;
	}
	if (mls_anchor_fetch(anchor, exchange.found, NULL) == 0 &&
	    memcmp(exchange.found, bytes, MLS_ANCHOR_RECORD_SIZE) == 0) {
		return 0;
	}
	return unreachable(&exchange, rc, error);
}
