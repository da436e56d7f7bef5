/* SPDX-License-Identifier: BSD-3-Clause */

/* Threads, timers, fibers and what they wait for. */

#include "base/pace.h"
#include "unit/base/rig.h"

#define PLAYERS 8u

static unsigned g_order[PLAYERS];
static unsigned g_arrived;

struct player {
	struct mls_timer timer;
	struct mls_mutex *mutex;
	unsigned number;
};

static void
arrive(struct mls_task *task)
{
	g_order[g_arrived++] = MLS_CONTAINER(task, struct player, timer.task)->number;
}

static void
line_up(struct player *players, struct mls_mutex *mutex)
{
	g_arrived = 0;
	for (unsigned i = 0; i < PLAYERS; i++) {
		players[i] = (struct player){.timer.task.fn = arrive, .mutex = mutex, .number = i};
	}
}

static void
check_arrived_in_order(unsigned count)
{
	CHECK_EQ(g_arrived, count);
	for (unsigned i = 0; i < count; i++) {
		CHECK_EQ(g_order[i], i);
	}
}

static void
posted_tasks_run_in_order(void)
{
	struct player players[PLAYERS];

	line_up(players, NULL);
	for (unsigned i = 0; i < PLAYERS; i++) {
		mls_thread_post(g_rig.other, &players[i].timer.task);
	}
	CHECK_EQ(mls_thread_deadline(g_rig.other), 0);
	mls_fiber_sleep(MLS_SECOND);
	check_arrived_in_order(PLAYERS);
	CHECK(mls_thread_deadline(g_rig.other) == UINT64_MAX);
}

static void
timers_fire_by_time_unless_cancelled(void)
{
	struct player players[PLAYERS];
	uint64_t now = mls_fiber_now();

	line_up(players, NULL);
	for (unsigned i = 0; i < PLAYERS; i++) {
		unsigned number = i * 3 % PLAYERS;

		mls_timer_arm(mls_fiber_thread(), &players[number].timer, now + number * MLS_MS);
	}
	mls_timer_cancel(mls_fiber_thread(), &players[PLAYERS - 1].timer);
	mls_fiber_sleep(MLS_SECOND);
	check_arrived_in_order(PLAYERS - 1);
}

static void
hold_mutex(void *arg)
{
	struct player *player = arg;

	mls_mutex_lock(player->mutex);
	mls_fiber_sleep((PLAYERS - player->number) * MLS_MS);
	arrive(&player->timer.task);
	mls_mutex_unlock(player->mutex);
}

static void
a_mutex_serves_in_order_of_arrival(void)
{
	struct player players[PLAYERS];
	struct mls_mutex mutex = {0};
	struct mls_fiber_group fibers = {0};

	line_up(players, &mutex);
	for (unsigned i = 0; i < PLAYERS; i++) {
		CHECK_OK(mls_fiber_group_spawn(&fibers, mls_fiber_thread(), hold_mutex,
					       &players[i]));
	}
	mls_fiber_group_join(&fibers);
	check_arrived_in_order(PLAYERS);
}

static void
signal_soon(void *event)
{
	mls_fiber_sleep(MLS_MS);
	mls_event_signal(event);
}

static void
a_wait_ends_at_its_signal_or_its_deadline(void)
{
	struct mls_event event = {0};
	uint64_t deadline = mls_fiber_now() + MLS_SECOND;

	CHECK_OK(mls_fiber_spawn(mls_fiber_thread(), signal_soon, &event));
	mls_event_wait_until(&event, deadline);
	CHECK(mls_fiber_now() < deadline);
	/* The first wait's timer must not end this one. */
	mls_event_wait_until(&event, deadline + MLS_SECOND);
	CHECK(mls_fiber_now() >= deadline + MLS_SECOND);
	CHECK(!event.waiters);
}

static int
is_on_other_thread(void *arg)
{
	mls_fiber_sleep(MLS_MS);
	return mls_fiber_thread() == g_rig.other;
}

static int
negate(void *arg)
{
	return -*(int *)arg;
}

static void
a_call_runs_where_it_is_sent(void)
{
	CHECK_EQ(mls_fiber_call(g_rig.other, is_on_other_thread, NULL), 1);
	CHECK_EQ(mls_fiber_call(mls_fiber_thread(), is_on_other_thread, NULL), 0);
	CHECK_EQ(mls_fiber_offload(negate, &(int){7}), -7);
}

static void
long_work_lets_other_tasks_run(void)
{
	struct player players[PLAYERS];

	line_up(players, NULL);
	mls_thread_defer(mls_fiber_thread(), &players[0].timer.task);
	for (unsigned i = 0; i < 20; i++) {
		g_rig.executor.now += 10 * MLS_US;
		mls_fiber_pause();
	}
	check_arrived_in_order(1);
}

static void
paced_work_keeps_its_rate(void)
{
	struct mls_event never = {0};
	struct mls_pace pace = {0};
	uint64_t start = mls_fiber_now();

	for (unsigned mib = 0; mib < 40; mib++) {
		mls_pace_add(&pace, 10, 256);
		mls_pace_wait(&pace, &never);
	}
	CHECK_EQ((mls_fiber_now() - start + 50 * MLS_MS) / (100 * MLS_MS), 40);
	mls_pace_add(&pace, 0, 1u << 30);
	CHECK(!mls_pace_wait(&pace, &never));
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(posted_tasks_run_in_order),
		TEST(timers_fire_by_time_unless_cancelled),
		TEST(a_mutex_serves_in_order_of_arrival),
		TEST(a_wait_ends_at_its_signal_or_its_deadline),
		TEST(a_call_runs_where_it_is_sent),
		TEST(long_work_lets_other_tasks_run),
		TEST(paced_work_keeps_its_rate),
	};

	return rig_run_in_fiber("fiber", tests, MLS_COUNT_OF(tests));
}
