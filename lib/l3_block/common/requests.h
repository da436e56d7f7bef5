/* SPDX-License-Identifier: BSD-3-Clause */

/* What the layer above, and the parts of L3 among themselves, can ask for. */

#ifndef MLS_BLOCK_REQUESTS_H
#define MLS_BLOCK_REQUESTS_H

#include "l1_logstore/log.h"

/*
 * Work for the maintenance fiber, which alone may change the tables of the index. A new kind gets a
 * name here, a case in maintain/maintenance.c that notes it, and its steps in maintain/scheduler.c.
 */
enum mls_work_kind {
	/* Whatever is due: a full memtable, a level over its limit, a shortage of space. */
	MLS_WORK_DUE,
	/* Find the blocks that the writes so far overwrote, without waiting for compaction. */
	MLS_WORK_FIND_DEAD,
	/* The same, and merge down the tables that still hide dead blocks. */
	MLS_WORK_FIND_ALL_DEAD,
	/* Merge the memtable into the tables, which replaces the WAL. */
	MLS_WORK_CHECKPOINT,
	/* Write anew the table that is in `log`. */
	MLS_WORK_REWRITE_TABLE,
	/* Checkpoint, and write anew every table whose log has an id below `end`. */
	MLS_WORK_REWRITE_OLDER,
	/* Cut the logical blocks [`first`, `end`) out of the index. No put may come meanwhile. */
	MLS_WORK_ERASE,
	/* Make the validity and reverse tables anew from the logical table. It survives a crash. */
	MLS_WORK_REBUILD,
};

struct mls_work {
	enum mls_work_kind kind;
	/* Wait until maintenance has nothing left to do. REWRITE_OLDER and ERASE need this. */
	bool wait;
	uint64_t first;
	uint64_t end;
	const struct mls_log *log;
};

/*
 * What a caller adds to a commit. Nothing else is indexed or committed from the first stage to the
 * last, and no flush is acknowledged or block freed before the last. Each may be NULL, and may
 * wait. A failure turns the volume read-only.
 */
struct mls_commit_stages {
	/* For the message of a failure, such as "writing the header". */
	const char *what;
	/* May change what goes into the commit. */
	int (*before_cut)(void *arg);
	/* The commit is durable. */
	int (*after_write)(void *arg);
	void *arg;
	/* Let the step of compaction under way end first, and start none until the commit ends. */
	bool pause_maintenance;
};

/* What one call of a sweep or a survey did. */
struct mls_progress {
	/* Data blocks that it checked, or wrote anew. */
	uint32_t done;
	/* Blocks or ranges that it could not read. They stay as they are. */
	uint32_t failed;
};

/* A sweep encrypts anew every block whose key is retiring, in logical order. One fiber uses it. */
struct mls_sweep;

/* Deals with the next few. Waits. Returns 1, 0 at the end, or an errno. */
int mls_sweep_next(struct mls_sweep *sweep, struct mls_progress *progress);
/* `sweep` may be NULL. */
void mls_sweep_destroy(struct mls_sweep *sweep);

/*
 * A survey finds out which logical blocks read. It takes those off the list of damage, but adds
 * nothing to that: a block that fails becomes a *suspect*, until it reads or a host changes it. So
 * one fiber at a time may make surveys, and decide what becomes of the suspects.
 */
struct mls_survey;

enum mls_survey_kind {
	MLS_SURVEY_ALL,
	/* Reads no data, and so finds only what the index costs. */
	MLS_SURVEY_INDEX,
	MLS_SURVEY_SUSPECTS,
};

/* As mls_sweep_next. After -EIO it can go on from where it was. */
int mls_survey_next(struct mls_survey *survey, struct mls_progress *progress);
/* The logical block that it has reached. */
uint64_t mls_survey_position(const struct mls_survey *survey);
/* `survey` may be NULL. */
void mls_survey_destroy(struct mls_survey *survey);

/* A comparison of a mirror's members. Zero it, and set the functions. `goes_on` may wait. */
struct mls_comparison {
	/* Whether any of these blocks of the base is to be compared. */
	bool (*wants)(struct mls_comparison *comparison, uint64_t block, uint64_t count);
	bool (*goes_on)(struct mls_comparison *comparison);
	/* The logical block that it has reached; the blocks read; and those with no sound copy. */
	uint64_t position;
	uint64_t checked;
	uint64_t failed;
};

#endif
