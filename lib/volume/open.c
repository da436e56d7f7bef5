/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's life is one fiber, which opens it, runs the calls of admin.h, and closes it. */

#include "l3_block/io/channel.h"
#include "l3_block/commit/commit.h"
#include "l3_block/services.h"
#include "device/readback.h"
#include "volume/volume.h"

static int
connect_base(struct mls_volume *volume)
{
	struct mls_volume_params *params = &volume->params;

	if (!params->compactor.thread || params->verify_commits) {
		params->compactor = params->writer;
	}
	volume->disk = (struct mls_disk){.device = params->device,
					 .queue = params->writer.queue,
					 .takes_flush = params->device->can_flush};
	volume->compactor_disk =
		(struct mls_disk){.device = params->device, .queue = params->compactor.queue};
	if (params->verify_commits && !params->read_only) {
		volume->readback = mls_readback_create(params->device, params->writer.queue);
		if (!volume->readback) {
			return -ENOMEM;
		}
		volume->disk.queue = volume->readback;
		volume->disk.takes_flush = true;
	}
	volume->buffer = mls_disk_alloc(&volume->disk, 1);
	volume->journal = mls_journal_create(&volume->disk);
	return volume->buffer && volume->journal ? 0 : -ENOMEM;
}

static int
draw_epoch(struct mls_volume *volume, struct mls_error *error)
{
	int rc = mls_epoch_draw(&volume->next_epoch, volume->header.uuid);

	if (rc != 0) {
		return mls_error_set(error, rc, "%s",
				     rc == -EIO ? "the system gives no random numbers"
						: "there is too little memory to open a volume");
	}
	memcpy(volume->anchoring.owner, volume->next_epoch.id, MLS_EPOCH_SIZE);
	return 0;
}

/* The first writes of an open. Its snapshot mends the journal. */
static int
take_charge(struct mls_volume *volume)
{
	const struct mls_journal_layout *retired = &volume->header.geometry.retired_journal;
	int rc = mls_volume_check_headers(volume, true);

	rc = rc < 0 ? rc : 0;
	if (rc == 0 && retired->area_blocks > 0) {
		rc = mls_volume_wipe_retired_journal(volume, retired);
	}
	if (rc == 0 && volume->params.anchor) {
		volume->meta.anchored = true;
		mls_volume_save_meta(volume);
	}
	return rc != 0 ? rc : mls_volume_begin_epoch(volume);
}

static int
start_work(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	struct mls_thread *writer = volume->params.writer.thread;
	int rc = mls_blocks_start(blocks);

	/* A commit holds the dead blocks not yet found, and atomic mode has only so much room. */
	if (rc == 0 && mls_blocks_atomic(blocks) &&
	    mls_index_unsettled(&blocks->index) > mls_blocks_spare(blocks) / 4) {
		rc = mls_maintenance_reclaim(blocks);
		rc = rc != 0 ? rc : mls_commit_now(blocks);
	}
	if (rc == 0) {
		rc = mls_rekey_shed_keys(volume);
	}
	if (rc == 0) {
		rc = mls_fiber_group_spawn(&blocks->background, writer, mls_rekey_main, volume);
	}
	if (rc == 0 && volume->params.anchor) {
		/* If this fails, the first flush tries again. */
		mls_anchoring_update(volume, NULL);
		rc = mls_fiber_group_spawn(&volume->anchoring.fibers, writer, mls_anchoring_main,
					   volume);
	}
	return rc;
}

static int
open_volume(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
	int rc = mls_volume_params_check(params, error);

	if (rc == 0 && !mls_aead_supported()) {
		rc = mls_error_set(error, -ENOTSUP, "this processor lacks AES-NI or PCLMULQDQ");
	}
	if (rc == 0 && connect_base(volume) != 0) {
		rc = mls_error_set(error, -ENOMEM, "there is too little memory for I/O");
	}
	if (rc == 0) {
		rc = mls_volume_mount(volume, error);
	}
	if (rc == 0 && !params->read_only) {
		rc = mls_header_require_writable(&volume->header, error);
	}
	if (rc == 0 && params->receipt) {
		rc = mls_volume_verify_receipt(volume, params->receipt, error);
	}
	if (rc == 0 && !params->read_only) {
		rc = draw_epoch(volume, error);
	}
	/*
	 * The commit that recovery found may be in the base's cache only. It must be durable before
	 * the anchor names it, and before the journal's other area is written over.
	 */
	if (rc == 0 && !params->read_only && mls_disk_flush(&volume->disk) != 0) {
		rc = mls_error_set(
			error, -EIO,
			"the base fails to flush; the volume may still open with read_only");
	}
	if (rc == 0) {
		rc = mls_anchor_take_over(volume, error);
	}
	if (rc != 0 || params->read_only) {
		return rc;
	}
	rc = take_charge(volume);
	if (rc == 0) {
		rc = start_work(volume);
	}
	if (rc == -EROFS) {
		return mls_error_set(error, -EIO, "%s", volume->blocks.last_error.message);
	}
	if (rc == -EILSEQ) {
		return mls_error_set(error, -EIO,
				     "the base lost writes that it had acknowledged "
				     "(verify_commits); the volume may still open with read_only");
	}
	if (rc != 0) {
		mls_error_set(
			error, rc,
			"cannot start writing to the volume: %s; it may still open with read_only",
			strerror(-rc));
	}
	return rc;
}

static void
stop_anchoring(struct mls_volume *volume)
{
	volume->anchoring.stopping = true;
	mls_event_signal(&volume->anchoring.wanted);
	mls_fiber_group_join(&volume->anchoring.fibers);
}

static int
close_volume(struct mls_volume *volume)
{
	struct mls_blocks *blocks = &volume->blocks;
	int rc = 0;

	mls_blocks_wind_down(blocks);
	mls_fiber_group_join(&blocks->background);
	mls_blocks_stop(blocks);
	stop_anchoring(volume);
	if (volume->params.read_only) {
		return 0;
	}
	if (mls_commit_is_free(blocks) && mls_store_has_changes(&volume->store)) {
		mls_commit_now(blocks);
	}
	if (mls_blocks_writable(blocks)) {
		rc = mls_anchoring_update(volume, NULL);
	}
	mls_cleaner_unmap_base(blocks);
	return mls_blocks_writable(blocks) ? rc : -EIO;
}

static void
tear_down(struct mls_volume *volume)
{
	if (volume->has_blocks) {
		mls_blocks_stop(&volume->blocks);
		stop_anchoring(volume);
		mls_blocks_destroy(&volume->blocks);
	}
	mls_epoch_forget(&volume->next_epoch);
	if (volume->has_store) {
		mls_store_destroy(&volume->store);
	}
	mls_journal_destroy(volume->journal);
	mls_disk_free(&volume->disk, volume->buffer);
	if (volume->readback) {
		mls_readback_destroy(volume->readback);
	}
}

/* The host's callbacks run as tasks, on its own stack. */
static void
report_open(struct mls_task *task)
{
	struct mls_volume *volume = MLS_CONTAINER(task, struct mls_volume, ending);

	*volume->opened = volume;
	volume->done(volume->done_arg, 0);
}

static void
report_end(struct mls_task *task)
{
	struct mls_volume *volume = MLS_CONTAINER(task, struct mls_volume, ending);
	mls_done_fn done = volume->done;
	void *arg = volume->done_arg;
	int status = volume->status;

	mls_secret_free(volume, sizeof(*volume));
	done(arg, status);
}

static void
volume_main(void *arg)
{
	struct mls_volume *volume = arg;
	struct mls_error error = {""};

	volume->status = open_volume(volume, &error);
	volume->params.key = NULL;
	volume->params.receipt = NULL;
	if (volume->status == 0) {
		volume->ending.fn = report_open;
		mls_thread_defer(volume->params.writer.thread, &volume->ending);
		mls_volume_serve_calls(volume);
		volume->status = close_volume(volume);
	} else if (volume->error) {
		*volume->error = error;
	}
	tear_down(volume);
	volume->ending.fn = report_end;
	mls_thread_defer(volume->params.writer.thread, &volume->ending);
}

int
mls_volume_open(const struct mls_volume_params *params, struct mls_volume **volume,
		struct mls_error *error, mls_done_fn done, void *arg)
{
	struct mls_volume *made = mls_secret_alloc(sizeof(*made));

	if (made) {
		made->params = *params;
		if (params->tuning) {
			made->tuning = *params->tuning;
			made->params.tuning = &made->tuning;
		}
		made->opened = volume;
		made->error = error;
		made->done = done;
		made->done_arg = arg;
	}
	if (!made || mls_fiber_spawn(params->writer.thread, volume_main, made) != 0) {
		mls_secret_free(made, sizeof(*made));
		return mls_error_set(error, -ENOMEM, "there is too little memory to open a volume");
	}
	return 0;
}

void
mls_volume_close(struct mls_volume *volume, mls_done_fn done, void *arg)
{
	volume->done = done;
	volume->done_arg = arg;
	volume->closing = true;
	mls_event_signal(&volume->called);
}

int
mls_channel_open(struct mls_volume *volume, struct mls_port port, struct mls_channel **channel)
{
	return mls_channel_create(&volume->blocks, port, channel);
}
