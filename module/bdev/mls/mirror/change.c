/* SPDX-License-Identifier: BSD-3-Clause */

#include "mirror/change.h"

#include "mirror/start.h"
#include "stack.h"

struct vbdev_mls_change {
	struct vbdev_mls *volume;
	enum vbdev_mls_change_kind kind;
	char name[MLS_MEMBER_NAME_SIZE];
	bool force;
	vbdev_mls_change_fn done;
	void *arg;
	struct vbdev_mls_change *next;

	/* Keeps the volume from closing. */
	struct spdk_io_channel *hold;
	/* Referenced. NULL unless its bdev is claimed. */
	struct vbdev_mls_member *member;
	struct spdk_poller *claim_timer;
	unsigned claim_attempts;
	struct mls_call call;
	int status;
	/* After the call, the engine has a member of that name attached. */
	bool attached;
};

static void begin(struct vbdev_mls_change *change);

static void
end(struct vbdev_mls_change *change, int status)
{
	struct vbdev_mls_member *member = change->member;
	struct vbdev_mls *volume = change->volume;

	if (member) {
		member->in_call = false;
		if (!member->worker && !member->gone) {
			vbdev_mls_member_close(member);
		}
		vbdev_mls_member_put(member);
	}
	if (change->hold) {
		spdk_put_io_channel(change->hold);
	}
	volume->mirror.changes = change->next;
	change->done(change->arg, status, &change->call.error);
	free(change);
	if (volume->mirror.changes) {
		begin(volume->mirror.changes);
	}
	vbdev_mls_mirror_update(volume);
	vbdev_mls_put(volume);
}

/* The saved configuration must name the members that the volume has. */
static void
after_call(void *arg)
{
	struct vbdev_mls_change *change = arg;
	struct vbdev_mls *volume = change->volume;
	int rc = change->status;

	if (change->member && !change->attached) {
		change->member->gone |= change->member->worker != NULL;
	}
	if (change->kind == VBDEV_MLS_REMOVE_MEMBER && rc == 0) {
		/* Its bdev may have been claimed again since the engine released it. */
		struct vbdev_mls_member *again = vbdev_mls_member_find(volume, change->name);

		if (again && again != change->member) {
			vbdev_mls_member_close(again);
		}
		vbdev_mls_config_remove_base(&volume->config, change->name);
	} else if (change->kind == VBDEV_MLS_ADD_MEMBER && change->attached) {
		volume->mirror.has_late_member = true;
		if (vbdev_mls_config_add_base(&volume->config, change->name) != 0) {
			rc = mls_error_set(&change->call.error, -ENOMEM,
					   "'%s' is a member, but there is no memory to note that "
					   "for save_config",
					   change->name);
		}
	}
	end(change, rc);
}

/* The next three are on the writer. */

static void
report_call(void *change)
{
	spdk_thread_send_msg(spdk_thread_get_app_thread(), after_call, change);
}

static void
on_call_done(void *arg, int status)
{
	struct vbdev_mls_change *change = arg;
	struct mls_mirror_stats stats;

	mls_volume_get_mirror_stats(change->volume->engine, &stats);
	for (uint32_t i = 0; i < stats.count; i++) {
		change->attached |= stats.members[i].state != MLS_MEMBER_MISSING &&
				    strcmp(stats.members[i].name, change->name) == 0;
	}
	change->status = status;
	/* Behind the messages that release a member, so that its bdev is free by the reply. */
	spdk_thread_send_msg(spdk_get_thread(), report_call, change);
}

static void
call_engine(void *arg)
{
	struct vbdev_mls_change *change = arg;
	struct mls_volume *engine = change->volume->engine;
	int rc;

	change->call.done = on_call_done;
	if (change->kind == VBDEV_MLS_REMOVE_MEMBER) {
		mls_volume_remove_mirror(engine, change->name, change->force, &change->call);
	} else if ((rc = vbdev_mls_member_connect(change->member, &change->call.error)) != 0) {
		on_call_done(change, rc);
	} else {
		mls_volume_add_mirror(engine, &change->member->engine, change->force,
				      &change->call);
	}
}

static void
give_to_engine(void *arg, int status)
{
	struct vbdev_mls_change *change = arg;

	if (status != 0) {
		end(change, status);
		return;
	}
	vbdev_mls_member_hand_over(change->member);
	spdk_thread_send_msg(change->volume->writer.worker->thread, call_engine, change);
}

static void
take_member(struct vbdev_mls_change *change, struct vbdev_mls_member *member)
{
	change->member = member;
	if (member) {
		member->references++;
		member->in_call = true;
	}
}

static void claim(void *arg);

static int
claim_again(void *arg)
{
	struct vbdev_mls_change *change = arg;

	spdk_poller_unregister(&change->claim_timer);
	claim(change);
	return SPDK_POLLER_BUSY;
}

static void
claim(void *arg)
{
	struct vbdev_mls_change *change = arg;
	struct vbdev_mls *volume = change->volume;
	struct vbdev_mls_member *member;
	int rc = vbdev_mls_member_claim(volume, change->name, &member, &change->call.error);

	if (rc == -EAGAIN && ++change->claim_attempts < VBDEV_MLS_CLAIM_ATTEMPTS) {
		change->claim_timer =
			SPDK_POLLER_REGISTER(claim_again, change, VBDEV_MLS_CLAIM_RETRY_US);
	}
	if (change->claim_timer) {
		return;
	}
	take_member(change, member);
	if (rc != 0 || atomic_load(&volume->mirror.active)) {
		give_to_engine(change, rc == -EAGAIN ? -EBUSY : rc);
	} else {
		change->call.done = give_to_engine;
		vbdev_mls_mirror_start(volume, &change->call);
	}
}

static int
rests_on(void *volume, struct spdk_bdev *bdev)
{
	return bdev == volume ? 1 : vbdev_mls_bdev_each_lower(bdev, rests_on, volume);
}

static int
check(const struct vbdev_mls_change *change, struct mls_error *error)
{
	struct vbdev_mls *volume = change->volume;
	struct spdk_bdev *bdev = spdk_bdev_get_by_name(change->name);

	if (volume->phase != VBDEV_MLS_OPEN) {
		return mls_error_set(error, -ENXIO,
				     "volume '%s' is not open: bdev_mls_get_stats gives its state",
				     volume->config.name);
	}
	if (volume->config.read_only) {
		return mls_error_set(error, -EROFS, "volume '%s' is read-only",
				     volume->config.name);
	}
	if (change->kind == VBDEV_MLS_REMOVE_MEMBER) {
		return 0;
	}
	if (!bdev) {
		return mls_error_set(error, -ENODEV, "there is no bdev '%s': attach it first",
				     change->name);
	}
	if (bdev == volume->base.bdev) {
		return mls_error_set(error, -EEXIST, "'%s' is a member already", change->name);
	}
	if (rests_on(&volume->bdev, bdev) > 0) {
		return mls_error_set(error, -EINVAL, "'%s' is the volume itself, or rests on it",
				     change->name);
	}
	return 0;
}

static void
begin(struct vbdev_mls_change *change)
{
	struct vbdev_mls *volume = change->volume;
	int rc = check(change, &change->call.error);

	if (rc == 0 && !(change->hold = spdk_get_io_channel(&volume->holds))) {
		rc = mls_error_set(&change->call.error, -ENOMEM, "no memory for the call");
	}
	if (rc != 0 || change->kind == VBDEV_MLS_REMOVE_MEMBER) {
		take_member(change, vbdev_mls_member_find(volume, change->name));
	}
	if (rc != 0) {
		end(change, rc);
	} else if (change->kind == VBDEV_MLS_REMOVE_MEMBER) {
		spdk_thread_send_msg(volume->writer.worker->thread, call_engine, change);
	} else if (spdk_bdev_wait_for_examine(claim, change) != 0) {
		/* A new bdev is open to the modules that examine it, but the claim is retried. */
		claim(change);
	}
}

void
vbdev_mls_mirror_change(struct vbdev_mls *volume, enum vbdev_mls_change_kind kind, const char *name,
			bool force, vbdev_mls_change_fn done, void *arg)
{
	struct vbdev_mls_change *change = malloc(sizeof(*change));
	struct vbdev_mls_change **last = &volume->mirror.changes;

	if (!change) {
		done(arg, -ENOMEM, &(struct mls_error){"no memory for the call"});
		return;
	}
	*change = (struct vbdev_mls_change){.volume = volume,
					    .kind = kind,
					    .force = force,
					    .done = done,
					    .arg = arg,
					    .call.arg = change};
	snprintf(change->name, sizeof(change->name), "%s", name);
	volume->references++;
	while (*last) {
		last = &(*last)->next;
	}
	*last = change;
	if (change == volume->mirror.changes) {
		begin(change);
	}
}

static void
after_detach(void *member)
{
	vbdev_mls_member_put(member);
}

static void
after_refused_detach(void *arg)
{
	struct vbdev_mls_member *member = arg;

	SPDK_NOTICELOG("%s: closing, because '%s' is being removed and no other member is up to "
		       "date\n",
		       member->volume->config.name, member->name);
	member->volume->owner->base_removed(member->volume);
	vbdev_mls_member_put(member);
}

/* On the writer. */
static void
detach(void *arg)
{
	struct vbdev_mls_member *member = arg;
	int rc = mls_volume_detach_member(member->volume->engine, &member->engine);

	spdk_thread_send_msg(spdk_thread_get_app_thread(),
			     rc == 0 ? after_detach : after_refused_detach, member);
}

static void
on_returned(void *volume, int status, const struct mls_error *error)
{
	if (status != 0) {
		SPDK_WARNLOG("%s: %s\n", ((struct vbdev_mls *)volume)->config.name, error->message);
	}
}

void
vbdev_mls_mirror_update(struct vbdev_mls *volume)
{
	struct vbdev_mls_member *member, *found = NULL;

	if (volume->phase != VBDEV_MLS_OPEN) {
		return;
	}
	LIST_FOREACH(member, &volume->mirror.members, link) {
		if (member->in_call || member->gone) {
			continue;
		}
		if (member->leaving) {
			member->gone = true;
			member->references++;
			spdk_thread_send_msg(volume->writer.worker->thread, detach, member);
		} else if (!member->worker) {
			found = member;
		}
	}
	if (found && !volume->mirror.changes) {
		vbdev_mls_mirror_change(volume, VBDEV_MLS_ADD_MEMBER, found->name, false,
					on_returned, volume);
	}
}

void
vbdev_mls_mirror_look(struct vbdev_mls *volume)
{
	const bool takes_members = volume->phase == VBDEV_MLS_WAITING ||
				   volume->phase == VBDEV_MLS_OPENING ||
				   (volume->phase == VBDEV_MLS_OPEN && !volume->config.read_only);

	if (atomic_load(&volume->mirror.active) && takes_members) {
		vbdev_mls_members_claim(volume, NULL);
		vbdev_mls_mirror_update(volume);
	}
}

void
vbdev_mls_mirror_lose(struct vbdev_mls_member *member)
{
	member->leaving = true;
	if (member->worker || member->in_call) {
		vbdev_mls_mirror_update(member->volume);
	} else {
		vbdev_mls_member_close(member);
	}
}
