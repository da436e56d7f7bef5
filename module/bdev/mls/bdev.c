/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev.h"

#include "spdk/string.h"

#include "channel.h"
#include "describe.h"

static bool
io_type_supported(void *arg, enum spdk_bdev_io_type type)
{
	const struct vbdev_mls *volume = arg;

	switch (type) {
	case SPDK_BDEV_IO_TYPE_READ:
	case SPDK_BDEV_IO_TYPE_RESET:
	case SPDK_BDEV_IO_TYPE_SEEK_DATA:
	case SPDK_BDEV_IO_TYPE_SEEK_HOLE:
		return true;
	case SPDK_BDEV_IO_TYPE_WRITE:
	case SPDK_BDEV_IO_TYPE_FLUSH:
	case SPDK_BDEV_IO_TYPE_UNMAP:
	case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
		return !volume->config.read_only;
	default:
		return false;
	}
}

static int
dump_info(void *arg, struct spdk_json_write_ctx *w)
{
	const struct vbdev_mls *volume = arg;

	spdk_json_write_named_object_begin(w, "mls");
	vbdev_mls_describe_config(&volume->config, w);
	vbdev_mls_describe_info(&volume->info, w);
	spdk_json_write_named_bool(w, "read_only", volume->config.read_only);
	spdk_json_write_named_uint32(w, "writer_core", volume->writer.worker->core);
	spdk_json_write_named_uint32(w, "compactor_core", volume->compactor.worker->core);
	spdk_json_write_object_end(w);
	return 0;
}

/* The create was saved before all bases. What is saved after this may need the bdev. */
static void
save_config(struct spdk_bdev *bdev, struct spdk_json_write_ctx *w)
{
	const struct vbdev_mls *volume = bdev->ctxt;

	/* A late member is saved after this, and the examination that it starts covers the open. */
	if (volume->phase != VBDEV_MLS_OPEN || volume->mirror.has_late_member) {
		return;
	}
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "method", "bdev_mls_wait");
	spdk_json_write_named_object_begin(w, "params");
	spdk_json_write_named_string(w, "name", volume->config.name);
	spdk_json_write_object_end(w);
	spdk_json_write_object_end(w);
}

static int
start_destruct(void *arg)
{
	struct vbdev_mls *volume = arg;

	volume->destruct(volume);
	/* The end is reported with spdk_bdev_destruct_done. */
	return 1;
}

static const struct spdk_bdev_fn_table g_functions = {
	.destruct = start_destruct,
	.submit_request = vbdev_mls_submit,
	.io_type_supported = io_type_supported,
	.get_io_channel = spdk_get_io_channel,
	.dump_info_json = dump_info,
	.write_config_json = save_config,
};

int
vbdev_mls_bdev_register(struct vbdev_mls *volume, void (*destruct)(struct vbdev_mls *volume))
{
	const struct mls_info *info = &volume->info;
	uint32_t per_physical = MLS_BLOCK_SIZE / info->block_size;
	struct spdk_bdev *bdev = &volume->bdev;
	const struct vbdev_mls_member *member = LIST_FIRST(&volume->mirror.members);
	const struct spdk_bdev *base = member ? member->base.bdev : volume->base.bdev;
	int rc;

	volume->destruct = destruct;
	*bdev = (struct spdk_bdev){
		.ctxt = volume,
		.name = volume->config.name,
		.product_name = "MLS secure disk",
		.module = volume->owner->module,
		.fn_table = &g_functions,
		.write_cache = volume->config.sync_mode != MLS_SYNC_WRITE_THROUGH,
		.blocklen = info->block_size,
		.blockcnt = info->size_bytes / info->block_size,
		.phys_blocklen = MLS_BLOCK_SIZE,
		/*
		 * The NVMe-oF target advertises this, or else the physical block, as atomic at any
		 * alignment. A crash keeps only aligned physical blocks whole.
		 */
		.preferred_write_granularity = 1,
		.preferred_write_alignment = per_physical,
		.preferred_unmap_granularity = per_physical,
		.preferred_unmap_alignment = per_physical,
	};
	if (base) {
		bdev->numa = base->numa;
	}
	memcpy(&bdev->uuid, info->uuid, MLS_UUID_SIZE);

	rc = spdk_bdev_register(bdev);
	if (rc != 0) {
		return mls_error_set(&volume->error, rc, "cannot register the bdev: %s",
				     spdk_strerror(-rc));
	}
	return 0;
}
