/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/window.h"

#include "volume/volume.h"

struct setup
setup_long_logs(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);

	setup.size = sim_between(rng, 3000, 5000);
	setup.tuning.memtable_entries = sim_between(rng, 1000, 4000);
	setup.tuning.table_leaves = sim_between(rng, 12, 40);
	setup.tuning.key_blocks = 0;
	return setup;
}

void
window_destroy(struct world *world, uint64_t first)
{
	struct sim_device *device = &world->v.device;
	const size_t skip = SIM_SECTOR * sim_between(&world->rng, 1, SIM_SECTORS_PER_BLOCK - 1);
	const unsigned way = sim_below(&world->rng, 4);
	uint8_t bytes[MLS_BLOCK_SIZE];

	g_tally.tamper_cases++;
	for (uint64_t i = 0; i < WINDOW_BLOCKS && first + i < device->blocks; i++) {
		const size_t from = i == 0 ? skip : 0;
		const size_t to = i == WINDOW_BLOCKS - 1 ? skip : MLS_BLOCK_SIZE;

		sim_image_read(&device->image, first + i, bytes);
		memset(bytes + from, 0, to - from);
		if (way != 0) {
			sim_fill(&world->rng, bytes + from, to - from);
		}
		sim_device_poke(device, first + i, bytes);
	}
	/* A volume that reads back its writes would rightly refuse to commit on such a base. */
	if (way == 1 && !world->setup.verify_commits) {
		sim_device_add_fault(
			device, (struct sim_fault){SIM_FAULT_FAIL, SIM_OP(MLS_DEVICE_READ), first,
						   WINDOW_BLOCKS, .times = SIM_FOREVER});
	}
}

uint64_t
window_pick(const struct mls_geometry *geometry, struct sim_rng *rng)
{
	const struct mls_region *region =
		&geometry->regions[sim_below(rng, geometry->region_count)];
	const uint64_t blocks = (uint64_t)region->chunk_count * region->chunk_blocks;
	/* Logs are packed at the bottom of the chunks, and their parity at the top. */
	const uint64_t depth = sim_below(rng, 1 + (blocks >> sim_below(rng, 4)));
	const uint64_t block = region->chunk_start + (sim_one_in(rng, 4) ? blocks - depth : depth);

	if (blocks < WINDOW_BLOCKS) {
		return geometry->regions[0].chunk_start;
	}
	return SIM_MIN(block, region->chunk_start + blocks - WINDOW_BLOCKS);
}

const struct mls_geometry *
world_geometry(const struct world *world)
{
	return &world->v.volume->state.header.geometry;
}

struct mls_redundancy
world_redundancy(const struct world *world)
{
	struct mls_redundancy redundancy;

	mls_volume_get_redundancy(world->v.volume, &redundancy);
	return redundancy;
}

void
world_grow_by(struct world *world, uint64_t blocks)
{
	world_flush(world);
	world->v.device.blocks += blocks;
	mls_volume_grow(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "growth");
	world->identity.size_before = sim_volume_size(&world->v);
	model_grow(world->model, world->identity.size_before);
}
