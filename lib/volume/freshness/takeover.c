/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An open's dealings with the anchor, all before its first write to the base.
 *
 * A volume is marked as anchored only after the anchor holds it, and the anchor only ever names a
 * commit that is durable. So no crash can leave the two in a state that looks like an attack.
 */

#include "volume/freshness/anchor_record.h"
#include "volume/volume.h"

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
mls_anchor_before_format(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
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
judge(struct mls_volume *volume, const struct reading *reading, struct mls_error *error)
{
	const struct mls_mark *mark = &reading->record.mark;

	/* A format of a blank base saw the anchor empty, but the base decides how long ago. */
	if (volume->formatted && volume->params.format == MLS_FORMAT_FORCE) {
		return 0;
	}
	if (!reading->understood) {
		return mls_error_set(error, -ESTALE,
				     "the anchor holds something that is not a volume's record; "
				     "give this volume's own anchor");
	}
	if (volume->params.accept_rollback &&
	    memcmp(mark->uuid, volume->header.uuid, MLS_UUID_SIZE) == 0) {
		return 0;
	}
	if (reading->record.retired &&
	    memcmp(mark->uuid, volume->header.uuid, MLS_UUID_SIZE) == 0) {
		return mls_error_set(error, -ESTALE,
				     "this anchor is retired: the volume has moved to another "
				     "anchor; give that one");
	}
	return mls_volume_descends(volume, mark, true, error);
}

static int
judge_empty(const struct mls_volume *volume, struct mls_error *error)
{
	if (volume->meta.anchored && !volume->params.accept_rollback) {
		return mls_error_set(error, -ESTALE,
				     "the anchor is empty, but the volume has had one; give its "
				     "own anchor, name that as previous_anchor to move, or use "
				     "accept_rollback if it is lost");
	}
	return 0;
}

static int
claim(struct mls_volume *volume, struct mls_anchor *anchor, const struct reading *reading,
      bool retire, struct mls_error *error)
{
	struct mls_anchor_record record = {.retired = retire, .mark = mls_volume_mark(volume)};
	uint8_t bytes[MLS_ANCHOR_RECORD_SIZE];
	int rc;

	memcpy(record.owner, volume->anchoring.owner, MLS_EPOCH_SIZE);
	mls_anchor_record_encode(&record, bytes);
	rc = mls_anchor_replace(anchor, reading->empty ? NULL : reading->bytes, bytes, error);
	if (rc == 0 && !retire) {
		memcpy(volume->anchoring.record, bytes, sizeof(bytes));
		volume->anchoring.sync_id = record.mark.commit.sync_id;
	}
	return rc == -ESTALE ? -EAGAIN : rc;
}

static bool
is_live_here(const struct mls_volume *volume, const struct reading *reading)
{
	return reading->understood && !reading->record.retired &&
	       memcmp(reading->record.mark.uuid, volume->header.uuid, MLS_UUID_SIZE) == 0;
}

/*
 * A move checks the volume against the old anchor, fills the new one, and retires the old, which
 * also fences its owner. After a crash in between, the same parameters take it up again.
 */
static int
try_move(struct mls_volume *volume, const struct reading *current, struct mls_error *error)
{
	struct mls_anchor *previous = volume->params.previous_anchor;
	const bool begun = is_live_here(volume, current);
	struct reading old;
	int rc = take_reading(previous, &old, error);

	/* One that a volume has left is as good as empty. */
	if (rc == 0 && !current->empty && !(current->understood && current->record.retired)) {
		rc = judge(volume, current, error);
	}
	if (rc == 0 && (!begun || is_live_here(volume, &old))) {
		rc = old.empty ? judge_empty(volume, error) : judge(volume, &old, error);
	}
	if (rc == 0) {
		rc = claim(volume, volume->params.anchor, current, false, error);
	}
	if (rc != 0 || !is_live_here(volume, &old)) {
		return rc;
	}
	rc = claim(volume, previous, &old, true, error);
	if (rc == -EAGAIN && take_reading(previous, &old, error) == 0 &&
	    memcmp(old.bytes, volume->anchoring.record, MLS_ANCHOR_RECORD_SIZE) == 0) {
		return mls_error_set(error, -EINVAL,
				     "previous_anchor is the same anchor as anchor; leave it out");
	}
	return rc;
}

static int
try_take_over(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
	struct reading reading;
	int rc = take_reading(params->anchor, &reading, error);

	if (rc != 0 || params->previous_anchor) {
		return rc != 0 ? rc : try_move(volume, &reading, error);
	}
	rc = reading.empty ? judge_empty(volume, error) : judge(volume, &reading, error);
	if (params->read_only) {
		volume->anchoring.sync_id =
			reading.understood ? reading.record.mark.commit.sync_id : 0;
		return rc;
	}
	return rc != 0 ? rc : claim(volume, params->anchor, &reading, false, error);
}

int
mls_anchor_take_over(struct mls_volume *volume, struct mls_error *error)
{
	if (!volume->params.anchor) {
		return volume->meta.anchored
			       ? mls_error_set(error, -ESTALE,
					       "the volume has an anchor, and does not open "
					       "without it; give the anchor")
			       : 0;
	}
	for (unsigned i = 0; i < TRIES; i++) {
		int rc = try_take_over(volume, error);

		if (rc != -EAGAIN) {
			return rc;
		}
	}
	return mls_error_set(
		error, -ESTALE,
		"the anchor keeps changing, so another instance is using it; stop that one first");
}
