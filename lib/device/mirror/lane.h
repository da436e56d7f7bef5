/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The way to one member of a mirror: a queue that copies each request through buffers that only
 * this member sees. So a member cannot change what another is given, and a request can be given up
 * while the member still has it. All on one thread.
 */

#ifndef MLS_MIRROR_LANE_H
#define MLS_MIRROR_LANE_H

#include "base/thread.h"
#include "mls/mirror.h"

struct mls_lane;

/* With `read_back`, flushes go through device/readback.h. NULL if memory is short. */
struct mls_lane *mls_lane_create(struct mls_member *member, struct mls_thread *thread,
				 bool read_back);

/* Gives up all requests. When the member has ended them, the lane releases it and frees itself. */
void mls_lane_close(struct mls_lane *lane);

/* As mls_device_queue.submit, but the buffer is private memory. */
void mls_lane_submit(struct mls_lane *lane, struct mls_device_request *request);

/* Has every request so far end soon with -ETIMEDOUT, whatever the member does. */
void mls_lane_give_up(struct mls_lane *lane);

/* The requests that wait or that the member has, given up or not. */
unsigned mls_lane_load(const struct mls_lane *lane);

/* Whether the member still has a request that was given up. */
bool mls_lane_is_stuck(const struct mls_lane *lane);

/* Whether the member can be asked to do this. */
bool mls_lane_offers(const struct mls_lane *lane, enum mls_device_op op);

/* Returns how many ticks, this one included, the oldest request that is awaited has seen. */
unsigned mls_lane_tick(struct mls_lane *lane);
/* Starts that count again. */
void mls_lane_forgive(struct mls_lane *lane);

/* For an idle lane: forgets that the member has lost writes. Returns 0 or -ENOMEM. */
int mls_lane_reset(struct mls_lane *lane);

#endif
