/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which member an open goes on from. Each is recovered alone, and the newest commit wins. The best
 * blocks of all are recovered too, as if they were one more member, in case each is damaged
 * somewhere. Whether the others descend to the winner is judged once that is loaded.
 */

#include "volume/mount_mirror.h"

#include "base/secret.h"
#include "volume/create.h"
#include "volume/mirror/muster.h"
#include "volume/mirror/roots.h"
#include "volume/mount.h"

/* What one member leads to. It is kept, since the member may answer differently next time. */
struct outcome {
	int status;
	struct mls_error error;
	struct mls_found found;
	struct mls_journal *journal;
	struct mls_header header;
	uint8_t header_block[MLS_BLOCK_SIZE];
	uint8_t volume_key[MLS_KEY_SIZE];
};

/* By seat, and then that of all members together. */
#define OUTCOMES (MLS_MAX_MEMBERS + 1)

static int
check_members(void *mirroring)
{
	return mls_mirroring_check_roots(mirroring);
}

void
mls_volume_use_mirror(struct mls_volume *volume)
{
	struct mls_mirror *mirror = &volume->mirroring->mirror;

	volume->params.device = &mirror->device;
	volume->disk.queue = &mirror->copies.queue;
	volume->disk.takes_flush = true;
	volume->disk.copies = volume->compactor_disk.copies = &mirror->copies;
	volume->admin.check_members = check_members;
	volume->admin.members = volume->mirroring;
}

static void
recover(struct mls_volume *volume, struct mls_seat *seat, struct outcome *outcome)
{
	struct mls_volume_state *state = &volume->state;
	struct mls_journal *own = state->journal;

	outcome->journal = mls_journal_create(&volume->disk);
	if (!outcome->journal) {
		outcome->status =
			mls_error_set(&outcome->error, -ENOMEM, "there is too little memory");
		return;
	}
	state->journal = outcome->journal;
	mls_mirror_set_view(&volume->mirroring->mirror, seat);
	outcome->status = mls_volume_find(volume, &outcome->found, &outcome->error);
	mls_mirror_set_view(&volume->mirroring->mirror, NULL);
	state->journal = own;
	outcome->header = state->header;
	memcpy(outcome->header_block, state->header_block, MLS_BLOCK_SIZE);
	memcpy(outcome->volume_key, state->volume_key, MLS_KEY_SIZE);
}

static bool
is_of(const struct outcome *outcome, const uint8_t *uuid)
{
	return outcome->status == 0 && memcmp(outcome->header.uuid, uuid, MLS_UUID_SIZE) == 0;
}

/* Among the first `count`: the newest of the volume that was asked for, or else of the first. */
static struct outcome *
newest(struct outcome *outcomes, unsigned count, const uint8_t *uuid)
{
	struct outcome *best = NULL;

	for (struct outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
		if (outcome->status == 0 &&
		    (!best ||
		     (is_of(outcome, best->header.uuid) ? outcome->found.contents.last.sync_id >
								  best->found.contents.last.sync_id
							: is_of(outcome, uuid)))) {
			best = outcome;
		}
	}
	return best;
}

/* The base does not get to choose between two volumes. */
static int
refuse_two_volumes(struct mls_volume *volume, const struct outcome *outcomes,
		   const struct outcome *best, struct mls_error *error)
{
	const struct mls_seat *seats = volume->mirroring->mirror.seats;

	for (unsigned i = 0; i < MLS_MAX_MEMBERS && mls_is_zero(volume->params.uuid, MLS_UUID_SIZE);
	     i++) {
		if (outcomes[i].status == 0 && !is_of(&outcomes[i], best->header.uuid)) {
			return mls_error_set(
				error, -EINVAL,
				"members '%.128s' and '%.128s' hold different volumes, and the key "
				"opens both; open the one that you mean alone, with "
				"allow_degraded, then add the other as a mirror with force",
				seats[best - outcomes].stats.name, seats[i].stats.name);
		}
	}
	return 0;
}

static int
format(struct mls_volume *volume, struct mls_error *error)
{
	struct mls_mirror *mirror = &volume->mirroring->mirror;
	struct mls_error why = {"a format needs every member"};
	int rc = 0;

	MLS_FOR_SEATS(seat, mirror) {
		if (mls_seat_is_free(seat)) {
			continue;
		}
		rc = mls_seat_is_in_use(seat) ? 0 : -ENXIO;
		if (rc == 0 && volume->params.format != MLS_FORMAT_FORCE) {
			mls_mirror_set_view(mirror, seat);
			rc = mls_volume_refuse_unless_blank(volume, &why);
			mls_mirror_set_view(mirror, NULL);
		}
		if (rc != 0) {
			return mls_error_set(error, rc, "member '%s': %s", seat->stats.name,
					     why.message);
		}
	}
	MLS_FOR_SEATS(seat, mirror) {
		if (mls_seat_is_in_use(seat)) {
			mls_mirror_set_state(mirror, seat, MLS_MEMBER_CURRENT, NULL);
		}
	}
	mls_volume_prepare_roots(volume);
	rc = mls_volume_format(volume, error);
	volume->mirroring->mounted = true;
	return rc;
}

/* No member leads to a commit. */
static int
format_or_refuse(struct mls_volume *volume, const struct outcome *outcomes, struct mls_error *error)
{
	const struct mls_seat *seats = volume->mirroring->mirror.seats;
	const struct outcome *worst = NULL;

	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		if (outcomes[i].status != -ENXIO &&
		    (!worst ||
		     mls_refusal_rank(outcomes[i].status) > mls_refusal_rank(worst->status))) {
			worst = &outcomes[i];
		}
	}
	if (!worst) {
		return mls_error_set(error, -ENXIO, "every member of the mirror is missing");
	}
	if (worst->status == -ENODATA && volume->params.format == MLS_FORMAT_IF_BLANK &&
	    !volume->params.read_only) {
		return format(volume, error);
	}
	return mls_error_set(error, worst->status, "member '%s': %s",
			     seats[worst - outcomes].stats.name, worst->error.message);
}

struct question {
	struct mls_fiber *fiber;
	int status;
};

static void
answered(void *arg, int status)
{
	struct question *question = arg;

	question->status = status;
	mls_fiber_resume(question->fiber);
}

static int
ask_host(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_mirror_params *params = &volume->mirror_params;
	struct question question = {.fiber = mls_fiber_self()};
	struct mls_approval approval = {volume->state.header.uuid, error, answered, &question};

	if (params->approve) {
		params->approve(params->approve_arg, &approval);
		mls_fiber_suspend();
	}
	return question.status;
}

static int
load(struct mls_volume *volume, struct outcome *outcomes, struct outcome *best,
     struct mls_error *error)
{
	struct mls_findings findings[MLS_MAX_MEMBERS] = {0};
	struct mls_mirror *mirror = &volume->mirroring->mirror;
	struct mls_journal *own = volume->state.journal;
	int rc;

	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		findings[i].has_commit = is_of(&outcomes[i], best->header.uuid);
		if (findings[i].has_commit) {
			findings[i].commit = outcomes[i].found.contents.last;
		}
		/* For now, only so that it is read first. */
		if (findings[i].commit.sync_id == best->found.contents.last.sync_id &&
		    mls_seat_is_in_use(&mirror->seats[i])) {
			mls_mirror_set_state(mirror, &mirror->seats[i], MLS_MEMBER_CURRENT, NULL);
		}
	}
	volume->state.journal = best->journal;
	best->journal = own;
	mls_volume_prepare_roots(volume);
	mls_state_set_header(&volume->state, &best->header, best->header_block, best->volume_key);
	volume->mirroring->mounted = true;
	rc = mls_volume_load(volume, &best->found, error);
	/* A member that is out of date is not to blame for what it lacked. */
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		struct mls_seat *seat = &mirror->seats[i];

		if (findings[i].commit.sync_id != mls_journal_last(volume->state.journal).sync_id) {
			seat->stats.bad_blocks = seat->suspicion = 0;
		}
	}
	rc = rc != 0 ? rc
		     : mls_muster(volume->mirroring, findings, volume->mirror_params.allow_degraded,
				  error);
	return rc != 0 ? rc : ask_host(volume, error);
}

static int
elect(struct mls_volume *volume, struct outcome *outcomes, struct mls_error *error)
{
	struct mls_mirroring *mirroring = volume->mirroring;
	const uint8_t *uuid = volume->params.uuid;
	struct outcome *best;
	unsigned present = 0;

	for (unsigned i = 0; i < OUTCOMES; i++) {
		outcomes[i].status = -ENXIO;
		if (i < MLS_MAX_MEMBERS && mirroring->mirror.seats[i].lane) {
			recover(volume, &mirroring->mirror.seats[i], &outcomes[i]);
			present++;
		}
		if (outcomes[i].status == -ENOMEM) {
			*error = outcomes[i].error;
			return -ENOMEM;
		}
	}
	best = newest(outcomes, MLS_MAX_MEMBERS, uuid);
	if (best && refuse_two_volumes(volume, outcomes, best, error) != 0) {
		return -EINVAL;
	}
	if (present > 1) {
		mirroring->wanted_uuid = !mls_is_zero(uuid, MLS_UUID_SIZE) ? uuid
					 : best				   ? best->header.uuid
									   : NULL;
		recover(volume, NULL, &outcomes[MLS_MAX_MEMBERS]);
		mirroring->wanted_uuid = NULL;
	}
	best = newest(outcomes, OUTCOMES, uuid);
	return best ? load(volume, outcomes, best, error)
		    : format_or_refuse(volume, outcomes, error);
}

int
mls_volume_mount_mirror(struct mls_volume *volume, struct mls_error *error)
{
	struct outcome *outcomes;
	int rc;

	if (volume->params.format == MLS_FORMAT_FORCE) {
		return format(volume, error);
	}
	outcomes = mls_secret_alloc(OUTCOMES * sizeof(*outcomes));
	if (!outcomes) {
		return mls_error_set(error, -ENOMEM, "there is too little memory to open a volume");
	}
	rc = elect(volume, outcomes, error);
	for (unsigned i = 0; i < OUTCOMES; i++) {
		mls_encoder_free(&outcomes[i].found.contents.bytes);
		mls_journal_destroy(outcomes[i].journal);
	}
	mls_secret_free(outcomes, OUTCOMES * sizeof(*outcomes));
	return rc;
}
