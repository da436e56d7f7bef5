/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating and deleting volumes, and what SPDK asks of a module: examine, saving and shutdown. */

#include "module.h"

#include <openssl/crypto.h>

#include "channel.h"
#include "keys.h"
#include "lifecycle.h"

static struct spdk_bdev_module g_module;
static bool g_stopping;
static bool g_fini_start_pending;

static void
notify(struct vbdev_mls_waiter *waiter, const struct vbdev_mls *volume, int status)
{
	struct vbdev_mls_waiter copy = *waiter;

	waiter->done = NULL;
	if (copy.done) {
		copy.done(copy.arg, volume, status);
	}
}

/* The bdev layer unregisters the open volumes itself. It must not start while others are busy. */
static void
continue_shutdown(void)
{
	struct vbdev_mls *volume;

	if (!g_fini_start_pending) {
		return;
	}
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->phase != VBDEV_MLS_OPEN) {
			return;
		}
	}
	g_fini_start_pending = false;
	spdk_bdev_module_fini_start_done();
}

/* Takes a volume that holds no base off the list. */
static void
drop(struct vbdev_mls *volume)
{
	TAILQ_REMOVE(&g_vbdev_mls_volumes, volume, link);
	if (volume->creator.done && volume->status == 0) {
		volume->status = mls_error_set(&volume->error, -ECANCELED,
					       "the volume was deleted, lost its base or was shut "
					       "down while it was opening");
	}
	notify(&volume->creator, volume, volume->status);
	notify(&volume->deleter, volume, 0);
	if (volume->destruct_pending) {
		spdk_bdev_destruct_done(&volume->bdev, 0);
	}
	vbdev_mls_put(volume);
}

static void
end_open(struct vbdev_mls *volume)
{
	vbdev_mls_key_free(&volume->key);
	if (volume->examine_pending) {
		volume->examine_pending = false;
		spdk_bdev_module_examine_done(&g_module);
	}
}

static void
on_opened(struct vbdev_mls *volume)
{
	end_open(volume);
	notify(&volume->creator, volume, 0);
	continue_shutdown();
}

static void
on_closed(struct vbdev_mls *volume)
{
	end_open(volume);
	if (volume->status != 0) {
		SPDK_ERRLOG("%s: %s\n", volume->config.name, volume->error.message);
	}
	if (volume->status != 0 && !volume->creator.done && !volume->close_requested) {
		volume->phase = VBDEV_MLS_REFUSED;
	} else {
		drop(volume);
	}
	continue_shutdown();
}

static const struct vbdev_mls_owner g_owner = {
	.module = &g_module,
	.opened = on_opened,
	.closed = on_closed,
};

/* Opens the waiting volumes whose base is there, and answers the creates of the others. */
static void
look_for_bases(void *unused)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->phase != VBDEV_MLS_WAITING) {
			continue;
		}
		if (spdk_bdev_get_by_name(volume->config.base_bdev_name)) {
			vbdev_mls_open(volume);
		} else if (volume->creator.done) {
			SPDK_NOTICELOG("%s: waiting for base '%s'\n", volume->config.name,
				       volume->config.base_bdev_name);
			notify(&volume->creator, volume, 0);
		}
	}
}

static int
check_name(const char *name, struct mls_error *error)
{
	struct vbdev_mls *other = vbdev_mls_find(name, NULL);

	if (g_stopping) {
		return mls_error_set(error, -ESHUTDOWN, "the target is shutting down");
	}
	if ((other && other->phase != VBDEV_MLS_REFUSED) || spdk_bdev_get_by_name(name)) {
		return mls_error_set(
			error, -EEXIST,
			"a bdev or a waiting volume with the name '%s' already exists: "
			"delete it, or choose another name",
			name);
	}
	return 0;
}

static int
create_anchor(const char *parameter, const char *spec, struct mls_anchor **anchor,
	      struct mls_error *error)
{
	struct mls_error cause;
	int rc = spec ? mls_anchor_create(spec, anchor, &cause) : 0;

	return rc == 0 ? 0 : mls_error_set(error, rc, "bad %s: %s", parameter, cause.message);
}

/* Finds all that can be wrong without the base, so that a create that waits is likely to work. */
static int
prepare(struct vbdev_mls *volume, struct mls_error *error)
{
	const struct vbdev_mls_config *config = &volume->config;
	struct mls_volume_params params;
	int rc = check_name(config->name, error);

	if (rc == 0) {
		rc = create_anchor("anchor", config->anchor, &volume->anchor, error);
	}
	if (rc == 0) {
		rc = create_anchor("previous_anchor", config->previous_anchor,
				   &volume->previous_anchor, error);
	}
	if (rc == 0) {
		rc = vbdev_mls_key_load(config->key_name, &volume->key, error);
	}
	if (rc == 0) {
		params = vbdev_mls_params(volume);
		rc = mls_volume_params_check(&params, error);
	}
	return rc;
}

int
vbdev_mls_create(struct vbdev_mls_config *config, struct vbdev_mls_waiter creator,
		 struct mls_error *error)
{
	struct vbdev_mls *volume = calloc(1, sizeof(*volume)), *refused;
	int rc;

	if (!volume) {
		vbdev_mls_config_free(config);
		return mls_error_set(error, -ENOMEM, "no memory for the volume");
	}
	volume->owner = &g_owner;
	volume->config = *config;
	volume->references = 1;
	rc = prepare(volume, error);
	/* A new base is still open to the modules that examine it, and could not be claimed. */
	if (rc == 0 && spdk_bdev_wait_for_examine(look_for_bases, NULL) != 0) {
		rc = mls_error_set(error, -ENOMEM, "no memory for the volume");
	}
	if (rc != 0) {
		vbdev_mls_put(volume);
		return rc;
	}
	refused = vbdev_mls_find(volume->config.name, NULL);
	if (refused) {
		drop(refused);
	}
	volume->creator = creator;
	TAILQ_INSERT_TAIL(&g_vbdev_mls_volumes, volume, link);
	return 0;
}

static bool
holds_base(const struct vbdev_mls *volume)
{
	return volume->phase != VBDEV_MLS_WAITING && volume->phase != VBDEV_MLS_REFUSED;
}

int
vbdev_mls_delete(struct vbdev_mls *volume, struct vbdev_mls_waiter deleter, struct mls_error *error)
{
	if (volume->deleter.done) {
		return mls_error_set(error, -EALREADY, "volume '%s' is already being deleted",
				     volume->config.name);
	}
	volume->deleter = deleter;
	if (holds_base(volume)) {
		vbdev_mls_close(volume);
	} else {
		drop(volume);
	}
	return 0;
}

/* Claims the base here, before any other module reads what an adversary may have put on it. */
static void
examine_config(struct spdk_bdev *bdev)
{
	struct vbdev_mls *volume;
	bool others_wait = false;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->phase != VBDEV_MLS_WAITING) {
			continue;
		}
		if (spdk_bdev_get_by_name(volume->config.base_bdev_name) == bdev) {
			vbdev_mls_open(volume);
		} else {
			others_wait = true;
		}
	}
	/* An lvol gets the alias that people know it by only after it has been examined. */
	if (others_wait) {
		spdk_bdev_wait_for_examine(look_for_bases, NULL);
	}
	spdk_bdev_module_examine_done(&g_module);
}

/* SPDK calls this once for each claim. The examination lasts until the volume has registered. */
static void
examine_disk(struct spdk_bdev *bdev)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->phase == VBDEV_MLS_OPENING && volume->base.bdev == bdev &&
		    !volume->examine_pending) {
			volume->examine_pending = true;
			return;
		}
	}
	spdk_bdev_module_examine_done(&g_module);
}

/* Saves the volumes that have no bdev. The others are saved as bdevs, each after its base. */
static int
save_unopened(struct spdk_json_write_ctx *w)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (!holds_base(volume) ||
		    (volume->phase == VBDEV_MLS_OPENING && !volume->close_requested)) {
			vbdev_mls_config_save(&volume->config, NULL, w);
		}
	}
	return 0;
}

/*
 * fio's plugin closes its bdevs in a destructor, after OpenSSL's exit handler would have freed what
 * a last commit needs. Only OpenSSL's first user can do without that handler, so this runs at load.
 */
__attribute__((constructor)) static void
keep_openssl_until_the_end(void)
{
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

static int
module_init(void)
{
	vbdev_mls_clock_init();
	g_stopping = false;
	return 0;
}

/* An open under way runs to its end, so a configuration that waits for it sees no failure. */
static void
fini_start(void)
{
	struct vbdev_mls *volume, *next;

	g_stopping = true;
	TAILQ_FOREACH_SAFE(volume, &g_vbdev_mls_volumes, link, next) {
		if (!holds_base(volume)) {
			drop(volume);
		}
	}
	g_fini_start_pending = true;
	continue_shutdown();
}

static void
module_fini(void)
{
	vbdev_mls_workers_drain(spdk_bdev_module_fini_done);
}

static struct spdk_bdev_module g_module = {
	.name = "mls",
	.module_init = module_init,
	.fini_start = fini_start,
	.module_fini = module_fini,
	.async_fini_start = true,
	.async_fini = true,
	.config_json = save_unopened,
	.get_ctx_size = vbdev_mls_io_size,
	.examine_config = examine_config,
	.examine_disk = examine_disk,
};

SPDK_BDEV_MODULE_REGISTER(mls, &g_module)
