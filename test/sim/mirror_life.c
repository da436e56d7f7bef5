/* SPDX-License-Identifier: BSD-3-Clause */

/* Members that crash, go away, come back, and are added and removed. */

#include "sim/members.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define TIMEOUT_MS 3000u

static void
try_crash(struct rig *rig, unsigned mask)
{
	struct rig_snapshot snapshot = rig_snapshot(rig, true);
	struct rig *copy = rig_spawn(rig, &snapshot);
	struct view view;

	g_tally.crash_cases++;
	rig_give(copy, mask, false);
	world_open(copy->world);
	view = view_some(copy->world);
	view_require_flushed(copy->world, &view);
	view_free(&view);
	if (sim_one_in(&rig->world->rng, 6)) {
		rig_require_current(copy);
		rig_require_whole(copy, sim_below(&rig->world->rng, rig->count));
	}
	rig_destroy(copy);
	rig_snapshot_free(&snapshot);
}

static void
crash_sometimes(struct world *world)
{
	struct rig *rig = world->crash_arg;
	const unsigned member = sim_below(&world->rng, rig->count);

	if (!sim_one_in(&world->rng, 24)) {
		return;
	}
	try_crash(rig, ~0u);
	/* A member that is called current must do alone, from that moment on. */
	if (world->v.volume != NULL && rig_stats(rig, member).state == MLS_MEMBER_CURRENT) {
		struct rig_snapshot snapshot = rig_snapshot(rig, true);
		struct rig *copy = rig_spawn(rig, &snapshot);
		struct view view;

		rig_give(copy, 1u << member, true);
		world_open(copy->world);
		view = view_some(copy->world);
		view_require_flushed(copy->world, &view);
		view_free(&view);
		rig_destroy(copy);
		rig_snapshot_free(&snapshot);
	}
}

static void
fail_for_a_while(struct rig *rig, unsigned member, unsigned requests)
{
	sim_device_add_fault(&rig->members[member].device,
			     (struct sim_fault){SIM_FAULT_FAIL, SIM_ANY_OP, .times = SIM_FOREVER});
	workload_request(rig->world, MLS_IO_WRITE, 0, 1);
	world_flush(rig->world);
	workload_churn(rig->world, requests);
	member_mend(&rig->members[member]);
}

/* Keeps hosts busy, in short bursts, until the member is current. */
static void
work_until_current(struct rig *rig, unsigned member)
{
	for (unsigned i = 0; i < 400 && rig_stats(rig, member).state != MLS_MEMBER_CURRENT; i++) {
		if (rig_stats(rig, member).state == MLS_MEMBER_FAILED) {
			sim_run_for(&rig->world->v.executor, 20 * SIM_MS);
		} else {
			workload_run(rig->world, mix_random(rig->world, 20));
		}
	}
	rig_require_current(rig);
}

void
scenario_mirror_crashes(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct rig *rig = rig_start(&setup, sim_between(rng, 2, 3), rng);
	const unsigned victim = sim_below(rng, rig->count);
	struct world *world = rig->world;

	workload_fill(world);
	world->crash_arg = rig;
	world->at_crash_point = crash_sometimes;
	workload_churn(world, 40);
	fail_for_a_while(rig, victim, 40);
	work_until_current(rig, victim);
	world_flush(world);
	world_close(world);
	member_load(&rig->members[victim], &(struct sim_image){0});
	rig_open(rig, false);
	work_until_current(rig, victim);
	world->at_crash_point = NULL;
	rig_crash(rig);
	rig_open(rig, false);
	view_resume(world);
	rig_require_current(rig);
	rig_require_all_whole(rig);
	rig_destroy(rig);
}

/* Another volume, on a base of the same size, under key number `key`. */
static struct sim_image
other_volume(struct world *world, unsigned key)
{
	struct world *other = world_create(&world->setup, &world->rng);
	struct sim_image image;

	other->v.key = sim_key(key);
	world_format(other);
	workload_churn(other, 50);
	world_close(other);
	image = sim_image_clone(&other->v.device.image);
	world_destroy(other);
	return image;
}

static struct sim_image
noise(struct world *world)
{
	struct sim_image image = {0};
	uint8_t bytes[MLS_BLOCK_SIZE];

	sim_fill(&world->rng, bytes, sizeof(bytes));
	for (uint64_t block = 0; block < world->v.device.blocks; block += 3) {
		sim_image_write(&image, block, bytes);
	}
	return image;
}

static void
require_healed(struct rig *rig, unsigned victim, const struct sim_image *image)
{
	member_load(&rig->members[victim], image);
	rig_open(rig, false);
	SIM_REQUIRE(rig_stats(rig, victim).resyncs == 1 && rig_stats(rig, !victim).resyncs == 0,
		    "the wrong member is found out of date");
	view_resume(rig->world);
	work_until_current(rig, victim);
	rig_require_all_whole(rig);
	world_close(rig->world);
}

void
scenario_mirror_stale(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct rig *rig = rig_start(&setup, 2, rng);
	const unsigned victim = sim_below(rng, 2);
	struct world *world = rig->world;
	struct sim_image images[] = {{0}, noise(world), other_volume(world, 7)};
	struct rig_snapshot past;

	workload_churn(world, 100);
	past = rig_snapshot(rig, true);
	workload_fill(world);
	world_flush(world);
	/* The rolled back member then has an older header too, under another volume key. */
	if (sim_one_in(rng, 2)) {
		mls_volume_rekey(world->v.volume, &world->v.key, 1, 0, sim_volume_call(&world->v));
		world_expect(world, 0, "a rekey");
	}
	world_close(world);
	require_healed(rig, victim, &past.images[victim]);
	for (unsigned i = 0; i < SIM_COUNT(images); i++) {
		require_healed(rig, victim, &images[i]);
		sim_image_free(&images[i]);
	}
	rig_snapshot_free(&past);

	/* By one commit, which looks like a crash. */
	rig_open(rig, false);
	world_settle(world);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	past = rig_snapshot(rig, false);
	workload_request(world, MLS_IO_WRITE, 0, 8);
	world_flush(world);
	rig_crash(rig);
	require_healed(rig, victim, &past.images[victim]);
	rig_snapshot_free(&past);
	rig_destroy(rig);
}

static void
write_alone(struct rig *rig, unsigned member, unsigned flushes)
{
	rig_give(rig, 1u << member, true);
	world_open(rig->world);
	SIM_REQUIRE(rig_stats(rig, !member).state == MLS_MEMBER_MISSING, "a member is not missed");
	for (unsigned i = 0; i < flushes; i++) {
		workload_request(rig->world, MLS_IO_WRITE, i, 2);
		world_flush(rig->world);
	}
	world_close(rig->world);
}

static void
refuse_forks(struct rig *rig, struct sim_rng *rng)
{
	struct world *world = rig->world;
	struct rig_snapshot before = rig_snapshot(rig, false);
	struct rig *other = rig_spawn(rig, &before);

	world_detach(other->world);
	write_alone(other, 1, sim_below(rng, 6));
	write_alone(rig, 0, sim_below(rng, 6));
	member_load(&rig->members[1], &other->members[1].device.image);
	rig_expect_refusal(rig, 3, sim_one_in(rng, 2), -ESTALE, "fork");
	rig_give(rig, 1, true);
	world_open(world);
	SIM_REQUIRE(rig_add(rig, 1, false) == -ESTALE &&
			    rig_stats(rig, 1).state == MLS_MEMBER_REFUSED,
		    "a forked member is taken");
	SIM_REQUIRE(rig_remove(rig, 0, true) == -EBUSY, "the only current member is removed");
	SIM_REQUIRE(rig_add(rig, 1, true) == 0, "%s", world->v.error.message);
	rig_require_current(rig);
	rig_require_all_whole(rig);
	world_close(world);
	rig_destroy(other);
	rig_snapshot_free(&before);
}

static void
refuse_strangers(struct rig *rig)
{
	struct sim_image same_key = other_volume(rig->world, 0);
	struct sim_image unknown = noise(rig->world);
	struct member *member = &rig->members[1];

	member_load(member, &same_key);
	rig_expect_refusal(rig, 3, true, -EINVAL, "different volumes");
	member_load(member, &unknown);
	member->base.name_is_stable = false;
	rig_expect_refusal(rig, 3, false, -ENXIO, "not blank");
	member->base.name_is_stable = true;
	member_load(member, &(struct sim_image){0});
	member->device.blocks--;
	rig_expect_refusal(rig, 3, false, -ENXIO, "needs");
	member->device.blocks++;
	sim_image_free(&same_key);
	sim_image_free(&unknown);
}

/* The newer member cannot be opened, and the older must not be copied over it. */
static void
refuse_to_lose_newer(struct rig *rig, const struct sim_image *old)
{
	struct sim_device *newer = &rig->members[0].device;

	member_load(&rig->members[1], old);
	sim_device_add_fault(newer, (struct sim_fault){SIM_FAULT_FAIL, SIM_OP(MLS_DEVICE_READ),
						       MLS_HEADER_B_BLOCK + 1, newer->blocks,
						       .times = SIM_FOREVER});
	rig_expect_refusal(rig, 3, false, -ENXIO, "cannot be read");
	sim_device_clear_faults(newer);
}

/* That key opens only the stale member. Advice to keep one of the two would lose the newer. */
static void
refuse_removed_key(struct rig *rig)
{
	struct world *world = rig->world;
	struct rig_snapshot past = rig_snapshot(rig, false);
	const struct mls_key removed = world->v.key, kept = sim_key(1);

	rig_open(rig, false);
	mls_volume_add_key(world->v.volume, &kept, sim_volume_call(&world->v));
	world_expect(world, 0, "adding a key");
	world_close(world);
	world->v.key = kept;
	rig_open(rig, false);
	mls_volume_remove_key(world->v.volume, &removed, NULL, sim_volume_call(&world->v));
	world_expect(world, 0, "removing a key");
	world_close(world);
	member_load(&rig->members[1], &past.images[1]);
	world->v.key = removed;
	rig_expect_refusal(rig, 3, true, -ESTALE, "another key");
	world->v.key = kept;
	rig_open(rig, false);
	rig_require_current(rig);
	rig_snapshot_free(&past);
}

void
scenario_mirror_refusals(struct sim_rng *rng)
{
	struct setup setup = setup_plain();
	struct rig_snapshot past;
	struct world *world;
	struct rig *rig;

	setup.anchored = sim_one_in(rng, 2);
	rig = rig_start(&setup, 2, rng);
	world = rig->world;
	workload_churn(world, 50);
	world_flush(world);
	past = rig_snapshot(rig, false);
	rig_reopen(rig);
	workload_request(world, MLS_IO_WRITE, 0, 8);
	world_close(world);

	rig_expect_refusal(rig, 1, false, -ENXIO, "allow_degraded");
	sim_device_load(&world->v.device, &past.images[1]);
	world->v.params.mirror = NULL;
	world_expect_refusal(world, -ENXIO, "allow_degraded");
	refuse_to_lose_newer(rig, &past.images[1]);
	rig_expect_refusal(rig, 2, false, -ENXIO, "allow_degraded");
	if (setup.anchored) {
		rig_expect_refusal(rig, 2, true, -ESTALE, "rollback");
	}
	refuse_strangers(rig);
	rig_open(rig, false);
	rig_require_current(rig);
	world_close(world);
	refuse_forks(rig, rng);
	refuse_removed_key(rig);
	rig_snapshot_free(&past);
	rig_destroy(rig);
}

static void
require_dropped_in_time(struct rig *rig, unsigned victim)
{
	const uint64_t began = rig->world->v.executor.now;

	rig->members[victim].hung = true;
	workload_request(rig->world, MLS_IO_WRITE, 0, 1);
	world_flush(rig->world);
	SIM_REQUIRE(rig_stats(rig, victim).state == MLS_MEMBER_FAILED &&
			    rig->world->v.executor.now - began <= TIMEOUT_MS * SIM_MS * 5 / 4,
		    "a member that hangs is not dropped in time");
}

static void
wake_later(void *member)
{
	member_wake(member);
}

void
scenario_mirror_outage(struct sim_rng *rng)
{
	struct setup setup = setup_plain();
	const unsigned victim = sim_below(rng, 2);
	struct mls_mirror_stats stats;
	struct rig_snapshot past;
	struct world *world;
	struct rig *rig;

	setup.size = 3000;
	setup.tuning.memtable_entries = 1024;
	setup.verify_commits = sim_one_in(rng, 3);
	rig = rig_start(&setup, 2, rng);
	world = rig->world;
	rig->params.timeout_ms = TIMEOUT_MS;
	workload_fill(world);
	rig_reopen(rig);
	past = rig_snapshot(rig, false);

	/* What it had not flushed when it failed is lost too. */
	workload_request(world, MLS_IO_WRITE, 100, 40);
	sim_run_for(&world->v.executor, 100 * SIM_MS);
	require_dropped_in_time(rig, victim);
	workload_request(world, MLS_IO_WRITE, 1000, 40);
	world_flush(world);
	sim_run_for(&world->v.executor, 20 * SIM_SECOND);
	member_power_cycle(&rig->members[victim]);
	member_wake(&rig->members[victim]);
	rig_require_current(rig);
	mls_volume_get_mirror_stats(world->v.volume, &stats);
	SIM_REQUIRE(stats.resync_checked_bytes < 500 * MLS_BLOCK_SIZE &&
			    rig_stats(rig, victim).copied_blocks < 500,
		    "after 81 writes, a resync of 3000 blocks reads %" PRIu64
		    " bytes and writes %" PRIu64 " blocks",
		    stats.resync_checked_bytes, rig_stats(rig, victim).copied_blocks);
	rig_require_all_whole(rig);

	/* What a failed flush covered may read right, and stay volatile. */
	for (unsigned i = 0; i < 4; i++) {
		sim_device_add_fault(
			&rig->members[victim].device,
			(struct sim_fault){SIM_FAULT_FAIL, SIM_OP(MLS_DEVICE_FLUSH), .times = 1});
		workload_request(world, MLS_IO_WRITE, 2000 + 40 * i, 40);
		world_flush(world);
		rig_require_current(rig);
	}
	rig_require_all_whole(rig);

	/* It comes back while a write that it missed is on its way to the other. */
	mls_volume_detach_member(world->v.volume, &rig->members[victim].base);
	sim_run_for(&world->v.executor, 2 * SIM_SECOND);
	sim_device_add_fault(
		&rig->members[!victim].device,
		(struct sim_fault){SIM_FAULT_DELAY, SIM_OP(MLS_DEVICE_WRITE), .times = 1});
	workload_request(world, MLS_IO_WRITE, 2500, 8);
	sim_run_for(&world->v.executor, 20 * SIM_MS);
	SIM_REQUIRE(rig_add(rig, victim, false) == 0, "%s", world->v.error.message);
	rig_require_current(rig);
	rig_require_all_whole(rig);

	/* It comes back with less than it left with. */
	SIM_REQUIRE(mls_volume_detach_member(world->v.volume, &rig->members[victim].base) == 0 &&
			    mls_volume_detach_member(world->v.volume,
						     &rig->members[!victim].base) == -EBUSY,
		    "the wrong member may go");
	workload_churn(world, 50);
	member_load(&rig->members[victim], &past.images[victim]);
	SIM_REQUIRE(rig_add(rig, victim, false) == 0, "%s", world->v.error.message);
	work_until_current(rig, victim);
	rig_require_all_whole(rig);

	/*
	 * If all hang, the volume waits for whichever is first back. It closes without the other.
	 */
	rig->members[0].hung = rig->members[1].hung = true;
	sim_after(&world->v.executor, 30 * SIM_SECOND, wake_later, &rig->members[victim]);
	workload_request(world, MLS_IO_WRITE, 0, 1);
	world_flush(world);
	SIM_REQUIRE(rig_stats(rig, !victim).state == MLS_MEMBER_FAILED, "the wrong one is dropped");
	rig_require_whole(rig, victim);
	rig_snapshot_free(&past);
	rig_destroy(rig);
}

static uint64_t
share_of_first(struct rig *rig, unsigned depth)
{
	const uint64_t before[2] = {rig_stats(rig, 0).reads, rig_stats(rig, 1).reads};
	uint64_t first;

	workload_run(rig->world,
		     (struct mix){.requests = 600, .depth = depth, .reads = 1, .max_blocks = 1});
	first = rig_stats(rig, 0).reads - before[0];
	return 100 * first / (first + rig_stats(rig, 1).reads - before[1]);
}

void
scenario_mirror_reads(struct sim_rng *rng)
{
	struct setup setup = setup_plain();
	struct rig *rig = rig_start(&setup, 2, rng);
	const unsigned depth = sim_one_in(rng, 2) ? 1 : 8;
	uint64_t share;

	workload_fill(rig->world);
	world_flush(rig->world);
	share = share_of_first(rig, depth);
	SIM_REQUIRE(share > 20 && share < 80, "one of two equal members gets %" PRIu64 "%%", share);
	rig->members[0].device.latency_ns *= 100;
	share = share_of_first(rig, depth);
	SIM_REQUIRE(share < 10, "a slow member gets %" PRIu64 "%% of the reads", share);
	rig->members[0].device.latency_ns /= 100;
	for (unsigned i = 0; i < 40; i++) {
		sim_run_for(&rig->world->v.executor, 300 * SIM_MS);
		workload_request(rig->world, MLS_IO_READ, i, 1);
		workload_request(rig->world, MLS_IO_READ, i, 1);
	}
	share = share_of_first(rig, depth);
	SIM_REQUIRE(share > 20, "a member that is fast again gets %" PRIu64 "%%", share);
	rig_destroy(rig);
}

struct move {
	struct rig *rig;
	struct mls_call calls[2];
	struct sim_waiter waiters[2];
};

/* Between two polls, so with whatever is in flight. */
static void
start_move(void *arg)
{
	struct move *move = arg;
	struct rig *rig = move->rig;

	for (unsigned i = 0; i < 2; i++) {
		move->calls[i] = (struct mls_call){.done = sim_wake, .arg = &move->waiters[i]};
		rig->members[i].held = true;
	}
	rig->params = (struct mls_mirror_params){{&rig->members[0].base}, .count = 1};
	mls_volume_start_mirror(rig->world->v.volume, &rig->params, &move->calls[0]);
	mls_volume_add_mirror(rig->world->v.volume, &rig->members[1].base, false, &move->calls[1]);
}

void
scenario_mirror_move(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct rig *rig = rig_create(world_create(&setup, rng), 2);
	struct world *world = rig->world;
	struct sim_device *old = &world->v.device;
	struct move move = {.rig = rig};
	uint64_t requests;

	world->v.params.format_version = sim_between(rng, 1, 2);
	rig->members[0].base.device = &old->base;
	rig->members[0].base.queue = &old->queue;
	world_format(world);
	workload_fill(world);
	workload_request(world, MLS_IO_UNMAP, 0, world_blocks(world) / 2);
	world_flush(world);
	sim_after(&world->v.executor, sim_below(rng, 20 * setup.latency_ns), start_move, &move);
	workload_churn(world, 60);
	for (unsigned i = 0; i < 2; i++) {
		SIM_REQUIRE(sim_wait(&world->v.executor, &move.waiters[i], "a move") == 0, "%s",
			    move.calls[i].error.message);
	}
	work_until_current(rig, 1);
	SIM_REQUIRE(rig_remove(rig, 0, false) == 0, "%s", world->v.error.message);
	sim_run_for(&world->v.executor, SIM_SECOND);
	requests = old->requests[MLS_DEVICE_READ] + old->requests[MLS_DEVICE_WRITE];
	workload_churn(world, 100);
	world_flush(world);
	SIM_REQUIRE(!rig->members[0].held && requests == old->requests[MLS_DEVICE_READ] +
								 old->requests[MLS_DEVICE_WRITE],
		    "the former base is still in use");
	world_close(world);

	world_expect_refusal(world, -ENXIO, "allow_degraded");
	sim_device_load(old, &rig->members[1].device.image);
	world_open(world);
	view_resume(world);
	world_check(world);
	world_scrub(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_bad_metadata_blocks == 0, "the copy is bad");
	rig_destroy(rig);
}
