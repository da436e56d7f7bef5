/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's life is one fiber, which opens it, runs the calls of admin.h, and closes it. */

#include "volume/admin/rekey.h"
#include "volume/freshness/receipt.h"
#include "volume/freshness/takeover.h"
#include "volume/mirror/roots.h"
#include "volume/mount.h"
#include "volume/mount_mirror.h"
#include "volume/snapshot/revert.h"
#include "volume/state/epoch.h"
#include "volume/state/parity.h"
#include "volume/state/provision.h"
#include "device/readback.h"

/* The members are the mirror's from here on, even if it cannot be made. */
static int
connect_members(struct mls_volume *volume)
{
	volume->mirroring = mls_mirroring_create(&volume->admin, &volume->mirror_params);
	volume->mirror_params.count = 0;
	if (!volume->mirroring) {
		return -ENOMEM;
	}
	volume->params.device = &volume->mirroring->mirror.device;
	return 0;
}

static int
connect_base(struct mls_volume *volume)
{
	struct mls_volume_params *params = &volume->params;

	if (params->mirror && connect_members(volume) != 0) {
		return -ENOMEM;
	}
	if (!params->compactor.thread || params->verify_commits) {
		params->compactor = params->writer;
	}
	volume->disk = (struct mls_disk){.device = params->device,
					 .queue = params->writer.queue,
					 .takes_flush = params->device->can_flush};
	volume->compactor_disk =
		(struct mls_disk){.device = params->device, .queue = params->compactor.queue};
	if (volume->mirroring) {
		mls_volume_use_mirror(volume);
	} else if (params->verify_commits && !params->read_only) {
		volume->readback = mls_readback_create(params->device, params->writer.queue);
		if (!volume->readback) {
			return -ENOMEM;
		}
		volume->disk.queue = volume->readback;
		volume->disk.takes_flush = true;
	}
	volume->state.buffer = mls_disk_alloc(&volume->disk, 1);
	volume->state.journal = mls_journal_create(&volume->disk);
	return volume->state.buffer && volume->state.journal ? 0 : -ENOMEM;
}

static int
draw_epoch(struct mls_volume *volume, struct mls_error *error)
{
	int rc = mls_state_draw_epoch(&volume->state);

	if (rc != 0) {
		return mls_error_set(error, rc, "%s",
				     rc == -EIO ? "the system gives no random numbers"
						: "there is too little memory to open a volume");
	}
	return 0;
}

/* The anchor must not name a commit that a member lacks, or that member would pass for old. */
static int
take_over(struct mls_volume *volume, struct mls_error *error)
{
	const bool uneven = volume->mirroring && !volume->params.read_only &&
			    mls_mirroring_is_uneven(volume->mirroring);
	int rc;

	volume->anchoring.claim_keeps_mark = uneven;
	rc = mls_anchor_take_over(&volume->anchoring, error);
	if (rc == 0 && uneven) {
		rc = mls_mirroring_even_out(volume->mirroring, error);
		rc = rc != 0 ? rc : mls_anchoring_update(&volume->anchoring, error);
	}
	return rc;
}

/* The first writes of an open. Its snapshot mends the journal. */
static int
take_charge(struct mls_volume *volume)
{
	const struct mls_journal_layout *retired = &volume->state.header.geometry.retired_journal;
	int rc = mls_state_check_headers(&volume->state, true);

	rc = rc < 0 ? rc : 0;
	if (rc == 0 && volume->mirroring) {
		rc = mls_mirroring_take_charge(volume->mirroring);
	}
	if (rc == 0 && retired->area_blocks > 0) {
		rc = mls_state_wipe_retired_journal(&volume->state, retired);
	}
	if (rc == 0 && volume->params.anchor) {
		struct mls_volume_meta meta = volume->state.meta;

		meta.anchored = true;
		mls_state_set_meta(&volume->state, meta);
	}
	if (rc == 0) {
		mls_state_mark_occupied(&volume->state);
		rc = mls_state_begin_epoch(&volume->state);
	}
	return rc != 0 ? rc : mls_state_migrate(&volume->state);
}

static int
start_work(struct mls_volume *volume)
{
	int rc = mls_blocks_start(volume->state.blocks);

	rc = rc != 0 ? rc : mls_rekey_shed_keys(&volume->admin);
	if (rc == 0 && volume->mirroring) {
		rc = mls_mirroring_start(volume->mirroring);
	}
	rc = rc != 0 ? rc : mls_blocks_spawn(volume->state.blocks, mls_rekey_main, &volume->admin);
	return rc == 0 && volume->params.anchor ? mls_anchoring_start(&volume->anchoring) : rc;
}

static int
open_volume(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
	int rc = mls_volume_params_check(params, error);

	if (rc == 0 && !mls_aead_supported()) {
		rc = mls_error_set(error, -ENOTSUP, "this processor lacks AES-NI or PCLMULQDQ");
	}
	if (rc == 0) {
		rc = mls_cache_share_join(&volume->cache_share, &volume->state, error);
	}
	if (rc == 0 && connect_base(volume) != 0) {
		rc = mls_error_set(error, -ENOMEM, "there is too little memory for I/O");
	}
	if (rc == 0) {
		rc = (volume->mirroring ? mls_volume_mount_mirror : mls_volume_mount)(volume,
										      error);
	}
	if (rc == 0 && !params->read_only) {
		rc = mls_header_require_writable(&volume->state.header, error);
	}
	if (rc == 0 && params->receipt) {
		rc = mls_receipt_verify(&volume->state, params->receipt, error);
	}
	if (rc == 0 && params->format_version == 1 && volume->state.header.geometry.version > 1) {
		rc = mls_error_set(error, -EINVAL,
				   "format_version is 1, but the volume has version %" PRIu32
				   " and cannot go back; leave format_version out",
				   volume->state.header.geometry.version);
	}
	if (rc == 0 && !params->read_only) {
		rc = mls_state_resume_parity(&volume->state, error);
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
		rc = take_over(volume, error);
	}
	if (rc != 0 || params->read_only) {
		volume->shown = rc == 0 ? mls_blocks_reverting(volume->state.blocks) : MLS_LIVE;
		return rc;
	}
	rc = mls_state_provision_open(&volume->state);
	if (rc == 0) {
		rc = take_charge(volume);
	}
	if (rc == 0) {
		rc = start_work(volume);
	}
	if (rc == 0) {
		rc = mls_revert_resume_or_stall(&volume->admin);
		volume->shown = mls_blocks_reverting(volume->state.blocks);
	}
	if (rc == -EROFS) {
		return mls_error_set(error, -EIO, "%s",
				     mls_blocks_last_error(volume->state.blocks));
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

static int
close_volume(struct mls_volume *volume)
{
	struct mls_blocks *blocks = volume->state.blocks;
	int rc = 0;

	mls_blocks_stop(blocks);
	mls_anchoring_stop(&volume->anchoring);
	if (volume->params.read_only) {
		return 0;
	}
	mls_blocks_commit_last(blocks);
	if (mls_blocks_writable(blocks)) {
		rc = mls_anchoring_update(&volume->anchoring, NULL);
	}
	mls_blocks_unmap_base(blocks);
	/* For the repairs since the last commit. */
	if (volume->mirroring && mls_blocks_writable(blocks)) {
		mls_disk_flush(&volume->disk);
	}
	return mls_blocks_writable(blocks) ? rc : -EIO;
}

static void
tear_down(struct mls_volume *volume)
{
	if (volume->state.blocks) {
		mls_blocks_stop(volume->state.blocks);
		mls_anchoring_stop(&volume->anchoring);
		mls_cache_share_stop(&volume->cache_share);
		mls_blocks_destroy(volume->state.blocks);
	}
	mls_state_forget_epoch(&volume->state);
	if (volume->has_store) {
		mls_store_destroy(&volume->store);
	}
	mls_cache_share_leave(&volume->cache_share);
	mls_journal_destroy(volume->state.journal);
	mls_disk_free(&volume->disk, volume->state.buffer);
	if (volume->readback) {
		mls_readback_destroy(volume->readback);
	}
	mls_mirroring_destroy(volume->mirroring);
	mls_members_release(volume->mirror_params.members, volume->mirror_params.count);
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
	volume->params.first_slot = NULL;
	volume->params.receipt = NULL;
	if (volume->status == 0 && volume->mirroring) {
		mls_mirroring_report(volume->mirroring);
	}
	if (volume->status == 0) {
		volume->ending.fn = report_open;
		mls_thread_defer(volume->params.writer.thread, &volume->ending);
		mls_admin_serve(&volume->admin);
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
		if (params->mirror) {
			made->mirror_params = *params->mirror;
			made->params.mirror = &made->mirror_params;
		}
		made->state = (struct mls_volume_state){
			.params = &made->params, .disk = &made->disk, .store = &made->store};
		made->anchoring.state = &made->state;
		made->admin =
			(struct mls_admin){.state = &made->state, .anchoring = &made->anchoring};
		made->opened = volume;
		made->error = error;
		made->done = done;
		made->done_arg = arg;
	}
	if (!made || mls_fiber_spawn(params->writer.thread, volume_main, made) != 0) {
		mls_secret_free(made, sizeof(*made));
		if (params->mirror) {
			mls_members_release(params->mirror->members, params->mirror->count);
		}
		return mls_error_set(error, -ENOMEM, "there is too little memory to open a volume");
	}
	return 0;
}

void
mls_volume_close(struct mls_volume *volume, mls_done_fn done, void *arg)
{
	volume->done = done;
	volume->done_arg = arg;
	mls_admin_close(&volume->admin);
}
