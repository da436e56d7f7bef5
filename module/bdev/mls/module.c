/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating and deleting volumes, and what SPDK asks of a module: examine, saving and shutdown. */

#include "module.h"

#include <openssl/crypto.h>

#include "cache_budget.h"
#include "channel.h"
#include "keys.h"
#include "lifecycle.h"
#include "mirror/change.h"
#include "shutdown.h"
#include "stack.h"

#define WATCH_PERIOD_US 100000

static struct spdk_bdev_module g_module;
/* Shutdown has begun; it has reached the bdev layer. */
static bool g_stopping;
static bool g_bdevs_stopping;
static bool g_fini_start_pending;
/* Stands in for examine_config, which SPDK does not call if bdev_auto_examine is off. */
static struct spdk_poller *g_watcher;

static bool
holds_base(const struct vbdev_mls *volume)
{
	return volume->phase != VBDEV_MLS_WAITING && volume->phase != VBDEV_MLS_REFUSED;
}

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
	vbdev_mls_members_close(volume);
	vbdev_mls_name_guard_release(&volume->name_guard);
	if (volume->opener.done && volume->status == 0) {
		volume->status =
			mls_error_set(&volume->error, -ECANCELED,
				      "the volume was deleted or replaced, lost its base or was "
				      "shut down while it was opening");
	}
	notify(&volume->opener, volume, volume->status);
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

/* Returns whether another bdev has the name of this volume, which has no bdev of its own. */
static bool
guard_name(struct vbdev_mls *volume)
{
	return vbdev_mls_name_guard_claim(&volume->name_guard, &g_module, volume->config.name);
}

static void watch_if_needed(void);

/* Keeps a volume that did not open on the list, with the cause. */
static void
refuse(struct vbdev_mls *volume)
{
	volume->phase = VBDEV_MLS_REFUSED;
	vbdev_mls_members_close(volume);
	notify(&volume->opener, volume, volume->status);
	watch_if_needed();
}

static void
on_opened(struct vbdev_mls *volume)
{
	end_open(volume);
	notify(&volume->opener, volume, 0);
	vbdev_mls_mirror_update(volume);
	continue_shutdown();
}

static void
on_closed(struct vbdev_mls *volume)
{
	bool failed = volume->status != 0;

	end_open(volume);
	if (failed) {
		SPDK_ERRLOG("%s: %s\n", volume->config.name, volume->error.message);
	}
	if (failed && volume->create_returned && !volume->close_requested && !g_stopping) {
		guard_name(volume);
		refuse(volume);
	} else {
		drop(volume);
	}
	continue_shutdown();
}

/*
 * A target that is stopping cannot take the removal of a namespace: fini_start closes the volume.
 */
static void
on_base_removed(struct vbdev_mls *volume)
{
	volume->close_requested = true;
	if (!g_stopping || g_bdevs_stopping) {
		vbdev_mls_close(volume);
	}
}

static void
on_base_event(enum spdk_bdev_event_type type, struct spdk_bdev *base, void *arg)
{
	struct vbdev_mls *volume = arg;

	if (type == SPDK_BDEV_EVENT_REMOVE && base != volume->base.bdev) {
		vbdev_mls_mirror_lose(vbdev_mls_member_of(volume, base));
	} else if (type == SPDK_BDEV_EVENT_REMOVE) {
		SPDK_NOTICELOG("%s: closing, because base '%s' is being removed\n",
			       volume->config.name, spdk_bdev_get_name(base));
		on_base_removed(volume);
	} else if (type == SPDK_BDEV_EVENT_RESIZE) {
		SPDK_NOTICELOG("%s: base '%s' has a new size: bdev_mls_grow takes it up\n",
			       volume->config.name, spdk_bdev_get_name(base));
	}
}

static const struct vbdev_mls_owner g_owner = {
	.module = &g_module,
	.base_event = on_base_event,
	.base_removed = on_base_removed,
	.opened = on_opened,
	.closed = on_closed,
};

/* Refuses a waiting volume whose name another bdev has taken. Returns whether it still waits. */
static bool
still_waits(struct vbdev_mls *volume)
{
	bool has_no_bdev = !holds_base(volume) || volume->phase == VBDEV_MLS_OPENING;

	/* An open that has reached its last step is registering the volume's own bdev. */
	if (has_no_bdev && !volume->is_io_device && guard_name(volume) &&
	    volume->phase == VBDEV_MLS_WAITING) {
		volume->status = mls_error_set(
			&volume->error, -EEXIST,
			"another bdev with the name '%s' exists, and is now kept from writers. If "
			"it is a raid, a superblock on an untrusted disk has named it: start "
			"again, "
			"and create the volume before you attach its base",
			volume->config.name);
		SPDK_ERRLOG("%s: %s\n", volume->config.name, volume->error.message);
		end_open(volume);
		refuse(volume);
	}
	return volume->phase == VBDEV_MLS_WAITING;
}

/* A create succeeds with no base, and a wait fails. */
static void
report_missing_base(struct vbdev_mls *volume)
{
	const struct vbdev_mls_config *config = &volume->config;
	const char *missing = vbdev_mls_config_missing_base(config);
	int status = 0;

	if (volume->create_returned) {
		status = mls_error_set(&volume->error, -ENODEV,
				       "volume '%s' waits for base '%s', which is not there%s",
				       config->name, missing,
				       config->mirror_bdev_names[0] && !config->allow_degraded
					       ? ". To go on without it, though it may have newer "
						 "writes, use allow_degraded"
					       : "");
	} else {
		SPDK_NOTICELOG("%s: waiting for base '%s'\n", config->name, missing);
	}
	volume->create_returned = true;
	notify(&volume->opener, volume, status);
}

/* With `last_chance`, no base is being attached and a call waits: a degraded mirror may open. */
static bool
open_if_base_is_there(struct vbdev_mls *volume, bool last_chance)
{
	if (vbdev_mls_config_missing_base(&volume->config) &&
	    !(last_chance && volume->config.allow_degraded &&
	      !LIST_EMPTY(&volume->mirror.members))) {
		return false;
	}
	vbdev_mls_open(volume);
	return true;
}

/* When no examination is under way: opens the waiting volumes, or answers the calls for them. */
static void
look_for_bases(void *unused)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		vbdev_mls_mirror_look(volume);
		if (still_waits(volume) &&
		    !open_if_base_is_there(volume, volume->opener.done != NULL) &&
		    volume->opener.done) {
			report_missing_base(volume);
		}
	}
	watch_if_needed();
}

static int
watch(void *unused)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (still_waits(volume) && !volume->opener.done) {
			open_if_base_is_there(volume, false);
		}
	}
	watch_if_needed();
	return SPDK_POLLER_IDLE;
}

static void
watch_if_needed(void)
{
	struct spdk_bdev_opts options = {0};
	struct vbdev_mls *volume;
	bool needed = false;

	spdk_bdev_get_opts(&options, sizeof(options));
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		needed |= !holds_base(volume) && !options.bdev_auto_examine;
	}
	if (!needed) {
		spdk_poller_unregister(&g_watcher);
	} else if (!g_watcher) {
		g_watcher = SPDK_POLLER_REGISTER(watch, NULL, WATCH_PERIOD_US);
	}
}

static bool
named_by_a_base(struct spdk_bdev *bdev, const struct vbdev_mls_config *config)
{
	bool named = false;

	for (unsigned i = 0; vbdev_mls_config_base(config, i); i++) {
		named |= vbdev_mls_named_by_base(bdev, vbdev_mls_config_base(config, i));
	}
	return named;
}

/* A raid that the base has named is let through, for still_waits to keep it from writers. */
static int
check_name(const struct vbdev_mls_config *config, struct mls_error *error)
{
	struct vbdev_mls *other = vbdev_mls_find(config->name, NULL);
	struct spdk_bdev *bdev = spdk_bdev_get_by_name(config->name);

	if (g_stopping) {
		return mls_error_set(error, -ESHUTDOWN, "the target is shutting down");
	}
	if ((other && holds_base(other)) || (bdev && !named_by_a_base(bdev, config))) {
		return mls_error_set(error, -EEXIST,
				     "a bdev or a volume with the name '%s' already exists: delete "
				     "it, or choose another name",
				     config->name);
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
	int rc = check_name(config, error);

	if (rc == 0) {
		rc = create_anchor("anchor", config->anchor, &volume->anchor, error);
	}
	if (rc == 0) {
		rc = create_anchor("previous_anchor", config->previous_anchor,
				   &volume->previous_anchor, error);
	}
	if (rc == 0) {
		params = vbdev_mls_params(volume);
		rc = mls_volume_params_check(&params, error);
	}
	return rc;
}

int
vbdev_mls_create(struct vbdev_mls_config *config, struct mls_key *key,
		 struct vbdev_mls_waiter creator, struct mls_error *error)
{
	struct vbdev_mls *volume = calloc(1, sizeof(*volume)), *replaced;
	int rc;

	if (!volume) {
		vbdev_mls_config_free(config);
		vbdev_mls_key_free(&key);
		return mls_error_set(error, -ENOMEM, "no memory for the volume");
	}
	volume->owner = &g_owner;
	volume->config = *config;
	volume->key = key;
	volume->references = 1;
	atomic_init(&volume->mirror.active, vbdev_mls_config_is_mirror(config));
	rc = prepare(volume, error);
	/* A new base is still open to the modules that examine it, and could not be claimed. */
	if (rc == 0 && spdk_bdev_wait_for_examine(look_for_bases, NULL) != 0) {
		rc = mls_error_set(error, -ENOMEM, "no memory for the volume");
	}
	if (rc != 0) {
		vbdev_mls_put(volume);
		return rc;
	}
	replaced = vbdev_mls_find(volume->config.name, NULL);
	if (replaced) {
		drop(replaced);
	}
	volume->opener = creator;
	TAILQ_INSERT_TAIL(&g_vbdev_mls_volumes, volume, link);
	guard_name(volume);
	return 0;
}

int
vbdev_mls_wait(struct vbdev_mls *volume, struct vbdev_mls_waiter waiter, struct mls_error *error)
{
	if (volume->phase == VBDEV_MLS_OPEN || volume->phase == VBDEV_MLS_REFUSED) {
		notify(&waiter, volume, volume->status);
		return 0;
	}
	if (volume->phase == VBDEV_MLS_CLOSING) {
		return mls_error_set(error, -ENXIO, "volume '%s' is closing", volume->config.name);
	}
	if (volume->opener.done) {
		return mls_error_set(error, -EALREADY, "another call already waits for volume '%s'",
				     volume->config.name);
	}
	if (spdk_bdev_wait_for_examine(look_for_bases, NULL) != 0) {
		return mls_error_set(error, -ENOMEM, "no memory for the call");
	}
	volume->opener = waiter;
	return 0;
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

static bool
is_base_of(const struct spdk_bdev *bdev, const struct vbdev_mls *volume)
{
	bool found = false;

	for (unsigned i = 0; vbdev_mls_config_base(&volume->config, i); i++) {
		found |= spdk_bdev_get_by_name(vbdev_mls_config_base(&volume->config, i)) == bdev;
	}
	return found;
}

/* Claims the base here, before any other module reads what an adversary may have put on it. */
static void
examine_config(struct spdk_bdev *bdev)
{
	struct vbdev_mls *volume;
	bool others_wait = false;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (is_base_of(bdev, volume)) {
			vbdev_mls_mirror_look(volume);
		}
		if (still_waits(volume) && is_base_of(bdev, volume)) {
			open_if_base_is_there(volume, false);
		}
		others_wait |=
			volume->phase == VBDEV_MLS_WAITING || atomic_load(&volume->mirror.active);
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
		if (volume->phase == VBDEV_MLS_OPENING &&
		    (volume->base.bdev == bdev || vbdev_mls_member_of(volume, bdev)) &&
		    !volume->examine_pending) {
			volume->examine_pending = true;
			return;
		}
	}
	spdk_bdev_module_examine_done(&g_module);
}

/* An lvol is examined before it has its alias, so only its name lets us claim it in time. */
static char *
name_to_save(char *name)
{
	struct spdk_bdev *bdev = name ? spdk_bdev_get_by_name(name) : NULL;

	return bdev && vbdev_mls_bdev_is(bdev, "lvol") ? bdev->name : name;
}

static void
save_open(const struct vbdev_mls *volume, struct spdk_json_write_ctx *w)
{
	struct vbdev_mls_config config = volume->config;

	config.base_bdev_name = name_to_save(config.base_bdev_name);
	for (size_t i = 0; i < SPDK_COUNTOF(config.mirror_bdev_names); i++) {
		config.mirror_bdev_names[i] = name_to_save(config.mirror_bdev_names[i]);
	}
	vbdev_mls_config_save(&config, &volume->info, w);
}

/* SPDK saves this before any base, so that each is claimed as it appears. See also bdev.c. */
static int
save_volumes(struct spdk_json_write_ctx *w)
{
	struct vbdev_mls *volume;

	vbdev_mls_cache_budget_save(w);
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->phase == VBDEV_MLS_OPEN) {
			save_open(volume, w);
		} else if (volume->phase != VBDEV_MLS_CLOSING && !volume->close_requested) {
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

/* An open under way runs to its end, so a configuration that waits for it sees no failure. */
static void
stop_opening(void)
{
	struct vbdev_mls *volume, *next;

	g_stopping = true;
	vbdev_mls_keys_cancel_all();
	TAILQ_FOREACH_SAFE(volume, &g_vbdev_mls_volumes, link, next) {
		if (!holds_base(volume)) {
			drop(volume);
		}
	}
	watch_if_needed();
}

static int
module_init(void)
{
	vbdev_mls_clock_init();
	vbdev_mls_shutdown_register(stop_opening);
	g_stopping = g_bdevs_stopping = false;
	return 0;
}

static void
fini_start(void)
{
	struct vbdev_mls *volume;

	/* An application that runs the bdev layer by itself has not been through shutdown.c. */
	stop_opening();
	g_bdevs_stopping = true;
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->close_requested) {
			vbdev_mls_close(volume);
		}
	}
	g_fini_start_pending = true;
	continue_shutdown();
}

static void
module_fini(void)
{
	vbdev_mls_cache_budget_free();
	vbdev_mls_workers_drain(spdk_bdev_module_fini_done);
}

static struct spdk_bdev_module g_module = {
	.name = "mls",
	.module_init = module_init,
	.fini_start = fini_start,
	.module_fini = module_fini,
	.async_fini_start = true,
	.async_fini = true,
	.config_json = save_volumes,
	.get_ctx_size = vbdev_mls_io_size,
	.examine_config = examine_config,
	.examine_disk = examine_disk,
};

SPDK_BDEV_MODULE_REGISTER(mls, &g_module)
