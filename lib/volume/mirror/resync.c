/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A member first gets every new write but those of the roots. Once the writes that began before
 * that have ended, a *pass* takes all that is live through the mirror's mending. After it, whatever
 * a commit can refer to is on the member. Its journal is then emptied, and it joins with the next
 * commit, a snapshot. A kill before that leaves it out of date, and the next open starts again.
 */

#include "volume/mirror/resync.h"

#include "device/mirror/transfer.h"
#include "volume/admin/retry.h"
#include "volume/format/marker.h"
#include "volume/mirror/roots.h"
#include "volume/mirror/roster.h"

/* After so many passes with unreadable blocks, a member joins with all that there is. */
#define MOST_FLAWED_PASSES 3u
#define LONGEST_WAIT_NS (3600 * MLS_SECOND)

struct pass {
	struct mls_comparison comparison;
	struct mls_mirroring *mirroring;
	/* The earliest time from which a target may lack writes. */
	uint64_t since;
	/* By seat: the serial of a target, or 0; and the repairs that had failed on it. */
	uint64_t serials[MLS_MAX_MEMBERS];
	uint64_t failed_repairs[MLS_MAX_MEMBERS];
};

static bool
is_target(const struct pass *pass, const struct mls_seat *seat)
{
	return pass->serials[seat - pass->mirroring->mirror.seats] == seat->serial;
}

static bool
goes_on(struct mls_comparison *comparison)
{
	const struct pass *pass = MLS_CONTAINER(comparison, struct pass, comparison);
	bool wanted = false;

	MLS_FOR_SEATS(seat, &pass->mirroring->mirror) {
		wanted |= is_target(pass, seat);
	}
	return wanted && mls_blocks_working(pass->mirroring->state->blocks);
}

static bool
wants(struct mls_comparison *comparison, uint64_t block, uint64_t count)
{
	const struct pass *pass = MLS_CONTAINER(comparison, struct pass, comparison);

	return mls_changed_since(&pass->mirroring->mirror.changes, pass->since, block, count);
}

static bool
wants_any(struct pass *pass, const struct mls_extents *extents)
{
	for (uint32_t i = 0; i < extents->count; i++) {
		if (wants(&pass->comparison, extents->list[i].start, extents->list[i].blocks)) {
			return true;
		}
	}
	return false;
}

/* No reference to the log is kept, since that would pin its chunks. */
static void
compare_log(struct pass *pass, struct mls_reader *reader, uint64_t id)
{
	const struct mls_volume_state *state = pass->mirroring->state;
	struct mls_log *log = mls_store_log(state->store, id);
	const bool wanted = wants_any(pass, &log->extents) ||
			    (log->parity.present && wants_any(pass, &log->parity.ring));
	const uint64_t end = wanted ? mls_log_blocks(log) : 0;

	for (uint64_t at = 0; at < end && log && goes_on(&pass->comparison);
	     log = mls_store_log(state->store, id)) {
		const uint64_t first = at;

		pass->comparison.failed += mls_blocks_verify_log(state->blocks, reader, log, &at);
		pass->comparison.checked += at - first;
	}
}

static int
compare_logs(struct pass *pass)
{
	const struct mls_volume_state *state = pass->mirroring->state;
	const uint64_t end = state->store->next_id;
	struct mls_reader *reader = mls_reader_create(state->disk, NULL, 0);

	if (!reader) {
		return -ENOMEM;
	}
	for (uint64_t id = mls_store_next_id(state->store, 0); id < end;
	     id = mls_store_next_id(state->store, id)) {
		compare_log(pass, reader, id);
		mls_fiber_pause();
	}
	mls_reader_destroy(reader);
	return goes_on(&pass->comparison) ? 0 : -ECANCELED;
}

static int
write_to(struct mls_mirror *mirror, struct mls_seat *seat, uint64_t block, uint64_t count,
	 void *buf)
{
	int rc = 0;

	for (uint64_t done = 0; done < count && rc == 0; done += MLS_DEVICE_MAX_BLOCKS) {
		rc = mls_mirror_transfer(
			mirror, seat,
			(struct mls_device_request){
				.op = MLS_DEVICE_WRITE,
				.block = block + done,
				.count = mls_min(count - done, MLS_DEVICE_MAX_BLOCKS),
				.buf = buf});
	}
	return rc;
}

/*
 * Leaves a member the live header and an empty journal. The header goes first: it marks the member
 * as this volume's, should the process die. Needs the admin lock. Drops a member that fails.
 */
static void
reset_roots(struct mls_mirroring *mirroring, struct mls_seat *seat)
{
	struct mls_mirror *mirror = &mirroring->mirror;
	struct mls_volume_state *state = mirroring->state;
	const struct mls_geometry *geometry = &state->header.geometry;
	const struct mls_journal_layout *layouts[] = {&geometry->journal,
						      &geometry->retired_journal};
	const struct mls_device_request flush = {.op = MLS_DEVICE_FLUSH};
	uint8_t marker[MLS_BLOCK_SIZE];
	uint8_t *zeroes = calloc(MLS_DEVICE_MAX_BLOCKS, MLS_BLOCK_SIZE);
	int rc = zeroes ? write_to(mirror, seat, MLS_HEADER_A_BLOCK, 1, state->header_block)
			: -ENOMEM;

	rc = rc != 0 ? rc : write_to(mirror, seat, MLS_HEADER_B_BLOCK, 1, state->header_block);
	rc = rc != 0 ? rc : mls_mirror_transfer(mirror, seat, flush);
	rc = rc != 0 ? rc : write_to(mirror, seat, 1, MLS_HEADER_B_BLOCK - 1, zeroes);
	mls_marker_encode(state->header.uuid, marker);
	rc = rc != 0 ? rc : write_to(mirror, seat, MLS_MARKER_BLOCK, 1, marker);
	for (unsigned i = 0; i < 4 && rc == 0; i++) {
		rc = write_to(mirror, seat, layouts[i / 2]->copy[i % 2],
			      2 * layouts[i / 2]->area_blocks, zeroes);
	}
	rc = rc != 0 ? rc : mls_mirror_transfer(mirror, seat, flush);
	free(zeroes);
	if (rc != 0) {
		mls_mirror_drop(mirror, seat, "its header or journal could not be written");
	}
}

static void
begin(struct mls_mirroring *mirroring, struct mls_seat *seat)
{
	mls_mutex_lock(&mirroring->admin->lock);
	if (seat->stats.state == MLS_MEMBER_STALE && mls_membership(mirroring, seat)->foreign) {
		reset_roots(mirroring, seat);
	}
	if (seat->stats.state == MLS_MEMBER_STALE) {
		mls_mirror_set_state(&mirroring->mirror, seat, MLS_MEMBER_RESYNCING, NULL);
		mls_blocks_unmap_again(mirroring->state->blocks);
	}
	mls_mutex_unlock(&mirroring->admin->lock);
}

struct joining {
	struct pass *pass;
	struct mls_seat *seat;
};

/* Between commits, so that the first that the member gets is a whole snapshot. */
static int
open_roots(void *arg)
{
	const struct joining *joining = arg;
	struct mls_mirroring *mirroring = joining->pass->mirroring;

	if (!is_target(joining->pass, joining->seat)) {
		return -ECANCELED;
	}
	mls_roster_enrol(mirroring, joining->seat);
	joining->seat->joining = true;
	mls_journal_want_snapshot(mirroring->state->journal);
	if (mls_roster_update(mirroring) != 0) {
		joining->seat->joining = false;
		return -ENOMEM;
	}
	return 0;
}

static int
join(struct pass *pass, struct mls_seat *seat, enum mls_member_state state)
{
	struct mls_mirroring *mirroring = pass->mirroring;
	int rc;

	mls_mutex_lock(&mirroring->admin->lock);
	if (is_target(pass, seat)) {
		mls_membership(mirroring, seat)->joins_as = state;
		reset_roots(mirroring, seat);
	}
	rc = mls_blocks_between_commits(mirroring->state->blocks, open_roots,
					&(struct joining){pass, seat});
	mls_mutex_unlock(&mirroring->admin->lock);
	return rc != 0 ? rc : mls_blocks_commit_snapshot(mirroring->state->blocks);
}

/* `status` is that of the pass. */
static void
conclude(struct pass *pass, struct mls_seat *seat, int status)
{
	struct mls_mirroring *mirroring = pass->mirroring;
	struct mls_membership *membership = mls_membership(mirroring, seat);
	const bool whole =
		pass->comparison.failed == 0 &&
		seat->failed_repairs == pass->failed_repairs[seat - mirroring->mirror.seats];
	const enum mls_member_state state = whole ? MLS_MEMBER_CURRENT : MLS_MEMBER_CHECKING;
	int rc = status;

	if (rc == 0 && seat->stats.state == MLS_MEMBER_CHECKING) {
		/*
		 * It may have missed commits or a change of the header. The snapshot flushes, too.
		 */
		rc = mls_mirroring_check_roots(mirroring);
		rc = rc != 0 ? rc : mls_blocks_commit_snapshot(mirroring->state->blocks);
	} else if (rc == 0 && (whole || (++membership->flawed_passes >= MOST_FLAWED_PASSES &&
					 mls_probe_base(mirroring->state) == 0))) {
		rc = join(pass, seat, state);
	} else if (rc == 0) {
		rc = -EAGAIN;
	}
	if (!is_target(pass, seat)) {
		return;
	}
	if (rc != 0 || !whole) {
		mls_membership_set_back(membership, mls_fiber_now(),
					rc != 0 ? 8 * MLS_SECOND : LONGEST_WAIT_NS);
	}
	if (rc == 0) {
		seat->suspicion = 0;
		mls_mirror_set_state(
			&mirroring->mirror, seat, state,
			whole ? NULL
			: pass->comparison.failed > 0
				? "some blocks have no sound copy on any member; a scrub lists them"
				: "it refuses to write some blocks");
	}
}

static void
run_pass(struct pass *pass)
{
	struct mls_mirroring *mirroring = pass->mirroring;
	int rc;

	mirroring->comparison = &pass->comparison;
	/* The admin lock is for the logs of keys and of the lineage. */
	mls_mutex_lock(&mirroring->admin->lock);
	mls_mutex_unlock(&mirroring->admin->lock);
	mls_blocks_await_writes(mirroring->state->blocks);
	rc = mls_blocks_compare(mirroring->state->blocks, &pass->comparison);
	rc = rc != 0 ? rc : compare_logs(pass);
	mirroring->checked = pass->comparison.checked;
	mirroring->unreadable = rc == 0 ? pass->comparison.failed : mirroring->unreadable;
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (is_target(pass, seat)) {
			conclude(pass, seat, rc);
		}
	}
	mirroring->comparison = NULL;
}

/* Chooses the targets. Returns 0 if there are any, or else when there will be. */
static uint64_t
plan(struct pass *pass)
{
	struct mls_mirror *mirror = &pass->mirroring->mirror;
	uint64_t due_ns = MLS_FOREVER;

	MLS_FOR_SEATS(seat, mirror) {
		struct mls_membership *membership = mls_membership(pass->mirroring, seat);
		const bool resyncing = seat->stats.state == MLS_MEMBER_RESYNCING;

		if (seat->stats.state == MLS_MEMBER_CURRENT &&
		    seat->suspicion >= MLS_MUCH_SUSPICION) {
			mls_membership_set_back(membership, mls_fiber_now(), LONGEST_WAIT_NS);
			mls_mirror_set_state(mirror, seat, MLS_MEMBER_CHECKING,
					     "it gave bad blocks");
		}
		if (!resyncing && seat->stats.state != MLS_MEMBER_CHECKING) {
			continue;
		}
		if (membership->due_ns > mls_fiber_now()) {
			due_ns = mls_min(due_ns, membership->due_ns);
			continue;
		}
		due_ns = 0;
		pass->serials[seat - mirror->seats] = seat->serial;
		pass->failed_repairs[seat - mirror->seats] = seat->failed_repairs;
		pass->since = mls_min(pass->since, resyncing ? membership->behind_since : MLS_EVER);
	}
	return due_ns;
}

static struct mls_seat *
find_stale(struct mls_mirror *mirror)
{
	MLS_FOR_SEATS(seat, mirror) {
		if (seat->stats.state == MLS_MEMBER_STALE) {
			return seat;
		}
	}
	return NULL;
}

void
mls_resync_main(void *arg)
{
	struct mls_mirroring *mirroring = arg;

	while (mls_blocks_working(mirroring->state->blocks)) {
		struct pass pass = {.comparison = {.wants = wants, .goes_on = goes_on},
				    .mirroring = mirroring,
				    .since = UINT64_MAX};
		struct mls_seat *stale = find_stale(&mirroring->mirror);
		const uint64_t due_ns = stale ? 0 : plan(&pass);

		if (stale) {
			begin(mirroring, stale);
		} else if (due_ns == 0) {
			run_pass(&pass);
		} else {
			mls_event_wait_until(&mirroring->changed, due_ns);
		}
	}
}
