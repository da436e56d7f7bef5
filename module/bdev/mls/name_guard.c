/* SPDX-License-Identifier: BSD-3-Clause */

#include "name_guard.h"

#include "stack.h"

void
vbdev_mls_name_guard_release(struct vbdev_mls_name_guard *guard)
{
	if (guard->desc) {
		spdk_bdev_close(guard->desc);
		guard->desc = NULL;
	}
}

static void
on_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *guard)
{
	if (type == SPDK_BDEV_EVENT_REMOVE) {
		vbdev_mls_name_guard_release(guard);
	}
}

bool
vbdev_mls_name_guard_claim(struct vbdev_mls_name_guard *guard, struct spdk_bdev_module *module,
			   const char *name)
{
	if (!spdk_bdev_get_by_name(name)) {
		return false;
	}
	if (!guard->desc && spdk_bdev_open_ext(name, false, on_event, guard, &guard->desc) == 0 &&
	    spdk_bdev_module_claim_bdev_desc(guard->desc, SPDK_BDEV_CLAIM_READ_MANY_WRITE_NONE,
					     NULL, module) != 0) {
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
