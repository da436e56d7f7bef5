/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys, rekeying and growth, with a crash at every write; and opens that must be refused. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/seals.h"
#include "sim/view.h"
#include "sim/workload.h"
#include "volume/volume.h"

static const struct mix g_light_load = {
	.requests = 40, .depth = 4, .reads = 4, .writes = 8, .unmaps = 1, .flushes = 1};

static struct world *
start_used(struct sim_rng *rng, unsigned requests)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);

	workload_churn(world, requests);
	world_flush(world);
	return world;
}

/*
 * The call from sim_volume_call runs beside the hosts, except in atomic mode, which refuses that.
 */
static void
finish_call(struct world *world, const char *what)
{
	if (!world->model->atomic) {
		workload_run(world, g_light_load);
	}
	world_expect(world, 0, what);
	world->identity.keys_before = world->identity.keys_after;
}

static void
add_key(struct world *world, unsigned number)
{
	struct mls_key key = sim_key(number);

	world->identity.keys_after |= 1u << number;
	mls_volume_add_key(world->v.volume, &key, sim_volume_call(&world->v));
	finish_call(world, "adding a key");
}

static void
remove_key(struct world *world, unsigned number)
{
	struct mls_key key = sim_key(number);
	bool by_name = sim_one_in(&world->rng, 2);

	world->identity.keys_after &= ~(1u << number);
	world->v.key = sim_key(__builtin_ctz(world->identity.keys_after));
	mls_volume_remove_key(world->v.volume, by_name ? NULL : &key, by_name ? key.name : NULL,
			      sim_volume_call(&world->v));
	finish_call(world, "removing a key");
}

/* Either copy of an old header, or both, put back on the volume as it is now. */
static void
require_key_dead(struct world *world, const struct snapshot *old, unsigned number)
{
	static const uint64_t headers[] = {MLS_HEADER_A_BLOCK, MLS_HEADER_B_BLOCK};
	struct snapshot now = world_snapshot(world, SIM_LOSE_ALL);

	for (unsigned replayed = 0; replayed < 4; replayed++) {
		struct world *copy = world_spawn(world, &now);

		for (unsigned i = 0; i < 2; i++) {
			if (replayed & 1u << i) {
				sim_device_poke(&copy->v.device, headers[i],
						sim_image_get(&old->image, headers[i])->bytes);
			}
		}
		copy->v.key = sim_key(number);
		g_tally.tamper_cases++;
		SIM_REQUIRE(world_try_open(copy) != 0, "a removed key opens, with old headers %#x",
			    replayed);
		world_destroy(copy);
	}
	snapshot_free(&now);
}

void
scenario_crash_keys(struct sim_rng *rng)
{
	struct world *world = start_used(rng, 100);
	struct mls_key last = sim_key(2);
	struct snapshot old;

	world->at_crash_point = recovery_at_every_point;
	add_key(world, 1);
	recovery_try(world, SIM_LOSE_ALL);
	add_key(world, 2);
	old = world_snapshot(world, SIM_LOSE_NONE);
	remove_key(world, 0);
	require_key_dead(world, &old, 0);
	remove_key(world, 1);
	require_key_dead(world, &old, 1);
	snapshot_free(&old);
	mls_volume_remove_key(world->v.volume, &last, NULL, sim_volume_call(&world->v));
	world_expect(world, -EPERM, "removing the last key");
	if (world->model->atomic) {
		workload_request(world, MLS_IO_WRITE, 0, 1);
		last = sim_key(3);
		mls_volume_add_key(world->v.volume, &last, sim_volume_call(&world->v));
		world_expect(world, -EBUSY, "adding a key with writes unflushed");
	}
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

static void
begin_rekey(struct world *world)
{
	const struct mls_key keys[] = {sim_key(0), sim_key(1)};

	world_await_fewer_keys(world);
	mls_volume_rekey(world->v.volume, keys, SIM_COUNT(keys), sim_below(&world->rng, 4),
			 sim_volume_call(&world->v));
	finish_call(world, "a rekey");
}

static void
load_until_rekeyed(struct world *world)
{
	workload_run(world, g_light_load);
	world_flush(world);
	world_settle(world);
}

void
scenario_crash_rekey(struct sim_rng *rng)
{
	struct world *world = start_used(rng, 300);

	add_key(world, 1);
	world->at_crash_point = recovery_at_every_point;
	begin_rekey(world);
	load_until_rekeyed(world);

	world->at_crash_point = recovery_at_random_points;
	workload_fill(world);
	world_flush(world);
	begin_rekey(world);
	recovery_crash_during(world, load_until_rekeyed);
	load_until_rekeyed(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).rekey_remaining_bytes == 0,
		    "a rekey left data out");
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

/*
 * A revoked key, with an old copy of the base, yields only keys that were in use by then. So it is
 * enough that none of those seals anything later, and that the volume, in the end, needs none.
 */
void
scenario_revocation(struct sim_rng *rng)
{
	struct world *world = start_used(rng, 600);
	struct mls_key key = sim_key(1);
	uint8_t volume_key[MLS_KEY_SIZE];

	add_key(world, 1);
	remove_key(world, 0);
	world_flush(world);
	world_await_fewer_keys(world);
	memcpy(volume_key, world->v.volume->state.volume_key, MLS_KEY_SIZE);
	seals_age_keys();
	mls_volume_rekey(world->v.volume, &key, 1, 0, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	/* The seals cannot tell: a new epoch has a new journal key under any volume key. */
	SIM_REQUIRE(memcmp(volume_key, world->v.volume->state.volume_key, MLS_KEY_SIZE) != 0,
		    "a rekey keeps the volume key");
	seals_forbid_old_keys(true, false);
	if (sim_one_in(rng, 2)) {
		recovery_crash(world, SIM_TEAR);
	}
	load_until_rekeyed(world);
	seals_forbid_old_keys(true, true);
	recovery_crash(world, SIM_LOSE_ALL);
	world_scrub(world);
	workload_churn(world, 200);
	world_destroy(world);
}

static void
grow(struct world *world, uint64_t blocks)
{
	uint64_t size;

	world->v.device.blocks = blocks;
	world->identity.growing = true;
	mls_volume_grow(world->v.volume, sim_volume_call(&world->v));
	finish_call(world, "growth");
	size = sim_volume_size(&world->v);
	SIM_REQUIRE(size > world->identity.size_before, "the volume did not grow");
	world->identity.size_before = size;
	world->identity.growing = false;
	model_grow(world->model, size);
	recovery_try(world, SIM_LOSE_ALL);
}

void
scenario_crash_grow(struct sim_rng *rng)
{
	struct world *world = start_used(rng, 200);

	for (unsigned round = 0; round < 2; round++) {
		world->at_crash_point = recovery_at_every_point;
		grow(world, world->v.device.blocks * 3 / 2 + sim_below(rng, 1000));
		workload_run(world, g_light_load);
		world->at_crash_point = NULL;
		workload_fill(world);
		workload_churn(world, 300);
		world_flush(world);
		recovery_crash(world, SIM_TEAR);
	}

	/* A base that grew while closed opens as before; one that shrank does not. */
	world->v.device.blocks += 4096;
	recovery_reopen(world);
	world_close(world);
	world->v.device.blocks = world->setup.blocks;
	SIM_REQUIRE(world_try_open(world) == -EINVAL, "a base that shrank is not refused: %s",
		    world->v.error.message);
	world_destroy(world);
}

void
scenario_refusals(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct mls_volume_params *params;
	struct world *world;

	setup.anchored = false;
	world = world_create(&setup, rng);
	params = &world->v.params;
	world_expect_refusal(world, -ENODATA, "format");

	params->format = MLS_FORMAT_IF_BLANK;
	for (unsigned end = 0; end < 2; end++) {
		uint64_t block =
			end ? world->setup.blocks - 1 - sim_below(rng, 256) : sim_below(rng, 256);

		sim_device_flip_bit(&world->v.device, block, sim_below(rng, 8 * MLS_BLOCK_SIZE));
		world_expect_refusal(world, -ENODATA, "blank");
		sim_device_poke(&world->v.device, block, NULL);
	}
	world_format(world);
	workload_churn(world, 100);
	world_close(world);

	params->format = MLS_FORMAT_IF_BLANK;
	world->v.key = sim_key(1);
	world_expect_refusal(world, -EKEYREJECTED, "key");
	world->v.key = sim_key(0);
	params->uuid[0] = 1;
	world_expect_refusal(world, -EINVAL, "uuid");
	params->uuid[0] = 0;
	params->block_size = MLS_BLOCK_SIZE + SIM_SECTOR - setup.block_size;
	world_expect_refusal(world, -EINVAL, "block_size");
	params->block_size = 0;

	params->read_only = true;
	params->format = MLS_FORMAT_NEVER;
	world_open(world);
	view_resume(world);
	SIM_REQUIRE(sim_volume_unmap(&world->v, 0, MLS_BLOCK_SIZE) == -EROFS,
		    "a read-only volume takes an unmap");
	world_destroy(world);
}
