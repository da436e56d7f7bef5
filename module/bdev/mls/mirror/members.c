/* SPDX-License-Identifier: BSD-3-Clause */

#include "mirror/members.h"

#include "mls/posix.h"

#include "identity.h"
#include "stack.h"

#define MEMBER_OF(pointer) SPDK_CONTAINEROF(pointer, struct vbdev_mls_member, engine)

struct vbdev_mls_member *
vbdev_mls_member_find(const struct vbdev_mls *volume, const char *name)
{
	struct vbdev_mls_member *member;

	LIST_FOREACH(member, &volume->mirror.members, link) {
		if (!member->leaving && !member->gone && strcmp(member->name, name) == 0) {
			return member;
		}
	}
	return NULL;
}

struct vbdev_mls_member *
vbdev_mls_member_of(const struct vbdev_mls *volume, const struct spdk_bdev *bdev)
{
	struct vbdev_mls_member *member;

	LIST_FOREACH(member, &volume->mirror.members, link) {
		if (member->base.bdev == bdev) {
			return member;
		}
	}
	return NULL;
}

void
vbdev_mls_member_put(struct vbdev_mls_member *member)
{
	if (--member->references == 0) {
		vbdev_mls_put(member->volume);
		free(member);
	}
}

void
vbdev_mls_member_close(struct vbdev_mls_member *member)
{
	LIST_REMOVE(member, link);
	member->gone = true;
	if (!member->borrowed) {
		vbdev_mls_base_close(&member->base);
	}
	vbdev_mls_worker_put(member->worker);
	vbdev_mls_member_put(member);
}

static void
close_released(void *member)
{
	vbdev_mls_member_close(member);
}

static void
disconnect(void *arg)
{
	struct vbdev_mls_member *member = arg;

	vbdev_mls_queue_close(&member->queue);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), close_released, member);
}

/* By message, since this may run inside a completion of the queue. */
static void
released(struct mls_member *engine)
{
	spdk_thread_send_msg(spdk_get_thread(), disconnect, MEMBER_OF(engine));
}

static int
path_may_change(void *unused, const char *path)
{
	return !mls_path_is_stable(path);
}

/* A bdev on /dev/sdb may lead to somebody's other disk after the next boot. */
static int
may_be_another_disk(void *unused, struct spdk_bdev *bdev)
{
	int rc = vbdev_mls_bdev_each_field(bdev, "filename", path_may_change, NULL);

	return rc != 0 ? rc : vbdev_mls_bdev_each_lower(bdev, may_be_another_disk, NULL);
}

static struct vbdev_mls_member *
create_member(struct vbdev_mls *volume, const char *name, const struct vbdev_mls_base *base)
{
	struct vbdev_mls_member *member = calloc(1, sizeof(*member));

	if (!member) {
		return NULL;
	}
	snprintf(member->name, sizeof(member->name), "%s", name);
	member->volume = volume;
	member->base = *base;
	member->references = 1;
	member->engine = (struct mls_member){
		.name = member->name,
		.name_is_stable = may_be_another_disk(NULL, base->bdev) == 0,
		.device = &member->base.device,
		.queue = &member->queue.queue,
		.released = released,
	};
	volume->references++;
	LIST_INSERT_HEAD(&volume->mirror.members, member, link);
	return member;
}

int
vbdev_mls_member_claim(struct vbdev_mls *volume, const char *name, struct vbdev_mls_member **member,
		       struct mls_error *error)
{
	struct vbdev_mls_base base;
	int rc;

	*member = vbdev_mls_member_find(volume, name);
	if (*member) {
		return 0;
	}
	rc = vbdev_mls_base_open(&base, volume->owner->module, name, volume->config.read_only,
				 volume->owner->base_event, volume, error);
	if (rc == 0 && !(*member = create_member(volume, name, &base))) {
		vbdev_mls_base_close(&base);
		rc = mls_error_set(error, -ENOMEM, "no memory for member '%s'", name);
	}
	return rc;
}

struct vbdev_mls_member *
vbdev_mls_member_borrow(struct vbdev_mls *volume)
{
	struct vbdev_mls_member *member =
		create_member(volume, volume->config.base_bdev_name, &volume->base);

	if (member) {
		member->borrowed = true;
	}
	return member;
}

/* The volume holds this worker, so getting it again cannot fail. */
void
vbdev_mls_member_hand_over(struct vbdev_mls_member *member)
{
	if (!member->worker) {
		member->worker = vbdev_mls_worker_get(member->volume->config.writer_core);
	}
}

int
vbdev_mls_member_connect(struct vbdev_mls_member *member, struct mls_error *error)
{
	if (member->queue.channel ||
	    vbdev_mls_queue_open(&member->queue, &member->base, NULL, NULL) == 0) {
		return 0;
	}
	released(&member->engine);
	return vbdev_mls_queue_error(member->name, error);
}

int
vbdev_mls_members_claim(struct vbdev_mls *volume, struct mls_error *error)
{
	struct vbdev_mls_member *member;
	const char *name;
	int first = 0;

	for (unsigned i = 0; (name = vbdev_mls_config_base(&volume->config, i)); i++) {
		if (spdk_bdev_get_by_name(name)) {
			int rc =
				vbdev_mls_member_claim(volume, name, &member, first ? NULL : error);

			first = first ? first : rc;
		}
	}
	return first;
}

void
vbdev_mls_members_close(struct vbdev_mls *volume)
{
	struct vbdev_mls_member *member, *next;

	LIST_FOREACH_SAFE(member, &volume->mirror.members, link, next)
	{
		if (!member->worker) {
			vbdev_mls_member_close(member);
		}
	}
}

void
vbdev_mls_members_hand_over(struct vbdev_mls *volume)
{
	struct vbdev_mls_mirror *mirror = &volume->mirror;
	const char *name;

	mirror->params = (struct mls_mirror_params){
		.timeout_ms = volume->config.mirror_timeout_ms,
		.allow_degraded = volume->config.allow_degraded,
		.approve = vbdev_mls_identity_approve,
		.approve_arg = volume,
	};
	for (unsigned i = 0; (name = vbdev_mls_config_base(&volume->config, i)); i++) {
		struct vbdev_mls_member *member = vbdev_mls_member_find(volume, name);

		if (member) {
			vbdev_mls_member_hand_over(member);
		}
		mirror->absent[i] = (struct mls_member){.name = name};
		mirror->params.members[mirror->params.count++] =
			member ? &member->engine : &mirror->absent[i];
	}
}

int
vbdev_mls_members_connect(struct vbdev_mls *volume, struct mls_error *error)
{
	const struct mls_mirror_params *params = &volume->mirror.params;

	for (uint32_t i = 0; i < params->count; i++) {
		int rc = params->members[i]->device
				 ? vbdev_mls_member_connect(MEMBER_OF(params->members[i]), error)
				 : 0;

		for (uint32_t other = 0; rc != 0 && other < params->count; other++) {
			if (other != i && params->members[other]->device) {
				released(params->members[other]);
			}
		}
		if (rc != 0) {
			return rc;
		}
	}
	return 0;
}
