/* SPDX-License-Identifier: BSD-3-Clause */

/* A world whose volume is a mirror. Its members have devices of their own. */

#ifndef SIM_MEMBERS_H
#define SIM_MEMBERS_H

#include "mls/mirror.h"
#include "sim/world.h"

struct member {
	struct mls_member base;
	struct sim_device device;
	struct mls_device_queue queue;
	/* The engine has it, and has not released it. */
	bool held;
	/* Requests wait here, unseen by the device, until member_wake. */
	bool hung;
	struct mls_device_request *waiting;
	/* It fills every buffer with noise as soon as it is given it. */
	bool scribbles;
	struct rig *rig;
};

struct rig {
	struct world *world;
	struct mls_mirror_params params;
	unsigned count;
	struct member members[MLS_MAX_MEMBERS];
};

/* What a crash leaves. */
struct rig_snapshot {
	struct snapshot rest;
	struct sim_image images[MLS_MAX_MEMBERS];
};

/* Takes a world that is closed or plain, and gives it blank members. */
struct rig *rig_create(struct world *world, unsigned count);
/* The same, formatted and open. */
struct rig *rig_start(const struct setup *setup, unsigned count, struct sim_rng *rng);
void rig_destroy(struct rig *rig);

/* Gives the next open the members in `mask`. */
void rig_give(struct rig *rig, unsigned mask, bool allow_degraded);
/* These two give it all. A refusal must leave every member untouched, and released. */
void rig_open(struct rig *rig, bool allow_degraded);
void rig_reopen(struct rig *rig);
void rig_expect_refusal(struct rig *rig, unsigned mask, bool allow_degraded, int status,
			const char *word);

struct rig_snapshot rig_snapshot(struct rig *rig, bool with_loss);
void rig_snapshot_free(struct rig_snapshot *snapshot);
/* Closed, on a copy of the snapshot, and looking at the parent's model. */
struct rig *rig_spawn(struct rig *parent, const struct rig_snapshot *snapshot);
/* Loses the power at rest, and leaves the volume closed. */
void rig_crash(struct rig *rig);

/* Each returns the call's status. */
int rig_add(struct rig *rig, unsigned member, bool force);
int rig_remove(struct rig *rig, unsigned member, bool force);

struct mls_member_stats rig_stats(const struct rig *rig, unsigned member);
/* Runs until no member is on its way to being current; and requires that all are. */
void rig_settle(struct rig *rig);
void rig_require_current(struct rig *rig);

/* Opens a copy of one member alone, and requires the last flush, sound tables and a clean scrub. */
void rig_require_whole(struct rig *rig, unsigned member);
/* Flushes, and does that for each. */
void rig_require_all_whole(struct rig *rig);

void member_wake(struct member *member);
/* Ends its faults, and its hang. */
void member_mend(struct member *member);
/* Has it lose what is not durable. */
void member_power_cycle(struct member *member);
/* Replaces its contents, once it has no request in flight. */
void member_load(struct member *member, const struct sim_image *image);

#endif
