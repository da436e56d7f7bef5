/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/policy.h"

#include <math.h>

#include "l3_block/clean/victim.h"
#include "l3_block/maintain/scheduler.h"
#include "l3_block/space/bvt.h"

/* Between measurements. Under `segments` they take requests that hosts would have used. */
#define GAPS_INTERVAL_NS MLS_SECOND
#define SEGMENTS_INTERVAL_NS (2 * MLS_SECOND)
/* A measurement that speaks for a change is followed by a longer one, which has to agree. */
#define CONFIRMING_ROUNDS 6u
/* Hosts write at least so much between two measurements, which would outweigh a trickle. */
#define LEAST_BLOCKS 1024u
#define SEGMENTS 8u

/* What a move costs besides its data: its records on the base, as a share, and the core's time. */
#define MOVE_OVERHEAD 1.1
#define MOVE_NS 2500.0
/* Data that is written in order into gaps costs as much again each time it is read or rewritten. */
#define SEQUENTIAL_WEIGHT 3.0
/* The other policy has to be better by this factor. */
#define HYSTERESIS 1.04

/* Of the segments that either policy would take next. */
struct gaps {
	double segment_blocks;
	double blocks;
	double runs;
};

/* Of hosts' writes since the last measurement. */
struct writes {
	/* The share that came in order. */
	double sequential;
	/* The blocks of a batch. Frequent flushes keep it short, whatever the policy. */
	double batch_blocks;
};

static struct gaps
count_gaps(struct mls_space *space)
{
	struct mls_span spans[SEGMENTS];
	const size_t count = mls_victim_list_emptiest(&space->segments, spans, SEGMENTS);
	struct gaps gaps = {0};

	for (size_t i = 0; i < count && mls_bvt_load(space, (mls_hba){spans[i].start}) == 0; i++) {
		const uint64_t *word = mls_space_page(space, spans[i].start)->valid +
				       spans[i].start % MLS_PAGE_BLOCKS / 64;

		gaps.segment_blocks += spans[i].blocks;
		/* A request is no longer than a word, so each word starts a run. */
		for (const uint64_t *end = word + spans[i].blocks / 64; word < end; word++) {
			gaps.blocks += __builtin_popcountll(~*word);
			gaps.runs += __builtin_popcountll(~*word & (*word << 1 | 1));
		}
	}
	return gaps;
}

/* The cost of filling the gaps, over that of cleaning their segments and writing as much there. */
static double
gain_by_cleaning(const struct mls_policy *policy, struct gaps gaps, struct writes writes)
{
	const double sequential = writes.sequential;
	const double request_ns = (double)policy->costs.small_ns;
	const double block_ns = (double)policy->costs.large_ns / MLS_DEVICE_MAX_BLOCKS;
	const double live = gaps.segment_blocks - gaps.blocks;
	/* A block's record has to be looked up before it can move. */
	const double lookup_ns = (1 - mls_maintenance_cached_share(policy->order->maintenance)) *
				 (1 - sequential) * request_ns;
	const double batches = gaps.blocks / writes.batch_blocks;
	const double runs = gaps.runs * (1 + (SEQUENTIAL_WEIGHT - 1) * sequential);
	const double filling = fmax(runs, batches) * request_ns;
	const double cleaning = (gaps.segment_blocks + live * MOVE_OVERHEAD) * block_ns +
				live * (MOVE_NS + lookup_ns) +
				fmax(gaps.blocks * block_ns, batches * request_ns);

	return filling / cleaning;
}

/* Returns whether the other policy looks better. */
static bool
speaks_for_change(struct mls_policy *policy, struct writes writes, unsigned rounds)
{
	struct mls_order *order = policy->order;
	struct gaps gaps;
	double gain;

	if (mls_probe_costs(order->common->disk, &order->space->segments, rounds, &policy->costs) !=
	    0) {
		return false;
	}
	if (mls_requests_are_cheap(&policy->costs)) {
		return order->supply.for_hosts;
	}
	gaps = count_gaps(order->space);
	if (gaps.blocks == 0) {
		return false;
	}
	gain = gain_by_cleaning(policy, gaps, writes);
	return order->supply.for_hosts ? gain < 1 / HYSTERESIS : gain > HYSTERESIS;
}

static void
sleep_until(struct mls_common *common, uint64_t due_ns)
{
	while (mls_fiber_now() < due_ns && mls_is_working(common)) {
		mls_event_wait_until(&common->progress, due_ns);
	}
}

void
mls_policy_main(void *arg)
{
	struct mls_policy *policy = arg;
	struct mls_order *order = policy->order;
	struct mls_common *common = order->common;
	uint64_t seen_blocks = 0;
	uint64_t seen_batches = 0;
	uint64_t seen_sequential = 0;

	while (policy->chooses && mls_is_working(common)) {
		const uint64_t blocks = order->stats.host_blocks - seen_blocks;
		struct writes writes;

		/*
		 * With segments to spare, both policies do the same. Hosts' writes bring commits.
		 */
		if (blocks < LEAST_BLOCKS ||
		    mls_supply_stock(&order->supply) > 2 * mls_supply_reserve(&order->supply)) {
			mls_await_progress(common);
			continue;
		}
		writes.sequential =
			(double)mls_min(order->stats.sequential_blocks - seen_sequential, blocks) /
			(double)blocks;
		writes.batch_blocks = (double)blocks /
				      (double)mls_max(order->stats.host_batches - seen_batches, 1);
		seen_batches = order->stats.host_batches;
		seen_blocks = order->stats.host_blocks;
		seen_sequential = order->stats.sequential_blocks;
		if (speaks_for_change(policy, writes, 1) && mls_is_working(common) &&
		    speaks_for_change(policy, writes, CONFIRMING_ROUNDS)) {
			mls_supply_want_for_hosts(&order->supply, !order->supply.for_hosts);
			mls_signal_progress(common);
		}
		sleep_until(common,
			    mls_fiber_now() + (order->supply.for_hosts ? SEGMENTS_INTERVAL_NS
								       : GAPS_INTERVAL_NS));
	}
}
