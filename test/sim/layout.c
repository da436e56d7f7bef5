/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/layout.h"

struct survey {
	struct layout layout;
	const struct sim_image *image;
};

static void
visit(void *arg, enum mls_role role, uint64_t first, uint64_t count)
{
	struct survey *survey = arg;
	uint64_t **blocks = &survey->layout.blocks[role];
	size_t *used = &survey->layout.counts[role];

	*blocks = sim_resize(*blocks, (*used + count) * sizeof(**blocks));
	for (uint64_t block = first; block < first + count; block++) {
		if (sim_image_get(survey->image, block) != NULL) {
			(*blocks)[(*used)++] = block;
		}
	}
}

struct layout
layout_of(const struct world *world)
{
	struct survey survey = {.image = &world->v.device.image};

	mls_volume_list_extents(world->v.volume, visit, &survey);
	return survey.layout;
}

struct layout
layout_of_snapshot(struct world *world, const struct snapshot *snapshot)
{
	struct world *copy = world_spawn(world, snapshot);
	struct layout layout;

	copy->v.params.read_only = true;
	world_open(copy);
	layout = layout_of(copy);
	world_destroy(copy);
	return layout;
}

void
layout_free(struct layout *layout)
{
	for (unsigned role = 0; role < LAYOUT_ROLES; role++) {
		free(layout->blocks[role]);
	}
}

uint64_t
layout_pick(const struct layout *layout, enum mls_role role, struct sim_rng *rng)
{
	SIM_REQUIRE(layout->counts[role] > 0, "the volume has no block in role %d", role);
	return layout->blocks[role][sim_below(rng, layout->counts[role])];
}

enum mls_role
layout_pick_role(const struct layout *layout, struct sim_rng *rng)
{
	enum mls_role role;

	do {
		role = sim_below(rng, LAYOUT_ROLES);
	} while (layout->counts[role] == 0);
	return role;
}

void
layout_damage(struct world *world, uint64_t block)
{
	struct sim_rng *rng = &world->rng;
	bool whole = sim_one_in(rng, 2);
	size_t at = whole ? 0 : sim_below(rng, SIM_SECTORS_PER_BLOCK) * SIM_SECTOR;
	size_t len = whole ? MLS_BLOCK_SIZE : SIM_SECTOR;
	uint8_t bytes[MLS_BLOCK_SIZE];

	sim_image_read(&world->v.device.image, block, bytes);
	switch (sim_below(rng, 4)) {
	case 0:
		memset(bytes + at, 0, len);
		break;
	case 1:
		sim_fill(rng, bytes + at, len);
		break;
	case 2:
		/* Whatever a block keeps in clear is at its start. */
		bytes[sim_below(rng, 128)] ^= 1u << sim_below(rng, 8);
		break;
	default:
		bytes[sim_below(rng, MLS_BLOCK_SIZE)] ^= 1u << sim_below(rng, 8);
	}
	sim_device_poke(&world->v.device, block, bytes);
}

struct destruction {
	struct world *world;
	uint64_t block;
	/* The log that is being listed has the block. Its parity is listed last. */
	bool found;
	enum mls_role last_role;
};

static void
destroy_parity(void *arg, enum mls_role role, uint64_t first, uint64_t count)
{
	struct destruction *destruction = arg;
	uint8_t noise[MLS_BLOCK_SIZE];

	if (role != MLS_ROLE_PARITY && role != destruction->last_role) {
		destruction->found = false;
	}
	destruction->last_role = role;
	destruction->found |= destruction->block - first < count;
	for (uint64_t i = 0; role == MLS_ROLE_PARITY && destruction->found && i < count; i++) {
		sim_fill(&destruction->world->rng, noise, sizeof(noise));
		sim_device_poke(&destruction->world->v.device, first + i, noise);
	}
}

void
layout_destroy(struct world *world, uint64_t block)
{
	struct destruction destruction = {.world = world, .block = block};
	struct world *reader = world;

	if (world->v.volume == NULL) {
		struct snapshot snapshot = world_snapshot(world, SIM_LOSE_NONE);

		reader = world_spawn(world, &snapshot);
		snapshot_free(&snapshot);
		reader->v.params.read_only = true;
		world_open(reader);
	}
	mls_volume_list_extents(reader->v.volume, destroy_parity, &destruction);
	if (reader != world) {
		world_destroy(reader);
	}
	layout_damage(world, block);
}
