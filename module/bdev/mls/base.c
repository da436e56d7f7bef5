/* SPDX-License-Identifier: BSD-3-Clause */

#include "base.h"

#include "spdk/env.h"
#include "spdk/module/bdev/nvme.h"
#include "spdk/string.h"

#include "image_lock.h"
#include "stack.h"

/* An application need not have the NVMe module. */
#pragma weak spdk_bdev_nvme_get_opts

static uint64_t
block_count(struct mls_device *device)
{
	struct vbdev_mls_base *base = SPDK_CONTAINEROF(device, struct vbdev_mls_base, device);

	return spdk_bdev_get_num_blocks(base->bdev) >> base->shift;
}

static void *
alloc_buffer(struct mls_device *device, size_t len)
{
	return spdk_dma_malloc(len, MLS_BLOCK_SIZE, NULL);
}

static void
free_buffer(struct mls_device *device, void *buf)
{
	spdk_dma_free(buf);
}

static int
check_geometry(struct spdk_bdev *bdev, const char *name, struct mls_error *error)
{
	uint32_t block_size = spdk_bdev_get_block_size(bdev);
	uint64_t write_unit = (uint64_t)spdk_bdev_get_write_unit_size(bdev) * block_size;

	if (spdk_bdev_get_md_size(bdev) != 0) {
		return mls_error_set(
			error, -ENOTSUP,
			"base '%s' has %u bytes of metadata or protection information "
			"per block, which is not supported: give it a format with none",
			name, spdk_bdev_get_md_size(bdev));
	}
	if (spdk_bdev_is_zoned(bdev)) {
		return mls_error_set(error, -ENOTSUP,
				     "base '%s' is zoned: choose one that takes writes anywhere",
				     name);
	}
	if (block_size == 0 || MLS_BLOCK_SIZE % block_size != 0) {
		return mls_error_set(error, -ENOTSUP,
				     "base '%s' has a block size of %u: it must divide %u", name,
				     block_size, MLS_BLOCK_SIZE);
	}
	if (MLS_BLOCK_SIZE % write_unit != 0) {
		return mls_error_set(error, -ENOTSUP,
				     "base '%s' has a write unit of %" PRIu64
				     " bytes: choose one that takes writes of %u",
				     name, write_unit, MLS_BLOCK_SIZE);
	}
	return 0;
}

static bool
is_cached_nvme(struct spdk_bdev *bdev)
{
	return vbdev_mls_bdev_is(bdev, "nvme") && spdk_bdev_has_write_cache(bdev);
}

/* Not every virtual bdev tells what it rests on, so any such drive counts. */
static void
warn_of_dropped_flushes(const char *name)
{
	struct spdk_bdev_nvme_opts options;

	if (!spdk_bdev_nvme_get_opts) {
		return;
	}
	spdk_bdev_nvme_get_opts(&options, sizeof(options));
	if (options.enable_flush) {
		return;
	}
	for (struct spdk_bdev *bdev = spdk_bdev_first(); bdev; bdev = spdk_bdev_next(bdev)) {
		if (is_cached_nvme(bdev)) {
			SPDK_WARNLOG("SPDK sends no flushes to '%s', which has a write cache. If "
				     "base '%s' is or rests on it, a power cut can lose flushed "
				     "data: set enable_flush in bdev_nvme_set_options\n",
				     spdk_bdev_get_name(bdev), name);
			return;
		}
	}
}

static int
warn_of_transport(void *bdev, const char *transport)
{
	if (strcasecmp(transport, "TCP") == 0) {
		return 0;
	}
	SPDK_WARNLOG("'%s' is reached over %s, so it can read and write this process's DMA memory, "
		     "where hosts' plaintext lies. A volume on it keeps secrets only from those "
		     "who do not control the device or the link: use NVMe/TCP or aio otherwise\n",
		     spdk_bdev_get_name(bdev), transport);
	return 1;
}

/* SPDK maps its whole heap for a PCIe or vfio-user device, and registers it for RDMA. */
static int
warn_of_shared_memory(void *unused, struct spdk_bdev *bdev)
{
	if (!vbdev_mls_bdev_is(bdev, "nvme")) {
		return vbdev_mls_bdev_each_lower(bdev, warn_of_shared_memory, NULL);
	}
	vbdev_mls_bdev_each_field(bdev, "trtype", warn_of_transport, bdev);
	return 0;
}

static int
claim(struct vbdev_mls_base *base, struct spdk_bdev_module *module, const char *name,
      bool read_only, spdk_bdev_event_cb_t on_event, void *arg, struct mls_error *error)
{
	enum spdk_bdev_claim_type type = read_only ? SPDK_BDEV_CLAIM_READ_MANY_WRITE_NONE
						   : SPDK_BDEV_CLAIM_READ_MANY_WRITE_ONE;
	int rc = spdk_bdev_open_ext(name, !read_only, on_event, arg, &base->desc);
	bool opened = rc == 0;

	if (opened) {
		rc = spdk_bdev_module_claim_bdev_desc(base->desc, type, NULL, module);
	}
	if (rc == -EPERM) {
		return mls_error_set(
			error, opened ? -EAGAIN : -EBUSY,
			"base '%s' is in use by another bdev or an export: remove that "
			"first. If SPDK made a partition, lvol store or raid of what it found "
			"there, create the volume before you attach the base",
			name);
	}
	if (rc != 0) {
		return mls_error_set(error, rc, "cannot open base '%s': %s", name,
				     spdk_strerror(-rc));
	}
	base->bdev = spdk_bdev_desc_get_bdev(base->desc);
	return 0;
}

static bool
supports(const struct vbdev_mls_base *base, enum spdk_bdev_io_type type)
{
	return spdk_bdev_io_type_supported(base->bdev, type);
}

int
vbdev_mls_base_open(struct vbdev_mls_base *base, struct spdk_bdev_module *module, const char *name,
		    bool read_only, spdk_bdev_event_cb_t on_event, void *arg,
		    struct mls_error *error)
{
	int rc;

	*base = (struct vbdev_mls_base){.lock_fd = -1};
	rc = claim(base, module, name, read_only, on_event, arg, error);
	if (rc == 0) {
		rc = check_geometry(base->bdev, name, error);
	}
	if (rc == 0 && !read_only && !supports(base, SPDK_BDEV_IO_TYPE_WRITE)) {
		rc = mls_error_set(error, -EROFS, "base '%s' takes no writes: set read_only", name);
	}
	if (rc == 0) {
		rc = vbdev_mls_lock_image(base->bdev, read_only, &base->lock_fd, error);
	}
	if (rc != 0) {
		vbdev_mls_base_close(base);
		return rc;
	}
	base->shift = spdk_u32log2(MLS_BLOCK_SIZE / spdk_bdev_get_block_size(base->bdev));
	base->device = (struct mls_device){
		.block_count = block_count,
		.alloc = alloc_buffer,
		.free = free_buffer,
		.can_flush = supports(base, SPDK_BDEV_IO_TYPE_FLUSH),
		.can_unmap = supports(base, SPDK_BDEV_IO_TYPE_UNMAP),
	};
	if (!read_only && !base->device.can_flush) {
		SPDK_WARNLOG("base '%s' offers no flush, so a write is taken to be durable when it "
			     "completes. If it is not, a power cut can lose flushed data\n",
			     name);
	}
	if (!read_only) {
		warn_of_dropped_flushes(name);
	}
	warn_of_shared_memory(NULL, base->bdev);
	return 0;
}

void
vbdev_mls_base_close(struct vbdev_mls_base *base)
{
	if (!base->desc) {
		return;
	}
	if (base->lock_fd >= 0) {
		close(base->lock_fd);
	}
	spdk_bdev_close(base->desc);
	base->desc = NULL;
	base->bdev = NULL;
}
