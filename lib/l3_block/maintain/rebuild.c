/* SPDX-License-Identifier: BSD-3-Clause */

/* After damage, the maintenance fiber makes the validity and reverse tables anew from the logical
 * table. */

#include "l3_block/maintain/audit.h"
#include "l3_block/commit/commit.h"
#include "l3_block/services.h"

#define SPARE_REBUILD_TRIES 16u

static int
correct_word(struct mls_audit *audit, mls_hba hba, uint64_t valid, uint64_t owned)
{
	return mls_space_set_word(&audit->blocks->space, hba, owned);
}

/* Returns -EAGAIN if it met damage that must first become a poisoned range. */
static int
rebuild_validity(struct mls_blocks *blocks)
{
	struct mls_audit audit;
	int rc = mls_audit_run(&audit, blocks, false);

	if (rc == 0 && (audit.scan.met_damage || audit.unsound)) {
		rc = audit.scan.met_damage ? -EAGAIN : -EUCLEAN;
	}
	if (rc == 0) {
		/* A read may have found a record just before it was lost. */
		mls_grace_wait(&blocks->reads);
		rc = mls_audit_compare_words(&audit, correct_word);
	}
	/* Every word but the zeroes now counts as changed, so the next checkpoint writes all. */
	if (rc == 0) {
		memcpy(blocks->keys.blocks, audit.key_blocks,
		       blocks->keys.id_end * sizeof(uint64_t));
		mls_keys_drop_idle(&blocks->keys);
		rc = mls_index_clear(&blocks->index, MLS_FAMILY_WORDS);
	}
	mls_audit_free(&audit);
	return rc;
}

/* As many live records as one run of the reverse table may have. */
struct harvest {
	struct mls_scan scan;
	struct mls_entry *entries;
	uint32_t count;
	uint32_t most;
	uint64_t resume;
};

static int
harvest_puts(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct harvest *harvest = MLS_CONTAINER(scan, struct harvest, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (harvest->count == harvest->most) {
			harvest->resume = mls_record_key(record);
			return 1;
		}
		memcpy(harvest->entries[harvest->count++].record.bytes, record, MLS_RECORD_SIZE);
	}
	return 0;
}

static int
rebuild_reverse(struct mls_blocks *blocks)
{
	struct harvest harvest = {.most = blocks->index.active->capacity};
	int rc = mls_index_clear(&blocks->index, MLS_FAMILY_REVERSE);

	harvest.entries = malloc(harvest.most * sizeof(*harvest.entries));
	if (!harvest.entries) {
		return -ENOMEM;
	}
	while (rc == 0 && harvest.resume != MLS_KEY_LIMIT) {
		struct mls_selection selection = {
			.entries = harvest.entries, .end = MLS_KEY_LIMIT, .reversed = true};
		struct mls_run run = {0};

		harvest.scan = (struct mls_scan){.family = MLS_FAMILY_MAIN,
						 .first = harvest.resume,
						 .end = MLS_KEY_LIMIT,
						 .visit = harvest_puts};
		harvest.resume = MLS_KEY_LIMIT;
		harvest.count = 0;
		rc = mls_index_scan(&blocks->index, &harvest.scan);
		selection.count = harvest.count;
		if (rc >= 0) {
			rc = harvest.scan.met_damage ? -EAGAIN : mls_run_sort(&run, &selection);
		}
		mls_index_ingest(&blocks->index, MLS_FAMILY_REVERSE, &run);
		if (rc == 0) {
			rc = mls_maintenance_drain(blocks);
		}
		/* A step may have begun a checkpoint, whose run is then the one in the tree. */
		if (blocks->index.trees[MLS_FAMILY_REVERSE].run.entries == harvest.entries) {
			mls_index_ingest(&blocks->index, MLS_FAMILY_REVERSE, &(struct mls_run){0});
		}
	}
	free(harvest.entries);
	return rc;
}

static int
checkpoint(struct mls_blocks *blocks)
{
	blocks->maintenance.goal.checkpoint = true;
	return mls_maintenance_drain(blocks);
}

/*
 * Poison goes to the bottom first. Above it, it would hide records that later merges still report.
 * The mark stays in every commit until the end, so a crash starts all of this again.
 */
int
mls_rebuild_tables(struct mls_blocks *blocks)
{
	struct mls_maintenance *maintenance = &blocks->maintenance;
	uint64_t damage_seen;
	int rc;

	/* Each try mends a table at least, unless the base spoils them as they are written. */
	if (++maintenance->rebuild_tries > blocks->store->log_count + SPARE_REBUILD_TRIES) {
		return mls_blocks_fail(blocks, -EBADMSG, "rebuilding the tables of free space");
	}
	maintenance->goal.sink_poison = true;
	rc = checkpoint(blocks);
	maintenance->goal.sink_poison = false;
	if (rc == 0) {
		rc = rebuild_validity(blocks);
	}
	damage_seen = maintenance->damage_seen;
	if (rc == 0) {
		rc = checkpoint(blocks);
	}
	if (rc == 0) {
		rc = rebuild_reverse(blocks);
	}
	/* After a crash in mid-rebuild, the bits held for the last commit lack its live blocks. */
	if (rc == 0 && mls_commit_is_free(blocks)) {
		rc = mls_commit_now(blocks);
	}
	if (rc == 0 && damage_seen == maintenance->damage_seen) {
		maintenance->rebuild_log->meta[0] = 0;
		mls_store_meta_changed(maintenance->rebuild_log);
		maintenance->rebuild_tries = 0;
		blocks->counters.rebuilds++;
	}
	return rc == -EAGAIN ? 0 : rc;
}
