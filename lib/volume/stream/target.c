/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/stream/target.h"

#include "volume/snapshot/snapshots.h"

/* The newest snapshot whose mark starts with these bytes. The first of a mark are the UUID. */
static const struct mls_snapshot *
find_mark(const struct mls_blocks *blocks, const uint8_t *mark, size_t len)
{
	const struct mls_snapshot *found = NULL;

	for (const struct mls_snapshot *next = mls_blocks_next_snapshot(blocks, 0); next;
	     next = mls_blocks_next_snapshot(blocks, next->id)) {
		found = memcmp(next->label.mark, mark, len) == 0 ? next : found;
	}
	return found;
}

static int
check_geometry(const struct mls_geometry *geometry, const struct mls_beginning *beginning,
	       struct mls_error *error)
{
	if (beginning->label.size > geometry->size) {
		return mls_error_set(error, -EINVAL,
				     "the target is too small: it has %" PRIu64
				     " bytes, and the stream's volume %" PRIu64 "; grow it",
				     (uint64_t)mls_bytes(geometry->size),
				     (uint64_t)mls_bytes(beginning->label.size));
	}
	if (beginning->block_size != geometry->block_size) {
		return mls_error_set(error, -EINVAL,
				     "the stream's volume has a block size of %" PRIu32
				     ", and the target %" PRIu32 "; format it with the same",
				     beginning->block_size, geometry->block_size);
	}
	return 0;
}

static int
require_empty(struct mls_blocks *blocks, struct mls_error *error)
{
	struct mls_range range;
	struct mls_mapped_query query = {.ranges = &range, .max = 1};
	int rc = mls_blocks_list_mapped(blocks, &query);

	if (rc != 0) {
		return mls_error_set(error, rc, "cannot read the target's index: %s",
				     strerror(-rc));
	}
	if (query.count > 0 || mls_snapshot_newest(blocks)) {
		return mls_error_set(
			error, -ESTALE,
			"the target is not empty, and this is a full stream; receive it "
			"into a new volume");
	}
	return 0;
}

/* An incremental stream goes on from the target's newest snapshot, which must be its content. */
static int
require_continuation(const struct mls_blocks *blocks, const struct mls_beginning *beginning,
		     struct mls_error *error)
{
	const struct mls_snapshot *newest = mls_snapshot_newest(blocks);
	const struct mls_snapshot *from = find_mark(blocks, beginning->from, MLS_MARK_SIZE);

	if (!newest) {
		return mls_error_set(
			error, -ESTALE,
			"the stream is out of order: it is incremental, and the target "
			"has no snapshot; receive the full stream first");
	}
	if (!find_mark(blocks, beginning->from, MLS_UUID_SIZE) &&
	    !find_mark(blocks, beginning->label.mark, MLS_UUID_SIZE)) {
		return mls_error_set(
			error, -ESTALE,
			"the stream is from another volume than the target's snapshots");
	}
	if (!from) {
		return mls_error_set(
			error, -ESTALE,
			"the stream of '%s' is out of order: it goes on from a snapshot "
			"that the target lacks, whose newest is '%s'",
			beginning->label.name, newest->label.name);
	}
	if (from != newest) {
		return mls_error_set(
			error, -ESTALE,
			"the stream of '%s' is out of order: it goes on from '%s', and "
			"the target has the later snapshot '%s'",
			beginning->label.name, from->label.name, newest->label.name);
	}
	if (mls_blocks_snapshot_use(blocks, from->id).changed) {
		return mls_error_set(
			error, -ESTALE,
			"the target has changed since snapshot '%s'; revert it to that "
			"first",
			from->label.name);
	}
	return 0;
}

static int
check_stream(struct mls_admin *admin, const struct mls_beginning *beginning, bool full,
	     struct mls_error *error)
{
	struct mls_blocks *blocks = admin->state->blocks;
	const struct mls_snapshot *same = find_mark(blocks, beginning->label.mark, MLS_MARK_SIZE);
	int rc = mls_snapshots_admit_change(admin, error);

	if (rc == 0 && same) {
		rc = mls_error_set(error, -ESTALE,
				   "the stream is out of order: the target has its snapshot '%s' "
				   "already",
				   same->label.name);
	}
	if (rc == 0) {
		rc = full ? require_empty(blocks, error)
			  : require_continuation(blocks, beginning, error);
	}
	rc = rc != 0 ? rc : check_geometry(&admin->state->header.geometry, beginning, error);
	return rc != 0 ? rc : mls_snapshots_admit_new(admin, beginning->label.name, error);
}

/* A receive that cannot be undone would keep the volume from being opened for writing. */
static int
refuse_unguarded(int status, struct mls_error *error)
{
	return mls_error_set(error, status == -EBADMSG ? -EIO : status,
			     "the target's index cannot be read, so a receive could not be undone: "
			     "%s; scrub it, or receive a full stream into a new volume",
			     status == -EBADMSG ? "it fails its integrity check"
						: strerror(-status));
}

int
mls_target_begin(struct mls_admin *admin, const struct mls_beginning *beginning,
		 struct mls_error *error)
{
	const bool full = mls_is_zero(beginning->from, sizeof(beginning->from));
	struct mls_snapshot guard = {.flags = MLS_SNAPSHOT_HIDDEN | MLS_SNAPSHOT_REVERTING};
	struct mls_snapshot_change change = {.taken = &guard};
	const struct mls_snapshot *from;
	int undoable = 0;
	int rc;

	/* Writes that are still in the buffer count as changes. */
	if (mls_blocks_writable(admin->state->blocks)) {
		mls_blocks_commit(admin->state->blocks, NULL);
	}
	from = mls_snapshot_newest(admin->state->blocks);
	if (from && !full) {
		undoable = mls_blocks_prepare_revert(admin->state->blocks, from->id);
	}
	rc = check_stream(admin, beginning, full, error);
	if (rc == 0 && undoable != 0) {
		return refuse_unguarded(undoable, error);
	}
	if (rc == 0 && !full) {
		from = mls_snapshot_newest(admin->state->blocks);
		change = (struct mls_snapshot_change){
			.id = from->id, .flags = from->flags | MLS_SNAPSHOT_REVERTING};
	}
	return rc != 0 ? rc : mls_snapshots_change(admin, &change, error);
}

int
mls_target_commit(struct mls_admin *admin, const struct mls_beginning *beginning,
		  struct mls_error *error)
{
	const struct mls_snapshot *guard = mls_snapshot_newest(admin->state->blocks);
	struct mls_snapshot taken = {.label = beginning->label};
	struct mls_snapshot_change change = {.id = guard->id,
					     .flags = guard->flags & ~MLS_SNAPSHOT_REVERTING,
					     .deletes = guard->flags & MLS_SNAPSHOT_HIDDEN,
					     .taken = &taken};

	return mls_snapshots_change(admin, &change, error);
}
