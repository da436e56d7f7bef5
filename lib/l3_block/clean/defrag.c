/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/defrag.h"

#include "base/pace.h"
#include "l3_block/clean/relocator.h"
#include "l3_block/clean/walk.h"
#include "l3_block/order/intake.h"

/*
 * Blocks are judged in groups. One that is in order has a break for each request's worth at most.
 */
#define GROUP_BLOCKS 256u
/* Under load, hosts write so many blocks for each batch of ours. */
#define HOSTS_SHARE 256u
#define FIRST_DELAY_NS (100 * MLS_MS)
#define LONGEST_DELAY_NS (60 * MLS_SECOND)
/* A stretch in which most blocks fail is tried so often. Then they stay where they are. */
#define TRIES 8u
#define PROBE_ROUNDS 4u
/* Measuring keeps a slow base busy for a tenth of a second, and hosts may end every pass early. */
#define COSTS_HOLD_NS (60 * MLS_SECOND)

struct pass {
	struct mls_defrag *defrag;
	struct mls_common *common;
	struct mls_supply *supply;
	bool asked;
	bool left_damage;
	struct mls_pace pace;
	/* How much hosts had written at our last batch. */
	uint64_t host_blocks;
	struct mls_relocation relocation;
	struct mls_relocator *relocator;
	struct mls_walk *walk;
	struct mls_candidate group[GROUP_BLOCKS];
};

/* Work that nobody asked for ends at a host's write. */
static bool
goes_on(const struct pass *pass)
{
	return mls_is_working(pass->common) &&
	       (pass->asked ? !pass->defrag->stop
			    : !pass->defrag->start && mls_is_quiet(pass->common));
}

static int
sleep_until(struct pass *pass, uint64_t due_ns)
{
	while (goes_on(pass) && mls_fiber_now() < due_ns) {
		mls_event_wait_until(&pass->common->progress, due_ns);
	}
	return goes_on(pass) ? 0 : -ECANCELED;
}

/* Hosts that are held back take all the stock above the reserve, so we take turns with them. */
static bool
has_turn(const struct pass *pass)
{
	const uint64_t reserve = mls_supply_reserve(pass->supply);
	const bool owed = pass->defrag->order->stats.host_blocks - pass->host_blocks >= HOSTS_SHARE;
	const uint64_t margin = mls_min(MLS_BATCH_BLOCKS, reserve / 8);

	return mls_supply_stock(pass->supply) > (owed ? reserve - reserve / 4 : reserve + margin);
}

/* Returns 0 if a batch may go now, -EAGAIN if it is to wait, or -ENOSPC if no segment will come. */
static int
ask_supply(struct pass *pass, uint32_t blocks)
{
	struct mls_supply *supply = pass->supply;

	if (!mls_supply_lacks_segment(supply, MLS_HEAD_DEFRAG, blocks)) {
		return has_turn(pass) || !supply->flowing ? 0 : -EAGAIN;
	}
	if (!supply->flowing) {
		return -ENOSPC;
	}
	/* The stock may all lie under other heads, and then the cleaner adds nothing. */
	if (supply->space->segments.draining_blocks == 0 && !mls_supply_is_short(supply)) {
		return 0;
	}
	if (!supply->starved) {
		mls_supply_set_starved(supply, true);
		mls_signal_progress(pass->common);
	}
	return -EAGAIN;
}

/* In atomic mode it waits here for a host's flush, where a stop can still end it. */
static int
admit(struct mls_relocation *relocation, uint32_t blocks)
{
	struct pass *pass = MLS_CONTAINER(relocation, struct pass, relocation);
	struct mls_order *order = pass->defrag->order;

	mls_signal_progress(pass->common);
	while (goes_on(pass)) {
		int rc = -EAGAIN;

		if (mls_atomic_may_move(&order->commit->atomic, order->moving)) {
			rc = ask_supply(pass, blocks);
		} else {
			mls_commit_hurry(order->commit);
		}
		if (rc != -EAGAIN) {
			pass->host_blocks = order->stats.host_blocks;
			return rc;
		}
		mls_await_progress(pass->common);
	}
	return -ECANCELED;
}

/* Takes the next group from the walk's stretch. Returns its size, or 0 if it is in order. */
static size_t
take_group(struct pass *pass, size_t *at)
{
	const struct mls_walk *walk = pass->walk;
	struct mls_candidate *group = pass->group;
	size_t breaks = 0;
	size_t count = 0;

	for (; *at < walk->count && count < GROUP_BLOCKS; ++*at) {
		const struct mls_record *record = &walk->records[*at];

		if (!mls_record_is_put(record)) {
			pass->relocation.failed += mls_record_unread(record->bytes);
			continue;
		}
		group[count] =
			(struct mls_candidate){mls_record_lba(record), mls_record_hba(record)};
		breaks += count > 0 && group[count].lba.block == group[count - 1].lba.block + 1 &&
			  group[count].from.block != group[count - 1].from.block + 1;
		count++;
	}
	return breaks > 1 + count / MLS_DEVICE_MAX_BLOCKS ? count : 0;
}

static int
keep_rate(struct pass *pass, uint32_t blocks)
{
	mls_pace_add(&pass->pace, pass->asked ? pass->defrag->rate_mib : 0, blocks);
	while (goes_on(pass) && pass->defrag->rate_mib != 0 &&
	       mls_pace_wait(&pass->pace, &pass->common->progress)) {
	}
	return goes_on(pass) ? 0 : -ECANCELED;
}

static int
move_group(struct pass *pass, size_t count)
{
	struct mls_give_way *way = &pass->defrag->way;
	const uint64_t began_ns = mls_fiber_now();
	int rc = 0;

	if (pass->supply->for_defrag == MLS_SUPPLY_NO_DEFRAG) {
		mls_supply_want_for_defrag(pass->supply, pass->asked ? MLS_SUPPLY_DEFRAG_ASKED
								     : MLS_SUPPLY_DEFRAG_UNASKED);
		mls_supply_set_flowing(pass->supply, true);
	}
	for (size_t at = 0; at < count && rc == 0;) {
		int taken = mls_relocator_add(pass->relocator, pass->group + at, count - at);

		rc = taken < 0 ? taken : keep_rate(pass, taken);
		at += taken;
	}
	if (rc == 0 && !pass->asked) {
		rc = mls_give_way_after_step(way, pass->common, pass->relocator, began_ns);
		rc = rc != 0 ? rc : sleep_until(pass, way->due_ns);
	}
	return rc;
}

/* Puts the walk's next stretch in order. */
static int
move_stretch(struct pass *pass)
{
	struct mls_defrag *defrag = pass->defrag;
	int rc = mls_walk_next(pass->walk, pass->common);
	int finished;

	for (size_t at = 0; rc == 0 && at < pass->walk->count;) {
		size_t count = take_group(pass, &at);

		rc = count > 0 ? move_group(pass, count) : 0;
		defrag->moved_blocks += pass->relocation.moved;
		pass->relocation.moved = 0;
		if (pass->asked && count > 0) {
			defrag->position = mls_max(defrag->position, pass->group[0].lba.block);
		}
		mls_fiber_pause();
	}
	finished = mls_relocator_finish(pass->relocator);
	defrag->moved_blocks += pass->relocation.moved;
	pass->relocation.moved = 0;
	return rc != 0 ? rc : finished;
}

static const char *
reason_to_wait(int status)
{
	if (status == -ENOSPC) {
		return "the cleaner cannot free a segment";
	}
	return status == 0 ? "most blocks cannot be read" : strerror(-status);
}

/* It waits for a base that fails for however long, and for the cleaner likewise. */
static int
move_stretch_patiently(struct pass *pass)
{
	struct mls_defrag *defrag = pass->defrag;
	const uint64_t first = pass->walk->position;
	uint64_t delay_ns = FIRST_DELAY_NS;

	for (unsigned try = 1;; try++) {
		const uint64_t moved_before = defrag->moved_blocks;
		bool outage;
		int rc;

		pass->relocation.failed = 0;
		rc = move_stretch(pass);
		outage = try < TRIES &&
			 pass->relocation.failed > defrag->moved_blocks - moved_before;
		pass->left_damage |= pass->relocation.failed > 0 && !outage;
		if (rc == -ECANCELED || (rc == 0 && !outage)) {
			return rc;
		}
		defrag->status = MLS_WORK_WAITING;
		mls_warn(pass->common, "defragmentation is waiting, and will try again: %s",
			 reason_to_wait(rc));
		mls_supply_want_for_defrag(pass->supply, MLS_SUPPLY_NO_DEFRAG);
		rc = sleep_until(pass, mls_fiber_now() + delay_ns);
		if (rc != 0) {
			return rc;
		}
		delay_ns = mls_min(2 * delay_ns, LONGEST_DELAY_NS);
		mls_walk_skip(pass->walk, first);
	}
}

static enum mls_work_status
move_all(struct pass *pass)
{
	struct mls_defrag *defrag = pass->defrag;
	int rc = mls_order_drain(defrag->order);

	while (rc == 0 && pass->walk->position < pass->common->size) {
		rc = goes_on(pass) ? move_stretch_patiently(pass) : -ECANCELED;
		defrag->status = MLS_WORK_RUNNING;
		defrag->position = rc == 0 ? pass->walk->position : defrag->position;
		mls_fiber_pause();
	}
	if (rc != 0) {
		return mls_is_writable(pass->common) ? MLS_WORK_STOPPED : MLS_WORK_FAILED;
	}
	return pass->left_damage ? MLS_WORK_DAMAGED : MLS_WORK_CLEAN;
}

static bool
order_pays(struct pass *pass)
{
	struct mls_defrag *defrag = pass->defrag;

	if (mls_fiber_now() < defrag->costs_hold_until_ns) {
		return true;
	}
	mls_probe_costs(pass->common->disk, &pass->supply->space->segments, PROBE_ROUNDS,
			&defrag->costs);
	if (mls_costs_are_by_bytes(&defrag->costs)) {
		return false;
	}
	defrag->costs_hold_until_ns = mls_fiber_now() + COSTS_HOLD_NS;
	return true;
}

/* After a failure a region has to fall due anew. So it has on a base where order gains nothing. */
static void
move_due_regions(struct pass *pass)
{
	struct mls_scatter *scatter = pass->defrag->scatter;
	uint64_t first;
	uint64_t end;

	if (!order_pays(pass)) {
		mls_scatter_forget(scatter, 0, pass->common->size);
	}
	while (goes_on(pass) && mls_scatter_find_due(scatter, &first, &end)) {
		int rc = 0;

		mls_walk_skip(pass->walk, first);
		while (rc == 0 && pass->walk->position < end) {
			mls_walk_limit(pass->walk, end);
			rc = move_stretch(pass);
		}
		if (rc != -ECANCELED) {
			mls_scatter_forget(scatter, first, end);
		}
		mls_fiber_pause();
	}
}

static enum mls_work_status
run_pass(struct mls_defrag *defrag, bool asked)
{
	struct mls_order *order = defrag->order;
	struct pass pass = {defrag,
			    order->common,
			    &order->supply,
			    asked,
			    .relocation = {.head = MLS_HEAD_DEFRAG, .admit = admit},
			    .walk = mls_walk_create(defrag->order->common, 0)};
	enum mls_work_status status = MLS_WORK_CLEAN;

	pass.relocator = mls_relocator_create(order, &pass.relocation);
	if (!pass.relocator || !pass.walk) {
		mls_warn(order->common, "there is too little memory to defragment");
		status = MLS_WORK_FAILED;
	} else if (asked) {
		status = move_all(&pass);
	} else {
		move_due_regions(&pass);
	}
	mls_relocator_destroy(pass.relocator);
	free(pass.walk);
	mls_space_park_head(order->space, MLS_HEAD_DEFRAG);
	mls_supply_want_for_defrag(&order->supply, MLS_SUPPLY_NO_DEFRAG);
	mls_signal_progress(order->common);
	return status;
}

void
mls_defrag_main(void *arg)
{
	struct mls_defrag *defrag = arg;
	struct mls_common *common = defrag->order->common;
	uint64_t unasked_from_ns = 0;

	while (mls_is_working(common)) {
		const uint64_t due_ns =
			defrag->scatter && defrag->scatter->rung
				? mls_max(mls_quiet_from_ns(common), unasked_from_ns)
				: MLS_FOREVER;

		if (defrag->start) {
			enum mls_work_status status;

			defrag->start = defrag->stop = false;
			defrag->position = 0;
			status = run_pass(defrag, true);
			defrag->status = defrag->start ? MLS_WORK_RUNNING : status;
			defrag->stop = false;
		} else if (mls_fiber_now() >= due_ns) {
			/* The pause lets regions gather, which then share segments. */
			unasked_from_ns = run_pass(defrag, false) == MLS_WORK_FAILED
						  ? mls_fiber_now() + LONGEST_DELAY_NS
						  : mls_max(mls_fiber_now() + MLS_QUIET_NS,
							    defrag->way.due_ns);
		} else {
			mls_event_wait_until(&common->progress, due_ns);
		}
	}
	if (mls_defrag_is_under_way(defrag)) {
		defrag->status = mls_is_writable(common) ? MLS_WORK_STOPPED : MLS_WORK_FAILED;
	}
}

int
mls_defrag_start(struct mls_defrag *defrag, uint32_t rate_mib)
{
	if (!mls_is_working(defrag->order->common)) {
		return -EROFS;
	}
	defrag->rate_mib = rate_mib;
	if (!mls_defrag_is_under_way(defrag) || defrag->stop) {
		defrag->start = true;
		defrag->status = MLS_WORK_RUNNING;
		defrag->position = 0;
	}
	mls_signal_progress(defrag->order->common);
	return 0;
}

void
mls_defrag_stop(struct mls_defrag *defrag)
{
	if (defrag->start && !defrag->stop) {
		defrag->status = MLS_WORK_STOPPED;
	}
	defrag->stop = mls_defrag_is_under_way(defrag);
	defrag->start = false;
	mls_signal_progress(defrag->order->common);
}
