/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Emptying grains while data takes more of the base than its limit. The provisioner returns them.
 */

#include "l3_block/clean/victim.h"
#include "l3_block/thin/thin.h"

#define ROUND_GRAINS 16u
/* After a round that freed nothing: the wait doubles between these. */
#define FIRST_DELAY_NS (10 * MLS_MS)
#define LONGEST_DELAY_NS (60 * MLS_SECOND)
#define GRAINS_PER_PAUSE 1024u

/* Grains that are emptied together, so that they share one commit. */
struct round {
	struct mls_thin *thin;
	uint64_t grains[ROUND_GRAINS];
	uint32_t count;
	struct mls_relocation relocation;
	struct mls_victim victim;
};

static bool
is_over_limit(const struct mls_thin *thin, uint64_t leaving)
{
	return mls_thin_data_blocks(thin) - leaving * thin->grains.grain_blocks >
		       mls_thin_limit(thin, thin->order->space->segments.valid_blocks) &&
	       !mls_is_rebuilding(thin->order->maintenance);
}

/* Any that is no fuller than the mean will do. Going round leaves behind one that is damaged. */
static void
choose(struct round *round)
{
	struct mls_thin *thin = round->thin;
	const struct mls_grains *grains = &thin->grains;

	mls_mutex_lock(&thin->lock);
	for (uint64_t i = 0;
	     i < grains->top && round->count < ROUND_GRAINS && is_over_limit(thin, round->count);
	     i++) {
		const uint64_t grain = (thin->shrink_cursor + grains->top - 1) % grains->top;
		const struct mls_grain_data data = mls_grain_data(grains, grain);
		const double mean = (double)thin->order->space->segments.valid_blocks /
				    (double)mls_thin_data_blocks(thin);

		thin->shrink_cursor = grain;
		if (mls_grain_is_in_use(grains, grain) && data.valid > 0 &&
		    (double)data.valid <= (mean + 1.0 / 64) * (double)data.blocks &&
		    mls_grain_is_inner(grains, grain) && mls_thin_withdraw(thin, grain)) {
			round->grains[round->count++] = grain;
		}
		if (i % GRAINS_PER_PAUSE == GRAINS_PER_PAUSE - 1) {
			mls_fiber_pause();
		}
	}
	mls_mutex_unlock(&thin->lock);
	/* The moves need room elsewhere. */
	mls_signal_progress(thin->common);
}

static bool
is_leaving(const struct round *round, uint32_t i)
{
	return round->thin->grains.states[round->grains[i]] == MLS_GRAIN_LEAVING;
}

static int
admit(struct mls_relocation *relocation, uint32_t blocks)
{
	return 0;
}

static int
empty_grain(struct round *round, struct mls_relocator *relocator, uint32_t i)
{
	struct mls_thin *thin = round->thin;
	int rc = 0;

	MLS_FOR_GRAIN_SEGMENTS(span, &thin->grains, round->grains[i])
	{
		int count;

		round->victim.span = span;
		count = is_leaving(round, i) ? mls_victim_list(&round->victim, thin->order) : 0;
		for (int at = 0; at < count && rc >= 0; at += rc) {
			rc = mls_is_working(thin->common)
				     ? mls_relocator_add(relocator, round->victim.candidates + at,
							 count - at)
				     : -ECANCELED;
		}
		if (count < 0 || rc < 0) {
			return count < 0 ? count : rc;
		}
	}
	return 0;
}

/* Those still leaving: the ones with valid blocks, or those without. */
static uint32_t
count_leaving(const struct round *round, bool with_valid)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < round->count; i++) {
		count += is_leaving(round, i) &&
			 (mls_grain_data(&round->thin->grains, round->grains[i]).valid > 0) ==
				 with_valid;
	}
	return count;
}

/* Waits until the blocks left behind are found dead, committed and given back. */
static void
await_return(struct round *round)
{
	struct mls_common *common = round->thin->common;
	struct mls_maintenance *maintenance = round->thin->order->maintenance;

	mls_maintenance_request(maintenance, (struct mls_work){.kind = MLS_WORK_FIND_DEAD});
	while (count_leaving(round, true) > 0 &&
	       (mls_is_finding_dead(maintenance) || common->index.frozen) &&
	       maintenance->failures == 0 && mls_is_working(common)) {
		mls_await_progress(common);
	}
	if (count_leaving(round, true) > 0) {
		mls_maintenance_request(
			maintenance,
			(struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
	}
	while (count_leaving(round, false) > 0 && mls_is_working(common)) {
		mls_commit_hurry(round->thin->order->commit);
		mls_await_progress(common);
	}
}

/* Returns whether any grain went back. */
static bool
run_round(struct mls_thin *thin)
{
	struct round *round = calloc(1, sizeof(*round));
	struct mls_relocator *relocator =
		round ? mls_relocator_create(thin->order, &round->relocation) : NULL;
	bool returned = false;

	if (!relocator) {
		free(round);
		return false;
	}
	round->thin = thin;
	round->relocation = (struct mls_relocation){.head = MLS_HEAD_COLD, .admit = admit};
	choose(round);
	for (uint32_t i = 0; i < round->count && empty_grain(round, relocator, i) == 0; i++) {
	}
	mls_relocator_finish(relocator);
	mls_relocator_destroy(relocator);
	thin->stats.moved_blocks += round->relocation.moved;
	await_return(round);

	mls_mutex_lock(&thin->lock);
	for (uint32_t i = 0; i < round->count; i++) {
		if (is_leaving(round, i)) {
			mls_grain_set_state(&thin->grains, round->grains[i], MLS_GRAIN_TAKEN);
		}
		returned |= !mls_grain_is_in_use(&thin->grains, round->grains[i]);
	}
	mls_mutex_unlock(&thin->lock);
	free(round);
	return returned;
}

void
mls_shrinker_main(void *arg)
{
	struct mls_thin *thin = arg;
	struct mls_common *common = thin->common;
	uint64_t delay_ns = FIRST_DELAY_NS;
	uint64_t due_ns = 0;

	while (thin->unmaps_base && thin->moves_blocks && mls_is_working(common)) {
		if (!is_over_limit(thin, 0)) {
			delay_ns = FIRST_DELAY_NS;
			due_ns = 0;
			mls_await_progress(common);
		} else if (due_ns == 0) {
			/* The blocks that were just unmapped may leave whole grains free. */
			due_ns = mls_fiber_now() + delay_ns;
		} else if (mls_fiber_now() < due_ns) {
			mls_event_wait_until(&common->progress, due_ns);
		} else if (run_round(thin)) {
			delay_ns = FIRST_DELAY_NS;
		} else {
			delay_ns = mls_min(2 * delay_ns, LONGEST_DELAY_NS);
			due_ns = 0;
		}
	}
}
