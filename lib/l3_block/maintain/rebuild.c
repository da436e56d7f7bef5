/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/rebuild.h"

#include "l3_block/maintain/audit.h"

static int
correct_word(struct mls_audit *audit, mls_hba hba, uint64_t valid, uint64_t owned)
{
	return mls_space_set_word(audit->maintenance->space, hba, owned);
}

/* Needs all of the logical table: the blocks and keys of a leaf that it missed would be freed. */
static int
rebuild_validity(struct mls_maintenance *maintenance)
{
	struct mls_audit audit;
	int rc = mls_audit_run(&audit, maintenance, false);

	if (rc == 0 && (audit.scan.met_damage || audit.unsound)) {
		rc = audit.scan.met_damage ? -EBADMSG : -EUCLEAN;
	}
	if (rc == 0) {
		/* A read may have found a record just before it was lost. */
		mls_await_readers(maintenance->common);
		rc = mls_audit_compare_words(&audit, correct_word);
	}
	/* Every word but the zeroes now counts as changed, so the next checkpoint writes all. */
	if (rc == 0) {
		mls_keys_set_blocks(maintenance->keys, audit.key_blocks);
		mls_keys_drop_idle(maintenance->keys);
		rc = mls_index_clear(&maintenance->common->index, MLS_FAMILY_WORDS);
	}
	mls_audit_free(&audit);
	return rc;
}

/* Takes steps until there is none left. */
static int
drain(struct mls_maintenance *maintenance)
{
	const struct mls_common *common = maintenance->common;
	int rc;

	do {
		rc = common->stopping || !mls_is_writable(common)
			     ? -ECANCELED
			     : mls_maintenance_step(maintenance);
	} while (rc > 0);
	return rc;
}

/* As many live records as one run of the reverse table may have. */
struct stretch {
	struct mls_scan scan;
	struct mls_entry *entries;
	uint32_t count;
	uint32_t most;
	uint64_t resume;
};

static int
collect_records(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct stretch *stretch = MLS_CONTAINER(scan, struct stretch, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (stretch->count == stretch->most) {
			stretch->resume = mls_record_key(record);
			return 1;
		}
		memcpy(stretch->entries[stretch->count++].record.bytes, record, MLS_RECORD_SIZE);
	}
	return 0;
}

static int
rebuild_reverse(struct mls_maintenance *maintenance)
{
	struct stretch stretch = {.most = maintenance->common->index.active->capacity};
	int rc = mls_index_clear(&maintenance->common->index, MLS_FAMILY_REVERSE);

	stretch.entries = malloc(stretch.most * sizeof(*stretch.entries));
	if (!stretch.entries) {
		return -ENOMEM;
	}
	while (rc == 0 && stretch.resume != MLS_KEY_LIMIT) {
		struct mls_selection selection = {
			.entries = stretch.entries, .end = MLS_KEY_LIMIT, .reversed = true};
		struct mls_run run = {0};

		stretch.scan = (struct mls_scan){.family = MLS_FAMILY_MAIN,
						 .first = stretch.resume,
						 .end = MLS_KEY_LIMIT,
						 .visit = collect_records};
		stretch.resume = MLS_KEY_LIMIT;
		stretch.count = 0;
		rc = mls_index_scan(&maintenance->common->index, &stretch.scan);
		selection.count = stretch.count;
		if (rc >= 0) {
			rc = stretch.scan.met_damage ? -EBADMSG : mls_run_sort(&run, &selection);
		}
		mls_index_ingest(&maintenance->common->index, MLS_FAMILY_REVERSE, &run);
		if (rc == 0) {
			rc = drain(maintenance);
		}
		/* A step may have begun a checkpoint, whose run is then the one in the tree. */
		if (maintenance->common->index.trees[MLS_FAMILY_REVERSE].run.entries ==
		    stretch.entries) {
			mls_index_ingest(&maintenance->common->index, MLS_FAMILY_REVERSE,
					 &(struct mls_run){0});
		}
	}
	free(stretch.entries);
	return rc;
}

static int
checkpoint(struct mls_maintenance *maintenance)
{
	maintenance->goal.checkpoint = true;
	return drain(maintenance);
}

/*
 * Poison goes to the bottom first. Above it, it would hide records that later merges still report.
 * The mark stays in every commit until the end, so a crash starts all of this again.
 */
int
mls_rebuild_tables(struct mls_maintenance *maintenance)
{
	uint64_t damage_seen;
	int rc;

	maintenance->goal.sink_poison = true;
	rc = checkpoint(maintenance);
	maintenance->goal.sink_poison = false;
	if (rc == 0) {
		rc = rebuild_validity(maintenance);
	}
	damage_seen = maintenance->damage_seen;
	if (rc == 0) {
		rc = checkpoint(maintenance);
	}
	if (rc == 0) {
		rc = rebuild_reverse(maintenance);
	}
	/* After a crash in mid-rebuild, the bits held for the last commit lack its live blocks. */
	if (rc == 0 && mls_commit_is_free(maintenance->commit)) {
		rc = mls_commit_now(maintenance->commit, NULL);
	}
	if (rc == 0 && damage_seen != maintenance->damage_seen) {
		rc = -EBADMSG;
	}
	if (rc == 0) {
		maintenance->rebuild_log->meta[0] = 0;
		mls_store_meta_changed(maintenance->rebuild_log);
		maintenance->rebuilds++;
	}
	return rc;
}
