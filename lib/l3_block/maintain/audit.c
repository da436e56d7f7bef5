/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/maintain/audit.h"

#include "l3_block/space/bvt.h"

static void
set_add(struct mls_audit *audit, struct mls_block_set *set, mls_hba hba)
{
	uint64_t **page = &set->pages[hba.block >> MLS_PAGE_SHIFT];

	if (!*page) {
		*page = calloc(1, MLS_PAGE_BYTES);
	}
	if (*page) {
		mls_bit_set(*page, hba.block % MLS_PAGE_BLOCKS);
	} else {
		audit->out_of_memory = true;
	}
}

static bool
own(struct mls_audit *audit, uint64_t block_ref)
{
	mls_hba hba = mls_block_ref_hba(block_ref);

	if (mls_segment_of(&audit->maintenance->space->segments, hba).number == MLS_NO_SEGMENT ||
	    !mls_keys_get(audit->maintenance->keys, mls_block_ref_key_id(block_ref)) ||
	    mls_block_set_has(&audit->owned, hba)) {
		audit->unsound_block = audit->unsound ? audit->unsound_block : hba.block;
		audit->unsound = true;
		return false;
	}
	set_add(audit, &audit->owned, hba);
	audit->key_blocks[mls_block_ref_key_id(block_ref)]++;
	return true;
}

static void
own_unreported(struct mls_scan *scan, uint64_t block_ref)
{
	own(MLS_CONTAINER(scan, struct mls_audit, scan), block_ref);
}

static int
own_live(struct mls_scan *scan, const uint8_t *bytes, size_t count)
{
	struct mls_audit *audit = MLS_CONTAINER(scan, struct mls_audit, scan);
	const struct mls_record *records = (const struct mls_record *)bytes;
	struct mls_common *common = audit->maintenance->common;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *record = records[i].bytes;
		mls_hba hba = mls_record_hba(&records[i]);

		if (mls_record_unread(record)) {
			continue;
		}
		if (!mls_record_is_put(&records[i])) {
			/* A scrub finds what snapshots have lost. */
			if (mls_record_key(record) < common->size) {
				mls_list_damage(common, mls_record_key(record),
						mls_min(mls_record_end(record), common->size));
			}
		} else if (own(audit, mls_record_word(record)) && audit->with_reverse &&
			   !mls_block_set_has(&audit->recent, hba)) {
			set_add(audit, &audit->listed, hba);
			audit->sum += mls_audit_pair_hash(hba, mls_record_key(record));
		}
	}
	if (common->stopping) {
		return -ECANCELED;
	}
	return audit->out_of_memory ? -ENOMEM : 0;
}

static void
note_recent(struct mls_audit *audit, const struct mls_memtable *memtable)
{
	for (uint32_t i = 0; memtable && i < memtable->count; i++) {
		if (mls_record_is_put(&memtable->entries[i].record)) {
			set_add(audit, &audit->recent,
				mls_record_hba(&memtable->entries[i].record));
		}
	}
}

int
mls_audit_run(struct mls_audit *audit, struct mls_maintenance *maintenance, bool for_check)
{
	struct mls_block_set *sets[] = {&audit->owned, &audit->recent, &audit->listed};
	int rc;

	*audit = (struct mls_audit){
		.scan = {.family = MLS_FAMILY_MAIN,
			 .first = 0,
			 .end = MLS_KEY_LIMIT,
			 .visit = own_live,
			 .unreported = own_unreported,
			 .repair = !for_check},
		.maintenance = maintenance,
		.key_blocks =
			calloc((size_t)MLS_KEY_IDS(maintenance->keys->limit), sizeof(uint64_t)),
		.with_reverse = for_check,
	};
	for (size_t i = 0; i < MLS_COUNT_OF(sets); i++) {
		sets[i]->pages = calloc(maintenance->space->page_count, sizeof(uint64_t *));
		sets[i]->page_count = sets[i]->pages ? maintenance->space->page_count : 0;
		audit->out_of_memory |= !sets[i]->pages;
	}
	if (audit->out_of_memory || !audit->key_blocks) {
		return -ENOMEM;
	}
	if (for_check) {
		note_recent(audit, maintenance->common->index.active);
		note_recent(audit, maintenance->common->index.frozen);
	}
	rc = mls_index_scan(&maintenance->common->index, &audit->scan);
	return rc == 0 && audit->out_of_memory ? -ENOMEM : rc;
}

void
mls_audit_free(struct mls_audit *audit)
{
	struct mls_block_set *sets[] = {&audit->owned, &audit->recent, &audit->listed};

	for (size_t i = 0; i < MLS_COUNT_OF(sets); i++) {
		for (uint64_t page = 0; page < sets[i]->page_count; page++) {
			free(sets[i]->pages[page]);
		}
		free(sets[i]->pages);
	}
	free(audit->key_blocks);
}

int
mls_audit_compare_words(struct mls_audit *audit, int (*visit)(struct mls_audit *audit, mls_hba hba,
							      uint64_t valid, uint64_t owned))
{
	struct mls_space *space = audit->maintenance->space;
	int rc = 0;

	for (uint64_t number = 0; number < audit->owned.page_count && rc == 0; number++) {
		const uint64_t *owned = audit->owned.pages[number];

		if (!owned && !mls_bvt_page_in_use(space, number)) {
			continue;
		}
		rc = mls_bvt_load(space, (mls_hba){number << MLS_PAGE_SHIFT});
		for (uint64_t word = 0; word < MLS_PAGE_WORDS && rc == 0; word++) {
			uint64_t valid = space->pages[number]->valid[word];
			uint64_t wanted = owned ? owned[word] : 0;

			if (valid != 0 || wanted != 0) {
				rc = visit(audit, (mls_hba){(number << MLS_PAGE_SHIFT) + 64 * word},
					   valid, wanted);
			}
		}
		mls_fiber_pause();
	}
	return rc;
}
