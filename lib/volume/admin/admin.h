/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Looking after an open volume. The calls of mls/admin.h run one at a time in the volume's own
 * fiber; a rekey and a scrub go on in fibers of theirs. All on the writer thread.
 */

#ifndef MLS_VOLUME_ADMIN_H
#define MLS_VOLUME_ADMIN_H

#include "volume/freshness/anchoring.h"
#include "volume/state/header_io.h"

struct mls_scrub {
	enum mls_work_status status;
	bool stop;
	bool restart;
	uint32_t rate_mib;
	struct mls_event changed;
	uint64_t position;
	uint64_t checked_blocks;
	uint64_t bad_metadata;
	uint64_t unrepaired;
	uint64_t completed;
	/* By the calendar, which the executor lacks. It is only reported. */
	uint64_t completed_time;
};

static inline bool
mls_scrub_is_under_way(const struct mls_scrub *scrub)
{
	return scrub->status == MLS_WORK_RUNNING || scrub->status == MLS_WORK_WAITING;
}

/* Zero it, and set the pointers. */
struct mls_admin {
	struct mls_volume_state *state;
	struct mls_anchoring *anchoring;

	/* Held for each call, and for any change to the header, the data keys or the lineage. */
	struct mls_mutex lock;
	struct mls_task_list calls;
	struct mls_event called;
	bool closing;
	struct mls_event keys_wanted;
	/* Re-encryption is held up; and the last rekey ended with damage on the list. */
	bool rekey_waits;
	bool rekey_left_damage;
	/* The open could not end a revert, and nothing works on it until the next. */
	bool revert_stalled;
	struct mls_scrub scrub;
	/*
	 * For a scrub, if the volume is a mirror: checks each member's header and journal. Waits.
	 */
	int (*check_members)(void *members);
	void *members;
};

struct mls_call_args {
	const void *data;
	const char *name;
	const struct mls_slot_info *slot;
	size_t count;
	uint32_t rate_mib;
	enum mls_data_cipher cipher;
};

/* The work of a call. It may wait. */
typedef int mls_call_fn(struct mls_admin *admin, const struct mls_call_args *args,
			struct mls_error *error);

/* Queues `run`. `args` are copied. */
void mls_admin_call(struct mls_admin *admin, struct mls_call *call, mls_call_fn *run,
		    struct mls_call_args args);
/* Runs calls until mls_admin_close. */
void mls_admin_serve(struct mls_admin *admin);
void mls_admin_close(struct mls_admin *admin);

/* Wakes the background fibers, to look at the data keys and the volume's health. */
void mls_admin_alert(struct mls_admin *admin);

/* As mls_state_change_header, and has the anchor follow. */
int mls_admin_change_header(struct mls_admin *admin, struct mls_header_change *change,
			    struct mls_error *error);

#endif
