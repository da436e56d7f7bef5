/* SPDX-License-Identifier: BSD-3-Clause */

/* One volume with its base, its anchor and its model. Whatever breaks a promise ends the run. */

#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "sim/model.h"
#include "sim/tally.h"
#include "support/volume.h"

/* How a volume is made and run. Copies of a world have the same. */
struct setup {
	/* The base is the smallest that gives hosts `size` blocks of 4 KiB, unless it is set. */
	uint64_t size;
	uint64_t blocks;
	uint32_t block_size;
	uint32_t spare_percent;
	enum mls_sync_mode sync_mode;
	struct mls_tuning tuning;
	bool anchored;
	bool no_flush;
	bool no_unmap;
	bool no_cleaner;
	/* With no cleaner it is `gaps`, whatever this says. */
	enum mls_placement placement;
	bool no_write_buffer;
	bool one_thread;
	bool verify_commits;
	uint64_t latency_ns;
	uint64_t writer_lag_ns;
	uint64_t compactor_lag_ns;
};

/* What has been done to the base, which decides what is promised. */
enum conduct {
	/* Every request succeeds. */
	CONDUCT_HONEST,
	/* Requests may fail, but nothing that was flushed is lost. */
	CONDUCT_FAILING,
	/* Reads are right or fail, and an open may be refused. */
	CONDUCT_HOSTILE,
};

/* A change of keys or size that is under way leaves `before` or `after`. Keys are bits. */
struct identity {
	unsigned keys_before;
	unsigned keys_after;
	uint64_t size_before;
	bool growing;
};

/* All that outlasts a process. */
struct snapshot {
	struct sim_image image;
	uint64_t blocks;
	struct sim_anchor anchor;
};

struct world {
	struct sim_volume v;
	struct sim_anchor anchor;
	struct setup setup;
	struct sim_rng rng;
	enum conduct conduct;
	struct identity identity;
	/* A spawned world only looks at its parent's. */
	struct model *model;
	bool owns_model;
	/* The model of its snapshots, or NULL; and whether they may make a write fail for space. */
	struct album *album;
	bool may_run_out;
	/* Other volumes whose blocks tampering may have put in its place, or NULL. */
	const struct model *relatives[2];

	/* Called between polls wherever a crash could leave something new, if set. */
	void (*at_crash_point)(struct world *world);
	void *crash_arg;
	/* A workload that sees this set submits no more. */
	bool halted;
	/* The base is thin, and its pool may run out. */
	bool base_may_be_full;
};

/* The tiny geometry with nothing unusual, and the same with all that can vary left to chance. */
struct setup setup_plain(void);
struct setup setup_random(struct sim_rng *rng);

/* A blank base. Each world takes its seed from `rng`, so no two have the same random bytes. */
struct world *world_create(const struct setup *setup, struct sim_rng *rng);
/* The same, formatted and open. */
struct world *world_start(const struct setup *setup, struct sim_rng *rng);
/* Closed, on a copy of the snapshot. */
struct world *world_spawn(struct world *parent, const struct snapshot *snapshot);
/* Gives a spawned world a model of its own, so that it can go its own way. */
void world_detach(struct world *world);
void world_destroy(struct world *world);

/* Either cipher, as far as the format version allows. A format and world_stir take one so. */
enum mls_data_cipher world_any_cipher(const struct world *world);
void world_format(struct world *world);
/* A refusal must give a reason and, unless the base failed, leave it untouched. */
int world_try_open(struct world *world);
void world_open(struct world *world);
/* The open must fail with `status`, and the message contain `word`. */
void world_expect_refusal(struct world *world, int status, const char *word);
void world_close(struct world *world);
int world_flush(struct world *world);

/* Requires that the admin call from sim_volume_call ends with `status`. */
void world_expect(struct world *world, int status, const char *what);
void world_check(struct world *world);
/* Runs until a scrub and a rekey, if any, have ended. In atomic mode that may take a flush. */
void world_settle(struct world *world);
/* Waits until the number of data keys allows a rekey. */
void world_await_fewer_keys(struct world *world);
void world_scrub(struct world *world);
/* Sets a scrub or, with key 0 alone in use, a rekey going, and perhaps a defrag beside it. */
void world_stir(struct world *world);

/* What a power failure would leave now. SIM_LOSE_NONE copies the base as reads see it. */
struct snapshot world_snapshot(struct world *world, enum sim_loss loss);
/* The volume must be closed. */
void world_restore(struct world *world, const struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

uint64_t world_blocks(const struct world *world);
/* Calls at_crash_point soon. From anywhere. */
void world_mark_crash_point(struct world *world);

#endif
