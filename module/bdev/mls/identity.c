/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * SPDK refuses a bdev whose name or UUID is taken only when it registers. By then the open has
 * written to the base and taken the anchor from the volume that it is a copy of. So the UUID is
 * read from the copies of the header first. They are not authenticated yet, and any may be forged:
 * if they disagree, the engine is asked for each UUID in turn, and refuses a wrong one unopened.
 */

#include "identity.h"

static void read_header(struct vbdev_mls *volume, uint64_t block);

static void
add_candidate(struct vbdev_mls_identity *identity, const void *uuid)
{
	for (unsigned i = 0; i < identity->count; i++) {
		if (memcmp(&identity->candidates[i], uuid, MLS_UUID_SIZE) == 0) {
			return;
		}
	}
	memcpy(&identity->candidates[identity->count++], uuid, MLS_UUID_SIZE);
}

static void
on_header_read(struct mls_device_request *request, int status)
{
	struct vbdev_mls *volume = request->arg;
	uint8_t header[MLS_BLOCK_SIZE];
	struct mls_info info;

	/* The base can change its buffer between a check and a use. */
	memcpy(header, request->buf, sizeof(header));
	if (status == 0 && mls_header_inspect(header, &info, NULL) == 0) {
		add_candidate(&volume->identity, info.uuid);
	}
	if (request->block != MLS_HEADER_SPARE_BLOCK) {
		read_header(volume, request->block == MLS_HEADER_A_BLOCK ? MLS_HEADER_B_BLOCK
									 : MLS_HEADER_SPARE_BLOCK);
		return;
	}
	/* With no header to go by, the engine formats the base or says what is wrong with it. */
	volume->base.device.free(&volume->base.device, request->buf);
	volume->identity.done(volume, 0);
}

static void
read_header(struct vbdev_mls *volume, uint64_t block)
{
	struct mls_device_queue *queue = &volume->writer.queue.queue;

	volume->identity.request.block = block;
	queue->submit(queue, &volume->identity.request);
}

void
vbdev_mls_identity_read(struct vbdev_mls *volume, mls_done_fn done)
{
	struct vbdev_mls_identity *identity = &volume->identity;

	if (!spdk_uuid_is_null(&volume->config.uuid)) {
		add_candidate(identity, &volume->config.uuid);
	}
	if (identity->count > 0 || volume->config.format == MLS_FORMAT_FORCE ||
	    atomic_load(&volume->mirror.active)) {
		done(volume, 0);
		return;
	}
	identity->done = done;
	identity->request = (struct mls_device_request){
		.op = MLS_DEVICE_READ,
		.count = 1,
		.buf = volume->base.device.alloc(&volume->base.device, MLS_BLOCK_SIZE),
		.done = on_header_read,
		.arg = volume,
	};
	if (identity->request.buf) {
		read_header(volume, MLS_HEADER_A_BLOCK);
	} else {
		done(volume, mls_error_set(&volume->error, -ENOMEM, "no memory to read the base"));
	}
}

static const char *
holder_of(const struct spdk_uuid *uuid, const char *text)
{
	struct spdk_bdev *bdev = spdk_bdev_get_by_name(text);
	struct vbdev_mls *other;

	if (bdev) {
		return spdk_bdev_get_name(bdev);
	}
	TAILQ_FOREACH(other, &g_vbdev_mls_volumes, link) {
		if (other->identity.reserved && other->phase != VBDEV_MLS_REFUSED &&
		    spdk_uuid_compare(other->identity.reserved, uuid) == 0) {
			return other->config.name;
		}
	}
	return NULL;
}

int
vbdev_mls_identity_reserve(struct vbdev_mls *volume)
{
	struct vbdev_mls_identity *identity = &volume->identity;
	char text[SPDK_UUID_STRING_LEN];
	const char *holder = NULL;

	if (spdk_bdev_get_by_name(volume->config.name)) {
		return mls_error_set(
			&volume->error, -EEXIST,
			"a bdev with the name '%s' already exists: choose another name",
			volume->config.name);
	}
	identity->reserved = NULL;
	while (identity->tried < identity->count) {
		const struct spdk_uuid *uuid = &identity->candidates[identity->tried++];

		spdk_uuid_fmt_lower(text, sizeof(text), uuid);
		holder = holder_of(uuid, text);
		if (!holder) {
			identity->reserved = uuid;
			return 0;
		}
	}
	if (holder) {
		return mls_error_set(
			&volume->error, -EEXIST,
			"'%s' already has the uuid %s: a volume and a copy of it cannot "
			"be open in one target",
			holder, text);
	}
	return 0;
}

static void
give_verdict(void *arg)
{
	const struct vbdev_mls_identity *identity = arg;

	identity->approval->done(identity->approval->arg, identity->verdict);
}

static void
reserve_found(void *arg)
{
	struct vbdev_mls *volume = arg;
	struct vbdev_mls_identity *identity = &volume->identity;

	if (identity->count == 0) {
		add_candidate(identity, identity->approval->uuid);
		identity->verdict = vbdev_mls_identity_reserve(volume);
		*identity->approval->error = volume->error;
	}
	spdk_thread_send_msg(volume->writer.worker->thread, give_verdict, identity);
}

void
vbdev_mls_identity_approve(void *volume, struct mls_approval *approval)
{
	((struct vbdev_mls *)volume)->identity.approval = approval;
	spdk_thread_send_msg(spdk_thread_get_app_thread(), reserve_found, volume);
}

const struct spdk_uuid *
vbdev_mls_identity_required(const struct vbdev_mls_identity *identity)
{
	return identity->count > 1 ? identity->reserved : NULL;
}

bool
vbdev_mls_identity_has_another(const struct vbdev_mls_identity *identity)
{
	return identity->tried < identity->count;
}
