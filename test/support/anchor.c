/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/anchor.h"

#include <errno.h>
#include <string.h>

#include "support/fail.h"

static const uint8_t nothing[MLS_ANCHOR_RECORD_SIZE];

static bool
holds(const struct sim_anchor *anchor, const uint8_t *record)
{
	return memcmp(anchor->record, record, MLS_ANCHOR_RECORD_SIZE) == 0;
}

static bool
strikes(struct sim_anchor *anchor)
{
	if (anchor->times == 0) {
		return false;
	}
	if (anchor->skip > 0) {
		anchor->skip--;
		return false;
	}
	anchor->times -= anchor->times != UINT64_MAX;
	anchor->faults_struck++;
	return true;
}

static bool
try_swap(struct sim_anchor *anchor, const uint8_t *expected, const uint8_t *record)
{
	if (!holds(anchor, expected)) {
		return false;
	}
	memcpy(anchor->record, record, MLS_ANCHOR_RECORD_SIZE);
	anchor->swaps++;
	if (anchor->on_swap != NULL) {
		anchor->on_swap(anchor->hook_arg);
	}
	return true;
}

static void
deliver(struct sim_anchor *anchor, const struct sim_late_swap *late)
{
	if (late->waiting) {
		try_swap(anchor, late->expected, late->record);
	}
}

static int
time_out(struct mls_error *error)
{
	return mls_error_set(error, -ETIMEDOUT, "the simulated anchor timed out");
}

static int
anchor_read(struct mls_anchor *base, uint8_t *record, struct mls_error *error)
{
	struct sim_anchor *anchor = SIM_OWNER(base, struct sim_anchor, base);
	struct sim_late_swap late = anchor->late;
	int status = 0;

	if (anchor->fault == SIM_ANCHOR_DOWN && strikes(anchor)) {
		return time_out(error);
	}
	anchor->reads++;
	anchor->late.waiting = false;
	memcpy(record, anchor->record, MLS_ANCHOR_RECORD_SIZE);
	if (anchor->seems_empty || holds(anchor, nothing)) {
		status = mls_error_set(error, -ENOENT, "the simulated anchor is empty");
	}
	deliver(anchor, &late);
	return status;
}

static int
anchor_swap(struct mls_anchor *base, const uint8_t *expected, const uint8_t *record,
	    struct mls_error *error)
{
	struct sim_anchor *anchor = SIM_OWNER(base, struct sim_anchor, base);
	struct sim_late_swap late = anchor->late;
	bool struck = strikes(anchor), swapped = false;

	SIM_REQUIRE(memcmp(record, nothing, sizeof(nothing)) != 0, "an anchor record of zeroes");
	expected = expected != NULL ? expected : nothing;
	anchor->late.waiting = struck && anchor->fault == SIM_ANCHOR_LATE;
	if (anchor->late.waiting) {
		memcpy(anchor->late.expected, expected, MLS_ANCHOR_RECORD_SIZE);
		memcpy(anchor->late.record, record, MLS_ANCHOR_RECORD_SIZE);
	} else if (!struck || anchor->fault == SIM_ANCHOR_REPLY_LOST) {
		swapped = try_swap(anchor, expected, record);
	}
	deliver(anchor, &late);
	if (struck) {
		return time_out(error);
	}
	return swapped ? 0 : mls_error_set(error, -ESTALE, "the simulated anchor has changed");
}

static void
anchor_destroy(struct mls_anchor *base)
{
}

void
sim_anchor_init(struct sim_anchor *anchor)
{
	*anchor = (struct sim_anchor){.base = {anchor_read, anchor_swap, anchor_destroy}};
}
