/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/survey.h"

#include "l3_block/clean/mover.h"
#include "l3_block/clean/walk.h"

/* A bad sector may take the base seconds to refuse, so rechecks are few, and grow rarer. */
#define FAILURES_PER_RECHECK 256u
#define FIRST_RECHECK_NS MLS_SECOND
#define LONGEST_RECHECK_NS (3600 * MLS_SECOND)

struct mls_survey {
	struct mls_common *common;
	/* The blocks to look at, or NULL for all. Only then does a failure make a new suspect. */
	const struct mls_damage *only;
	/* NULL if no data is to be read. */
	struct mls_mover *mover;
	struct mls_walk *walk;
	/* The next record of the walk's stretch, and the first block that has no verdict yet. */
	size_t at;
	uint64_t position;
};

static struct mls_survey *
create(struct mls_order *order, const struct mls_damage *only, const enum mls_move *move)
{
	struct mls_survey *survey = calloc(1, sizeof(*survey));

	if (!survey) {
		return NULL;
	}
	survey->common = order->common;
	survey->only = only;
	survey->mover = move ? mls_mover_create(order, *move) : NULL;
	survey->walk = mls_walk_create(order->common, 0);
	if ((move && !survey->mover) || !survey->walk) {
		mls_survey_destroy(survey);
		return NULL;
	}
	return survey;
}

struct mls_survey *
mls_survey_create(struct mls_order *order, enum mls_survey_kind kind)
{
	return create(order, kind == MLS_SURVEY_SUSPECTS ? &order->common->suspects : NULL,
		      kind == MLS_SURVEY_INDEX ? NULL : &(enum mls_move){MLS_MOVE_CHECK});
}

void
mls_survey_destroy(struct mls_survey *survey)
{
	if (survey) {
		mls_mover_destroy(survey->mover);
		free(survey->walk);
		free(survey);
	}
}

uint64_t
mls_survey_position(const struct mls_survey *survey)
{
	return mls_min(survey->position, survey->common->size);
}

/* All blocks from the position up to `first` read, be they holes or data; those up to `end` may
 * not. */
static void
pass(struct mls_survey *survey, uint64_t first, uint64_t end)
{
	if (survey->position < first) {
		mls_forget_damage(survey->common, survey->position, first);
	}
	survey->position = end;
}

static void
pass_failed(struct mls_survey *survey, uint64_t first, uint64_t end)
{
	pass(survey, first, end);
	if (!survey->only) {
		mls_suspect(survey->common, first, end);
	}
}

static int
next_stretch(struct mls_survey *survey)
{
	struct mls_walk *walk = survey->walk;
	uint64_t first = survey->only ? mls_damage_next(survey->only, walk->position).first : 0;
	int rc;

	pass(survey, walk->position, walk->position);
	if (first > walk->position) {
		mls_walk_skip(walk, mls_min(first, MLS_KEY_LIMIT));
	}
	if (!mls_walk_goes_on(walk, survey->common)) {
		return 0;
	}
	survey->position = walk->position;
	survey->at = 0;
	rc = mls_walk_next(walk, survey->common);
	return rc != 0 ? rc : 1;
}

static bool
is_to_be_read(const struct mls_survey *survey, const struct mls_record *record)
{
	return survey->mover && mls_record_is_put(record) &&
	       (!survey->only || mls_damage_has(survey->only, mls_record_lba(record).block));
}

/* Reads the blocks of the next records, as far as they are all to be read. */
static int
read_data(struct mls_survey *survey, struct mls_progress *progress)
{
	const struct mls_walk *walk = survey->walk;
	mls_lba candidates[MLS_BATCH_BLOCKS];
	struct mls_moved moved;
	size_t count = 0;
	int taken;

	for (size_t i = survey->at; count < MLS_BATCH_BLOCKS && i < walk->count &&
				    is_to_be_read(survey, &walk->records[i]);
	     i++) {
		candidates[count++] = mls_record_lba(&walk->records[i]);
	}
	taken = mls_mover_run(survey->mover, candidates, count, &moved);
	if (taken < 0) {
		return taken;
	}
	for (uint32_t i = 0; i < moved.progress.failed; i++) {
		pass_failed(survey, moved.failures[i].block, moved.failures[i].block + 1);
	}
	survey->at += taken;
	pass(survey, mls_record_end(walk->records[survey->at - 1].bytes),
	     mls_record_end(walk->records[survey->at - 1].bytes));
	mls_count_failed_checks(survey->common, survey->only ? 0 : moved.progress.failed);
	progress->done += moved.progress.done;
	progress->failed += moved.progress.failed;
	return 1;
}

int
mls_survey_next(struct mls_survey *survey, struct mls_progress *progress)
{
	*progress = (struct mls_progress){0};
	if (survey->at == survey->walk->count) {
		return next_stretch(survey);
	}
	for (unsigned i = 0; i < 1024 && survey->at < survey->walk->count; i++, survey->at++) {
		const struct mls_record *record = &survey->walk->records[survey->at];
		uint64_t first = mls_record_key(record->bytes);

		if (is_to_be_read(survey, record)) {
			return read_data(survey, progress);
		}
		if (mls_record_is_put(record)) {
			pass(survey, first, first + 1);
		} else {
			pass_failed(survey, first, mls_record_end(record->bytes));
			progress->failed += mls_record_unread(record->bytes);
		}
	}
	return 1;
}

static int
give_up_data(struct mls_order *order)
{
	struct mls_survey *survey =
		create(order, &order->common->suspects, &(enum mls_move){MLS_MOVE_GIVE_UP});
	struct mls_progress progress;
	int rc;

	if (!survey) {
		return -ENOMEM;
	}
	survey->walk->repair = true;
	while ((rc = mls_survey_next(survey, &progress)) > 0) {
		mls_fiber_pause();
	}
	mls_survey_destroy(survey);
	return rc;
}

/* Compaction comes first, since a block is given up by a record, which needs room in the index. */
int
mls_survey_give_up(struct mls_order *order)
{
	struct mls_maintenance *maintenance = order->maintenance;
	int rc;

	mls_maintenance_give_up_suspects(maintenance, true);
	rc = mls_maintenance_request(maintenance,
				     (struct mls_work){.kind = MLS_WORK_DUE, .wait = true});
	rc = rc != 0 ? rc : give_up_data(order);
	if (rc == 0) {
		rc = mls_maintenance_request(
			maintenance,
			(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
	}
	mls_maintenance_give_up_suspects(maintenance, false);
	return rc;
}

/* Goes through the list from a block on, and returns where to go on next time. */
static uint64_t
recheck(struct mls_order *order, uint64_t from)
{
	struct mls_common *common = order->common;
	struct mls_survey *survey =
		create(order, &common->damage, &(enum mls_move){MLS_MOVE_CHECK});
	struct mls_progress progress;
	uint64_t failed = 0;

	if (!survey) {
		return from;
	}
	mls_walk_skip(survey->walk, from);
	survey->position = from;
	while (failed < FAILURES_PER_RECHECK && mls_is_working(common) &&
	       mls_survey_next(survey, &progress) > 0) {
		failed += progress.failed;
		mls_fiber_pause();
	}
	from = failed < FAILURES_PER_RECHECK
		       ? 0
		       : mls_damage_next(&common->damage, survey->position - 1).end;
	mls_survey_destroy(survey);
	return mls_damage_next(&common->damage, from).first < MLS_KEY_LIMIT ? from : 0;
}

void
mls_recheck_main(void *arg)
{
	struct mls_order *order = arg;
	struct mls_common *common = order->common;
	uint64_t delay_ns = FIRST_RECHECK_NS;
	uint64_t due_ns = MLS_FOREVER;
	uint64_t listings = 0;
	uint64_t from = 0;

	while (mls_is_working(common)) {
		if (listings != common->listings) {
			listings = common->listings;
			delay_ns = FIRST_RECHECK_NS;
			due_ns = mls_min(due_ns, mls_fiber_now() + delay_ns);
		}
		if (mls_fiber_now() < due_ns) {
			mls_event_wait_until(&common->listed, due_ns);
			continue;
		}
		from = recheck(order, from);
		delay_ns = mls_min(2 * delay_ns, LONGEST_RECHECK_NS);
		due_ns = common->damage.count > 0 ? mls_fiber_now() + delay_ns : MLS_FOREVER;
	}
}
