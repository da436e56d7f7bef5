/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/freshness/takeover.h"

#include "volume/freshness/anchor_record.h"
#include "volume/freshness/receipt.h"

/* An instance that is still running may advance the anchor between our read and our swap. */
#define TRIES 8u

/* What an anchor held when it was read. */
struct reading {
	bool empty;
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	bool understood;
	struct mls_anchor_record record;
};

static int
take_reading(struct mls_anchor *anchor, struct reading *reading, struct mls_error *error)
{
	int rc = mls_anchor_fetch(anchor, reading->bytes, error);

	reading->empty = rc == -ENOENT;
	reading->understood = rc == 0 && mls_anchor_record_decode(reading->bytes, &reading->record);
	return reading->empty ? 0 : rc;
}

int
mls_anchor_before_format(struct mls_anchoring *anchoring, struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;
	struct mls_anchor *anchors[] = {params->anchor, params->previous_anchor};
	struct reading reading;
	int rc = 0;

	for (size_t i = 0; i < MLS_COUNT_OF(anchors) && anchors[i] && rc == 0; i++) {
		rc = take_reading(anchors[i], &reading, error);
		if (rc == 0 && !reading.empty && params->format != MLS_FORMAT_FORCE) {
			rc = mls_error_set(
				error, -ESTALE,
				"the base is blank, but the anchor holds a volume already, so the "
				"base may have been wiped or swapped; attach the right base, or "
				"format with force to start anew");
		}
	}
	return rc;
}

/* Whether the volume may go on from what an anchor that is not empty holds. */
static int
judge(struct mls_anchoring *anchoring, const struct reading *reading, struct mls_error *error)
{
	const struct mls_mark *mark = &reading->record.mark;

	/* A format of a blank base saw the anchor empty, but the base decides how long ago. */
	if (anchoring->state->params->format == MLS_FORMAT_FORCE) {
		return 0;
	}
	if (!reading->understood) {
		return mls_error_set(error, -ESTALE,
				     "the anchor holds something that is not a volume's record; "
				     "give this volume's own anchor");
	}
	if (anchoring->state->params->accept_rollback &&
	    memcmp(mark->uuid, anchoring->state->header.uuid, MLS_UUID_SIZE) == 0) {
		return 0;
	}
	if (reading->record.retired &&
	    memcmp(mark->uuid, anchoring->state->header.uuid, MLS_UUID_SIZE) == 0) {
		return mls_error_set(error, -ESTALE,
				     "this anchor is retired: the volume has moved to another "
				     "anchor; give that one");
	}
	return mls_require_descent(anchoring->state, mark, true, error);
}

static int
judge_empty(const struct mls_anchoring *anchoring, struct mls_error *error)
{
	if (anchoring->state->meta.anchored && !anchoring->state->params->accept_rollback) {
		return mls_error_set(error, -ESTALE,
				     "the anchor is empty, but the volume has had one; give its "
				     "own anchor, name that as previous_anchor to move, or use "
				     "accept_rollback if it is lost");
	}
	return 0;
}

static int
claim(struct mls_anchoring *anchoring, struct mls_anchor *anchor, const struct reading *reading,
      bool retire, struct mls_error *error)
{
	struct mls_anchor_record record = {.retired = retire,
					   .mark = mls_last_mark(anchoring->state)};
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	int rc;

	memcpy(record.owner, anchoring->owner, MLS_EPOCH_SIZE);
	mls_anchor_record_encode(&record, bytes);
	rc = mls_anchor_replace(anchor, reading->empty ? NULL : reading->bytes, bytes, error);
	if (rc == 0 && !retire) {
		memcpy(anchoring->record, bytes, sizeof(bytes));
		anchoring->sync_id = record.mark.commit.sync_id;
	}
	return rc == -ESTALE ? -EAGAIN : rc;
}

static bool
is_live_here(const struct mls_anchoring *anchoring, const struct reading *reading)
{
	return reading->understood && !reading->record.retired &&
	       memcmp(reading->record.mark.uuid, anchoring->state->header.uuid, MLS_UUID_SIZE) == 0;
}

/*
 * A move checks the volume against the old anchor, fills the new one, and retires the old, which
 * also fences its owner. After a crash in between, the same parameters take it up again.
 */
static int
try_move(struct mls_anchoring *anchoring, const struct reading *current, struct mls_error *error)
{
	struct mls_anchor *previous = anchoring->state->params->previous_anchor;
	const bool begun = is_live_here(anchoring, current);
	struct reading old;
	int rc = take_reading(previous, &old, error);

	/* One that a volume has left is as good as empty. */
	if (rc == 0 && !current->empty && !(current->understood && current->record.retired)) {
		rc = judge(anchoring, current, error);
	}
	if (rc == 0 && (!begun || is_live_here(anchoring, &old))) {
		rc = old.empty ? judge_empty(anchoring, error) : judge(anchoring, &old, error);
	}
	if (rc == 0) {
		rc = claim(anchoring, anchoring->state->params->anchor, current, false, error);
	}
	if (rc != 0 || !is_live_here(anchoring, &old)) {
		return rc;
	}
	rc = claim(anchoring, previous, &old, true, error);
	if (rc == -EAGAIN && take_reading(previous, &old, error) == 0 &&
	    memcmp(old.bytes, anchoring->record, MLS_ANCHOR_RECORD_SIZE) == 0) {
		return mls_error_set(error, -EINVAL,
				     "previous_anchor is the same anchor as anchor; leave it out");
	}
	return rc;
}

static int
try_take_over(struct mls_anchoring *anchoring, struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;
	struct reading reading;
	int rc = take_reading(params->anchor, &reading, error);

	if (rc != 0 || params->previous_anchor) {
		return rc != 0 ? rc : try_move(anchoring, &reading, error);
	}
	rc = reading.empty ? judge_empty(anchoring, error) : judge(anchoring, &reading, error);
	if (params->read_only) {
		anchoring->sync_id = reading.understood ? reading.record.mark.commit.sync_id : 0;
		return rc;
	}
	return rc != 0 ? rc : claim(anchoring, params->anchor, &reading, false, error);
}

int
mls_anchor_take_over(struct mls_anchoring *anchoring, struct mls_error *error)
{
	if (!anchoring->state->params->anchor) {
		return anchoring->state->meta.anchored
			       ? mls_error_set(error, -ESTALE,
					       "the volume has an anchor, and does not open "
					       "without it; give the anchor")
			       : 0;
	}
	memcpy(anchoring->owner, anchoring->state->next_epoch.id, MLS_EPOCH_SIZE);
	for (unsigned i = 0; i < TRIES; i++) {
		int rc = try_take_over(anchoring, error);

		if (rc != -EAGAIN) {
			return rc;
		}
	}
	return mls_error_set(
		error, -ESTALE,
		"the anchor keeps changing, so another instance is using it; stop that one first");
}
