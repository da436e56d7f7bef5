/* SPDX-License-Identifier: BSD-3-Clause */

/* The blocks of a large volume on which the most depends: one bit of each is flipped. */

#include <unistd.h>

#include "scale/cases.h"
#include "volume/volume.h"

#define BASE_BYTES (20 * GIB)
#define RANGE_BLOCKS (256 * MIB / MLS_BLOCK_SIZE)
#define LEAF_RECORDS (MLS_BLOCK_SIZE / MLS_RECORD_SIZE)

static struct rig *
start_with_range(void)
{
	struct rig *rig = rig_start(RIG_FILE, BASE_BYTES, 0);

	rig_remember(rig);
	rig_run(rig, (struct load){.blocks = RANGE_BLOCKS, .sequential = true});
	return rig;
}

/* Closes the volume, flips a bit in the log's first block, and opens the volume again. */
static void
reopen_with_bad_block(struct rig *rig, const struct mls_log *log)
{
	const off_t offset = (off_t)mls_bytes(log->extents.list[0].start);
	uint8_t byte;

	SIM_REQUIRE(sim_volume_close(&rig->v) == 0, "the volume did not close cleanly");
	SIM_REQUIRE(pread(rig->file, &byte, 1, offset) == 1, "pread: %m");
	byte ^= 1;
	SIM_REQUIRE(pwrite(rig->file, &byte, 1, offset) == 1, "pwrite: %m");
	rig_open(rig);
}

static double
count_lost(struct rig *rig)
{
	uint64_t data[MLS_BLOCK_SIZE / sizeof(uint64_t)];
	uint64_t lost = 0;

	for (uint64_t block = 0; block < RANGE_BLOCKS; block++) {
		lost += sim_volume_read(&rig->v, mls_bytes(block), data, sizeof(data)) != 0 ||
			data[0] != rig->stamps[block];
	}
	return (double)lost;
}

/* The damage must have been met, and be gone after a kill. */
static void
require_repaired(struct rig *rig)
{
	struct mls_redundancy redundancy;

	sim_run_for(&rig->v.executor, 5 * SIM_SECOND);
	mls_volume_get_redundancy(rig->v.volume, &redundancy);
	at_least("repaired_logs", (double)redundancy.repaired_logs, 1);
	rig_kill(rig);
	rig_open(rig);
	at_most("lost_after_a_kill", count_lost(rig), 0);
	at_most("bad_after_a_kill", (double)sim_volume_stats(&rig->v).failed_metadata_checks, 0);
	rig_end(rig);
}

void
case_bad_wal_block(void)
{
	struct rig *rig = start_with_range();

	rig_flush(rig);
	reopen_with_bad_block(rig, mls_store_next(&rig->v.volume->store, MLS_BUCKET_WAL, 0));
	at_most("lost", count_lost(rig), 0);
	require_repaired(rig);
}

/* The table of the upper level that starts at logical block 0, or NULL. */
static const struct mls_log *
upper_table_at_start(const struct rig *rig)
{
	const uint32_t bucket = mls_table_bucket(MLS_FAMILY_MAIN, 1);
	const struct mls_log *log = mls_store_next(&rig->v.volume->store, bucket, 0);

	while (log && mls_load(log->meta, 8) != 0) {
		log = mls_store_next(&rig->v.volume->store, bucket, log->id);
	}
	return log;
}

static void
checkpoint(struct rig *rig)
{
	mls_blocks_request(rig->v.volume->state.blocks,
			   (struct mls_work){.kind = MLS_WORK_CHECKPOINT});
	sim_run_for(&rig->v.executor, 10 * SIM_SECOND);
	rig_flush(rig);
}

/* A leaf of the upper level whose few records lie far apart hides all that is between them. */
void
case_bad_sparse_leaf(void)
{
	struct rig *rig = start_with_range();
	const struct mls_region *region = &rig->v.volume->state.header.geometry.regions[0];
	const struct mls_log *table;

	/* Data beyond the range is never read, so the base need not keep it. */
	rig_flush(rig);
	rig->hollow = (struct mls_range){region->data_start, BASE_BYTES};
	rig_run(rig, (struct load){.blocks = 1500000, .sequential = true, .first = RANGE_BLOCKS});
	checkpoint(rig);
	rig->hollow.length = 0;
	SIM_REQUIRE(!upper_table_at_start(rig), "the range has not reached the bottom level");

	for (uint64_t i = 0; i < LEAF_RECORDS; i++) {
		rig_write(rig, i * (2 * MIB / MLS_BLOCK_SIZE));
	}
	checkpoint(rig);
	table = upper_table_at_start(rig);
	SIM_REQUIRE(table, "the overwrites have no leaf on the upper level");
	reopen_with_bad_block(rig, table);

	/* The scrub is the first to meet the leaf, and ends before the data that was not kept. */
	mls_volume_scrub_start(rig->v.volume, 0);
	while (sim_volume_stats(&rig->v).scrub_position_bytes < mls_bytes(RANGE_BLOCKS / 8 * 7)) {
		sim_run_for(&rig->v.executor, SIM_MS);
	}
	mls_volume_scrub_stop(rig->v.volume);
	at_least("found_by_the_scrub", (double)sim_volume_stats(&rig->v).scrub_bad_metadata_blocks,
		 1);
	at_most("lost", count_lost(rig), 0);
	require_repaired(rig);
}
