/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Opening and closing a volume: two tables of steps, each step on the thread that it names. A step
 * of the open that fails goes on to the close, whose steps undo whatever was done, and cannot fail.
 */

#include "lifecycle.h"

#include "spdk/string.h"

#include "bdev.h"
#include "channel.h"
#include "identity.h"
#include "thin.h"

enum step_thread {
	ON_APP,
	ON_WRITER,
	ON_COMPACTOR,
};

/* `run` calls step_done, at once or later. The last step of a table does not. */
struct vbdev_mls_step {
	enum step_thread thread;
	void (*run)(struct vbdev_mls *volume);
};

static void step_done(void *arg, int status);
static void go_to(struct vbdev_mls *volume, const struct vbdev_mls_step *step);
static void start_closing(struct vbdev_mls *volume);

static bool
is_mirror(const struct vbdev_mls *volume)
{
	return atomic_load(&volume->mirror.active);
}

struct mls_volume_params
vbdev_mls_params(struct vbdev_mls *volume)
{
	struct mls_volume_params params = vbdev_mls_config_params(&volume->config);
	const struct spdk_uuid *uuid = vbdev_mls_identity_required(&volume->identity);

	if (uuid) {
		memcpy(params.uuid, uuid, MLS_UUID_SIZE);
	}
	params.device = &volume->base.device;
	params.mirror = volume->mirror.params.count > 0 ? &volume->mirror.params : NULL;
	params.writer = vbdev_mls_queue_port(&volume->writer.queue);
	if (volume->compactor.worker != volume->writer.worker) {
		params.compactor = vbdev_mls_queue_port(&volume->compactor.queue);
	}
	params.thin = volume->thin.unit_blocks > 0 ? &volume->thin : NULL;
	params.key = volume->key;
	params.anchor = volume->anchor;
	params.previous_anchor = volume->previous_anchor;
	return params;
}

static int
claim_again(void *arg)
{
	struct vbdev_mls *volume = arg;

	spdk_poller_unregister(&volume->claim_timer);
	volume->step->run(volume);
	return SPDK_POLLER_BUSY;
}

static void
claim_base(struct vbdev_mls *volume)
{
	const struct vbdev_mls_config *config = &volume->config;
	int rc = is_mirror(volume)
			 ? vbdev_mls_members_claim(volume, &volume->error)
			 : vbdev_mls_base_open(&volume->base, volume->owner->module,
					       config->base_bdev_name, config->read_only,
					       volume->owner->base_event, volume, &volume->error);

	if (rc == -EAGAIN && ++volume->claim_attempts < VBDEV_MLS_CLAIM_ATTEMPTS) {
		volume->claim_timer =
			SPDK_POLLER_REGISTER(claim_again, volume, VBDEV_MLS_CLAIM_RETRY_US);
	}
	if (!volume->claim_timer) {
		step_done(volume, rc == -EAGAIN ? -EBUSY : rc);
	}
}

static void
start_threads(struct vbdev_mls *volume)
{
	const struct vbdev_mls_config *config = &volume->config;
	/* With verify_commits the engine compacts on the writer, and another worker would idle. */
	uint32_t compactor_core =
		config->verify_commits ? config->writer_core : config->compactor_core;
	int rc = -ENOMEM;

	volume->writer.worker = vbdev_mls_worker_get(config->writer_core);
	volume->compactor.worker = vbdev_mls_worker_get(compactor_core);
	if (volume->writer.worker && volume->compactor.worker) {
		rc = vbdev_mls_executor_start(&volume->executor, config->name);
	}
	if (rc != 0) {
		mls_error_set(&volume->error, rc, "cannot start the volume's threads: %s",
			      spdk_strerror(-rc));
	}
	step_done(volume, rc);
}

static int
attach(struct vbdev_mls *volume, struct vbdev_mls_thread *thread, const char *parameter,
       const char *poller_name)
{
	int rc = vbdev_mls_worker_check_pinned(thread->worker, parameter, &volume->error);

	if (rc != 0) {
		return rc;
	}
	rc = vbdev_mls_poller_start(&thread->poller, &volume->executor.executor, poller_name);
	if (rc != 0) {
		return mls_error_set(&volume->error, rc, "cannot start a poller: %s",
				     spdk_strerror(-rc));
	}
	rc = vbdev_mls_queue_open(&thread->queue, is_mirror(volume) ? NULL : &volume->base,
				  thread->poller.thread, NULL);
	return rc == 0 ? 0 : vbdev_mls_queue_error(volume->config.base_bdev_name, &volume->error);
}

static void
attach_writer(struct vbdev_mls *volume)
{
	step_done(volume, attach(volume, &volume->writer, "writer_core", "mls_writer"));
}

static void
attach_compactor(struct vbdev_mls *volume)
{
	int rc = 0;

	if (volume->compactor.worker != volume->writer.worker) {
		rc = attach(volume, &volume->compactor, "compactor_core", "mls_compactor");
	}
	step_done(volume, rc);
}

static void
read_identity(struct vbdev_mls *volume)
{
	vbdev_mls_identity_read(volume, step_done);
}

static void
reserve_identity(struct vbdev_mls *volume)
{
	int rc = vbdev_mls_identity_reserve(volume);

	vbdev_mls_thin_examine(volume);
	if (rc == 0 && is_mirror(volume)) {
		vbdev_mls_members_hand_over(volume);
	}
	step_done(volume, rc);
}

static void
on_engine_opened(void *arg, int status)
{
	struct vbdev_mls *volume = arg;

	if (status == 0) {
		mls_volume_get_info(volume->engine, &volume->info);
	} else {
		volume->engine = NULL;
	}
	if (status == -EINVAL && vbdev_mls_identity_has_another(&volume->identity)) {
		/* Back to reserve_identity. */
		go_to(volume, volume->step - 1);
	} else {
		step_done(volume, status);
	}
}

static void
open_engine(struct vbdev_mls *volume)
{
	struct mls_volume_params params = vbdev_mls_params(volume);
	int rc = vbdev_mls_members_connect(volume, &volume->error);

	if (rc != 0) {
		step_done(volume, rc);
		return;
	}
	rc = mls_volume_open(&params, &volume->engine, &volume->error, on_engine_opened, volume);
	if (rc != 0) {
		on_engine_opened(volume, mls_error_set(&volume->error, rc, "cannot open: %s",
						       spdk_strerror(-rc)));
	}
}

static void
destruct(struct vbdev_mls *volume)
{
	volume->phase = VBDEV_MLS_CLOSING;
	volume->destruct_pending = true;
	start_closing(volume);
}

static void
register_bdev(struct vbdev_mls *volume)
{
	int rc;

	if (volume->close_requested) {
		start_closing(volume);
		return;
	}
	vbdev_mls_channels_register(volume);
	rc = vbdev_mls_bdev_register(volume, destruct);
	if (rc != 0) {
		step_done(volume, rc);
		return;
	}
	volume->phase = VBDEV_MLS_OPEN;
	volume->owner->opened(volume);
}

/* clang-format off */
static const struct vbdev_mls_step g_open_steps[] = {
	{ON_APP, claim_base},
	{ON_APP, start_threads},
	{ON_WRITER, attach_writer},
	{ON_COMPACTOR, attach_compactor},
	{ON_WRITER, read_identity},
	{ON_APP, reserve_identity},
	{ON_WRITER, open_engine},
	{ON_APP, register_bdev},
};
/* clang-format on */

static void
on_channels_closed(void *volume)
{
	step_done(volume, 0);
}

static void
close_channels(struct vbdev_mls *volume)
{
	vbdev_mls_channels_unregister(volume, on_channels_closed);
}

static void
on_engine_closed(void *arg, int status)
{
	struct vbdev_mls *volume = arg;

	if (status != 0) {
		SPDK_ERRLOG("%s: the last commit failed (%s): writes since the last flush may be "
			    "lost\n",
			    volume->config.name, spdk_strerror(-status));
	}
	volume->engine = NULL;
	step_done(volume, 0);
}

static void
close_engine(struct vbdev_mls *volume)
{
	if (volume->engine) {
		mls_volume_close(volume->engine, on_engine_closed, volume);
	} else {
		step_done(volume, 0);
	}
}

static void
detach(struct vbdev_mls *volume)
{
	struct vbdev_mls_thread *thread =
		volume->step->thread == ON_WRITER ? &volume->writer : &volume->compactor;

	vbdev_mls_poller_stop(&thread->poller);
	vbdev_mls_queue_close(&thread->queue);
	step_done(volume, 0);
}

static void
release(struct vbdev_mls *volume)
{
	vbdev_mls_executor_stop(&volume->executor);
	vbdev_mls_worker_put(volume->writer.worker);
	vbdev_mls_worker_put(volume->compactor.worker);
	vbdev_mls_base_close(&volume->base);
	vbdev_mls_members_close(volume);
	volume->owner->closed(volume);
}

/* clang-format off */
static const struct vbdev_mls_step g_close_steps[] = {
	{ON_APP, close_channels},
	{ON_WRITER, close_engine},
	{ON_COMPACTOR, detach},
	{ON_WRITER, detach},
	{ON_APP, release},
};
/* clang-format on */

static void
run_step(void *arg)
{
	struct vbdev_mls *volume = arg;

	volume->step->run(volume);
}

/* Always by message, so no step runs inside the engine or inside a walk of the volumes. */
static void
go_to(struct vbdev_mls *volume, const struct vbdev_mls_step *step)
{
	/* A step whose worker was never started has nothing to undo, and may run anywhere. */
	const struct vbdev_mls_worker *workers[] = {
		[ON_APP] = NULL,
		[ON_WRITER] = volume->writer.worker,
		[ON_COMPACTOR] = volume->compactor.worker,
	};
	const struct vbdev_mls_worker *worker = workers[step->thread];

	volume->step = step;
	spdk_thread_send_msg(worker ? worker->thread : spdk_thread_get_app_thread(), run_step,
			     volume);
}

static void
start_closing(struct vbdev_mls *volume)
{
	go_to(volume, g_close_steps);
}

static void
step_done(void *arg, int status)
{
	struct vbdev_mls *volume = arg;

	if (status == 0) {
		go_to(volume, volume->step + 1);
	} else {
		volume->status = status;
		start_closing(volume);
	}
}

void
vbdev_mls_open(struct vbdev_mls *volume)
{
	volume->phase = VBDEV_MLS_OPENING;
	volume->step = g_open_steps;
	run_step(volume);
}

void
vbdev_mls_close(struct vbdev_mls *volume)
{
	volume->close_requested = true;
	if (volume->phase == VBDEV_MLS_OPEN) {
		volume->phase = VBDEV_MLS_CLOSING;
		spdk_bdev_unregister(&volume->bdev, NULL, NULL);
	}
}
