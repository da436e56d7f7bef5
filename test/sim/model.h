/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a host may expect of a volume, from the requests that it made and the answers that it got.
 * The model knows nothing of the engine. A unit is one of the volume's blocks, 512 or 4096 bytes.
 *
 * Each unit has a chain of versions, newest first. Two changes to a unit are in flight together
 * only if the engine promises their order, so the chain's order is the volume's.
 */

#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "mls/io.h"
#include "sim/pattern.h"

#define MODEL_NEVER UINT64_MAX

/* A write, an unmap or a flush. Times are ticks of model.clock. */
struct model_op {
	uint64_t first;
	uint64_t count;
	uint64_t submitted;
	uint64_t ended;
	/* model.durable_before at submission. */
	uint64_t durable_before;
	uint32_t stamp;
	/* Its versions are numbered from here, one for each unit. */
	uint32_t first_version;
	unsigned channel;
	/* A write of whole 4 KiB blocks, which keeps its place among its channel's. */
	bool ordered;
	bool commits;
	bool failed;
};

/* Later versions have higher numbers. Version 0 ends every chain: the zeroes of a new volume. */
struct model_version {
	uint32_t op;
	uint32_t older;
};

struct model_unit {
	uint32_t newest;
	/* A read that starts now must find this version or a later one. */
	uint32_t visible;
	/* And so must a recovery, because an earlier one did. */
	uint32_t recovered;
};

struct model {
	uint32_t unit_size;
	bool atomic;
	/* Requests in flight may have failed already, so none counts until it is acknowledged. */
	bool failures_expected;
	uint64_t clock;
	/* What was acknowledged before this time has been flushed. */
	uint64_t durable_before;
	uint64_t unit_count;
	struct model_unit *units;
	struct model_op *ops;
	uint32_t op_count;
	uint32_t op_room;
	struct model_version *versions;
	uint32_t version_count;
	uint32_t version_room;
};

/* What reads found in each unit of a volume at rest: stamps, as in pattern.h. */
struct view {
	uint64_t unit_count;
	uint32_t *stamps;
};

struct model *model_create(uint32_t unit_size, uint64_t size_bytes, bool atomic);
struct model *model_clone(const struct model *model);
void model_destroy(struct model *model);
void model_grow(struct model *model, uint64_t size_bytes);

/* Tells of a write, an unmap or a flush. Returns its number, for model_end and model.ops. */
uint32_t model_begin(struct model *model, const struct mls_io *io, unsigned channel);
void model_end(struct model *model, uint32_t op, int status);

/* A flush, or a close that commits, with nothing in flight. */
void model_commit(struct model *model, int status);

/* Whether a read that began when `visible` was the unit's may have found `stamp`. */
bool model_read(struct model *model, uint64_t unit, uint32_t visible, uint32_t stamp);

/* In atomic mode: whether flushed and unflushed blocks may together exceed the volume's size. */
bool model_may_be_full(const struct model *model, uint32_t op);

/*
 * Returns NULL if the view is a prefix of the writes, or else what is wrong. Unless `rolled_back`,
 * the prefix must include the last flush. Units that failed or were not read prove nothing.
 */
const char *model_judge(const struct model *model, const struct view *view, bool rolled_back);

/* Goes on from a view that passed: what it lacks is lost, and what it has must stay. */
void model_adopt(struct model *model, const struct view *view);

#endif
