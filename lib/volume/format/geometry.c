/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/format/geometry.h"

#include <math.h>

#include "l2_index/memtable.h"
#include "mls/version.h"

#define FIRST_FREE_BLOCK (MLS_HEADER_B_BLOCK + 1)
#define MAX_BASE_BLOCKS (MLS_MAX_BASE_BYTES / MLS_BLOCK_SIZE)
/* Room for several batches, however small the volume. */
#define MIN_SPARE_BLOCKS 256u
#define MAX_CHUNK_BLOCKS 64u
#define MAX_JOURNAL_EDITS 65536u
#define MAX_LEVEL_RATIO 64u
#define MAX_SEGMENTS (UINT32_C(1) << 31)

static uint32_t
tuned(uint32_t given, uint64_t otherwise)
{
	return given != 0 ? given : otherwise;
}

struct mls_scale
mls_scale_for(uint32_t version, uint64_t base_blocks, const struct mls_tuning *tuning)
{
	const struct mls_tuning none = {0};
	/* Up to 18 GiB the whole index is then one level, and a look-up reads one leaf. */
	uint64_t entries = mls_clamp(base_blocks / 5, 1024, MLS_MAX_MEMTABLE_ENTRIES);
	/* Each table has up to 17 blocks of parity, so a small volume is better off with few. */
	uint64_t least_leaves = version == 1 ? 4 : (uint64_t)sqrt((double)entries) * 5 / 8;
	uint64_t edits = base_blocks / (version == 1 ? 2048 : 4096);

	tuning = tuning ? tuning : &none;
	return (struct mls_scale){
		.memtable_entries = tuned(tuning->memtable_entries, entries),
		.table_leaves = tuned(tuning->table_leaves, mls_max(entries / 640, least_leaves)),
		.level_ratio = tuned(tuning->level_ratio, 8),
		.merkle_fanout = tuned(tuning->merkle_fanout, MLS_MAX_FANOUT),
		.segment_blocks =
			tuned(tuning->segment_blocks,
			      mls_pow2_floor(mls_clamp(base_blocks / 512, MLS_MIN_SEGMENT_BLOCKS,
						       MLS_MAX_SEGMENT_BLOCKS))),
		.journal_edits = tuned(tuning->journal_edits, mls_clamp(edits, 16, 256)),
		.lineage_epochs = tuned(tuning->lineage_epochs,
					mls_clamp(base_blocks / 4, 4, MLS_MAX_LINEAGE_EPOCHS)),
		.data_keys = tuned(tuning->data_keys,
				   mls_clamp(base_blocks / 256, 32, MLS_MAX_DATA_KEYS)),
	};
}

static bool
within(uint64_t value, uint64_t low, uint64_t high)
{
	return value >= low && value <= high;
}

static bool
is_segment_size(uint32_t blocks)
{
	return within(blocks, MLS_MIN_SEGMENT_BLOCKS, MLS_MAX_SEGMENT_BLOCKS) &&
	       blocks == mls_pow2_floor(blocks);
}

bool
mls_scale_is_valid(const struct mls_scale *scale)
{
	return within(scale->memtable_entries, 32, MLS_MAX_MEMTABLE_ENTRIES) &&
	       within(scale->table_leaves, 1, MLS_MAX_TABLE_LEAVES) &&
	       within(scale->level_ratio, 2, MAX_LEVEL_RATIO) &&
	       within(scale->merkle_fanout, MLS_MIN_FANOUT, MLS_MAX_FANOUT) &&
	       is_segment_size(scale->segment_blocks) &&
	       within(scale->journal_edits, 2, MAX_JOURNAL_EDITS) &&
	       within(scale->lineage_epochs, 4, MLS_MAX_LINEAGE_EPOCHS) &&
	       within(scale->data_keys, 8, MLS_MAX_DATA_KEYS);
}

struct totals {
	uint64_t chunk_blocks;
	uint64_t chunks;
	uint64_t data_blocks;
	uint64_t segments;
	uint64_t end;
};

static struct totals
add_up(const struct mls_geometry *geometry)
{
	struct totals totals = {.end = FIRST_FREE_BLOCK};

	for (uint32_t i = 0; i < geometry->region_count; i++) {
		const struct mls_region *region = &geometry->regions[i];
		uint64_t data_blocks = (uint64_t)region->segment_count * region->segment_blocks;

		totals.chunk_blocks += (uint64_t)region->chunk_count * region->chunk_blocks;
		totals.chunks += region->chunk_count;
		totals.data_blocks += data_blocks;
		totals.segments += region->segment_count;
		totals.end = region->data_start + data_blocks;
	}
	return totals;
}

static uint64_t
advertised(const struct mls_geometry *geometry, uint64_t data_blocks)
{
	uint64_t spare =
		mls_max(mls_div_up(data_blocks * geometry->spare_percent, 100), MIN_SPARE_BLOCKS);

	return data_blocks - mls_min(data_blocks, spare);
}

static struct mls_index_shape
index_shape(const struct mls_geometry *geometry, uint64_t size, uint64_t data_blocks,
	    uint64_t segments)
{
	const struct mls_scale *scale = &geometry->scale;

	return (struct mls_index_shape){
		.memtable_entries = scale->memtable_entries,
		.table_leaves = scale->table_leaves,
		.level_ratio = scale->level_ratio,
		.note_bytes = MLS_KEY_IDS(scale->data_keys) * MLS_KEY_NOTE_SIZE,
		.keys = {size, data_blocks, mls_bvt_keys(data_blocks, segments)},
		.parity = geometry->version > 1,
	};
}

struct mls_index_shape
mls_geometry_index_shape(const struct mls_geometry *geometry)
{
	struct totals totals = add_up(geometry);

	return index_shape(geometry, geometry->size, totals.data_blocks, totals.segments);
}

static void
add_small_logs(struct mls_index_needs *needs, const struct mls_geometry *geometry,
	       const struct mls_index_shape *shape, uint32_t chunk_blocks, unsigned count,
	       uint64_t bytes)
{
	const struct mls_scale *scale = &geometry->scale;
	uint64_t blocks = bytes / MLS_BLOCK_SIZE;
	uint64_t span =
		mls_log_span(scale->merkle_fanout, mls_geometry_small_log_copies(geometry), blocks);

	needs->blocks += count * (span + chunk_blocks);
	mls_index_needs_parity(needs, shape, count, true, span, chunk_blocks);
	needs->snapshot_bytes += count * (mls_store_snapshot_bytes(scale->merkle_fanout, blocks) +
					  mls_min(bytes, MLS_BLOCK_SIZE) + 8);
}

/*
 * The reserve holds two whole generations at their worst: the one that the last commit pins, and
 * the one that goes on from it. In atomic mode the two may have no block in common.
 */
static struct mls_index_needs
reserve_for(const struct mls_geometry *geometry, uint64_t data_blocks, uint64_t segments,
	    uint32_t chunk_blocks)
{
	const struct mls_scale *scale = &geometry->scale;
	struct mls_index_shape shape = index_shape(
		geometry, mls_max(advertised(geometry, data_blocks), 1), data_blocks, segments);
	struct mls_index_needs needs = mls_index_needs(&shape, scale->merkle_fanout, chunk_blocks);

	add_small_logs(&needs, geometry, &shape, chunk_blocks, 1,
		       mls_keys_log_bytes(scale->data_keys));
	add_small_logs(&needs, geometry, &shape, chunk_blocks, MLS_LINEAGE_LOGS,
		       mls_lineage_log_bytes(scale->lineage_epochs));
	/* The two markers, and the logs of a lineage that growth has made longer. */
	needs.snapshot_bytes += (2 + MLS_LINEAGE_LOGS) * (uint64_t)128;
	needs.blocks = 2 * needs.blocks - needs.unfinished_blocks;
	/* What lies between the newest log and its parity. */
	needs.blocks += shape.parity ? MLS_DAMAGE_BLOCKS + chunk_blocks : 0;
	return needs;
}

bool
mls_geometry_guarantees_parity(const struct mls_geometry *geometry)
{
	const struct totals totals = add_up(geometry);
	const uint32_t chunk_blocks = geometry->regions[geometry->region_count - 1].chunk_blocks;

	return geometry->version > 1 &&
	       totals.chunk_blocks >=
		       reserve_for(geometry, totals.data_blocks, totals.segments, chunk_blocks)
			       .blocks;
}

/* Lays out a region of so many segments after the last. `journal` changes if it has to move. */
static struct mls_region
lay_out(const struct mls_geometry *geometry, uint64_t segments, struct mls_journal_layout *journal)
{
	const struct mls_scale *scale = &geometry->scale;
	const struct totals old = add_up(geometry);
	/* Each log may end in a short chunk, and from version 2 so may its parity. */
	const uint32_t chunks_per_table = geometry->version == 1 ? 32 : 64;
	struct mls_region region = {
		.chunk_blocks = mls_pow2_floor(
			mls_clamp(scale->table_leaves / chunks_per_table, 1, MAX_CHUNK_BLOCKS)),
		.segment_count = segments,
		.segment_blocks = scale->segment_blocks,
	};
	struct mls_index_needs needs =
		reserve_for(geometry, old.data_blocks + segments * region.segment_blocks,
			    old.segments + segments, region.chunk_blocks);
	uint64_t chunks = mls_div_up(needs.blocks - mls_min(needs.blocks, old.chunk_blocks),
				     region.chunk_blocks);
	uint64_t area = mls_journal_blocks(needs.snapshot_bytes +
					   (old.chunks + chunks) * MLS_EXTENT_BYTES) +
			scale->journal_edits;
	uint64_t copy_blocks = area > geometry->journal.area_blocks ? 2 * area : 0;
	uint64_t chunks_end = old.end + copy_blocks + chunks * region.chunk_blocks;

	region.chunk_start = old.end + copy_blocks;
	region.chunk_count = chunks;
	region.data_start =
		mls_div_up(chunks_end + copy_blocks, region.segment_blocks) * region.segment_blocks;
	/* A count that does not fit its field makes the region fit no base. */
	region.data_start += chunks > UINT32_MAX ? MAX_BASE_BLOCKS : 0;
	*journal = copy_blocks > 0 ? (struct mls_journal_layout){{old.end, chunks_end}, area, 0}
				   : geometry->journal;
	journal->edit_blocks = scale->journal_edits;
	return region;
}

/* Adds the region with the most data that fits in `base_blocks`. False if hosts gain nothing. */
static bool
add_region(struct mls_geometry *geometry, uint64_t base_blocks)
{
	const struct totals old = add_up(geometry);
	const uint64_t segment_blocks = geometry->scale.segment_blocks;
	struct mls_journal_layout journal;
	uint64_t fits = 0;
	uint64_t most = mls_min(base_blocks / segment_blocks, MAX_SEGMENTS - old.segments);
	uint64_t size;

	while (fits < most) {
		uint64_t segments = (fits + most + 1) / 2;

		if (lay_out(geometry, segments, &journal).data_start + segments * segment_blocks <=
		    base_blocks) {
			fits = segments;
		} else {
			most = segments - 1;
		}
	}
	size = advertised(geometry, old.data_blocks + fits * segment_blocks);
	if (size <= geometry->size) {
		return false;
	}
	geometry->regions[geometry->region_count] = lay_out(geometry, fits, &journal);
	geometry->region_count++;
	if (journal.copy[0] != geometry->journal.copy[0]) {
		geometry->retired_journal = geometry->journal;
	}
	geometry->journal = journal;
	geometry->base_blocks = base_blocks;
	geometry->size = size;
	return true;
}

static int
refuse_huge(uint64_t base_blocks, struct mls_error *error)
{
	return mls_error_set(error, -EINVAL,
			     "the base has %" PRIu64
			     " GiB, and a volume can use at most 1 PiB; give it a part of the base",
			     base_blocks >> 18);
}

int
mls_geometry_plan(struct mls_geometry *geometry, uint64_t base_blocks,
		  const struct mls_tuning *tuning, struct mls_error *error)
{
	if (base_blocks > MAX_BASE_BLOCKS) {
		return refuse_huge(base_blocks, error);
	}
	geometry->version = tuned(geometry->version, MLS_FORMAT_VERSION);
	geometry->first_version = geometry->version;
	geometry->scale = mls_scale_for(geometry->version, base_blocks, tuning);
	geometry->tuned = tuning != NULL;
	if ((!tuning && base_blocks < MLS_MIN_BASE_BYTES / MLS_BLOCK_SIZE) ||
	    !add_region(geometry, base_blocks)) {
		return mls_error_set(error, -EINVAL,
				     "the base is too small: it has %" PRIu64
				     " bytes, and a volume needs at least 64 MiB (%" PRIu64
				     " bytes)",
				     (uint64_t)mls_bytes(base_blocks), MLS_MIN_BASE_BYTES);
	}
	return 0;
}

static bool
try_growth(const struct mls_geometry *geometry, uint64_t base_blocks, struct mls_geometry *grown)
{
	*grown = *geometry;
	if (!grown->tuned) {
		grown->scale = mls_scale_for(grown->version, base_blocks, NULL);
	}
	return add_region(grown, base_blocks);
}

int
mls_geometry_grow(struct mls_geometry *geometry, uint64_t base_blocks, struct mls_error *error)
{
	struct mls_geometry grown;
	uint64_t step = MLS_MIB / MLS_BLOCK_SIZE;

	if (base_blocks > MAX_BASE_BLOCKS) {
		return refuse_huge(base_blocks, error);
	}
	if (geometry->region_count == MLS_MAX_REGIONS) {
		return mls_error_set(error, -EINVAL,
				     "the volume has grown %u times, which is the limit; export it "
				     "and import it into a larger one",
				     MLS_MAX_REGIONS - 1);
	}
	if (try_growth(geometry, base_blocks, &grown)) {
		*geometry = grown;
		return 0;
	}
	/* A larger base may need another level, so only a size that was tried may be named. */
	base_blocks = mls_div_up(base_blocks, step) * step;
	while (base_blocks + step < MAX_BASE_BLOCKS &&
	       !try_growth(geometry, base_blocks + step, &grown)) {
		step *= 2;
	}
	return mls_error_set(
		error, -EINVAL,
		"the base has grown too little to hold more data; make it at least %" PRIu64 " MiB",
		mls_bytes(base_blocks + step) / MLS_MIB);
}

struct part {
	uint64_t start;
	uint64_t blocks;
};

static bool
parts_lie_apart(const struct part *parts, size_t count, uint64_t base_blocks)
{
	for (size_t i = 0; i < count; i++) {
		const struct part *part = &parts[i];

		if (part->blocks == 0) {
			continue;
		}
		if (!within(part->start, FIRST_FREE_BLOCK, base_blocks) ||
		    part->blocks > base_blocks - part->start) {
			return false;
		}
		for (size_t j = 0; j < i; j++) {
			if (parts[j].blocks > 0 && parts[j].start < part->start + part->blocks &&
			    part->start < parts[j].start + parts[j].blocks) {
				return false;
			}
		}
	}
	return true;
}

bool
mls_geometry_is_valid(const struct mls_geometry *geometry)
{
	const struct mls_journal_layout *journals[] = {&geometry->journal,
						       &geometry->retired_journal};
	struct part parts[4 + 2 * MLS_MAX_REGIONS];
	uint64_t data_start = 0;
	size_t count = 0;

	if ((geometry->block_size != 512 && geometry->block_size != MLS_BLOCK_SIZE) ||
	    !within(geometry->spare_percent, MLS_MIN_SPARE_PERCENT, MLS_MAX_SPARE_PERCENT) ||
	    !within(geometry->first_version, 1, geometry->version) ||
	    geometry->base_blocks > MAX_BASE_BLOCKS || !mls_scale_is_valid(&geometry->scale) ||
	    !within(geometry->region_count, 1, MLS_MAX_REGIONS) ||
	    !within(geometry->journal.area_blocks, 1, MAX_BASE_BLOCKS) ||
	    geometry->retired_journal.area_blocks > MAX_BASE_BLOCKS) {
		return false;
	}
	for (unsigned i = 0; i < 4; i++) {
		parts[count++] = (struct part){journals[i / 2]->copy[i % 2],
					       2 * journals[i / 2]->area_blocks};
	}
	for (uint32_t i = 0; i < geometry->region_count; i++) {
		const struct mls_region *region = &geometry->regions[i];

		if (!within(region->chunk_blocks, 1, MAX_CHUNK_BLOCKS) ||
		    !is_segment_size(region->segment_blocks) || region->segment_count == 0 ||
		    region->data_start <= data_start ||
		    region->data_start % region->segment_blocks != 0) {
			return false;
		}
		data_start = region->data_start;
		parts[count++] = (struct part){region->chunk_start, (uint64_t)region->chunk_count *
									    region->chunk_blocks};
		parts[count++] = (struct part){region->data_start, (uint64_t)region->segment_count *
									   region->segment_blocks};
	}
	return parts_lie_apart(parts, count, geometry->base_blocks) &&
	       add_up(geometry).segments <= MAX_SEGMENTS &&
	       within(geometry->size, 1, advertised(geometry, add_up(geometry).data_blocks));
}
