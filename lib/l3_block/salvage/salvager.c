/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/salvage/salvager.h"

#include "base/bitmap.h"
#include "base/secret.h"
#include "l3_block/data/mend.h"

#define RETRIES 3u
/* With these, nothing shows that the commit in hand is the volume's last. */
#define COMMIT_IN_DOUBT (MLS_SALVAGE_JOURNAL | MLS_SALVAGE_FRESHNESS)

/* One pass over the volume. In secret memory. */
struct pass {
	uint8_t plain[MLS_FETCH_RECORDS][MLS_BLOCK_SIZE];
	struct mls_cipher cipher;
	struct mls_salvager *salvager;
	struct mls_salvage *salvage;
	struct mls_index_salvage *index;
	struct mls_fiber *fiber;

	/* Of the snapshot of an unfinished revert, if any: its next blocks that hold data. */
	struct mls_listing *listing;
	struct mls_stretch stretch;
	struct mls_record listed[MLS_VIEW_RECORDS];

	/* The puts of adjacent blocks that are waiting to be read. */
	struct mls_fetch fetch;
	struct mls_record records[MLS_FETCH_RECORDS];
	struct mls_device_request reads[MLS_FETCH_RECORDS];
	enum mls_salvage_verdict verdicts[MLS_FETCH_RECORDS];

	/* The run on its way to the caller, whose code must not run on a fiber's stack. */
	struct mls_task visit;
	struct mls_salvage_run run;
	int visit_status;
};

void
mls_salvager_note_damage(struct mls_salvager *salvager, enum mls_salvage_damage damage)
{
	salvager->damage |= damage;
}

static bool
is_block_ref(void *arg, uint64_t block_ref)
{
	const struct mls_salvager *salvager = arg;

	return mls_block_ref_key_id(block_ref) < MLS_KEY_IDS(salvager->keys->limit) &&
	       mls_segment_of(salvager->segments, mls_block_ref_hba(block_ref)).number !=
		       MLS_NO_SEGMENT;
}

int
mls_salvager_scan_wals(struct mls_salvager *salvager)
{
	const struct mls_wal_limits limits = {salvager->common->size, is_block_ref, salvager};
	int rc = mls_index_scan_wals(&salvager->common->index, &limits, salvager->wal_losses);

	if (salvager->wal_losses[0].records > 0 || salvager->wal_losses[1].records > 0) {
		salvager->damage |= MLS_SALVAGE_WAL;
		mls_warn(salvager->common,
			 "the WAL is damaged: reads may return older data, or fail");
	}
	return rc;
}

static void
call_visit(struct mls_task *task)
{
	struct pass *pass = MLS_CONTAINER(task, struct pass, visit);

	pass->visit_status = pass->salvage->visit(pass->salvage, &pass->run);
	mls_fiber_resume(pass->fiber);
}

static int
emit(struct pass *pass, uint64_t first, uint64_t count, enum mls_salvage_verdict verdict,
     const void *data)
{
	struct mls_salvage *salvage = pass->salvage;

	salvage->lost_bytes += verdict == MLS_SALVAGE_LOST ? mls_bytes(count) : 0;
	salvage->stale_bytes += verdict == MLS_SALVAGE_STALE ? mls_bytes(count) : 0;
	pass->run = (struct mls_salvage_run){{mls_bytes(first), mls_bytes(count)},
					     verdict,
					     verdict == MLS_SALVAGE_LOST ? NULL : data};
	pass->visit.fn = call_visit;
	mls_thread_defer(mls_fiber_thread(), &pass->visit);
	mls_fiber_suspend();
	return pass->visit_status;
}

static void
fetch_done(struct mls_fetch *fetch)
{
	mls_fiber_resume(MLS_CONTAINER(fetch, struct pass, fetch)->fiber);
}

/*
 * One bad read does not make a bad block. This is not mls_fetch_recheck, which asks the index, and
 * the index may be what is lost. Returns 0, -EBADMSG, or -EIO if the base is away.
 */
static int
decrypt_patiently(struct pass *pass, uint32_t i)
{
	struct mls_disk *disk = pass->salvager->common->disk;
	const struct mls_record *record = &pass->records[i];
	const mls_lba lba = mls_record_lba(record);
	const unsigned tries = pass->fetch.stored & mls_bit(i) ? RETRIES : 0;
	uint8_t *sealed = mls_fetch_ciphertext(&pass->fetch, i);
	int rc = mls_fetch_open(&pass->fetch, i, lba, &pass->cipher, pass->plain[i]);

	for (unsigned try = 1; try <= tries && rc != 0; try++) {
		mls_fiber_sleep(rc == -EIO ? MLS_MS << try : 0);
		if ((mls_disk_copies(disk) &&
		     mls_fetch_mend(&pass->fetch, mls_bit(i), pass->salvager->keys) == 0) ||
		    mls_disk_read(disk, mls_record_hba(record).block, 1, sealed) == 0) {
			pass->fetch.unread &= ~mls_bit(i);
			rc = mls_fetch_open(&pass->fetch, i, lba, &pass->cipher, pass->plain[i]);
		} else if (!mls_disk_answers(disk, sealed)) {
			return -EIO;
		}
	}
	return rc == 0 ? 0 : -EBADMSG;
}

static int
open_block(struct pass *pass, uint32_t i)
{
	int rc = decrypt_patiently(pass, i);

	if (rc != -EBADMSG) {
		return rc;
	}
	/* Past a gap in the index, the block may just have been used again. */
	if (pass->verdicts[i] == MLS_SALVAGE_CURRENT &&
	    mls_keys_get(pass->salvager->keys, mls_record_key_id(&pass->records[i]))) {
		pass->salvage->damage |= MLS_SALVAGE_DATA;
	}
	pass->verdicts[i] = MLS_SALVAGE_LOST;
	return 0;
}

/* Reads the blocks of the waiting puts, and gives them out. */
static int
emit_puts(struct pass *pass)
{
	const uint32_t count = pass->fetch.count;
	int rc = 0;

	if (count == 0) {
		return 0;
	}
	mls_fetch_start(&pass->fetch, pass->salvager->common->disk->queue);
	mls_fiber_suspend();
	for (uint32_t i = 0; i < count && rc == 0; i++) {
		rc = open_block(pass, i);
	}
	for (uint32_t first = 0, end = 1; end <= count && rc == 0; end++) {
		if (end == count || pass->verdicts[end] != pass->verdicts[first]) {
			rc = emit(pass, mls_record_lba(&pass->records[first]).block, end - first,
				  pass->verdicts[first], pass->plain[first]);
			first = end;
		}
	}
	mls_fetch_reset(&pass->fetch);
	return rc;
}

/* For a put, the verdict if its block authenticates. */
static enum mls_salvage_verdict
judge_survivor(const struct pass *pass, const struct mls_survivor *survivor)
{
	const enum mls_kind kind = mls_record_kind(survivor->record.bytes);

	if (kind == MLS_LOST || (kind == MLS_HOLE && survivor->table_gap)) {
		return MLS_SALVAGE_LOST;
	}
	return survivor->wal_gap || survivor->table_gap ||
			       (pass->salvager->damage & COMMIT_IN_DOUBT)
		       ? MLS_SALVAGE_STALE
		       : MLS_SALVAGE_CURRENT;
}

static int
list_more(struct pass *pass)
{
	const struct mls_deltas *deltas = pass->salvager->deltas;
	struct mls_stretch *stretch = &pass->stretch;
	const int rc = mls_listing_next(pass->listing, MLS_VIEW_RECORDS, stretch);

	if (rc == 0) {
		*stretch = (struct mls_stretch){.first = MLS_KEY_LIMIT};
	}
	return rc <= 0 ? rc
		       : mls_deltas_look_up(deltas, mls_deltas_reverting(deltas), stretch->first,
					    stretch->blocks, pass->listed);
}

/*
 * The live records are then half of a revert or a receive, and the content is the snapshot's. Under
 * a lost part of a table, an older record may be of either, so none is given.
 */
static int
find_in_snapshot(struct pass *pass, uint64_t key, struct mls_survivor *survivor)
{
	const struct mls_wal_loss *losses = pass->salvager->wal_losses;
	const struct mls_stretch *stretch = &pass->stretch;
	const int rc = key < stretch->first + stretch->blocks ? 0 : list_more(pass);
	enum mls_kind kind = MLS_HOLE;

	*survivor = (struct mls_survivor){.end = stretch->first,
					  .wal_gap = losses[0].records + losses[1].records > 0};
	if (rc == 0 && key >= stretch->first) {
		survivor->record = pass->listed[key - stretch->first];
		survivor->end = key + 1;
		kind = mls_record_kind(survivor->record.bytes);
	}
	if (kind == MLS_POISON) {
		pass->salvage->damage |= MLS_SALVAGE_INDEX;
		survivor->table_gap = true;
		kind = MLS_HOLE;
	}
	mls_record_set_head(survivor->record.bytes, key, kind);
	return rc;
}

static int
visit_all(struct pass *pass)
{
	const uint64_t size = pass->salvager->common->size;
	struct mls_fetch *fetch = &pass->fetch;
	struct mls_survivor survivor;
	int rc = 0;

	for (uint64_t key = 0; key < size && rc == 0; key = survivor.end) {
		rc = pass->listing ? find_in_snapshot(pass, key, &survivor)
				   : mls_index_salvage_find(pass->index, key, &survivor);
		if (rc == 0 && mls_record_is_put(&survivor.record)) {
			pass->records[fetch->count] = survivor.record;
			pass->verdicts[fetch->count] = judge_survivor(pass, &survivor);
			mls_fetch_add(fetch);
			rc = fetch->count == MLS_FETCH_RECORDS ? emit_puts(pass) : 0;
		} else if (rc == 0 && (rc = emit_puts(pass)) == 0) {
			if (mls_record_kind(survivor.record.bytes) == MLS_LOST) {
				pass->salvage->damage |= MLS_SALVAGE_DATA;
			}
			rc = emit(pass, key, mls_min(survivor.end, size) - key,
				  judge_survivor(pass, &survivor), NULL);
		}
	}
	return rc != 0 ? rc : emit_puts(pass);
}

static void
sum_up(const struct pass *pass)
{
	struct mls_salvage *salvage = pass->salvage;
	uint64_t stale_blocks = salvage->stale_bytes / MLS_BLOCK_SIZE;

	/* One record of a snapshot's can stand for many holes. */
	if (!(salvage->damage & COMMIT_IN_DOUBT) && !pass->listing) {
		stale_blocks = mls_min(stale_blocks, mls_index_salvage_lost_records(pass->index));
	}
	salvage->lost_at_most_bytes = salvage->lost_bytes + mls_bytes(stale_blocks);
	salvage->damage |= mls_index_salvage_met_damage(pass->index) ? MLS_SALVAGE_INDEX : 0;
}

int
mls_salvager_run(struct mls_salvager *salvager, struct mls_salvage *salvage)
{
	struct mls_common *common = salvager->common;
	const struct mls_listing_params shown = {.id = mls_deltas_reverting(salvager->deltas)};
	struct pass *pass = mls_secret_alloc(sizeof(*pass));
	int rc;

	if (!pass) {
		return -ENOMEM;
	}
	*salvage = (struct mls_salvage){.visit = salvage->visit, .damage = salvager->damage};
	pass->salvager = salvager;
	pass->salvage = salvage;
	pass->fiber = mls_fiber_self();
	mls_cipher_init(&pass->cipher, salvager->keys, common->uuid);
	/* A read-only volume frees no block, so the reads need no section of `common->reads`. */
	pass->fetch = (struct mls_fetch){
		.common = common,
		.segments = salvager->segments,
		.records = pass->records,
		.reads = pass->reads,
		.buffer = mls_disk_alloc(common->disk, MLS_FETCH_RECORDS),
		.capacity = MLS_FETCH_RECORDS,
		.done = fetch_done,
	};
	rc = pass->fetch.buffer
		     ? mls_index_salvage_create(&common->index, salvager->wal_losses, &pass->index)
		     : -ENOMEM;
	if (rc == 0 && shown.id != MLS_LIVE) {
		pass->listing = mls_listing_create(salvager->deltas, &shown);
		rc = pass->listing ? 0 : -ENOMEM;
	}
	if (rc == 0 && (rc = visit_all(pass)) == 0) {
		sum_up(pass);
	}
	mls_listing_destroy(pass->listing);
	mls_index_salvage_destroy(pass->index);
	mls_disk_free(common->disk, pass->fetch.buffer);
	mls_secret_free(pass, sizeof(*pass));
	return rc;
}
