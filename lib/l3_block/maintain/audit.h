/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The logical table is the truth about which blocks are in use. An audit reads all of it, so that
 * the tables that are derived from it can be checked (check.c) or made anew (rebuild.c).
 *
 * All on the writer thread, under the maintenance lock. Calls that return a status wait.
 */

#ifndef MLS_BLOCK_AUDIT_H
#define MLS_BLOCK_AUDIT_H

#include "l2_index/scan.h"
#include "l3_block/maintain/maintenance.h"

/* A set of blocks of the base, in pages like the BVT's. */
struct mls_block_set {
	uint64_t **pages;
	uint64_t page_count;
};

struct mls_audit {
	struct mls_scan scan;
	struct mls_maintenance *maintenance;
	/* What the index owns, and how much of that is under each key. */
	struct mls_block_set owned;
	uint64_t *key_blocks;
	/* For the reverse table: blocks that it need not know yet, those it must, and their sum. */
	bool with_reverse;
	struct mls_block_set recent;
	struct mls_block_set listed;
	uint64_t sum;
	/* The first block that is owned twice, is out of range or has no key. */
	bool unsound;
	uint64_t unsound_block;
	bool out_of_memory;
};

static inline bool
mls_block_set_has(const struct mls_block_set *set, mls_hba hba)
{
	uint64_t number = hba.block >> MLS_PAGE_SHIFT;

	return number < set->page_count && set->pages[number] &&
	       mls_bit_test(set->pages[number], hba.block % MLS_PAGE_BLOCKS);
}

/* What one entry of the reverse table adds to `sum`. */
static inline uint64_t
mls_audit_pair_hash(mls_hba hba, uint64_t lba)
{
	return mls_mix(mls_mix(hba.block) ^ lba);
}

/*
 * With `for_check` it also sums up what the reverse table must hold. Without, it has the damage
 * that it meets repaired. The audit is to be freed whatever this returns.
 */
int mls_audit_run(struct mls_audit *audit, struct mls_maintenance *maintenance, bool for_check);
void mls_audit_free(struct mls_audit *audit);

/* Calls `visit` for each word of the BVT where either it or the audit has a bit. */
int mls_audit_compare_words(struct mls_audit *audit,
			    int (*visit)(struct mls_audit *audit, mls_hba hba, uint64_t valid,
					 uint64_t owned));

#endif
