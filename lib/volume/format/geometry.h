/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a base is divided.
 *
 *   | header A | unused | header B | journal A | chunks | journal B | data segments |
 *
 * Growth adds a region at the end: a larger journal if one is needed, more chunks, more segments.
 */

#ifndef MLS_VOLUME_GEOMETRY_H
#define MLS_VOLUME_GEOMETRY_H

#include "l3_block/blocks.h"

#define MLS_DEFAULT_SPARE_PERCENT 10u
#define MLS_MIN_SPARE_PERCENT 5u
#define MLS_MAX_SPARE_PERCENT 50u

#define MLS_LINEAGE_ENTRY_SIZE (MLS_SEED_SIZE + 8u)
#define MLS_MAX_LINEAGE_EPOCHS 65536u
/* Four that are full, the one being filled, and one that replaces another. */
#define MLS_LINEAGE_LOGS 6u

static inline uint64_t
mls_lineage_log_bytes(uint32_t epochs)
{
	return mls_div_up(epochs, 4) * MLS_LINEAGE_ENTRY_SIZE;
}

/* Sizes that follow from the size of the base. */
struct mls_scale {
	uint32_t memtable_entries;
	uint32_t table_leaves;
	uint32_t level_ratio;
	uint32_t merkle_fanout;
	uint32_t segment_blocks;
	uint32_t journal_edits;
	uint32_t lineage_epochs;
	uint32_t data_keys;
};

struct mls_region {
	uint64_t chunk_start;
	uint32_t chunk_count;
	uint32_t chunk_blocks;
	uint64_t data_start;
	uint32_t segment_count;
	uint32_t segment_blocks;
};

struct mls_geometry {
	/*
	 * Of the format, now and when the volume was made. From 2, the reserve is sized for parity.
	 */
	uint32_t version;
	uint32_t first_version;
	uint32_t block_size;
	uint32_t spare_percent;
	/* In blocks of 4 KiB: what hosts see, and the base as it was when last divided. */
	uint64_t size;
	uint64_t base_blocks;
	struct mls_scale scale;
	/* The scale was given, and does not change with growth. */
	bool tuned;
	struct mls_journal_layout journal;
	/* Where the journal lay before it last moved; no blocks if it never has. */
	struct mls_journal_layout retired_journal;
	uint32_t region_count;
	struct mls_region regions[MLS_MAX_REGIONS];
};

bool mls_scale_is_valid(const struct mls_scale *scale);

/* The scale for a base, with what `tuning`, which may be NULL, overrides. */
struct mls_scale mls_scale_for(uint32_t version, uint64_t base_blocks,
			       const struct mls_tuning *tuning);

/*
 * These two return 0 or -EINVAL. The first needs `block_size` and `spare_percent` set, and takes a
 * `version` of 0 for the latest.
 */
int mls_geometry_plan(struct mls_geometry *geometry, uint64_t base_blocks,
		      const struct mls_tuning *tuning, struct mls_error *error);
int mls_geometry_grow(struct mls_geometry *geometry, uint64_t base_blocks, struct mls_error *error);

/* Whether every size is within its limits, and all parts lie apart within the base. */
bool mls_geometry_is_valid(const struct mls_geometry *geometry);

/* How often the keys and the lineage are written: twice, if they may have to do without parity. */
static inline unsigned
mls_geometry_small_log_copies(const struct mls_geometry *geometry)
{
	return geometry->first_version == 1 ? 2 : 1;
}

/* Whether the reserve holds every log with its parity, whatever the volume comes to hold. */
bool mls_geometry_guarantees_parity(const struct mls_geometry *geometry);

struct mls_index_shape mls_geometry_index_shape(const struct mls_geometry *geometry);

#endif
