/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/snapshot/snapshots.h"

#include "volume/freshness/receipt.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.:+-"
/* One query of the mapped ranges goes through no more blocks than this. */
#define BLOCKS_PER_QUERY (UINT32_C(1) << 18)

_Static_assert(MLS_SNAPSHOT_MARK_SIZE == MLS_MARK_SIZE, "a snapshot's mark");

int
mls_snapshot_name_check(const char *name, struct mls_error *error)
{
	const size_t len = name ? strlen(name) : 0;

	if (len == 0 || len >= MLS_SNAPSHOT_NAME_SIZE || name[0] == '-' ||
	    strspn(name, NAME_CHARACTERS) != len) {
		return mls_error_set(
			error, -EINVAL,
			"a snapshot's name has 1 to %u letters, digits or any of _.:+-, "
			"and does not start with '-'",
			MLS_SNAPSHOT_NAME_SIZE - 1);
	}
	return 0;
}

const struct mls_snapshot *
mls_snapshot_named(const struct mls_blocks *blocks, const char *name, struct mls_error *error)
{
	const struct mls_snapshot *snapshot = mls_blocks_next_snapshot(blocks, 0);

	while (snapshot &&
	       (snapshot->flags & MLS_SNAPSHOT_HIDDEN || strcmp(snapshot->label.name, name) != 0)) {
		snapshot = mls_blocks_next_snapshot(blocks, snapshot->id);
	}
	if (!snapshot) {
		mls_error_set(error, -ENOENT, "the volume has no snapshot '%.*s'",
			      (int)MLS_SNAPSHOT_NAME_SIZE, name);
	}
	return snapshot;
}

const struct mls_snapshot *
mls_snapshot_with_id(const struct mls_blocks *blocks, uint64_t id)
{
	const struct mls_snapshot *snapshot = mls_blocks_next_snapshot(blocks, id - 1);

	return snapshot && snapshot->id == id ? snapshot : NULL;
}

const struct mls_snapshot *
mls_snapshot_newest(const struct mls_blocks *blocks)
{
	const struct mls_snapshot *newest = NULL;

	for (const struct mls_snapshot *next = mls_blocks_next_snapshot(blocks, 0); next;
	     next = mls_blocks_next_snapshot(blocks, next->id)) {
		newest = next;
	}
	return newest;
}

void
mls_snapshot_receipt(const uint8_t *mark, char *receipt)
{
	const struct mls_mark decoded = mls_mark_decode(mark);

	mls_receipt_format(&decoded, receipt);
}

void
mls_snapshot_describe(const struct mls_blocks *blocks, const struct mls_snapshot *snapshot,
		      struct mls_snapshot_info *info)
{
	const struct mls_snapshot_use use = mls_blocks_snapshot_use(blocks, snapshot->id);

	*info = (struct mls_snapshot_info){
		.id = snapshot->id,
		.time = snapshot->label.time,
		.size_bytes = mls_bytes(snapshot->label.size),
		.held_bytes = mls_bytes(use.blocks),
		.keep = snapshot->flags & MLS_SNAPSHOT_KEEP,
		.damaged = use.damaged,
	};
	memcpy(info->name, snapshot->label.name, sizeof(info->name));
	mls_snapshot_receipt(snapshot->label.mark, info->receipt);
}

int
mls_snapshots_admit_change(const struct mls_admin *admin, struct mls_error *error)
{
	int rc = mls_state_require_writable(admin->state, error);

	if (rc == 0 && mls_blocks_reverting(admin->state->blocks) != MLS_LIVE) {
		return mls_error_set(error, -EBUSY,
				     "a receive or a revert has not ended; let it end, or open the "
				     "volume again");
	}
	return rc;
}

int
mls_snapshots_admit_new(const struct mls_admin *admin, const char *name, struct mls_error *error)
{
	const struct mls_blocks *blocks = admin->state->blocks;
	int rc = mls_snapshot_name_check(name, error);
	unsigned count = 0;

	rc = rc != 0 ? rc : mls_snapshots_admit_change(admin, error);
	if (rc != 0) {
		return rc;
	}
	if (admin->state->header.geometry.version == 1) {
		return mls_error_set(error, -ENOTSUP,
				     "snapshots need format version 2; open the volume without "
				     "format_version, which migrates it");
	}
	if (mls_snapshot_named(blocks, name, NULL)) {
		return mls_error_set(error, -EEXIST, "the volume has a snapshot '%s' already",
				     name);
	}
	for (const struct mls_snapshot *snapshot = mls_blocks_next_snapshot(blocks, 0); snapshot;
	     snapshot = mls_blocks_next_snapshot(blocks, snapshot->id)) {
		count++;
	}
	if (count == MLS_MAX_SNAPSHOTS) {
		return mls_error_set(error, -EMLINK,
				     "the volume has %u snapshots, which is the limit; delete one",
				     count);
	}
	return 0;
}

/* The epoch stays the same, since a rekey needs the admin lock too. */
static void
name_next_commit(void *arg, struct mls_snapshot *taken)
{
	const struct mls_volume_state *state = arg;
	struct mls_mark mark = mls_last_mark(state);

	mark.commit.sync_id++;
	mark.age += mark.age < UINT32_MAX;
	mls_mark_encode(&mark, taken->label.mark);
	taken->label.size = state->header.geometry.size;
}

int
mls_snapshots_change(struct mls_admin *admin, struct mls_snapshot_change *change,
		     struct mls_error *error)
{
	struct mls_volume_state *state = admin->state;
	int rc;

	if (change->taken && mls_is_zero(change->taken->label.mark, MLS_MARK_SIZE)) {
		change->before_cut = name_next_commit;
		change->arg = state;
	}
	rc = mls_blocks_change_snapshots(state->blocks, change);
	if (rc == 0 || !mls_blocks_writable(state->blocks)) {
		return rc == 0 ? 0 : mls_state_require_writable(state, error);
	}
	switch (rc) {
	case -EBUSY:
		return mls_error_set(error, rc,
				     "this change needs a commit, and in atomic mode only a host "
				     "makes one while writes are unflushed; flush, then try again");
	case -ENOENT:
		return mls_error_set(error, rc,
				     "the snapshot has just been dropped for lack of space");
	case -ENOSPC:
		return mls_error_set(
			error, rc,
			"the index has no room for another snapshot; delete the oldest, "
			"or grow the volume");
	default:
		return mls_error_set(error, rc, "cannot change the snapshots: %s", strerror(-rc));
	}
}

int
mls_snapshots_anchor(struct mls_admin *admin, struct mls_error *error)
{
	struct mls_error cause = {""};
	int rc = mls_anchoring_update(admin->anchoring, &cause);

	if (rc == -EROFS) {
		return mls_state_require_writable(admin->state, error);
	}
	if (rc != 0) {
		mls_anchoring_update_soon(admin->anchoring);
		return mls_error_set(error, -EHOSTUNREACH,
				     "this is done, but the anchor does not know of it yet: %s",
				     cause.message);
	}
	return 0;
}

static int
change_and_anchor(struct mls_admin *admin, struct mls_snapshot_change change,
		  struct mls_error *error)
{
	int rc = mls_snapshots_change(admin, &change, error);

	return rc != 0 ? rc : mls_snapshots_anchor(admin, error);
}

int
mls_admin_take_snapshot(struct mls_admin *admin, const struct mls_call_args *args,
			struct mls_error *error)
{
	const struct mls_snapshot_params *params = args->data;
	struct mls_snapshot snapshot = {.flags = params->keep ? MLS_SNAPSHOT_KEEP : 0,
					.label.time = params->time};
	int rc = mls_snapshots_admit_new(admin, params->name, error);

	if (rc != 0) {
		return rc;
	}
	memcpy(snapshot.label.name, params->name, strlen(params->name));
	return change_and_anchor(admin, (struct mls_snapshot_change){.taken = &snapshot}, error);
}

static int
change_named(struct mls_admin *admin, const char *name, struct mls_snapshot_change change,
	     struct mls_error *error)
{
	const struct mls_snapshot *snapshot = mls_snapshot_named(admin->state->blocks, name, error);
	int rc = -ENOENT;

	if (snapshot && admin->revert_stalled && !(snapshot->flags & MLS_SNAPSHOT_REVERTING)) {
		rc = mls_state_require_writable(admin->state, error);
	} else if (snapshot) {
		rc = mls_snapshots_admit_change(admin, error);
	}
	change.id = rc == 0 ? snapshot->id : MLS_LIVE;
	return rc != 0 ? rc : change_and_anchor(admin, change, error);
}

int
mls_admin_keep_snapshot(struct mls_admin *admin, const struct mls_call_args *args,
			struct mls_error *error)
{
	return change_named(
		admin, args->name,
		(struct mls_snapshot_change){.flags = args->count ? MLS_SNAPSHOT_KEEP : 0}, error);
}

int
mls_admin_delete_snapshot(struct mls_admin *admin, const struct mls_call_args *args,
			  struct mls_error *error)
{
	return change_named(admin, args->name, (struct mls_snapshot_change){.deletes = true},
			    error);
}

int
mls_admin_await_release(struct mls_admin *admin, const struct mls_call_args *args,
			struct mls_error *error)
{
	int rc = mls_state_require_writable(admin->state, error);

	if (rc == 0 && mls_blocks_await_release(admin->state->blocks) != 0) {
		rc = mls_state_require_writable(admin->state, error);
		return rc != 0 ? rc
			       : mls_error_set(
					 error, -EIO,
					 "a deleted snapshot keeps its space for now, since the "
					 "index cannot be read or written; scrub the volume");
	}
	return rc;
}

/* Returns false if the query is full. */
static bool
add_range(struct mls_mapped_query *query, const struct mls_stretch *stretch)
{
	struct mls_range *last = query->count > 0 ? &query->ranges[query->count - 1] : NULL;

	if (last && last->offset + last->length == mls_bytes(stretch->first)) {
		last->length += mls_bytes(stretch->blocks);
	} else if (query->count < query->max) {
		query->ranges[query->count++] =
			(struct mls_range){mls_bytes(stretch->first), mls_bytes(stretch->blocks)};
	} else {
		return false;
	}
	query->offset = mls_bytes(stretch->first + stretch->blocks);
	return true;
}

int
mls_admin_list_snapshot_mapped(struct mls_admin *admin, const struct mls_call_args *args,
			       struct mls_error *error)
{
	struct mls_mapped_query *query = (struct mls_mapped_query *)args->data;
	const struct mls_listing_params params = {.id = args->count,
						  .first = query->offset / MLS_BLOCK_SIZE};
	struct mls_listing *listing = mls_blocks_listing(admin->state->blocks, &params);
	struct mls_stretch stretch;
	uint32_t left = BLOCKS_PER_QUERY;
	int rc = listing ? 1 : -ENOMEM;

	query->count = 0;
	while (rc > 0 && left > 0 && (rc = mls_listing_next(listing, left, &stretch)) > 0 &&
	       add_range(query, &stretch)) {
		left -= stretch.blocks;
	}
	mls_listing_destroy(listing);
	if (rc == 0) {
		query->offset = mls_bytes(admin->state->header.geometry.size);
	}
	if (rc == -ENOENT) {
		return mls_error_set(error, rc, "the snapshot has been deleted, or dropped");
	}
	return rc < 0 ? mls_error_set(error, rc, "cannot read the index: %s", strerror(-rc)) : 0;
}
