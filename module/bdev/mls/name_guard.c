/* SPDX-License-Identifier: BSD-3-Clause */

#include "name_guard.h"

#include "spdk/util.h"

#include "stack.h"

/* SPDK logs each refused claim, so the delay grows fast. */
#define FIRST_RETRY_US 1000
#define RETRY_FACTOR 16
#define LONGEST_RETRY_US 4000000

void
vbdev_mls_name_guard_release(struct vbdev_mls_name_guard *guard)
{
	spdk_poller_unregister(&guard->retry);
	if (guard->desc) {
		spdk_bdev_close(guard->desc);
	}
	*guard = (struct vbdev_mls_name_guard){0};
}

static void
on_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *guard)
{
	if (type == SPDK_BDEV_EVENT_REMOVE) {
		vbdev_mls_name_guard_release(guard);
	}
}

/* A writer may soon be gone: the lvol module is one for as long as the base delays its reads. */
static int
try_claim(void *arg)
{
	struct vbdev_mls_name_guard *guard = arg;

	spdk_poller_unregister(&guard->retry);
	if (spdk_bdev_module_claim_bdev_desc(guard->desc, SPDK_BDEV_CLAIM_READ_MANY_WRITE_NONE,
					     NULL, guard->module) != 0) {
		guard->retry = SPDK_POLLER_REGISTER(try_claim, guard, guard->retry_us);
		guard->retry_us = spdk_min(guard->retry_us * RETRY_FACTOR, LONGEST_RETRY_US);
	}
	return SPDK_POLLER_BUSY;
}

bool
vbdev_mls_name_guard_claim(struct vbdev_mls_name_guard *guard, struct spdk_bdev_module *module,
			   const char *name)
{
	bool opened;

	if (!spdk_bdev_get_by_name(name)) {
		return false;
	}
	opened =
		!guard->desc && spdk_bdev_open_ext(name, false, on_event, guard, &guard->desc) == 0;
	if (opened || guard->retry) {
		guard->module = module;
		guard->retry_us = FIRST_RETRY_US;
		try_claim(guard);
	}
	if (opened && guard->retry) {
		SPDK_ERRLOG(
			"%s: another bdev has this volume's name, and is in use. What is written "
			"to it is not encrypted\n",
			name);
	}
	return true;
}

static int
is_same(void *base, struct spdk_bdev *lower)
{
	return lower == base;
}

bool
vbdev_mls_named_by_base(struct spdk_bdev *bdev, const char *base_name)
{
	return vbdev_mls_bdev_is(bdev, "raid") &&
	       vbdev_mls_bdev_each_lower(bdev, is_same, spdk_bdev_get_by_name(base_name)) > 0;
}
