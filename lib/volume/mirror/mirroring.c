/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/mirroring.h"

#include <stdio.h>

#include "base/secret.h"
#include "device/mirror/device.h"
#include "volume/mirror/members.h"
#include "volume/mirror/resync.h"
#include "volume/mirror/roster.h"

#define LONGEST_BAN_NS (64 * MLS_SECOND)

static struct mls_mirroring *
mirroring_of(struct mls_mirror *mirror)
{
	return MLS_CONTAINER(mirror, struct mls_mirroring, mirror);
}

/* By exclusion, since a growth writes its journal before the header names it. */
static bool
is_root(struct mls_mirror *mirror, uint64_t block)
{
	const struct mls_mirroring *mirroring = mirroring_of(mirror);
	const struct mls_geometry *geometry = &mirroring->state->header.geometry;

	for (uint32_t i = 0; mirroring->mounted && i < geometry->region_count; i++) {
		const struct mls_region *region = &geometry->regions[i];

		if (block - region->data_start <
			    (uint64_t)region->segment_count * region->segment_blocks ||
		    block - region->chunk_start <
			    (uint64_t)region->chunk_count * region->chunk_blocks) {
			return false;
		}
	}
	return true;
}

static uint64_t
rank_header(const struct mls_mirroring *mirroring, const uint8_t *copy)
{
	const struct mls_volume_state *state = mirroring->state;
	uint8_t volume_key[MLS_KEY_SIZE];
	struct mls_header header;
	bool authentic;

	if (mls_header_decode(copy, &header, NULL) != 0) {
		return 0;
	}
	if (mirroring->mounted) {
		return 1 + (memcmp(copy, state->header_block, MLS_BLOCK_SIZE) == 0);
	}
	authentic = (!mirroring->wanted_uuid ||
		     memcmp(header.uuid, mirroring->wanted_uuid, MLS_UUID_SIZE) == 0) &&
		    mls_slot_find(&header, state->params->key, volume_key) >= 0 &&
		    mls_header_authenticate(copy, volume_key) == 0;
	mls_wipe(volume_key, sizeof(volume_key));
	return authentic ? 1 + header.generation : 0;
}

static uint64_t
rank(struct mls_mirror *mirror, uint64_t block, const uint8_t *copy)
{
	const struct mls_mirroring *mirroring = mirroring_of(mirror);

	if (block - MLS_FLOOR_BLOCK < MLS_FLOORS) {
		return !mls_is_zero(copy, MLS_BLOCK_SIZE);
	}
	return block <= MLS_HEADER_B_BLOCK ? rank_header(mirroring, copy)
					   : mls_journal_date(mirroring->state->journal, copy);
}

static uint64_t
last_commit(struct mls_mirror *mirror)
{
	return mls_journal_last(mirroring_of(mirror)->state->journal).sync_id;
}

static bool
may_repair(struct mls_mirror *mirror)
{
	return mls_mirroring_may_repair(mirroring_of(mirror));
}

static void
log_state(struct mls_mirror *mirror, const struct mls_seat *seat)
{
	struct mls_executor *executor = mls_thread_executor(mirror->copies.thread);
	const bool current = seat->stats.state == MLS_MEMBER_CURRENT;
	char line[sizeof(seat->stats.name) + sizeof(seat->stats.reason) + 32];

	snprintf(line, sizeof(line), "member '%s' is %s%s%s", seat->stats.name,
		 mls_member_state_name(seat->stats.state), current ? "" : ": ",
		 current ? "" : seat->stats.reason.message);
	executor->log(executor, current ? MLS_LOG_NOTICE : MLS_LOG_WARNING, line);
}

static void
changed(struct mls_mirror *mirror, struct mls_seat *seat)
{
	struct mls_mirroring *mirroring = mirroring_of(mirror);

	if (seat->stats.state == MLS_MEMBER_FAILED) {
		mls_membership_set_back(mls_membership(mirroring, seat),
					mls_thread_now(mirror->copies.thread), LONGEST_BAN_NS);
	}
	if (mirroring->reporting) {
		log_state(mirror, seat);
	}
	if (mirroring->serving) {
		mls_roster_update(mirroring);
		mls_event_signal(&mirroring->changed);
	}
}

static void
blamed(struct mls_mirror *mirror, struct mls_seat *seat)
{
	struct mls_mirroring *mirroring = mirroring_of(mirror);

	if (mirroring->reporting) {
		mls_blocks_warn(mirroring->state->blocks,
				"member '%s' gave a bad block, and another member the right one",
				seat->stats.name);
	}
	if (seat->suspicion >= MLS_MUCH_SUSPICION) {
		mls_event_signal(&mirroring->changed);
	}
}

static const struct mls_mirror_owner g_owner = {is_root,    rank,    last_commit,
						may_repair, changed, blamed};

int
mls_member_check(const struct mls_member *member, struct mls_error *error)
{
	if (!member || !member->name || member->name[0] == '\0' ||
	    (member->device && !member->queue)) {
		return mls_error_set(error, -EINVAL,
				     "a member needs a name, and a queue for its device");
	}
	if (strlen(member->name) >= MLS_MEMBER_NAME_SIZE) {
		return mls_error_set(error, -EINVAL,
				     "a member's name may have %u bytes at most: '%s'",
				     MLS_MEMBER_NAME_SIZE - 1, member->name);
	}
	return 0;
}

int
mls_mirror_params_check(const struct mls_mirror_params *params, struct mls_error *error)
{
	if (params->count == 0 || params->count > MLS_MAX_MEMBERS) {
		return mls_error_set(error, -EINVAL, "a mirror has from 1 to %u members",
				     MLS_MAX_MEMBERS);
	}
	if (params->timeout_ms != 0 && (params->timeout_ms < MLS_MIN_MIRROR_TIMEOUT_MS ||
					params->timeout_ms > MLS_MAX_MIRROR_TIMEOUT_MS)) {
		return mls_error_set(error, -EINVAL, "mirror_timeout_ms must be from %u to %u",
				     MLS_MIN_MIRROR_TIMEOUT_MS, MLS_MAX_MIRROR_TIMEOUT_MS);
	}
	for (uint32_t i = 0; i < params->count; i++) {
		int rc = mls_member_check(params->members[i], error);

		for (uint32_t j = 0; j < i && rc == 0; j++) {
			if (strcmp(params->members[i]->name, params->members[j]->name) == 0) {
				rc = mls_error_set(error, -EINVAL, "member '%s' is given twice",
						   params->members[i]->name);
			}
		}
		if (rc != 0) {
			return rc;
		}
	}
	return 0;
}

struct mls_mirroring *
mls_mirroring_create(struct mls_admin *admin, const struct mls_mirror_params *params)
{
	const struct mls_volume_params *volume = admin->state->params;
	struct mls_mirroring *mirroring = malloc(sizeof(*mirroring));
	uint64_t blocks = 0;
	int rc = -ENOMEM;

	for (uint32_t i = 0; i < params->count; i++) {
		struct mls_device *device = params->members[i]->device;

		blocks = mls_max(blocks, device ? device->block_count(device) : 0);
	}
	if (mirroring) {
		*mirroring = (struct mls_mirroring){
			.mirror = {.owner = &g_owner,
				   .timeout_ms = params->timeout_ms ? params->timeout_ms
								    : MLS_DEFAULT_MIRROR_TIMEOUT_MS,
				   .read_back = volume->verify_commits && !volume->read_only},
			.admin = admin,
			.state = admin->state};
		rc = mls_mirror_init(&mirroring->mirror, volume->writer.thread, blocks);
	}
	for (uint32_t i = 0; i < params->count; i++) {
		struct mls_seat *seat = rc == 0 ? &mirroring->mirror.seats[i] : NULL;

		if (!seat) {
			mls_members_release(&params->members[i], 1);
			continue;
		}
		rc = mls_mirror_attach(&mirroring->mirror, seat, params->members[i]);
		mls_mirror_set_state(&mirroring->mirror, seat,
				     seat->lane ? MLS_MEMBER_CHECKING : MLS_MEMBER_MISSING,
				     seat->lane ? NULL : "it is not attached");
	}
	if (rc != 0) {
		mls_mirroring_destroy(mirroring);
		return NULL;
	}
	return mirroring;
}

void
mls_mirroring_destroy(struct mls_mirroring *mirroring)
{
	if (mirroring) {
		mls_mirror_destroy(&mirroring->mirror);
		free(mirroring);
	}
}

int
mls_mirroring_start(struct mls_mirroring *mirroring)
{
	int rc = mls_blocks_spawn(mirroring->state->blocks, mls_members_main, mirroring);

	return rc != 0 ? rc
		       : mls_blocks_spawn(mirroring->state->blocks, mls_resync_main, mirroring);
}

void
mls_mirroring_report(struct mls_mirroring *mirroring)
{
	mirroring->reporting = true;
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (!mls_seat_is_free(seat) && seat->stats.state != MLS_MEMBER_CURRENT) {
			log_state(&mirroring->mirror, seat);
		}
	}
}

void
mls_mirroring_get_stats(const struct mls_mirroring *mirroring, struct mls_mirror_stats *stats)
{
	const struct mls_comparison *comparison = mirroring->comparison;

	*stats = (struct mls_mirror_stats){
		.resync_position_bytes = comparison ? mls_bytes(comparison->position) : 0,
		.resync_checked_bytes =
			mls_bytes(comparison ? comparison->checked : mirroring->checked),
		.unreadable_blocks = mirroring->unreadable,
	};
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (!mls_seat_is_free(seat)) {
			stats->members[stats->count++] = seat->stats;
			stats->degraded |= seat->stats.state != MLS_MEMBER_CURRENT;
		}
	}
}
