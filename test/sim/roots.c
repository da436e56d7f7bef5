/* SPDX-License-Identifier: BSD-3-Clause */

/* Copies of the header and the journal that refuse writes, are destroyed, or are forged. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"
#include "volume/state/header_io.h"
#include "volume/volume.h"

/* 64 KiB that are not aligned touch this many blocks. */
#define STRETCH 17u
#define FIRST_MIB 256u
#define AT_VERSION 8u
#define AT_GENERATION 40u

static const struct mix g_light_load = {
	.requests = 30, .depth = 4, .reads = 4, .writes = 8, .unmaps = 1, .flushes = 2};

static const struct mls_journal_layout *
journal_of(const struct world *world)
{
	return &world->v.volume->state.header.geometry.journal;
}

static struct world *
start_used(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	/* An anchor would notice a stale copy by itself. */
	setup.anchored = false;
	world = world_start(&setup, rng);
	workload_churn(world, 100);
	world_flush(world);
	return world;
}

static void
destroy(struct world *world, struct mls_range range)
{
	uint8_t noise[MLS_BLOCK_SIZE];

	for (uint64_t i = 0; i < range.length; i++) {
		sim_fill(&world->rng, noise, i < STRETCH ? sizeof(noise) : 8);
		sim_device_poke(&world->v.device, range.offset + i, noise);
	}
}

/* A closed copy of the world after a power failure, with `range` destroyed. */
static struct world *
crashed_copy(struct world *world, struct mls_range range)
{
	struct snapshot snapshot = world_snapshot(world, SIM_KEEP_SOME);
	struct world *copy = world_spawn(world, &snapshot);

	snapshot_free(&snapshot);
	destroy(copy, range);
	g_tally.tamper_cases++;
	return copy;
}

static void
require_whole(struct world *copy)
{
	struct view view = view_some(copy);

	view_require_flushed(copy, &view);
	view_free(&view);
}

static void
open_whole(struct world *copy)
{
	world_open(copy);
	require_whole(copy);
	world_destroy(copy);
}

static void
add_key(struct world *world, unsigned number)
{
	const struct mls_key key = sim_key(number);

	world_flush(world);
	world->identity.keys_after |= 1u << number;
	mls_volume_add_key(world->v.volume, &key, sim_volume_call(&world->v));
	world_expect(world, 0, "adding a key");
	world->identity.keys_before = world->identity.keys_after;
}

static void
remove_key(struct world *world, unsigned number, int status)
{
	const struct mls_key key = sim_key(number);

	world_flush(world);
	world->identity.keys_after &= ~(1u << number);
	world->v.key = sim_key(__builtin_ctz(world->identity.keys_after));
	mls_volume_remove_key(world->v.volume, &key, NULL, sim_volume_call(&world->v));
	world_expect(world, status, "removing a key");
	world->identity.keys_before = world->identity.keys_after;
}

static void
rekey(struct world *world)
{
	world_flush(world);
	mls_volume_rekey(world->v.volume, &world->v.key, 1, 0, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
}

static void
grow(struct world *world)
{
	world_flush(world);
	world->v.device.blocks += sim_between(&world->rng, 500, 3000) + world->v.device.blocks / 4;
	world->identity.growing = true;
	mls_volume_grow(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "growth");
	world->identity.size_before = sim_volume_size(&world->v);
	world->identity.growing = false;
	model_grow(world->model, world->identity.size_before);
}

/* Whatever else is lost, and with whichever key, an open finds the last flush or is refused. */
static void
require_never_stale(struct world *world)
{
	const struct mls_journal_layout *journal = journal_of(world);
	const struct mls_range losses[] = {
		{MLS_HEADER_A_BLOCK, 1},
		{MLS_HEADER_SPARE_BLOCK, 1},
		{MLS_HEADER_B_BLOCK, 1},
		{journal->copy[0], 2 * journal->area_blocks},
		{journal->copy[1], 2 * journal->area_blocks},
	};

	workload_request(world, MLS_IO_WRITE, 0, 1);
	world_flush(world);
	for (unsigned lost = 0; lost < 2 * 24; lost++) {
		struct world *copy = crashed_copy(world, (struct mls_range){0});
		unsigned key = lost % 2;

		for (unsigned i = 0; i < SIM_COUNT(losses); i++) {
			destroy(copy, lost / 2 >> i & 1 ? losses[i] : (struct mls_range){0});
		}
		copy->v.key = sim_key(key);
		copy->v.params.read_only = true;
		if (world_try_open(copy) == 0) {
			SIM_REQUIRE(world->identity.keys_after >> key & 1,
				    "a removed key opens a stale header");
			require_whole(copy);
		}
		world_destroy(copy);
	}
}

static void
require_reduced(struct world *world, bool reduced)
{
	struct mls_stats stats = sim_volume_stats(&world->v);

	SIM_REQUIRE(stats.state == MLS_STATE_ONLINE &&
			    (mls_state_missing_copies(&world->v.volume->state) > 0) == reduced,
		    "the volume is %s, with %u copies missing: %s", mls_state_name(stats.state),
		    mls_state_missing_copies(&world->v.volume->state), stats.last_error.message);
}

static void
reopen_as_it_is(struct world *world)
{
	void (*at_crash_point)(struct world *) = world->at_crash_point;

	world_flush(world);
	world_close(world);
	world_open(world);
	world->at_crash_point = NULL;
	view_resume(world);
	world->at_crash_point = at_crash_point;
}

static void
live_with_refusals(struct sim_rng *rng, unsigned which)
{
	struct world *world = start_used(rng);
	const struct mls_journal_layout *journal = journal_of(world);
	const uint64_t copy_blocks = 2 * journal->area_blocks;
	const struct mls_range ranges[] = {
		{MLS_HEADER_A_BLOCK, 1},
		{MLS_HEADER_B_BLOCK, 1},
		{0, MLS_FLOOR_BLOCK},
		{MLS_HEADER_B_BLOCK, 1 + copy_blocks},
		{journal->copy[0], copy_blocks},
		{journal->copy[1], copy_blocks},
	};
	const bool of_header = ranges[which].offset <= MLS_HEADER_B_BLOCK;

	sim_device_refuse_writes(&world->v.device, ranges[which].offset, ranges[which].length);
	world->at_crash_point = recovery_at_random_points;
	workload_run(world, g_light_load);
	require_never_stale(world);
	add_key(world, 1);
	require_reduced(world, true);
	SIM_REQUIRE(strstr(world->v.executor.last_log, "redundancy is reduced"),
		    "the log says only: %s", world->v.executor.last_log);
	require_never_stale(world);

	remove_key(world, 0, of_header ? -EIO : 0);
	SIM_REQUIRE(!of_header || strstr(world->v.error.message, "slot may remain"),
		    "a slot is left behind, and the removal says: %s", world->v.error.message);
	require_never_stale(world);
	reopen_as_it_is(world);
	world_scrub(world);
	require_reduced(world, true);

	rekey(world);
	require_never_stale(world);
	world_settle(world);
	reopen_as_it_is(world);
	require_reduced(world, true);
	grow(world);
	require_never_stale(world);

	/* When the base takes writes again, a scrub makes all whole. */
	sim_device_clear_faults(&world->v.device);
	world_scrub(world);
	require_reduced(world, false);
	SIM_REQUIRE(
		mls_is_zero(sim_image_get(&world->v.device.image, MLS_HEADER_SPARE_BLOCK)->bytes,
			    MLS_BLOCK_SIZE),
		"the spare keeps a header");
	open_whole(crashed_copy(world, (struct mls_range){0, FIRST_MIB}));
	world_destroy(world);
}

/* The stale header is first left behind by a rekey, so it alone leads to the old volume key. */
static void
rekey_with_refusal(struct sim_rng *rng, uint64_t block)
{
	struct world *world = start_used(rng);

	sim_device_refuse_writes(&world->v.device, block, 1);
	world_flush(world);
	mls_volume_rekey(world->v.volume, &world->v.key, 1, 1, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	require_never_stale(world);
	world_destroy(world);
}

/* With a single copy that can be written, no change is atomic. */
static void
change_with_two_refusals(struct sim_rng *rng)
{
	const struct mls_key key = sim_key(1);
	struct world *world = start_used(rng);

	sim_device_refuse_writes(&world->v.device, 0, FIRST_MIB);
	sim_device_poke(&world->v.device, MLS_HEADER_A_BLOCK, NULL);
	reopen_as_it_is(world);
	mls_volume_add_key(world->v.volume, &key, sim_volume_call(&world->v));
	world_expect(world, -EIO, "adding a key");
	SIM_REQUIRE(!mls_volume_has_key(world->v.volume, &key), "a refused change was made");
	workload_run(world, g_light_load);
	require_reduced(world, true);
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

static void
commit_with_both_copies_refusing(struct sim_rng *rng)
{
	struct world *world = start_used(rng);
	const struct mls_journal_layout *journal = journal_of(world);

	for (unsigned copy = 0; copy < 2; copy++) {
		sim_device_refuse_writes(&world->v.device, journal->copy[copy],
					 2 * journal->area_blocks);
	}
	world->conduct = CONDUCT_FAILING;
	workload_request(world, MLS_IO_WRITE, 0, 1);
	SIM_REQUIRE(world_flush(world) != 0, "a flush succeeds with no copy of its commit");
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

void
scenario_refusing_roots(struct sim_rng *rng)
{
	for (unsigned which = 0; which < 6; which++) {
		live_with_refusals(rng, which);
	}
	rekey_with_refusal(rng, MLS_HEADER_A_BLOCK);
	rekey_with_refusal(rng, MLS_HEADER_B_BLOCK);
	change_with_two_refusals(rng);
	commit_with_both_copies_refusing(rng);
}

static void
crash_and_lose_roots(struct world *world)
{
	const uint64_t journal_end = MLS_HEADER_B_BLOCK + 1 + 2 * journal_of(world)->area_blocks;
	const struct mls_range losses[] = {
		{0, FIRST_MIB},
		{0, STRETCH},
		{MLS_HEADER_SPARE_BLOCK, STRETCH},
		{MLS_HEADER_B_BLOCK, SIM_MIN(STRETCH, journal_end - MLS_HEADER_B_BLOCK)},
	};

	for (unsigned i = 0; i < SIM_COUNT(losses); i++) {
		open_whole(crashed_copy(world, losses[i]));
	}
}

void
scenario_crash_lost_root(struct sim_rng *rng)
{
	struct world *world = start_used(rng);

	world->at_crash_point = crash_and_lose_roots;
	add_key(world, 1);
	remove_key(world, 0, 0);
	grow(world);
	rekey(world);
	world_destroy(world);
}

static void
copy_blocks(struct world *to, const struct sim_image *from, struct mls_range range)
{
	for (uint64_t block = range.offset; block < range.offset + range.length; block++) {
		const struct sim_page *page = sim_image_get(from, block);

		sim_device_poke(&to->v.device, block, page != NULL ? page->bytes : NULL);
	}
}

/* The last digest of a header takes no key, so anyone can make a changed one look sound. */
static void
forge(struct world *copy, uint64_t place, size_t at, uint64_t value)
{
	uint8_t block[MLS_BLOCK_SIZE];
	const size_t digested = MLS_BLOCK_SIZE - MLS_DIGEST_SIZE;

	sim_image_read(&copy->v.device.image, MLS_HEADER_B_BLOCK, block);
	mls_store(block + at, 4, mls_load(block + at, 4) + value);
	mls_store(block + AT_GENERATION, 8, mls_load(block + AT_GENERATION, 8) + 1);
	mls_digest(block + digested, block, digested);
	sim_device_poke(&copy->v.device, place, block);
}

void
scenario_foreign_header(struct sim_rng *rng)
{
	struct world *world = start_used(rng);
	struct world *other = world_start(&world->setup, rng);
	struct snapshot old = world_snapshot(world, SIM_LOSE_ALL);
	const struct mls_range over_b = {MLS_HEADER_B_BLOCK,
					 SIM_MIN(STRETCH, 1 + 2 * journal_of(world)->area_blocks)};

	add_key(world, 1);
	workload_run(world, g_light_load);
	world_flush(world);
	/* The same user's key opens the other volume, whose journal changes area with each key. */
	for (unsigned i = 0; i < 2 * 4; i++) {
		struct world *copy = crashed_copy(world, (struct mls_range){0});

		copy_blocks(copy, i < 2 ? &old.image : &other->v.device.image,
			    i % 2 ? over_b : (struct mls_range){0, FIRST_MIB});
		open_whole(copy);
		if (i % 2) {
			add_key(other, 1 + i / 2);
		}
	}
	/* Every field in turn, from the version on. */
	for (size_t at = AT_VERSION; at < 320; at += 4) {
		struct world *copy = crashed_copy(world, (struct mls_range){0, FIRST_MIB});

		forge(copy, MLS_HEADER_A_BLOCK, at, 1);
		forge(copy, MLS_HEADER_SPARE_BLOCK, at, sim_next(rng));
		open_whole(copy);
	}
	snapshot_free(&old);
	world_destroy(other);
	world_destroy(world);
}
