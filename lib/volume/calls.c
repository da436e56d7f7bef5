/* SPDX-License-Identifier: BSD-3-Clause */

/* The public calls on an open volume, each passed on to the part that serves it. */

#include "volume/admin/accept_loss.h"
#include "volume/admin/grow.h"
#include "volume/admin/scrub.h"
#include "volume/admin/user_keys.h"
#include "volume/freshness/receipt.h"
#include "volume/volume.h"

int
mls_channel_open(struct mls_volume *volume, struct mls_port port, struct mls_channel **channel)
{
	return mls_blocks_open_channel(volume->state.blocks, volume->shown, port, channel);
}

void
mls_volume_get_receipt(const struct mls_volume *volume, char *receipt)
{
	const struct mls_mark mark = mls_last_mark(&volume->state);

	mls_receipt_format(&mark, receipt);
}

static int
check_receipt(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	return mls_receipt_verify(admin->state, args->name, error);
}

void
mls_volume_check_receipt(struct mls_volume *volume, const char *receipt, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, check_receipt,
		       (struct mls_call_args){.name = receipt});
}

bool
mls_volume_has_key(const struct mls_volume *volume, const struct mls_key *key)
{
	return mls_volume_find_slot(volume, key) >= 0;
}

int
mls_volume_find_slot(const struct mls_volume *volume, const struct mls_key *key)
{
	return mls_slot_find(&volume->state.header, key, NULL);
}

void
mls_volume_get_slots(const struct mls_volume *volume, struct mls_slot_info *slots)
{
	mls_slot_list(&volume->state.header, slots);
}

void
mls_volume_add_key(struct mls_volume *volume, const struct mls_key *key, struct mls_call *call)
{
	static const struct mls_slot_info plain = {.kind = MLS_SLOT_KEY};

	mls_volume_add_slot(volume, key, &plain, call);
}

void
mls_volume_add_slot(struct mls_volume *volume, const struct mls_key *key,
		    const struct mls_slot_info *slot, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_add_key,
		       (struct mls_call_args){.data = key, .slot = slot});
}

void
mls_volume_remove_key(struct mls_volume *volume, const struct mls_key *key, const char *name,
		      struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_remove_key,
		       (struct mls_call_args){.data = key, .name = name});
}

void
mls_volume_rekey(struct mls_volume *volume, const struct mls_key *keys, size_t count,
		 uint32_t rate_mib, struct mls_call *call)
{
	mls_volume_rekey_to(volume, keys, count, rate_mib, MLS_CIPHER_UNSPECIFIED, call);
}

void
mls_volume_rekey_to(struct mls_volume *volume, const struct mls_key *keys, size_t count,
		    uint32_t rate_mib, enum mls_data_cipher cipher, struct mls_call *call)
{
	mls_admin_call(
		&volume->admin, call, mls_admin_rekey,
		(struct mls_call_args){
			.data = keys, .count = count, .rate_mib = rate_mib, .cipher = cipher});
}

void
mls_volume_grow(struct mls_volume *volume, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_grow, (struct mls_call_args){0});
}

void
mls_volume_scrub_start(struct mls_volume *volume, uint32_t rate_mib)
{
	mls_scrub_start(&volume->admin, rate_mib);
}

void
mls_volume_scrub_stop(struct mls_volume *volume)
{
	mls_scrub_stop(&volume->admin);
}

void
mls_volume_accept_loss(struct mls_volume *volume, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_accept_loss, (struct mls_call_args){0});
}

static int
check(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	return mls_blocks_check(admin->state->blocks, error);
}

void
mls_volume_check(struct mls_volume *volume, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, check, (struct mls_call_args){0});
}

static int
list_mapped(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	int rc =
		mls_blocks_list_mapped(admin->state->blocks, (struct mls_mapped_query *)args->data);

	return rc != 0 ? mls_error_set(error, rc, "cannot read the index: %s", strerror(-rc)) : 0;
}

void
mls_volume_list_mapped(struct mls_volume *volume, struct mls_mapped_query *query,
		       struct mls_call *call)
{
	if (volume->shown != MLS_LIVE) {
		mls_volume_list_snapshot_mapped(volume, volume->shown, query, call);
		return;
	}
	mls_admin_call(&volume->admin, call, list_mapped, (struct mls_call_args){.data = query});
}

int
mls_volume_defrag_start(struct mls_volume *volume, uint32_t rate_mib)
{
	return mls_blocks_start_defrag(volume->state.blocks, rate_mib);
}

void
mls_volume_defrag_stop(struct mls_volume *volume)
{
	mls_blocks_stop_defrag(volume->state.blocks);
}
