/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/scrub.h"

#include <time.h>

#include "volume/admin/scrub_metadata.h"

static int
try_suspects(struct mls_scrub_run *run, void *arg)
{
	struct mls_survey *survey = mls_blocks_survey(run->state->blocks, MLS_SURVEY_SUSPECTS);
	struct mls_progress progress;
	int rc = survey ? 1 : -ENOMEM;

	while (rc > 0) {
		rc = mls_survey_next_probed(survey, run->state, &progress);
		rc = rc > 0 && mls_scrub_pace(run, 0) != 0 ? -ECANCELED : rc;
	}
	mls_survey_destroy(survey);
	return rc != 0 ? rc : mls_blocks_count_suspects(run->state->blocks) > 0;
}

static int
list_suspects(struct mls_scrub_run *run)
{
	int rc = mls_blocks_count_suspects(run->state->blocks) > 0
			 ? mls_scrub_confirm(run, try_suspects, NULL)
			 : 0;

	mls_blocks_end_suspicion(run->state->blocks, rc == 0);
	return rc;
}

static int
scrub_blocks(struct mls_scrub_run *run, enum mls_survey_kind kind)
{
	struct mls_blocks *blocks = run->state->blocks;
	struct mls_survey *survey = mls_blocks_survey(blocks, kind);
	bool ended = false;
	int rc = survey ? 0 : -ENOMEM;

	while (rc == 0 && !ended) {
		struct mls_progress progress;

		rc = mls_survey_next_probed(survey, run->state, &progress);
		ended = rc == 0;
		rc = rc == -EAGAIN ? mls_scrub_await_base(run) : rc;
		if (kind == MLS_SURVEY_ALL) {
			run->scrub->position = mls_survey_position(survey);
		}
		rc = rc < 0 ? rc : mls_scrub_pace(run, progress.done);
		if (rc == 0 && (ended || mls_blocks_has_many_suspects(blocks))) {
			rc = list_suspects(run);
		}
	}
	mls_blocks_end_suspicion(blocks, false);
	mls_survey_destroy(survey);
	return rc;
}

struct copies_stage {
	struct mls_comparison comparison;
	struct mls_scrub_run *run;
	uint64_t paced;
};

static bool
wants_all(struct mls_comparison *comparison, uint64_t block, uint64_t count)
{
	return true;
}

static bool
keep_pace(struct mls_comparison *comparison)
{
	struct copies_stage *stage = MLS_CONTAINER(comparison, struct copies_stage, comparison);
	const uint64_t checked = comparison->checked - stage->paced;

	stage->paced = comparison->checked;
	return mls_scrub_pace(stage->run, checked) == 0;
}

/* Repairs a mirror's members from each other. What none has is left for the next stage to list. */
static int
scrub_copies(struct mls_scrub_run *run)
{
	int rc;

	do {
		struct copies_stage stage = {{.wants = wants_all, .goes_on = keep_pace},
					     .run = run};

		rc = mls_blocks_compare(run->state->blocks, &stage.comparison);
	} while (rc == -EIO && (rc = mls_scrub_await_base(run)) == 0);
	return rc;
}

static int
scrub_all(struct mls_scrub_run *run)
{
	int rc = mls_scrub_metadata(run);

	/* Writes may be waiting for the operator's word on this, so it is listed first. */
	if (rc == 0 && run->scrub->unrepaired > 0) {
		rc = scrub_blocks(run, MLS_SURVEY_INDEX);
	}
	if (rc == 0 && mls_disk_copies(run->state->disk)) {
		rc = scrub_copies(run);
	}
	return rc != 0 ? rc : scrub_blocks(run, MLS_SURVEY_ALL);
}

static const struct mls_snapshot *
damaged_snapshot(const struct mls_blocks *blocks)
{
	const struct mls_snapshot *oldest = mls_blocks_next_snapshot(blocks, 0);

	return oldest && mls_blocks_snapshot_use(blocks, oldest->id).damaged ? oldest : NULL;
}

static enum mls_work_status
scrub_once(struct mls_admin *admin)
{
	struct mls_scrub_run run = {.admin = admin, .scrub = &admin->scrub, .state = admin->state};
	struct mls_blocks *blocks = admin->state->blocks;
	const uint64_t omitted = mls_blocks_omitted_damage(blocks);
	int rc = scrub_all(&run);
	struct mls_range range;

	if (rc != 0 && (admin->scrub.stop || mls_blocks_is_closing(blocks))) {
		return MLS_WORK_STOPPED;
	}
	if (rc != 0) {
		mls_blocks_warn(blocks, "the scrub ended early: %s", strerror(-rc));
		return MLS_WORK_FAILED;
	}
	admin->scrub.completed++;
	admin->scrub.completed_time = (uint64_t)time(NULL);
	if (mls_blocks_get_damage(blocks, &range, 1) > 0) {
		mls_blocks_warn(blocks, "the scrub found unreadable data, from byte %" PRIu64 " on",
				range.offset);
	} else if (damaged_snapshot(blocks)) {
		mls_blocks_warn(blocks, "the scrub found unreadable data in snapshot '%s'",
				damaged_snapshot(blocks)->label.name);
	} else if (omitted != mls_blocks_omitted_damage(blocks)) {
		mls_blocks_warn(blocks,
				"the scrub had no room to note all that failed; run it again");
		return MLS_WORK_FAILED;
	} else if (admin->scrub.unrepaired == 0 && mls_state_missing_copies(admin->state) == 0) {
		return MLS_WORK_CLEAN;
	}
	return MLS_WORK_DAMAGED;
}

static void
reset_progress(struct mls_scrub *scrub)
{
	scrub->status = MLS_WORK_RUNNING;
	scrub->stop = scrub->restart = false;
	scrub->position = scrub->checked_blocks = scrub->bad_metadata = scrub->unrepaired = 0;
}

static void
scrub_main(void *arg)
{
	struct mls_admin *admin = arg;
	enum mls_work_status status = scrub_once(admin);

	while (admin->scrub.restart) {
		reset_progress(&admin->scrub);
		status = scrub_once(admin);
	}
	admin->scrub.status = status;
}

void
mls_scrub_start(struct mls_admin *admin, uint32_t rate_mib)
{
	struct mls_scrub *scrub = &admin->scrub;

	scrub->rate_mib = rate_mib;
	if (mls_scrub_is_under_way(scrub)) {
		scrub->restart = scrub->stop;
		mls_event_signal(&scrub->changed);
		return;
	}
	reset_progress(scrub);
	if (mls_blocks_spawn(admin->state->blocks, scrub_main, admin) != 0) {
		scrub->status = MLS_WORK_FAILED;
		mls_blocks_warn(admin->state->blocks,
				"there is too little memory to start a scrub");
	}
}

void
mls_scrub_stop(struct mls_admin *admin)
{
	admin->scrub.stop = true;
	admin->scrub.restart = false;
	mls_event_signal(&admin->scrub.changed);
}
