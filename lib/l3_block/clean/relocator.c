/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/relocator.h"

#include "base/secret.h"
#include "l2_index/lookup.h"
#include "l3_block/data/mend.h"
#include "l3_block/order/bypass.h"

#define WINDOWS 3u
#define OUTPUTS 9u
#define WINDOW_BLOCKS MLS_DEVICE_MAX_BLOCKS
/* The cleaner reads over gaps up to this long, since a request costs more than a few blocks. */
#define LONGEST_GAP 32u
#define RETRIES 3u

/* Blocks that are read together. Nothing keeps them from being freed meanwhile. */
struct window {
	struct mls_relocator *relocator;
	bool arrived;
	struct mls_fetch fetch;
	struct mls_record records[MLS_FETCH_RECORDS];
	struct mls_device_request reads[MLS_FETCH_RECORDS];
};

/* Blocks that are written together. */
struct output {
	struct mls_relocator *relocator;
	bool sent;
	struct mls_batch batch;
};

/* In secret memory. */
struct mls_relocator {
	struct mls_cipher cipher;
	uint8_t plain[MLS_BLOCK_SIZE];
	/* The bytes that were checked are the ones written, so the base must not reach them. */
	uint8_t sealed[MLS_BLOCK_SIZE];
	struct mls_order *order;
	struct mls_relocation *relocation;
	struct mls_grace_reader *reading;
	uint8_t *buffers;
	struct mls_event ended;
	int status;

	/*
	 * Two rings. The windows [opened, started) are in flight, and one output is being filled.
	 */
	uint64_t opened;
	uint64_t started;
	uint64_t filling;
	struct window windows[WINDOWS];
	struct output outputs[OUTPUTS];
};

static void
note_status(struct mls_relocator *relocator, int status)
{
	relocator->status = relocator->status != 0 ? relocator->status : status;
}

static void
window_arrived(struct mls_fetch *fetch)
{
	struct window *window = MLS_CONTAINER(fetch, struct window, fetch);

	window->arrived = true;
	mls_event_signal(&window->relocator->ended);
}

static void
output_ended(struct mls_task *task)
{
	struct output *output = MLS_CONTAINER(task, struct output, batch.item.task);
	struct mls_batch *batch = &output->batch;

	if (batch->item.status == 0) {
		output->relocator->relocation->moved +=
			batch->count - __builtin_popcountll(batch->outdated);
	}
	note_status(output->relocator, batch->item.status);
	batch->count = 0;
	output->sent = false;
	mls_event_signal(&output->relocator->ended);
}

struct mls_relocator *
mls_relocator_create(struct mls_order *order, struct mls_relocation *relocation)
{
	struct mls_common *common = order->common;
	struct mls_relocator *relocator = mls_secret_alloc(sizeof(*relocator));
	uint8_t *buffer =
		mls_disk_alloc(common->disk, WINDOWS * WINDOW_BLOCKS + OUTPUTS * MLS_BATCH_BLOCKS);
	struct mls_grace_reader *reading = mls_grace_join(&common->reads);

	if (!relocator || !buffer || !reading) {
		mls_grace_part(reading);
		mls_secret_free(relocator, sizeof(*relocator));
		mls_disk_free(common->disk, buffer);
		return NULL;
	}
	relocator->order = order;
	relocator->relocation = relocation;
	relocator->reading = reading;
	relocator->buffers = buffer;
	mls_cipher_init(&relocator->cipher, order->keys, common->uuid);
	for (unsigned i = 0; i < WINDOWS; i++, buffer += mls_bytes(WINDOW_BLOCKS)) {
		struct window *window = &relocator->windows[i];

		window->relocator = relocator;
		window->fetch = (struct mls_fetch){
			.common = common,
			.segments = &order->space->segments,
			.records = window->records,
			.reads = window->reads,
			.buffer = buffer,
			.capacity = WINDOW_BLOCKS,
			.copy = relocator->sealed,
			.done = window_arrived,
		};
	}
	for (unsigned i = 0; i < OUTPUTS; i++, buffer += mls_bytes(MLS_BATCH_BLOCKS)) {
		struct output *output = &relocator->outputs[i];

		output->relocator = relocator;
		output->batch.item = (struct mls_item){
			.home = common->writer, .done = output_ended, .type = MLS_ITEM_BATCH};
		output->batch.cause = MLS_CAUSE_CLEANER;
		output->batch.buffer = buffer;
	}
	return relocator;
}

void
mls_relocator_destroy(struct mls_relocator *relocator)
{
	if (relocator) {
		mls_grace_part(relocator->reading);
		mls_disk_free(relocator->order->common->disk, relocator->buffers);
		mls_secret_free(relocator, sizeof(*relocator));
	}
}

static void
await_output(struct mls_relocator *relocator, const struct output *output)
{
	while (output->sent) {
		mls_event_wait(&relocator->ended);
	}
}

/* The segment that admitted a batch may go to another head during a wait for the index. */
static int
await_turn(struct mls_relocator *relocator, uint32_t blocks)
{
	int rc;

	do {
		rc = relocator->relocation->admit(relocator->relocation, blocks);
		rc = rc != 0 ? rc : mls_order_await_bypass(relocator->order, blocks);
	} while (rc > 0);
	return rc;
}

/* Sends the output that is being filled, and waits until the next one is free. */
static void
send_output(struct mls_relocator *relocator)
{
	struct output *output = &relocator->outputs[relocator->filling % OUTPUTS];
	struct mls_batch *batch = &output->batch;
	int rc = relocator->status;

	if (batch->count == 0) {
		return;
	}
	batch->head = relocator->relocation->head;
	batch->data_count = batch->count;
	batch->conditional = UINT64_MAX >> (64 - batch->count);
	output->sent = true;
	rc = rc != 0 ? rc : await_turn(relocator, batch->count);
	if (rc == 0) {
		mls_order_bypass(relocator->order, batch);
	} else {
		batch->item.status = rc;
		output_ended(&batch->item.task);
	}
	await_output(relocator, &relocator->outputs[++relocator->filling % OUTPUTS]);
}

/*
 * Returns 0 if the address still has the record, -ESTALE if not, -EBADMSG if unknown, or an errno.
 */
static int
require_current(struct mls_relocator *relocator, const struct mls_record *record)
{
	struct mls_record current;
	int rc = mls_index_get(&relocator->order->common->index, mls_record_lba(record).block,
			       &current);

	if (rc != 0 || mls_record_same(&current, record)) {
		return rc;
	}
	return mls_record_unread(current.bytes) ? -EBADMSG : -ESTALE;
}

/*
 * Leaves the block in `sealed`. -EBADMSG if it is unreadable, -ESTALE if it is dead, or an errno.
 */
static int
check_block(struct mls_relocator *relocator, struct window *window, uint32_t i)
{
	const struct mls_retry retry = {RETRIES, &relocator->cipher, relocator->plain};
	const struct mls_record *record = &window->records[i];
	const mls_lba lba = mls_record_lba(record);
	int status = mls_fetch_open(&window->fetch, i, lba, &relocator->cipher, relocator->plain);
	unsigned section;
	int rc;

	if (status == 0) {
		return 0;
	}
	/* A mirror repairs what it reads again, so the place must not go to another block now. */
	section = mls_grace_enter(relocator->reading);
	rc = require_current(relocator, record);
	rc = rc != 0 ? rc : mls_fetch_recheck(&window->fetch, i, lba, status, retry);
	mls_grace_leave(relocator->reading, section);
	return rc;
}

static void
note_unreadable(struct mls_relocator *relocator)
{
	relocator->relocation->failed++;
	mls_count_failed_checks(relocator->order->common, 1);
}

/* Waits for the oldest window, and hands its blocks to the outputs. */
static void
open_window(struct mls_relocator *relocator)
{
	struct window *window = &relocator->windows[relocator->opened++ % WINDOWS];

	while (!window->arrived) {
		mls_event_wait(&relocator->ended);
	}
	for (uint32_t i = 0; i < window->fetch.count && relocator->status == 0; i++) {
		struct mls_batch *batch = &relocator->outputs[relocator->filling % OUTPUTS].batch;
		int rc = check_block(relocator, window, i);

		if (rc == 0) {
			memcpy(batch->buffer + mls_bytes(batch->count), relocator->sealed,
			       MLS_BLOCK_SIZE);
			batch->records[batch->count] = batch->expected[batch->count] =
				window->records[i];
			batch->records[batch->count++].bytes[0] = MLS_PUT;
		} else if (rc == -EBADMSG) {
			note_unreadable(relocator);
		} else if (rc != -ESTALE) {
			note_status(relocator, rc);
		}
		if (batch->count == MLS_BATCH_BLOCKS) {
			send_output(relocator);
		}
	}
	mls_fiber_pause();
}

/* The cleaner's candidates are in the order of the base, and a window of them is one request. */
static size_t
count_for_window(const struct mls_candidate *candidates, size_t count, bool adjacent)
{
	size_t taken = 0;

	while (taken < mls_min(count, MLS_FETCH_RECORDS) &&
	       (!adjacent ||
		candidates[taken].from.block - candidates[0].from.block < WINDOW_BLOCKS)) {
		taken++;
	}
	return taken;
}

int
mls_relocator_add(struct mls_relocator *relocator, const struct mls_candidate *candidates,
		  size_t count)
{
	const bool cleans = relocator->relocation->head != MLS_HEAD_DEFRAG;
	struct mls_common *common = relocator->order->common;
	struct window *window = &relocator->windows[relocator->started % WINDOWS];
	struct mls_fetch *fetch = &window->fetch;

	if (relocator->started - relocator->opened == WINDOWS) {
		open_window(relocator);
	}
	count = count_for_window(candidates, count, cleans);
	for (size_t i = 0; i < count; i++) {
		mls_index_prefetch(&common->index, mls_index_view(&common->index),
				   candidates[i].lba.block);
	}
	mls_fetch_reset(fetch);
	fetch->longest_gap = cleans ? LONGEST_GAP : 0;
	for (size_t i = 0; i < count && relocator->status == 0; i++) {
		struct mls_record *record = &window->records[fetch->count];
		int rc = mls_index_get(&common->index, candidates[i].lba.block, record);

		if (rc != 0) {
			note_status(relocator, rc);
		} else if (mls_record_unread(record->bytes)) {
			note_unreadable(relocator);
		} else if (mls_record_is_put(record) &&
			   (!cleans || mls_record_hba(record).block == candidates[i].from.block)) {
			mls_fetch_add(fetch);
		}
	}
	if (relocator->status != 0) {
		return relocator->status;
	}
	relocator->started++;
	window->arrived = false;
	mls_count(&common->disk->read_blocks, fetch->buffer_used);
	mls_fetch_start(fetch, common->disk->queue);
	return (int)count;
}

int
mls_relocator_finish(struct mls_relocator *relocator)
{
	int rc;

	while (relocator->opened < relocator->started) {
		open_window(relocator);
	}
	send_output(relocator);
	for (unsigned i = 0; i < OUTPUTS; i++) {
		await_output(relocator, &relocator->outputs[i]);
	}
	mls_cipher_forget(&relocator->cipher);
	rc = relocator->status;
	relocator->status = 0;
	return rc;
}
