/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/accept_loss.h"

#include "volume/admin/retry.h"

static int
try_suspects(struct mls_volume_state *state)
{
	struct mls_survey *survey = mls_blocks_survey(state->blocks, MLS_SURVEY_SUSPECTS);
	struct mls_progress progress;
	int rc = survey ? 1 : -ENOMEM;

	while (rc > 0) {
		rc = mls_survey_next_probed(survey, state, &progress);
		mls_fiber_pause();
	}
	mls_survey_destroy(survey);
	return rc;
}

/* Leaves as suspects the listed blocks that still fail. */
static int
confirm_listed(struct mls_volume_state *state, struct mls_error *error)
{
	int rc = mls_probe_base(state);

	mls_blocks_suspect_listed(state->blocks);
	for (unsigned round = 0;
	     round < MLS_RETRY_ROUNDS && rc == 0 && mls_blocks_count_suspects(state->blocks) > 0;
	     round++) {
		mls_fiber_sleep(mls_retry_delay_ns(round));
		rc = try_suspects(state);
	}
	if (rc == -EAGAIN) {
		return mls_error_set(
			error, -EIO,
			"nothing was given up: the base cannot read the header either, "
			"so the fault may pass; mend the base, and scrub again");
	}
	return rc != 0 ? mls_error_set(error, rc, "nothing was given up: %s", strerror(-rc)) : 0;
}

static int
give_up(struct mls_volume_state *state, struct mls_error *error)
{
	int rc = mls_blocks_give_up_suspects(state->blocks);

	/* In atomic mode with writes unflushed, the host's next flush commits it. */
	if (rc == 0 && mls_blocks_commit(state->blocks, NULL) == -EBUSY) {
		return 0;
	}
	if (!mls_blocks_writable(state->blocks)) {
		return mls_state_require_writable(state, error);
	}
	if (rc == -EAGAIN || rc == -EIO) {
		return mls_error_set(error, -EAGAIN,
				     "compaction still cannot go on: more is unreadable than was "
				     "listed, or the base fails; scrub, and call again");
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot give up all: %s", strerror(-rc)) : 0;
}

/* A scrub that starts meanwhile waits for the admin lock before it has any suspects. */
int
mls_admin_accept_loss(struct mls_admin *admin, const struct mls_call_args *args,
		      struct mls_error *error)
{
	struct mls_volume_state *state = admin->state;
	int rc = mls_state_require_writable(state, error);

	if (rc != 0) {
		return rc;
	}
	if (mls_scrub_is_under_way(&admin->scrub)) {
		return mls_error_set(error, -EBUSY,
				     "a scrub is under way; let it end, or stop it, and look at "
				     "what it has listed first");
	}
	rc = confirm_listed(state, error);
	rc = rc != 0 ? rc : give_up(state, error);
	mls_blocks_end_suspicion(state->blocks, false);
	mls_event_signal(&admin->keys_wanted);
	return rc;
}
