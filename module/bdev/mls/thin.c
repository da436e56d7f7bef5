/* SPDX-License-Identifier: BSD-3-Clause */

#include "thin.h"

#include "stack.h"

#define MIB_BLOCKS (1024u * 1024 / MLS_BLOCK_SIZE)
/* The default of both an lvol's cluster and a Ceph object. */
#define USUAL_UNIT_BLOCKS (4 * MIB_BLOCKS)
#define STAT_BLOCK_SIZE 512

struct finding {
	bool is_thin;
	bool is_file;
	uint32_t unit_blocks;
};

/* This holds up the reactor for a moment, as an unmap does in bdev_aio. */
static int
allocate_in_file(struct mls_thin_base *thin, uint64_t block, uint64_t count)
{
	struct vbdev_mls *volume = SPDK_CONTAINEROF(thin, struct vbdev_mls, thin);
	int rc;

	/* The file has become a member, and may have left. */
	if (atomic_load(&volume->mirror.active)) {
		return 0;
	}
	rc = TEMP_FAILURE_RETRY(fallocate(volume->base.lock_fd, FALLOC_FL_KEEP_SIZE,
					  (off_t)(block * MLS_BLOCK_SIZE),
					  (off_t)(count * MLS_BLOCK_SIZE)));
	/* Not every file system can set storage aside. */
	return rc == 0 || errno == EOPNOTSUPP ? 0 : -errno;
}

static int
is_true(void *unused, const char *value)
{
	return strcmp(value, "true") == 0;
}

static struct finding
examine(const struct vbdev_mls_base *base)
{
	struct spdk_bdev *bdev = base->bdev;
	/* An lvol gives its cluster size here, and NVMe-oF passes that on. */
	const uint64_t boundary =
		(uint64_t)spdk_bdev_get_optimal_io_boundary(bdev) * spdk_bdev_get_block_size(bdev);
	struct finding found = {.unit_blocks = USUAL_UNIT_BLOCKS};
	struct stat status;

	if (base->lock_fd >= 0 && fstat(base->lock_fd, &status) == 0 && S_ISREG(status.st_mode)) {
		return (struct finding){status.st_blocks * STAT_BLOCK_SIZE < status.st_size, true,
					MIB_BLOCKS};
	}
	if (boundary > 0 && boundary % MLS_BLOCK_SIZE == 0) {
		found.unit_blocks = spdk_min(boundary / MLS_BLOCK_SIZE, MLS_MAX_THIN_UNIT_BLOCKS);
	}
	found.is_thin = vbdev_mls_bdev_is(bdev, "rbd") ||
			(vbdev_mls_bdev_is(bdev, "lvol") &&
			 vbdev_mls_bdev_each_field(bdev, "thin_provision", is_true, NULL) == 1);
	return found;
}

/* A mirror is thin if any member is, and has the largest of their units. */
static struct finding
examine_members(const struct vbdev_mls *volume)
{
	struct finding all = {0};
	struct vbdev_mls_member *member;

	LIST_FOREACH(member, &volume->mirror.members, link) {
		const struct finding found = member->base.bdev ? examine(&member->base) : all;

		all.is_thin |= found.is_thin;
		all.unit_blocks = spdk_max(all.unit_blocks, found.unit_blocks);
	}
	return all;
}

void
vbdev_mls_thin_examine(struct vbdev_mls *volume)
{
	const struct finding found =
		volume->base.bdev ? examine(&volume->base) : examine_members(volume);
	const uint32_t given = volume->config.provisioning;

	volume->thin = (struct mls_thin_base){0};
	if (given == VBDEV_MLS_PROVISIONING_AUTO ? found.is_thin
						 : given == VBDEV_MLS_PROVISIONING_THIN) {
		volume->thin = (struct mls_thin_base){found.unit_blocks,
						      found.is_file ? allocate_in_file : NULL};
	}
}
