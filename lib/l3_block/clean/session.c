/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A victim goes through two stages. A *worker* moves its live blocks out. Then, together with other
 * emptied victims, it is *released*: the blocks left behind are found to be dead, and one commit
 * frees them. Each stage has fibers of its own, so that moves go on during a commit.
 */

#include "l3_block/clean/session.h"

#include "l3_block/clean/give_way.h"
#include "l3_block/clean/victim.h"

/* The fullest segment that is worth tidying, in sixteenths; and how many free ones are enough. */
#define TIDY_LIMIT 12u
#define TIDY_FREE_SEGMENTS 64u
#define WORKERS 3u
#define ROUND_SEGMENTS 8u

/* Segments that share one commit. */
struct round {
	struct mls_span spans[ROUND_SEGMENTS];
	uint32_t count;
	uint64_t blocks;
};

struct worker {
	struct session *session;
	bool busy;
	/* The victim was taken only because the volume is quiet. */
	bool gives_way;
	uint32_t unswept;
	struct mls_relocation relocation;
	struct mls_relocator *relocator;
	struct mls_victim victim;
};

struct session {
	struct mls_cleaner *cleaner;
	struct mls_supply *supply;
	struct mls_segments *segments;
	struct mls_fiber_group fibers;
	struct worker *workers[WORKERS];
	uint32_t busy_workers;
	struct round emptied;
	struct round releasing;
	bool is_releasing;
	/* A release is wanted even with no victim; and there was one since the last was taken. */
	bool wants_release;
	bool released;
	/* How the session is to end. While it is MLS_WORK_RUNNING, more victims are taken. */
	enum mls_work_status outcome;
};

struct mls_span
mls_cleaner_choose_to_tidy(const struct mls_cleaner *cleaner)
{
	const struct mls_segments *segments = &cleaner->space->segments;
	const uint64_t whole = segments->free_blocks + segments->draining_blocks;
	struct mls_span span;

	if (!cleaner->tidies || !mls_is_quiet(cleaner->common) ||
	    mls_is_rebuilding(cleaner->maintenance)) {
		return (struct mls_span){0};
	}
	span = mls_victim_emptiest(segments);
	/* At most until half of the free space is in whole segments. */
	if (whole >= (uint64_t)span.blocks * TIDY_FREE_SEGMENTS ||
	    whole + span.blocks > mls_segments_room(segments) / 2 ||
	    16 * (uint32_t)segments->table[span.number].busy > span.blocks * TIDY_LIMIT) {
		return (struct mls_span){0};
	}
	return span;
}

/* Unless it is MLS_WORK_CLEAN, hosts must not wait for the cleaner any more. */
static void
end_session(struct session *session, enum mls_work_status outcome)
{
	if (session->outcome != MLS_WORK_WAITING) {
		session->outcome = outcome;
	}
	if (outcome != MLS_WORK_CLEAN) {
		mls_supply_set_flowing(session->supply, false);
	}
	mls_signal_progress(session->cleaner->common);
}

static void
note_delivery(struct session *session)
{
	mls_supply_set_flowing(session->supply, session->outcome == MLS_WORK_RUNNING);
	mls_signal_progress(session->cleaner->common);
}

/* A segment that is about to fall free is worth the wait: gaps take a request for each block. */
static int
admit(struct mls_relocation *relocation, uint32_t blocks)
{
	struct session *session = MLS_CONTAINER(relocation, struct worker, relocation)->session;
	struct mls_common *common = session->cleaner->common;

	while (mls_supply_is_wanted(session->supply) &&
	       mls_supply_lacks_segment(session->supply, relocation->head, blocks) &&
	       (session->emptied.count > 0 || session->is_releasing) && mls_is_working(common)) {
		if (!session->supply->starved) {
			mls_supply_set_starved(session->supply, true);
			mls_signal_progress(common);
		}
		mls_await_progress(common);
	}
	return 0;
}

/*
 * Work begun only because of the quiet ends at a host's write, and pauses for a host's reads. It
 * does neither once someone waits for the cleaner: a write that is held back does not end the
 * quiet.
 */
static int
await_step(struct worker *worker)
{
	const struct mls_supply *supply = worker->session->supply;
	struct mls_cleaner *cleaner = worker->session->cleaner;
	struct mls_common *common = cleaner->common;

	while (mls_is_working(common)) {
		if (mls_supply_is_urgent(supply) &&
		    (mls_supply_is_short(supply) || supply->starved)) {
			worker->gives_way = false;
		}
		if (worker->gives_way && !mls_is_quiet(common)) {
			break;
		}
		if (!worker->gives_way || mls_fiber_now() >= cleaner->way.due_ns) {
			return 0;
		}
		mls_event_wait_until(&common->progress, cleaner->way.due_ns);
	}
	return -ECANCELED;
}

/* Returns how many of the candidates it took, or an errno. */
static int
take_step(struct worker *worker, const struct mls_candidate *candidates, size_t count)
{
	struct mls_cleaner *cleaner = worker->session->cleaner;
	const uint64_t began_ns = mls_fiber_now();
	const int taken = mls_relocator_add(worker->relocator, candidates, count);
	int rc = 0;

	if (taken >= 0 && worker->gives_way) {
		rc = mls_give_way_after_step(&cleaner->way, cleaner->common, worker->relocator,
					     began_ns);
	}
	return rc != 0 ? rc : taken;
}

static int
move_blocks(struct worker *worker)
{
	struct session *session = worker->session;
	struct mls_victim *victim = &worker->victim;
	const int count = mls_victim_list(victim, session->cleaner->order);
	int rc = count < 0 ? count : 0;
	int finished;

	for (int at = 0; at < count && rc >= 0; at += rc) {
		mls_supply_count_unswept(session->supply, &worker->unswept,
					 victim->span.blocks * (count - at) / count);
		note_delivery(session);
		rc = await_step(worker);
		rc = rc != 0 ? rc : take_step(worker, victim->candidates + at, count - at);
	}
	finished = mls_relocator_finish(worker->relocator);
	return rc < 0 ? rc : finished;
}

static void
empty_victim(void *arg)
{
	struct worker *worker = arg;
	struct session *session = worker->session;
	const struct mls_span span = worker->victim.span;
	int rc = move_blocks(worker);
	bool unreadable = worker->relocation.failed > 0 || worker->victim.scan.met_damage;

	session->cleaner->stats.moved_blocks += worker->relocation.moved;
	mls_supply_count_unswept(session->supply, &worker->unswept, 0);
	if (rc == 0) {
		session->emptied.spans[session->emptied.count++] = span;
		session->emptied.blocks += span.blocks;
	} else {
		mls_segment_set_draining(session->segments, span, false);
	}
	worker->busy = false;
	session->busy_workers--;
	if (rc != 0 || unreadable) {
		end_session(session, rc == -ECANCELED ? MLS_WORK_IDLE : MLS_WORK_WAITING);
	}
	note_delivery(session);
}

/* Counts those not yet free or opened for writes: the ones with valid blocks, or those without. */
static uint32_t
count_draining(const struct session *session, bool with_valid)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < session->releasing.count; i++) {
		const struct mls_segment *segment =
			&session->segments->table[session->releasing.spans[i].number];

		count += segment->draining && (segment->valid > 0) == with_valid;
	}
	return count;
}

/* Waits until maintenance has found the blocks left behind, and a commit has let them go. */
static void
await_release(struct session *session)
{
	struct mls_cleaner *cleaner = session->cleaner;
	struct mls_common *common = cleaner->common;

	mls_maintenance_request(cleaner->maintenance,
				(struct mls_work){.kind = MLS_WORK_FIND_DEAD});
	while (mls_is_finding_dead(cleaner->maintenance) && cleaner->maintenance->failures == 0 &&
	       mls_is_working(common)) {
		mls_await_progress(common);
	}
	if (count_draining(session, true) > 0 && mls_is_quiet(common)) {
		mls_maintenance_request(
			cleaner->maintenance,
			(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
	}
	if (mls_space_stale(cleaner->space) > 0 && mls_commit_is_free(cleaner->commit) &&
	    mls_is_working(common)) {
		mls_commit_now(cleaner->commit, NULL);
	}
	while (count_draining(session, false) > 0 && mls_is_working(common)) {
		mls_commit_hurry(cleaner->commit);
		mls_await_progress(common);
	}
}

static void
release(void *arg)
{
	struct session *session = arg;
	const struct round *round = &session->releasing;
	uint32_t freed = 0;

	await_release(session);
	for (uint32_t i = 0; i < round->count; i++) {
		const struct mls_segment *segment =
			&session->segments->table[round->spans[i].number];

		if (segment->draining && segment->valid > 0) {
			mls_segment_set_draining(session->segments, round->spans[i], false);
			mls_segment_set_stuck(session->segments, round->spans[i].number, true);
		} else {
			freed++;
		}
	}
	session->cleaner->stats.cleaned_segments += freed;
	if (freed < round->count && !mls_supply_is_wanted(session->supply)) {
		end_session(session, MLS_WORK_CLEAN);
	}
	session->is_releasing = false;
	session->released = true;
	mls_supply_set_starved(session->supply, false);
	note_delivery(session);
}

static bool
is_at_rest(const struct session *session)
{
	return session->busy_workers == 0 && session->emptied.count == 0 && !session->is_releasing;
}

/* Whether hosts have left so much dead that a release may make moves needless. */
static bool
has_much_to_release(const struct session *session)
{
	const struct mls_cleaner *cleaner = session->cleaner;
	const struct mls_memtable *active = cleaner->common->index.active;

	return mls_commit_is_free(cleaner->commit) &&
	       mls_space_stale(cleaner->space) + active->count - active->settled >
		       2 * mls_supply_reserve(session->supply);
}

static struct mls_span
choose_for_supply(struct session *session)
{
	struct mls_span span = {0};

	if (mls_is_rebuilding(session->cleaner->maintenance)) {
		end_session(session, MLS_WORK_IDLE);
		return span;
	}
	if (session->released || !has_much_to_release(session)) {
		span = mls_victim_best(session->segments, &session->cleaner->cursor);
	}
	if (span.number == MLS_NO_SEGMENT && !session->released) {
		session->wants_release = !session->is_releasing;
	} else if (span.number == MLS_NO_SEGMENT && is_at_rest(session)) {
		end_session(session, MLS_WORK_IDLE);
	}
	return span;
}

/* NULL if memory is short. */
static struct worker *
idle_worker(struct session *session)
{
	struct worker **slot = session->workers;

	while (*slot && (*slot)->busy) {
		slot++;
	}
	if (!*slot && (*slot = calloc(1, sizeof(**slot)))) {
		(*slot)->session = session;
	}
	if (*slot && !(*slot)->relocator) {
		(*slot)->relocator =
			mls_relocator_create(session->cleaner->order, &(*slot)->relocation);
	}
	return *slot && (*slot)->relocator ? *slot : NULL;
}

static bool
start_worker(struct session *session)
{
	struct mls_cleaner *cleaner = session->cleaner;
	const bool supplies = mls_supply_is_short(session->supply);
	const bool urgent = supplies && mls_supply_is_urgent(session->supply);
	struct worker *worker;
	struct mls_span span;

	if (session->outcome != MLS_WORK_RUNNING ||
	    session->busy_workers >= (urgent ? WORKERS : 1) ||
	    session->emptied.count + session->busy_workers == ROUND_SEGMENTS) {
		return false;
	}
	span = supplies ? choose_for_supply(session) : mls_cleaner_choose_to_tidy(cleaner);
	if (span.number == MLS_NO_SEGMENT) {
		return false;
	}
	worker = idle_worker(session);
	if (!worker && session->busy_workers > 0) {
		return false;
	}
	if (!worker || mls_fiber_group_spawn(&session->fibers, cleaner->common->writer,
					     empty_victim, worker) != 0) {
		end_session(session, MLS_WORK_WAITING);
		return false;
	}
	worker->busy = true;
	worker->gives_way = !urgent;
	worker->victim.span = span;
	worker->relocation = (struct mls_relocation){
		.head = session->segments->table[span.number].opened_by == MLS_HEAD_FRESH
				? MLS_HEAD_WARM
				: MLS_HEAD_COLD,
		.admit = admit};
	mls_segment_set_draining(session->segments, span, true);
	mls_supply_count_unswept(session->supply, &worker->unswept, span.blocks);
	session->busy_workers++;
	session->released = false;
	return true;
}

static bool
release_is_due(const struct session *session)
{
	const struct mls_supply *supply = session->supply;

	if (session->is_releasing || session->emptied.count == 0) {
		return session->wants_release && !session->is_releasing;
	}
	return session->busy_workers == 0 || session->wants_release || supply->starved ||
	       (mls_supply_is_wanted(supply) &&
		session->emptied.blocks >= mls_supply_reserve(supply) / 3);
}

static void
start_release(struct session *session)
{
	session->releasing = session->emptied;
	session->emptied = (struct round){0};
	session->is_releasing = true;
	session->wants_release = false;
	if (mls_fiber_group_spawn(&session->fibers, session->cleaner->common->writer, release,
				  session) != 0) {
		release(session);
	}
}

void
mls_cleaner_run_session(struct mls_cleaner *cleaner)
{
	struct mls_common *common = cleaner->common;
	struct session session = {cleaner, &cleaner->order->supply, &cleaner->space->segments,
				  .outcome = MLS_WORK_RUNNING};
	uint64_t linger_until_ns = 0;

	cleaner->stats.status = MLS_WORK_RUNNING;
	note_delivery(&session);
	while (session.outcome == MLS_WORK_RUNNING || !is_at_rest(&session)) {
		if (!mls_is_working(common) && session.outcome == MLS_WORK_RUNNING) {
			end_session(&session, MLS_WORK_IDLE);
		} else if (start_worker(&session)) {
			continue;
		} else if (release_is_due(&session)) {
			start_release(&session);
		} else if (!is_at_rest(&session)) {
			mls_await_progress(common);
			/* The next call for segments comes soon, and the buffers are costly to
			 * make. */
			linger_until_ns = mls_supply_is_wanted(session.supply)
						  ? mls_fiber_now() + MLS_QUIET_NS
						  : 0;
		} else if (mls_fiber_now() < linger_until_ns) {
			mls_event_wait_until(&common->progress, linger_until_ns);
		} else if (session.outcome == MLS_WORK_RUNNING) {
			end_session(&session, MLS_WORK_CLEAN);
		}
	}
	mls_fiber_group_join(&session.fibers);
	for (unsigned i = 0; i < WORKERS && session.workers[i]; i++) {
		mls_relocator_destroy(session.workers[i]->relocator);
		free(session.workers[i]);
	}
	cleaner->stats.status = session.outcome;
}
