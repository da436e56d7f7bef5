/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The newest snapshot's blocks are handed back to the live content. What an older one has besides
 * is copied, since a block has one owner and the snapshots in between keep their states.
 */

#include "volume/snapshot/revert.h"

#include "base/secret.h"
#include "volume/admin/retry.h"
#include "volume/snapshot/own_io.h"
#include "volume/snapshot/snapshots.h"

#define COPY_BLOCKS 64u
#define MAKE_ROOM "delete another snapshot, or grow the volume or its pool"

/* In secret memory. */
struct copier {
	struct mls_volume_state *state;
	struct mls_own_io from;
	struct mls_own_io to;
	uint64_t lost;
	struct mls_stretch stretches[COPY_BLOCKS];
	uint32_t count;
	uint8_t data[COPY_BLOCKS][MLS_BLOCK_SIZE];
};

/* The snapshot keeps a block that cannot be read, so another revert gets it if the fault passes. */
static int
copy_block(struct copier *copier, uint64_t address)
{
	int rc = -EIO;

	for (unsigned round = 0; round < MLS_DISK_TRIES && rc != 0; round++) {
		mls_own_io_start(&copier->from, MLS_IO_READ, address, 1, copier->data);
		rc = mls_own_io_wait(&copier->from);
	}
	if (rc == 0) {
		mls_own_io_start(&copier->to, MLS_IO_WRITE, address, 1, copier->data);
		return mls_own_io_wait(&copier->to);
	}
	if (mls_probe_base(copier->state) != 0) {
		return -EIO;
	}
	copier->lost++;
	return mls_blocks_lose_block(copier->state->blocks, address);
}

static int
transfer(struct copier *copier, struct mls_own_io *own, enum mls_io_type type)
{
	for (uint32_t i = 0, at = 0; i < copier->count; at += copier->stretches[i++].blocks) {
		const struct mls_stretch *stretch = &copier->stretches[i];

		if (stretch->mapped || type == MLS_IO_WRITE) {
			mls_own_io_start(own, stretch->mapped ? type : MLS_IO_UNMAP, stretch->first,
					 stretch->blocks, copier->data[at]);
		}
	}
	return mls_own_io_wait(own);
}

static int
copy_stretches(struct copier *copier)
{
	int rc = 0;

	if (transfer(copier, &copier->from, MLS_IO_READ) == 0) {
		return transfer(copier, &copier->to, MLS_IO_WRITE);
	}
	for (uint32_t i = 0; i < copier->count && rc == 0; i++) {
		const struct mls_stretch *stretch = &copier->stretches[i];

		if (!stretch->mapped) {
			mls_own_io_start(&copier->to, MLS_IO_UNMAP, stretch->first, stretch->blocks,
					 NULL);
			rc = mls_own_io_wait(&copier->to);
		}
		for (uint32_t j = 0; stretch->mapped && j < stretch->blocks && rc == 0; j++) {
			rc = copy_block(copier, stretch->first + j);
		}
	}
	return rc;
}

static int
copy_listed(struct copier *copier, struct mls_listing *listing)
{
	int more = 1;
	int rc = 0;

	while (more > 0 && rc == 0) {
		uint32_t blocks = 0;

		copier->count = 0;
		while (blocks < COPY_BLOCKS &&
		       (more = mls_listing_next(listing, COPY_BLOCKS - blocks,
						&copier->stretches[copier->count])) > 0) {
			blocks += copier->stretches[copier->count++].blocks;
		}
		rc = more < 0 ? more : copy_stretches(copier);
	}
	return rc;
}

static int
copy_changes(struct mls_volume_state *state, uint64_t id, uint64_t newest, uint64_t *lost)
{
	struct mls_listing *listing = mls_blocks_listing(
		state->blocks, &(struct mls_listing_params){id, true, .other = newest});
	struct copier *copier = mls_secret_alloc(sizeof(*copier));
	int rc = -ENOMEM;

	if (listing && copier) {
		copier->state = state;
		rc = mls_own_io_open(&copier->from, state, id);
		rc = rc != 0 ? rc : mls_own_io_open(&copier->to, state, MLS_LIVE);
		rc = rc != 0 ? rc : copy_listed(copier, listing);
		mls_own_io_close(&copier->from);
		mls_own_io_close(&copier->to);
		*lost = copier->lost;
	}
	mls_secret_free(copier, sizeof(*copier));
	mls_listing_destroy(listing);
	return rc;
}

static int
carry_out(struct mls_admin *admin, uint64_t *lost)
{
	struct mls_blocks *blocks = admin->state->blocks;
	const uint64_t id = mls_blocks_reverting(blocks);
	const uint64_t newest = mls_snapshot_newest(blocks)->id;
	const unsigned flags = mls_snapshot_with_id(blocks, id)->flags;
	struct mls_snapshot_change ending = {.id = id,
					     .flags = flags & ~MLS_SNAPSHOT_REVERTING,
					     .deletes = flags & MLS_SNAPSHOT_HIDDEN};
	int rc = mls_blocks_undo_changes(blocks);

	*lost = 0;
	if (rc == 0 && newest != id) {
		/* The copies may need what that has freed, and atomic mode commits only now. */
		mls_blocks_await_release(blocks);
		rc = mls_blocks_commit(blocks, NULL);
		rc = rc != 0 ? rc : copy_changes(admin->state, id, newest, lost);
	}
	return rc != 0 ? rc : mls_blocks_change_snapshots(blocks, &ending);
}

int
mls_revert_resume(struct mls_admin *admin)
{
	uint64_t lost;

	return mls_blocks_reverting(admin->state->blocks) != MLS_LIVE ? carry_out(admin, &lost) : 0;
}

int
mls_revert_resume_or_stall(struct mls_admin *admin)
{
	const int rc = mls_revert_resume(admin);
	struct mls_error text;

	if ((rc != -ENOSPC && rc != -EIO && rc != -EBADMSG) ||
	    !mls_blocks_writable(admin->state->blocks)) {
		return rc;
	}
	admin->revert_stalled = true;
	mls_error_set(&text, rc,
		      "a revert, or the undoing of a receive, cannot end, so the volume shows its "
		      "result and takes no writes; %s, and open it again",
		      rc == -ENOSPC ? MAKE_ROOM : "check the base, scrub the volume");
	mls_blocks_announce(admin->state->blocks, text.message);
	return 0;
}

/* Counts the blocks that changed between two states, and those that the first has mapped. */
static int
count_changes(struct mls_blocks *blocks, uint64_t id, uint64_t other, uint64_t *changed,
	      uint64_t *mapped)
{
	struct mls_listing *listing =
		mls_blocks_listing(blocks, &(struct mls_listing_params){id, true, .other = other});
	struct mls_stretch stretch;
	int rc = -ENOMEM;

	while (listing && (rc = mls_listing_next(listing, UINT32_MAX, &stretch)) > 0) {
		*changed += stretch.blocks;
		*mapped += stretch.mapped ? stretch.blocks : 0;
	}
	mls_listing_destroy(listing);
	return rc;
}

/* -ENOSPC unless the copies fit, once what was written since the newest snapshot is free. */
static int
reserve_room(struct mls_blocks *blocks, uint64_t id, uint64_t *missing)
{
	struct mls_revert_needs needs = {0};
	uint64_t undone = 0;
	uint64_t newest;
	int rc;

	if (mls_snapshot_newest(blocks)->id == id) {
		return 0;
	}
	rc = mls_blocks_await_release(blocks);
	if (!mls_snapshot_with_id(blocks, id)) {
		return -ENOENT;
	}
	newest = mls_snapshot_newest(blocks)->id;
	rc = rc != 0 ? rc : count_changes(blocks, id, newest, &needs.changed, &needs.wanted);
	rc = rc != 0 ? rc : count_changes(blocks, MLS_LIVE, newest, &undone, &needs.freed);
	return rc != 0 ? rc : mls_blocks_reserve_revert(blocks, &needs, missing);
}

static int
refuse(int status, uint64_t missing, struct mls_error *error)
{
	if (status == -ENOSPC && missing == 0) {
		return mls_error_set(error, status,
				     "the index has no room to revert and keep the later "
				     "snapshots; " MAKE_ROOM);
	}
	if (status == -ENOSPC) {
		return mls_error_set(error, status,
				     "to revert and keep the later snapshots takes %" PRIu64
				     " MiB more than there is; " MAKE_ROOM,
				     mls_div_up(mls_bytes(missing), MLS_MIB));
	}
	return mls_error_set(error, status, "nothing was reverted: %s",
			     status == -EBADMSG	 ? "part of the snapshot's index cannot be read"
			     : status == -ENOENT ? "the snapshot has just been dropped"
						 : strerror(-status));
}

static int
revert(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_blocks *blocks = admin->state->blocks;
	const struct mls_snapshot *snapshot = mls_snapshot_named(blocks, args->name, error);
	struct mls_snapshot_change beginning = {0};
	uint64_t missing = 0;
	uint64_t lost;
	int rc = snapshot ? mls_snapshots_admit_change(admin, error) : -ENOENT;

	if (rc != 0) {
		return rc;
	}
	beginning.id = snapshot->id;
	beginning.flags = snapshot->flags | MLS_SNAPSHOT_REVERTING;
	rc = mls_blocks_prepare_revert(blocks, beginning.id);
	rc = rc != 0 ? rc : reserve_room(blocks, beginning.id, &missing);
	if (rc != 0) {
		return refuse(rc, missing, error);
	}
	rc = mls_snapshots_change(admin, &beginning, error);
	if (rc != 0) {
		return rc;
	}
	rc = carry_out(admin, &lost);
	if (rc != 0) {
		/* The next open would undo whatever a host wrote from here on. */
		mls_blocks_fail(blocks, rc, "a revert");
		return mls_error_set(
			error, rc, "the revert was cut short: %s; the next open ends it%s",
			strerror(-rc), rc == -ENOSPC ? ", once there is room: " MAKE_ROOM : "");
	}
	rc = mls_snapshots_anchor(admin, error);
	if (rc == 0 && lost > 0) {
		return mls_error_set(
			error, -EBADMSG,
			"the volume was reverted, but %" PRIu64
			" blocks of the snapshot could not be read; a scrub lists them",
			lost);
	}
	return rc;
}

int
mls_admin_revert(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	const int rc = revert(admin, args, error);

	mls_blocks_end_reservation(admin->state->blocks);
	return rc;
}
