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

static bool
is_in_state(const struct reading *reading, enum mls_anchor_state state)
{
	return reading->understood && reading->record.state == state;
}

static bool
names_volume(const struct mls_anchoring *anchoring, const struct reading *reading)
{
	return reading->understood &&
	       memcmp(reading->record.mark.uuid, anchoring->state->header.uuid, MLS_UUID_SIZE) == 0;
}

static bool
is_ours(const struct mls_anchoring *anchoring, const struct reading *reading,
	enum mls_anchor_state state)
{
	return is_in_state(reading, state) && names_volume(anchoring, reading);
}

static bool
is_vacant(const struct reading *reading)
{
	return reading->empty || is_in_state(reading, MLS_ANCHOR_RESERVED);
}

int
mls_anchor_before_format(struct mls_anchoring *anchoring, struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;
	struct reading reading;
	int rc;

	if (params->previous_anchor) {
		return mls_error_set(error, -ESTALE,
				     "the base is blank, so there is no volume to move from "
				     "previous_anchor; attach the right base, or leave that out");
	}
	if (!params->anchor) {
		return 0;
	}
	rc = take_reading(params->anchor, &reading, error);
	if (rc == 0 && !is_vacant(&reading) && params->format != MLS_FORMAT_FORCE) {
		return mls_error_set(
			error, -ESTALE,
			"the base is blank, but the anchor holds a volume already, so the "
			"base may have been wiped or swapped; attach the right base, or "
			"format with force to start anew");
	}
	return rc;
}

/* Whether the volume may go on from a vacant anchor. `will_fill`: this open swaps it next. */
static int
judge_vacant(const struct mls_anchoring *anchoring, bool will_fill, struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;

	if (params->accept_rollback) {
		return 0;
	}
	if (anchoring->state->meta.anchored) {
		return mls_error_set(error, -ESTALE,
				     "the anchor is empty, but the volume has had one; give its "
				     "own anchor, name that as previous_anchor to move, or use "
				     "accept_rollback if it is lost");
	}
	if (!will_fill) {
		return mls_error_set(error, -ESTALE,
				     "%s is empty, so it cannot show that this image is current; "
				     "if the volume has never had an anchor, leave it out",
				     params->read_only ? "the anchor" : "previous_anchor");
	}
	return 0;
}

/* Whether the volume may go on from what an anchor holds. */
static int
judge(struct mls_anchoring *anchoring, const struct reading *reading, bool will_fill,
      struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;

	/* A format of a blank base saw the anchor empty, but the base decides how long ago. */
	if (params->format == MLS_FORMAT_FORCE ||
	    (params->accept_rollback && names_volume(anchoring, reading))) {
		return 0;
	}
	if (is_ours(anchoring, reading, MLS_ANCHOR_RESERVED)) {
		return mls_error_set(error, -ESTALE,
				     "a move to this anchor was not finished; repeat it with "
				     "previous_anchor, or give the volume's former anchor");
	}
	if (is_vacant(reading)) {
		return judge_vacant(anchoring, will_fill, error);
	}
	if (!reading->understood) {
		return mls_error_set(error, -ESTALE,
				     "the anchor holds something that is not a volume's record; "
				     "give this volume's own anchor");
	}
	if (is_ours(anchoring, reading, MLS_ANCHOR_RETIRED)) {
		return mls_error_set(error, -ESTALE,
				     "this anchor is retired: the volume has moved to another "
				     "anchor; give that one");
	}
	return mls_require_descent(anchoring->state, &reading->record.mark, true, error);
}

/* Swaps in a record, and brings `reading` up to date. -EAGAIN if the anchor has changed. */
static int
store(struct mls_anchoring *anchoring, struct mls_anchor *anchor, struct reading *reading,
      struct mls_anchor_record record, struct mls_error *error)
{
	struct reading next = {.understood = true, .record = record};
	int rc;

	mls_anchor_record_encode(&record, next.bytes);
	rc = mls_anchor_replace(anchoring->state->blocks, anchor,
				reading->empty ? NULL : reading->bytes, next.bytes, error);
	if (rc == 0) {
		*reading = next;
	}
	return rc == -ESTALE ? -EAGAIN : rc;
}

static struct mls_anchor_record
make_record(const struct mls_anchoring *anchoring, enum mls_anchor_state state,
	    const uint8_t *owner)
{
	struct mls_anchor_record record = {.state = state, .mark = mls_last_mark(anchoring->state)};

	memcpy(record.owner, owner, MLS_EPOCH_SIZE);
	return record;
}

/* Makes this open the owner of the volume's anchor. */
static int
claim(struct mls_anchoring *anchoring, struct reading *reading, struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;
	struct mls_anchor_record record = make_record(anchoring, MLS_ANCHOR_LIVE, anchoring->owner);
	int rc;

	if (anchoring->claim_keeps_mark && !params->accept_rollback &&
	    is_ours(anchoring, reading, MLS_ANCHOR_LIVE)) {
		record.mark = reading->record.mark;
	}
	rc = store(anchoring, params->anchor, reading, record, error);
	if (rc == 0) {
		memcpy(anchoring->record, reading->bytes, MLS_ANCHOR_RECORD_SIZE);
		anchoring->sync_id = reading->record.mark.commit.sync_id;
	}
	return rc;
}

/*
 * The move proper. Retiring the old anchor is its commit point, and fences that anchor's owner. An
 * anchor cannot be emptied, so until then the new one is only reserved: the two are never both
 * live.
 */
static int
hand_over(struct mls_anchoring *anchoring, struct reading *fresh, struct reading *old,
	  struct mls_error *error)
{
	const struct mls_volume_params *params = anchoring->state->params;
	/* Changes nothing, but finds out that the old anchor cannot be written before the new one
	 * is. */
	int rc = store(anchoring, params->previous_anchor, old, old->record, error);

	if (rc == 0 && !is_ours(anchoring, fresh, MLS_ANCHOR_RESERVED)) {
		rc = store(anchoring, params->anchor, fresh,
			   make_record(anchoring, MLS_ANCHOR_RESERVED, anchoring->owner), error);
	}
	if (rc == 0) {
		rc = store(anchoring, params->previous_anchor, old,
			   make_record(anchoring, MLS_ANCHOR_RETIRED, fresh->record.owner), error);
	}
	return rc != 0 ? rc : claim(anchoring, fresh, error);
}

/*
 * Both are live: the new one is a copy of the old, or release 1.0 stopped halfway through a move.
 */
static int
retire_duplicate(struct mls_anchoring *anchoring, struct reading *fresh, struct reading *old,
		 struct mls_error *error)
{
	struct mls_anchor *previous = anchoring->state->params->previous_anchor;
	const struct mls_anchor_record before = fresh->record;
	int rc = claim(anchoring, fresh, error);

	if (rc != 0) {
		return rc;
	}
	rc = store(anchoring, previous, old,
		   make_record(anchoring, MLS_ANCHOR_RETIRED, anchoring->owner), error);
	if (rc == -EAGAIN && take_reading(previous, old, error) == 0 &&
	    memcmp(old->bytes, fresh->bytes, MLS_ANCHOR_RECORD_SIZE) == 0) {
		rc = mls_error_set(error, -EINVAL,
				   "previous_anchor is the same anchor as anchor; leave it out");
	}
	if (rc != 0) {
		store(anchoring, anchoring->state->params->anchor, fresh, before, NULL);
	}
	return rc;
}

/* After a crash or a failure at any step, the same parameters take the move up again. */
static int
try_move(struct mls_anchoring *anchoring, struct reading *fresh, struct mls_error *error)
{
	const bool filled = is_ours(anchoring, fresh, MLS_ANCHOR_LIVE);
	struct reading old;
	int rc = take_reading(anchoring->state->params->previous_anchor, &old, error);

	/* An anchor that a volume has left is as good as empty. */
	if (rc == 0 && !is_vacant(fresh) && !is_in_state(fresh, MLS_ANCHOR_RETIRED)) {
		rc = judge(anchoring, fresh, true, error);
	}
	if (rc != 0) {
		return rc;
	}
	if (is_ours(anchoring, &old, MLS_ANCHOR_LIVE)) {
		rc = judge(anchoring, &old, false, error);
		return rc != 0 ? rc
			       : (filled ? retire_duplicate : hand_over)(anchoring, fresh, &old,
									 error);
	}
	if (is_ours(anchoring, &old, MLS_ANCHOR_RETIRED) &&
	    is_ours(anchoring, fresh, MLS_ANCHOR_RESERVED) &&
	    memcmp(old.record.owner, fresh->record.owner, MLS_EPOCH_SIZE) == 0) {
		/* Only the last step is left, and the retired record names the commit to go on
		 * from. */
		old.record.state = MLS_ANCHOR_LIVE;
	}
	rc = filled ? 0 : judge(anchoring, &old, false, error);
	return rc != 0 ? rc : claim(anchoring, fresh, error);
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
	rc = judge(anchoring, &reading, !params->read_only, error);
	if (params->read_only) {
		anchoring->sync_id = reading.understood ? reading.record.mark.commit.sync_id : 0;
		return rc;
	}
	return rc != 0 ? rc : claim(anchoring, &reading, error);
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
