/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/check.h"

#include "l3_block/maintain/audit.h"

static int
expect_word(struct mls_audit *audit, mls_hba hba, uint64_t valid, uint64_t owned)
{
	if (valid == owned) {
		return 0;
	}
	audit->unsound_block = hba.block + __builtin_ctzll(valid ^ owned);
	return -EBADMSG;
}

static int
subtract_reverse(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct mls_audit *audit = MLS_CONTAINER(scan, struct mls_audit, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		mls_hba hba = {mls_record_key(record)};

		if (mls_record_kind(record) != MLS_PUT) {
			return -EBADMSG;
		}
		audit->sum -= mls_block_set_has(&audit->listed, hba)
				      ? mls_audit_pair_hash(hba, mls_record_word(record))
				      : 0;
	}
	return 0;
}

static int
compare_tables(struct mls_audit *audit, struct mls_error *error)
{
	struct mls_maintenance *maintenance = audit->maintenance;
	uint64_t owned = 0;
	int rc;

	if (audit->scan.met_damage) {
		return mls_error_set(error, -EBADMSG, "a block of the logical table is damaged");
	}
	if (audit->unsound) {
		return mls_error_set(error, -EBADMSG,
				     "the logical table has a bad record for block %" PRIu64
				     " of the base",
				     audit->unsound_block);
	}
	rc = mls_audit_compare_words(audit, expect_word);
	if (mls_is_rebuilding(maintenance)) {
		return mls_error_set(error, -EBADMSG,
				     "the validity table is damaged, or awaits its rebuild; a "
				     "writable open mends it");
	}
	if (rc == -EBADMSG) {
		return mls_error_set(error, rc,
				     "the logical and validity tables disagree about block %" PRIu64
				     " of the base",
				     audit->unsound_block);
	}
	for (uint32_t id = 0; id < maintenance->keys->id_end && rc == 0; id++) {
		if (maintenance->keys->blocks[id] != audit->key_blocks[id]) {
			return mls_error_set(
				error, -EBADMSG,
				"the count of blocks under data key %" PRIu32 " is wrong", id);
		}
		owned += audit->key_blocks[id];
	}
	if (rc == 0 && owned != maintenance->space->segments.valid_blocks) {
		return mls_error_set(error, -EBADMSG,
				     "the segments' counts disagree with the validity table");
	}
	audit->scan = (struct mls_scan){.family = MLS_FAMILY_REVERSE,
					.first = 0,
					.end = MLS_KEY_LIMIT,
					.visit = subtract_reverse};
	if (rc == 0) {
		rc = mls_index_scan(&maintenance->common->index, &audit->scan);
	}
	if (rc == -EBADMSG || (rc == 0 && audit->sum != 0)) {
		return mls_error_set(error, -EBADMSG,
				     "the reverse table is damaged, or disagrees with the logical "
				     "table; a scrub mends damage");
	}
	if (rc == 0) {
		rc = mls_store_check(maintenance->common->store);
	}
	return rc == -EBADMSG
		       ? mls_error_set(error, rc,
				       "the chunk allocator disagrees with the table of logs")
		       : rc;
}

int
mls_check_tables(struct mls_maintenance *maintenance, struct mls_error *error)
{
	const struct mls_work due = {.kind = MLS_WORK_DUE, .wait = true};
	struct mls_audit audit;
	bool may_rebuild = true;
	int rc;

	do {
		if (mls_is_rebuilding(maintenance)) {
			may_rebuild = mls_maintenance_request(maintenance, due) == 0;
		}
		mls_mutex_lock(&maintenance->lock);
		mls_mutex_lock(&maintenance->common->lock);
		rc = mls_audit_run(&audit, maintenance, true);
		if (rc == 0) {
			rc = compare_tables(&audit, error);
		}
		mls_audit_free(&audit);
		mls_mutex_unlock(&maintenance->common->lock);
		mls_mutex_unlock(&maintenance->lock);
	} while (mls_is_rebuilding(maintenance) && may_rebuild);
	if (rc == -EBADMSG && maintenance->common->state == MLS_STATE_FAILED) {
		return mls_error_set(error, -EROFS,
				     "the volume has failed, perhaps halfway through a change in "
				     "memory; open it again, and check it then");
	}
	if (rc != 0 && rc != -EBADMSG) {
		mls_error_set(error, rc, "the check could not read the index: %s", strerror(-rc));
	}
	return rc;
}
