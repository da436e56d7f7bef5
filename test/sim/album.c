/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/album.h"

#include <stdio.h>

#include "mls/salvage.h"
#include "sim/view.h"
#include "volume/volume.h"

struct album *
album_create(struct world *world)
{
	return world->album = sim_alloc(sizeof(*world->album));
}

void
album_destroy(struct world *world)
{
	for (unsigned i = 0; i < world->album->count; i++) {
		view_free(&world->album->pictures[i].view);
	}
	free(world->album);
	world->album = NULL;
}

struct picture *
album_add(struct album *album, bool keep)
{
	struct picture *picture = &album->pictures[album->count];

	SIM_REQUIRE(album->count < ALBUM_ROOM, "the album is full");
	*picture = (struct picture){.presence = MAY_BE_THERE, .keep = keep};
	snprintf(picture->name, sizeof(picture->name), "s%u", album->count++);
	return picture;
}

struct picture *
album_take(struct world *world, bool keep)
{
	struct picture *picture = album_add(world->album, keep);
	const struct mls_snapshot_params params = {picture->name, .keep = keep};
	int status;

	if (world->model->atomic) {
		world_flush(world);
	}
	picture->view = view_all(world);
	view_require_current(world, &picture->view);
	mls_volume_snapshot(world->v.volume, &params, sim_volume_call(&world->v));
	status = sim_volume_wait(&world->v);
	SIM_REQUIRE(status == 0 || (status == -ENOSPC && world->album->tight),
		    "a snapshot gave %d: %s", status, world->v.error.message);
	if (status != 0) {
		picture->presence = MUST_BE_GONE;
		return NULL;
	}
	model_commit(world->model, 0);
	picture->presence = MUST_BE_THERE;
	g_tally.snapshots++;
	return picture;
}

void
album_delete(struct world *world, struct picture *picture)
{
	if (world->model->atomic) {
		world_flush(world);
	}
	picture->presence = MAY_BE_THERE;
	mls_volume_delete_snapshot(world->v.volume, picture->name, sim_volume_call(&world->v));
	world_expect(world, 0, "deleting a snapshot");
	picture->presence = MUST_BE_GONE;
}

unsigned
album_count(const struct album *album)
{
	unsigned count = 0;

	for (unsigned i = 0; i < album->count; i++) {
		count += album->pictures[i].presence == MUST_BE_THERE;
	}
	return count;
}

struct picture *
album_nth(struct album *album, unsigned n)
{
	struct picture *picture = album->pictures;

	while (picture->presence != MUST_BE_THERE || n-- > 0) {
		picture++;
	}
	return picture;
}

static uint32_t
stamp_at(const struct view *view, uint64_t unit)
{
	return unit < view->unit_count ? view->stamps[unit] : STAMP_ZERO;
}

uint64_t
album_blocks(const struct world *world, const struct view *live)
{
	const uint64_t per_block = MLS_BLOCK_SIZE / world->setup.block_size;
	const struct view *later = live;
	uint64_t blocks = 0;

	for (unsigned i = world->album->count; i-- > 0;) {
		const struct picture *picture = &world->album->pictures[i];

		if (picture->presence != MUST_BE_THERE) {
			continue;
		}
		for (uint64_t first = 0; first < picture->view.unit_count; first += per_block) {
			bool differs = false, mapped = false;

			for (uint64_t unit = first; unit < first + per_block; unit++) {
				differs |= picture->view.stamps[unit] != stamp_at(later, unit);
				mapped |= picture->view.stamps[unit] != STAMP_ZERO;
			}
			blocks += differs && mapped;
		}
		later = &picture->view;
	}
	return blocks;
}

struct view
album_view(struct world *world, const char *name)
{
	struct sim_volume *v = &world->v;
	struct mls_channel *usual = sim_volume_channel(v, 0);
	const unsigned thread = sim_below(&world->rng, SIM_CHANNELS);
	struct mls_snapshot_info info;
	struct view view;

	sim_volume_channel(v, thread);
	SIM_REQUIRE(mls_volume_find_snapshot(v->volume, name, &info, NULL) == 0,
		    "snapshot %s is gone", name);
	SIM_REQUIRE(
		mls_channel_open_snapshot(v->volume, info.id,
					  (struct mls_port){v->threads[thread], &v->device.queue},
					  &v->channels[0]) == 0,
		"no memory for a channel");
	view = view_all(world);
	SIM_REQUIRE(sim_volume_unmap(v, 0, MLS_BLOCK_SIZE) == -EROFS, "a snapshot takes a change");
	mls_channel_close(v->channels[0]);
	v->channels[0] = usual;
	return view;
}

bool
views_agree(const struct view *view, const struct view *expected)
{
	for (uint64_t unit = 0; unit < SIM_MAX(view->unit_count, expected->unit_count); unit++) {
		if (stamp_at(view, unit) != STAMP_FAILED &&
		    stamp_at(view, unit) != stamp_at(expected, unit)) {
			return false;
		}
	}
	return true;
}

static bool
is_there(const struct world *world, const struct picture *picture)
{
	struct mls_snapshot_info info;

	return mls_volume_find_snapshot(world->v.volume, picture->name, &info, NULL) == 0;
}

static void
require_content(struct world *world, const struct picture *picture)
{
	struct view view = album_view(world, picture->name);

	SIM_REQUIRE(views_agree(&view, &picture->view), "snapshot %s has changed", picture->name);
	view_free(&view);
}

void
album_require(struct world *world, bool all)
{
	const struct album *album = world->album;
	const struct picture *there[ALBUM_ROOM];
	struct mls_snapshot_info listed[MLS_MAX_SNAPSHOTS];
	bool may_be_dropped = album->tight;
	unsigned count = 0;
	size_t listed_count;

	/* A snapshot that holds too much is dropped soon after an open, or after a write. */
	if (album->tight) {
		sim_run_for(&world->v.executor, 2 * SIM_SECOND);
	}
	listed_count = mls_volume_list_snapshots(world->v.volume, listed);
	for (const struct picture *picture = album->pictures;
	     picture < album->pictures + album->count; picture++) {
		if (!is_there(world, picture)) {
			SIM_REQUIRE(picture->presence != MUST_BE_THERE ||
					    (may_be_dropped && !picture->keep),
				    "snapshot %s is gone: %s", picture->name,
				    world->v.executor.last_log);
			continue;
		}
		SIM_REQUIRE(picture->presence != MUST_BE_GONE, "snapshot %s is back",
			    picture->name);
		SIM_REQUIRE(strcmp(listed[count].name, picture->name) == 0 &&
				    listed[count].keep == picture->keep,
			    "snapshot %s is listed wrongly", picture->name);
		may_be_dropped &= picture->keep;
		there[count++] = picture;
	}
	SIM_REQUIRE(count == listed_count, "the volume has a snapshot that nobody took");
	for (unsigned i = 0, chosen = sim_below(&world->rng, count); i < count; i++) {
		if (there[i]->view.stamps != NULL && (all || i == chosen)) {
			require_content(world, there[i]);
		}
	}
}

unsigned
album_note_drops(struct world *world)
{
	unsigned dropped = 0;

	album_require(world, false);
	for (unsigned i = 0; i < world->album->count; i++) {
		struct picture *picture = &world->album->pictures[i];

		if (picture->presence == MUST_BE_THERE && !is_there(world, picture)) {
			picture->presence = MAY_BE_THERE;
			dropped++;
		}
	}
	g_tally.dropped_snapshots += dropped;
	return dropped;
}

void
album_restart_model(struct world *world, const struct view *view)
{
	const uint32_t unit_size = world->setup.block_size;
	struct model *model =
		model_create(unit_size, sim_volume_size(&world->v), world->model->atomic);

	for (uint64_t unit = 0; unit < view->unit_count; unit++) {
		const struct mls_io io = {
			.type = MLS_IO_WRITE, .offset = unit * unit_size, .length = unit_size};

		if (view->stamps[unit] != STAMP_ZERO) {
			uint32_t op = model_begin(model, &io, 0);

			model->ops[op].stamp = view->stamps[unit];
			model_end(model, op, 0);
		}
	}
	model_commit(model, 0);
	model_destroy(world->model);
	world->model = model;
}

struct salvaged {
	struct mls_salvage salvage;
	const struct view *view;
	uint32_t unit_size;
};

static int
require_run(struct mls_salvage *salvage, const struct mls_salvage_run *run)
{
	const struct salvaged *salvaged = SIM_OWNER(salvage, struct salvaged, salvage);
	const uint32_t unit_size = salvaged->unit_size;

	for (uint64_t at = 0; at < run->range.length; at += unit_size) {
		const uint64_t offset = run->range.offset + at;
		const uint32_t stamp = run->data ? pattern_identify((const uint8_t *)run->data + at,
								    offset, unit_size)
						 : STAMP_ZERO;

		SIM_REQUIRE(run->verdict == MLS_SALVAGE_CURRENT &&
				    stamp == salvaged->view->stamps[offset / unit_size],
			    "a salvage and a read differ at byte %" PRIu64, offset);
	}
	return 0;
}

void
album_require_salvage(struct world *world, const struct view *view)
{
	struct salvaged salvaged = {{.visit = require_run}, view, world->setup.block_size};

	world_close(world);
	world->v.params.salvage = true;
	world_open(world);
	mls_volume_salvage(world->v.volume, &salvaged.salvage, sim_volume_call(&world->v));
	world_expect(world, 0, "a salvage");
}

struct either {
	struct view before;
	const struct view *after;
};

static void
at_revert_point(struct world *world)
{
	const struct either *either = world->crash_arg;
	struct snapshot snapshot = world_snapshot(world, sim_below(&world->rng, SIM_LOSSES));
	struct world *copy = world_spawn(world, &snapshot);
	struct view view;

	snapshot_free(&snapshot);
	g_tally.crash_cases++;
	copy->v.params.read_only = sim_one_in(&world->rng, 3);
	world_open(copy);
	view = view_all(copy);
	SIM_REQUIRE(views_agree(&view, &either->before) || views_agree(&view, either->after),
		    "a crash left half of a revert");
	if (copy->v.params.read_only) {
		album_require_salvage(copy, &view);
	} else {
		SIM_REQUIRE(mls_blocks_reverting(copy->v.volume->state.blocks) == MLS_LIVE,
			    "a writable open left a revert unfinished, so hosts cannot write");
	}
	view_free(&view);
	album_require(copy, false);
	world_check(copy);
	world_destroy(copy);
}

int
album_revert(struct world *world, const struct picture *picture, bool crashes)
{
	void (*at_crash_point)(struct world *) = world->at_crash_point;
	struct either either = {.after = &picture->view};
	struct view view;
	int status;

	world_flush(world);
	either.before = view_all(world);
	sim_run_for(&world->v.executor, SIM_MS);
	world->at_crash_point = crashes ? at_revert_point : NULL;
	world->crash_arg = &either;
	mls_volume_revert(world->v.volume, picture->name, sim_volume_call(&world->v));
	status = sim_volume_wait(&world->v);
	world->at_crash_point = NULL;
	view = view_all(world);
	SIM_REQUIRE(views_agree(&view, status == 0 ? either.after : &either.before),
		    "a revert gave %d and the wrong content: %s", status, world->v.error.message);
	album_restart_model(world, &view);
	world->at_crash_point = at_crash_point;
	g_tally.reverts += status == 0;
	view_free(&view);
	view_free(&either.before);
	return status;
}
