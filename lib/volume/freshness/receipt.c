/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/freshness/receipt.h"

#include <jansson.h>
#include <openssl/evp.h>

#define PREFIX "mls1-"
#define PREFIX_LEN (sizeof(PREFIX) - 1)
#define CHECK_SIZE 4u
#define RAW_SIZE (MLS_MARK_SIZE + CHECK_SIZE)
#define TEXT_LEN ((size_t)RAW_SIZE / 3 * 4)
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

_Static_assert(RAW_SIZE % 3 == 0 && PREFIX_LEN + TEXT_LEN < MLS_RECEIPT_SIZE,
	       "no padding, and it fits");

struct mls_mark
mls_last_mark(const struct mls_volume_state *state)
{
	struct mls_mark mark = {.commit = mls_journal_last(state->journal)};
	/* In a rekey's commit, or after that has failed, the lineage is an epoch ahead. */
	uint64_t first = mark.commit.sync_id >= state->epoch_first_sync_id
				 ? state->epoch_first_sync_id
				 : state->earlier_first_sync_id;

	memcpy(mark.uuid, state->header.uuid, MLS_UUID_SIZE);
	mark.age = mls_min(mark.commit.sync_id - first, UINT32_MAX);
	return mark;
}

static void
translate(char *text, const char *from, const char *to)
{
	for (; *text; text++) {
		const char *found = strchr(from, *text);

		if (found) {
			*text = to[found - from];
		}
	}
}

void
mls_receipt_format(const struct mls_mark *mark, char *receipt)
{
	uint8_t raw[MLS_MARK_SIZE + MLS_DIGEST_SIZE];

	mls_mark_encode(mark, raw);
	mls_digest(raw + MLS_MARK_SIZE, raw, MLS_MARK_SIZE);
	memcpy(receipt, PREFIX, sizeof(PREFIX));
	EVP_EncodeBlock((unsigned char *)receipt + PREFIX_LEN, raw, RAW_SIZE);
	translate(receipt + PREFIX_LEN, "+/", "-_");
}

static bool
decode(const char *text, uint8_t *raw)
{
	uint8_t digest[MLS_DIGEST_SIZE];
	char body[TEXT_LEN + 1] = "";
	size_t len;

	text += strspn(text, BLANKS);
	len = strcspn(text, BLANKS);
	if (len != PREFIX_LEN + TEXT_LEN || strncmp(text, PREFIX, PREFIX_LEN) != 0 ||
	    text[len + strspn(text + len, BLANKS)] != '\0') {
		return false;
	}
	memcpy(body, text + PREFIX_LEN, TEXT_LEN);
	translate(body, "-_", "+/");
	if (EVP_DecodeBlock(raw, (const unsigned char *)body, TEXT_LEN) != RAW_SIZE) {
		return false;
	}
	mls_digest(digest, raw, MLS_MARK_SIZE);
	return memcmp(digest, raw + MLS_MARK_SIZE, CHECK_SIZE) == 0;
}

/* Also takes the JSON that bdev_mls_get_receipt and mlsctl print, or its string alone. */
static bool
decode_any(const char *text, uint8_t *raw)
{
	json_t *json;
	const char *inner;
	bool good;

	text += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
	json = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
	inner = json_string_value(json_is_object(json) ? json_object_get(json, "receipt") : json);
	good = decode(inner ? inner : text, raw);
	json_decref(json);
	return good;
}

int
mls_receipt_parse(const char *text, struct mls_mark *mark, struct mls_error *error)
{
	uint8_t raw[RAW_SIZE];

	if (!decode_any(text, raw)) {
		return mls_error_set(error, -EINVAL,
				     "receipt: this is not one, or it is mistyped; give the whole "
				     "line that starts with '" PREFIX "'");
	}
	*mark = mls_mark_decode(raw);
	return 0;
}

int
mls_require_descent(struct mls_volume_state *state, const struct mls_mark *mark, bool from_anchor,
		    struct mls_error *error)
{
	const char *witness = from_anchor ? "anchor" : "receipt";
	const char *way_out =
		from_anchor ? "attach the latest copy of the base or, to go on from this one on "
			      "purpose, accept the loss (see the manual on restoring a backup)"
			    : "attach the latest copy of the base, or leave the receipt out to go "
			      "on from this one";
	uint64_t sync_id = mls_journal_last(state->journal).sync_id;
	int rc;

	if (memcmp(mark->uuid, state->header.uuid, MLS_UUID_SIZE) != 0) {
		return mls_error_set(error, -ESTALE,
				     "the %s is of another volume; give this volume's own",
				     witness);
	}
	rc = mls_lineage_judge(&state->lineage, sync_id, mark);
	/* No lineage is needed to see that the volume ends too early. */
	if (rc == -EBADMSG && mark->commit.sync_id > sync_id) {
		rc = MLS_ROLLBACK;
	}
	if (rc == -EBADMSG && state->params->salvage) {
		mls_blocks_note_salvage_damage(state->blocks,
					       MLS_SALVAGE_LINEAGE | MLS_SALVAGE_FRESHNESS);
		return 0;
	}
	switch (rc) {
	case MLS_DESCENDS:
		return 0;
	case MLS_ROLLBACK:
		return mls_error_set(error, -ESTALE,
				     "rollback: the volume is at commit %" PRIu64
				     ", and its %s names commit %" PRIu64 "; %s",
				     sync_id, witness, mark->commit.sync_id,
				     from_anchor
					     ? "attach the latest copy of the base or, to restore "
					       "a backup on purpose, use accept_rollback"
					     : way_out);
	case MLS_FORK:
		return mls_error_set(error, -ESTALE,
				     "fork: the volume went another way than commit %" PRIu64
				     ", which its %s names; %s",
				     mark->commit.sync_id, witness, way_out);
	case MLS_EXPIRED:
		return mls_error_set(error, -ESTALE,
				     "the %s has expired: the volume has been opened or rekeyed "
				     "more than %" PRIu32 " times since; use a later one",
				     witness, state->header.geometry.scale.lineage_epochs);
	case -ENOMEM:
		return mls_error_set(error, rc, "there is too little memory to check the %s",
				     witness);
	default:
		return mls_error_set(
			error, rc,
			"cannot check the %s, since the volume's lineage is damaged or unreadable",
			witness);
	}
}

int
mls_receipt_verify(struct mls_volume_state *state, const char *text, struct mls_error *error)
{
	struct mls_mark mark = {0};
	int rc = mls_receipt_parse(text, &mark, error);

	return rc != 0 ? rc : mls_require_descent(state, &mark, false, error);
}
