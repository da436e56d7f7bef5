/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/model.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/volume.h"

#define NO_VERSION UINT32_MAX

/* The least that a prefix must hold, given what is known to be in it. */
struct prefix {
	/* Whatever was acknowledged before this time. */
	uint64_t before;
	/* Whatever ordered write a channel submitted before this time. */
	uint64_t channel_before[SIM_CHANNELS];
	/* When the latest request in it was submitted. */
	uint64_t latest;
	bool rolled_back;
};

static char g_verdict[256];

static void *
duplicate(const void *memory, size_t len)
{
	return memcpy(sim_resize(NULL, len), memory, len);
}

static uint32_t
add_op(struct model *model, struct model_op op)
{
	if (model->op_count == model->op_room) {
		model->op_room = 2 * model->op_room + 256;
		model->ops = sim_resize(model->ops, model->op_room * sizeof(op));
	}
	model->ops[model->op_count] = op;
	return model->op_count++;
}

static uint32_t
add_version(struct model *model, struct model_version version)
{
	if (model->version_count == model->version_room) {
		model->version_room = 2 * model->version_room + 1024;
		model->versions =
			sim_resize(model->versions, model->version_room * sizeof(version));
	}
	model->versions[model->version_count] = version;
	return model->version_count++;
}

struct model *
model_create(uint32_t unit_size, uint64_t size_bytes, bool atomic)
{
	struct model *model = sim_alloc(sizeof(*model));

	*model = (struct model){.unit_size = unit_size, .atomic = atomic, .clock = 1};
	add_op(model, (struct model_op){.stamp = STAMP_ZERO, .ended = 1, .commits = true});
	add_version(model, (struct model_version){0});
	model_grow(model, size_bytes);
	return model;
}

struct model *
model_clone(const struct model *model)
{
	struct model *copy = duplicate(model, sizeof(*model));

	copy->units = duplicate(model->units, model->unit_count * sizeof(*model->units));
	copy->ops = duplicate(model->ops, model->op_count * sizeof(*model->ops));
	copy->versions =
		duplicate(model->versions, model->version_count * sizeof(*model->versions));
	copy->op_room = model->op_count;
	copy->version_room = model->version_count;
	return copy;
}

void
model_destroy(struct model *model)
{
	if (model != NULL) {
		free(model->units);
		free(model->ops);
		free(model->versions);
		free(model);
	}
}

void
model_grow(struct model *model, uint64_t size_bytes)
{
	uint64_t count = size_bytes / model->unit_size;

	if (count > model->unit_count) {
		model->units = sim_resize(model->units, count * sizeof(*model->units));
		memset(model->units + model->unit_count, 0,
		       (count - model->unit_count) * sizeof(*model->units));
		model->unit_count = count;
	}
}

uint32_t
model_begin(struct model *model, const struct mls_io *io, unsigned channel)
{
	bool write = io->type == MLS_IO_WRITE, flush = io->type == MLS_IO_FLUSH;
	struct model_op op = {
		.first = io->offset / model->unit_size,
		.count = flush ? 0 : io->length / model->unit_size,
		.submitted = ++model->clock,
		.ended = MODEL_NEVER,
		.durable_before = model->durable_before,
		.stamp = write ? pattern_new_stamp() : STAMP_ZERO,
		.first_version = model->version_count,
		.channel = channel,
		.ordered = write && (io->offset | io->length) % MLS_BLOCK_SIZE == 0,
		.commits = flush || io->fua,
	};
	uint32_t number = add_op(model, op);

	for (uint64_t i = 0; i < op.count; i++) {
		struct model_unit *unit = &model->units[op.first + i];

		unit->newest = add_version(model, (struct model_version){number, unit->newest});
	}
	return number;
}

void
model_end(struct model *model, uint32_t number, int status)
{
	struct model_op *op = &model->ops[number];

	op->ended = ++model->clock;
	op->failed = status != 0;
	if (op->failed) {
		/* A forced write that found no room never came to its commit. */
		op->commits &= status != -ENOSPC;
		return;
	}
	for (uint32_t i = 0; i < op->count; i++) {
		struct model_unit *unit = &model->units[op->first + i];

		unit->visible = SIM_MAX(unit->visible, op->first_version + i);
	}
	if (op->commits) {
		model->durable_before = SIM_MAX(model->durable_before, op->submitted);
	}
}

void
model_commit(struct model *model, int status)
{
	model_end(model, model_begin(model, &(struct mls_io){.type = MLS_IO_FLUSH}, 0), status);
}

static const struct model_op *
op_of(const struct model *model, uint32_t version)
{
	return &model->ops[model->versions[version].op];
}

/* Zeroes may be any of several versions. The oldest asks the least, so it raises no false alarm. */
static uint32_t
oldest_match(const struct model *model, uint64_t unit, uint32_t floor, uint32_t stamp)
{
	uint32_t match = NO_VERSION;

	for (uint32_t v = model->units[unit].newest;; v = model->versions[v].older) {
		if (op_of(model, v)->stamp == stamp) {
			match = v;
		}
		if (v <= floor || (match != NO_VERSION && stamp != STAMP_ZERO)) {
			return match;
		}
	}
}

bool
model_read(struct model *model, uint64_t unit, uint32_t visible, uint32_t stamp)
{
	uint32_t version = oldest_match(model, unit, visible, stamp);

	if (version == NO_VERSION) {
		return false;
	}
	model->units[unit].visible = SIM_MAX(model->units[unit].visible, version);
	return true;
}

static bool
must_hold(const struct model *model, const struct prefix *prefix, const struct model_op *op)
{
	bool acknowledged = op->ended != MODEL_NEVER;

	if (op->failed || (!acknowledged && model->failures_expected)) {
		return false;
	}
	return op->ended < prefix->before ||
	       (acknowledged && op->commits && !prefix->rolled_back) ||
	       (op->ordered && op->submitted < prefix->channel_before[op->channel]);
}

/* The newest version of the unit that the prefix must hold. */
static uint32_t
floor_of(const struct model *model, const struct prefix *prefix, uint64_t unit)
{
	uint32_t v = model->units[unit].newest;
	uint32_t recovered = prefix->rolled_back ? 0 : model->units[unit].recovered;

	while (v > recovered && !must_hold(model, prefix, op_of(model, v))) {
		v = model->versions[v].older;
	}
	return v;
}

static bool
takes_space(const struct model *model, uint32_t version, uint64_t unit)
{
	const struct model_op *op = op_of(model, version);
	uint64_t per_block = MLS_BLOCK_SIZE / model->unit_size, first = unit - unit % per_block;

	return version != 0 && (op->stamp != STAMP_ZERO || op->first > first ||
				op->first + op->count < first + per_block);
}

bool
model_may_be_full(const struct model *model, uint32_t number)
{
	const struct prefix flushed = {.before = model->ops[number].durable_before,
				       .rolled_back = true};
	uint64_t per_block = MLS_BLOCK_SIZE / model->unit_size, blocks = 0;
	/* A flush that is not known to have ended may hold one more version of each block. */
	unsigned generations = 1;

	for (uint32_t i = 1; i < model->op_count; i++) {
		if (model->ops[i].commits && model->ops[i].submitted > flushed.before) {
			generations = 2;
		}
	}
	for (uint64_t first = 0; first < model->unit_count; first += per_block) {
		unsigned old = 0, new = 0;

		for (uint64_t unit = first; unit < first + per_block; unit++) {
			uint32_t floor = floor_of(model, &flushed, unit);

			floor = SIM_MAX(floor, model->units[unit].recovered);
			old |= takes_space(model, floor, unit);
			for (uint32_t v = model->units[unit].newest; v > floor;
			     v = model->versions[v].older) {
				new += takes_space(model, v, unit);
			}
		}
		blocks += old + SIM_MIN(new, generations);
	}
	return blocks > model->unit_count / per_block;
}

static const char *
objection(const struct model *model, uint64_t unit, uint32_t stamp, uint32_t floor, const char *why)
{
	const struct model_op *op = op_of(model, floor);

	snprintf(g_verdict, sizeof(g_verdict),
		 "unit %" PRIu64 " has stamp %u (%u is zeroes), but %s stamp %u (ticks %" PRIu64
		 " to %" PRId64 "; flushed to %" PRIu64 "; now %" PRIu64 ")",
		 unit, stamp, STAMP_ZERO, why, op->stamp, op->submitted, (int64_t)op->ended,
		 model->durable_before, model->clock);
	return g_verdict;
}

/* Widens the prefix by what the view shows to be in it. */
static const char *
widen(const struct model *model, const struct view *view, struct prefix *prefix)
{
	for (uint64_t unit = 0; unit < view->unit_count; unit++) {
		uint32_t stamp = view->stamps[unit], floor, version;
		const struct model_op *op;

		if (stamp <= STAMP_FAILED || (unit >= model->unit_count && stamp == STAMP_ZERO)) {
			continue;
		}
		if (unit >= model->unit_count) {
			return objection(model, unit, stamp, 0, "growth gives");
		}
		floor = floor_of(model, prefix, unit);
		version = oldest_match(model, unit, floor, stamp);
		if (version == NO_VERSION) {
			return objection(model, unit, stamp, floor, "the prefix includes");
		}
		op = op_of(model, version);
		prefix->latest = SIM_MAX(prefix->latest, op->submitted);
		prefix->before = SIM_MAX(prefix->before, op->submitted);
		if (op->ordered) {
			prefix->channel_before[op->channel] =
				SIM_MAX(prefix->channel_before[op->channel], op->submitted);
		}
	}
	return NULL;
}

/* In atomic mode a prefix ends at a flush: one that had not ended when its last write came. */
static const char *
widen_to_flush(const struct model *model, struct prefix *prefix)
{
	for (const struct model_op *op = model->ops; op < model->ops + model->op_count; op++) {
		if (op->commits && op->ended > prefix->latest) {
			prefix->before = SIM_MAX(prefix->before, op->submitted);
			return NULL;
		}
	}
	snprintf(g_verdict, sizeof(g_verdict),
		 "the request of tick %" PRIu64 " is there, though no flush followed it",
		 prefix->latest);
	return g_verdict;
}

/* A write that reached one sector of a 4 KiB block reached all that it has there. */
static const char *
find_torn_block(const struct model *model, const struct view *view)
{
	uint64_t per_block = MLS_BLOCK_SIZE / model->unit_size;

	for (uint64_t unit = 0; unit < SIM_MIN(view->unit_count, model->unit_count); unit++) {
		uint64_t first = unit - unit % per_block;
		uint32_t stamp = view->stamps[unit];
		const struct model_op *op;

		if (stamp < STAMP_FIRST || (unit > first && view->stamps[unit - 1] == stamp)) {
			continue;
		}
		op = op_of(model, oldest_match(model, unit, 0, stamp));
		for (uint64_t other = SIM_MAX(first, op->first);
		     other < SIM_MIN(first + per_block, op->first + op->count); other++) {
			uint32_t floor = op->first_version + (other - op->first);

			if (view->stamps[other] > STAMP_FAILED &&
			    oldest_match(model, other, floor, view->stamps[other]) == NO_VERSION) {
				return objection(model, other, view->stamps[other], floor,
						 "its block has");
			}
		}
	}
	return NULL;
}

const char *
model_judge(const struct model *model, const struct view *view, bool rolled_back)
{
	struct prefix prefix = {.before = rolled_back ? 0 : model->durable_before,
				.rolled_back = rolled_back};
	const char *wrong;
	uint64_t was, sum = 0;

	do {
		was = sum;
		wrong = widen(model, view, &prefix);
		if (wrong == NULL && model->atomic) {
			wrong = widen_to_flush(model, &prefix);
		}
		sum = prefix.before;
		for (unsigned i = 0; i < SIM_CHANNELS; i++) {
			sum += prefix.channel_before[i];
		}
	} while (wrong == NULL && sum != was);
	return wrong == NULL && model->unit_size < MLS_BLOCK_SIZE ? find_torn_block(model, view)
								  : wrong;
}

void
model_adopt(struct model *model, const struct view *view)
{
	const struct prefix flushed = {.before = model->durable_before};

	model_grow(model, view->unit_count * model->unit_size);
	for (uint64_t i = 0; i < view->unit_count; i++) {
		struct model_unit *unit = &model->units[i];
		uint32_t floor = floor_of(model, &flushed, i), version;

		if (view->stamps[i] <= STAMP_FAILED) {
			unit->visible = unit->recovered = floor;
			continue;
		}
		version = oldest_match(model, i, floor, view->stamps[i]);
		SIM_REQUIRE(version != NO_VERSION, "a view that did not pass is adopted");
		*unit = (struct model_unit){version, version, version};
	}
	/* Which of the unflushed requests took effect is known only where the view shows them. */
	for (struct model_op *op = model->ops + 1; op < model->ops + model->op_count; op++) {
		op->failed |= !must_hold(model, &flushed, op) || op->ended == MODEL_NEVER;
		op->ended = SIM_MIN(op->ended, model->clock + 1);
	}
	model_commit(model, 0);
}
