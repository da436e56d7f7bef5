/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The main family of a damaged, read-only index. Where a look-up would fail, this goes on to older
 * records, and says what it passed over. All calls wait, on the writer thread.
 */

#ifndef MLS_INDEX_SALVAGE_H
#define MLS_INDEX_SALVAGE_H

#include "l2_index/index.h"
#include "l2_index/salvage/wal_scan.h"

/* The active memtable's and the frozen one's. */
#define MLS_WALS 2u

/* After mls_index_recover gave -EBADMSG: fills the memtables anew, and `losses` for each WAL. */
int mls_index_scan_wals(struct mls_index *index, const struct mls_wal_limits *limits,
			struct mls_wal_loss *losses);

/* The newest surviving record of the keys from the one asked for up to `end`. */
struct mls_survivor {
	/* A hole if there is none. Never a poisoned range. */
	struct mls_record record;
	uint64_t end;
	/* A newer record may have been in a gap of a WAL, or in a lost part of a table. */
	bool wal_gap;
	bool table_gap;
};

struct mls_index_salvage;

/* Unless `*salvage` is left NULL, destroy it whatever this returns. */
int mls_index_salvage_create(struct mls_index *index, const struct mls_wal_loss *losses,
			     struct mls_index_salvage **salvage);
void mls_index_salvage_destroy(struct mls_index_salvage *salvage);

/* Keys must not fall from call to call. Returns 0, or -EIO if the base is away. */
int mls_index_salvage_find(struct mls_index_salvage *salvage, uint64_t key,
			   struct mls_survivor *survivor);

/* Of the keys asked for so far: whether a table was damaged, and a bound on the records lost. */
bool mls_index_salvage_met_damage(const struct mls_index_salvage *salvage);
uint64_t mls_index_salvage_lost_records(const struct mls_index_salvage *salvage);

#endif
