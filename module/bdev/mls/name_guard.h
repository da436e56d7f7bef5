/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps writers off a bdev that has taken a volume's name. SPDK names a raid after a superblock
 * that anyone can write, and an export of that name would send plaintext to the untrusted disk.
 * All on the app thread.
 */

#ifndef VBDEV_MLS_NAME_GUARD_H
#define VBDEV_MLS_NAME_GUARD_H

#include "spdk/bdev_module.h"

struct vbdev_mls_name_guard {
	/* NULL unless a bdev is held. */
	struct spdk_bdev_desc *desc;
	struct spdk_bdev_module *module;
	/* Set while the bdev has a writer, and so cannot be claimed. */
	struct spdk_poller *retry;
	uint64_t retry_us;
};

/*
 * Claims the bdev of that name against writers, once it has none. False if there is no such bdev.
 */
bool vbdev_mls_name_guard_claim(struct vbdev_mls_name_guard *guard, struct spdk_bdev_module *module,
				const char *name);
/* Does nothing unless a bdev is held. */
void vbdev_mls_name_guard_release(struct vbdev_mls_name_guard *guard);

/* Whether `bdev` is a raid with the member `base_name`, so that the base may have named it. */
bool vbdev_mls_named_by_base(struct spdk_bdev *bdev, const char *base_name);

#endif
