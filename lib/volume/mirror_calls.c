/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls of mls/mirror.h. */

#include "volume/mirror/members.h"
#include "volume/mirror/roster.h"
#include "volume/mount_mirror.h"

#define NO_MIRROR "the volume is not a mirror"

static struct mls_volume *
volume_of(struct mls_admin *admin)
{
	return MLS_CONTAINER(admin, struct mls_volume, admin);
}

void
mls_volume_get_mirror_stats(const struct mls_volume *volume, struct mls_mirror_stats *stats)
{
	*stats = (struct mls_mirror_stats){0};
	if (volume->mirroring) {
		mls_mirroring_get_stats(volume->mirroring, stats);
	}
}

/* With verify_commits, what went through the former queue is read back there. */
static int
flush_former_queue(struct mls_volume *volume)
{
	struct mls_disk former = {.queue = volume->readback,
				  .takes_flush = volume->readback != NULL};
	int rc = mls_disk_flush(&former);

	return rc != 0 ? mls_blocks_fail(volume->state.blocks, rc, "a flush") : 0;
}

static int
switch_queues(void *volume)
{
	mls_volume_use_mirror(volume);
	return flush_former_queue(volume);
}

static int
start(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	const struct mls_mirror_params *params = args->data;
	struct mls_volume *volume = volume_of(admin);
	struct mls_mirroring *mirroring;
	int rc = mls_mirror_params_check(params, error);

	if (rc == 0 && (params->count != 1 || !params->members[0]->device)) {
		rc = mls_error_set(error, -EINVAL,
				   "a mirror starts with one member, the present base");
	} else if (rc == 0 && volume->mirroring) {
		rc = mls_error_set(error, -EEXIST, "the volume is a mirror already");
	}
	rc = rc != 0 ? rc : mls_state_require_writable(admin->state, error);
	if (rc != 0) {
		mls_members_release(params->members, params->count);
		return rc;
	}
	mirroring = volume->mirroring = mls_mirroring_create(admin, params);
	if (!mirroring) {
		return mls_error_set(error, -ENOMEM, "there is too little memory for a mirror");
	}
	mls_mirror_set_state(&mirroring->mirror, mirroring->mirror.seats, MLS_MEMBER_CURRENT, NULL);
	mls_roster_enrol(mirroring, mirroring->mirror.seats);
	mirroring->mounted = mirroring->reporting = mirroring->serving = true;
	mls_blocks_between_commits(admin->state->blocks, switch_queues, volume);
	mls_blocks_await_writes(admin->state->blocks);
	flush_former_queue(volume);
	if (mls_mirroring_start(mirroring) != 0) {
		mls_blocks_fail(admin->state->blocks, -ENOMEM, "starting the mirror");
	}
	return mls_state_require_writable(admin->state, error);
}

void
mls_volume_start_mirror(struct mls_volume *volume, const struct mls_mirror_params *params,
			struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, start, (struct mls_call_args){.data = params});
}

static int
add(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_mirroring *mirroring = volume_of(admin)->mirroring;
	struct mls_member *member = (struct mls_member *)args->data;
	int rc = mls_member_check(member, error);

	if (rc == 0 && (!mirroring || !member->device)) {
		rc = mls_error_set(error, -EINVAL, "%s",
				   mirroring ? "the member has no device" : NO_MIRROR);
	}
	if (rc != 0) {
		mls_members_release(&member, 1);
		return rc;
	}
	return mls_members_add(mirroring, member, args->count != 0, error);
}

void
mls_volume_add_mirror(struct mls_volume *volume, struct mls_member *member, bool force,
		      struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, add,
		       (struct mls_call_args){.data = member, .count = force});
}

static int
remove_member(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_mirroring *mirroring = volume_of(admin)->mirroring;

	return mirroring ? mls_members_remove(mirroring, args->name, args->count != 0, error)
			 : mls_error_set(error, -ENOENT, NO_MIRROR);
}

void
mls_volume_remove_mirror(struct mls_volume *volume, const char *name, bool force,
			 struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, remove_member,
		       (struct mls_call_args){.name = name, .count = force});
}

int
mls_volume_detach_member(struct mls_volume *volume, struct mls_member *member)
{
	return volume->mirroring ? mls_members_detach(volume->mirroring, member) : -EBUSY;
}
