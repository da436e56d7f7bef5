/* SPDX-License-Identifier: BSD-3-Clause */

/* mls_serve_get_slots: the volume's key slots, and which keys of the keyring open each. */

#include "mls/slot.h"

#include "describe.h"
#include "keys.h"
#include "rpc.h"

struct call {
	struct spdk_jsonrpc_request *request;
	struct vbdev_mls *volume;
	struct vbdev_mls_keys keys;
};

static void
write_slot(const struct call *call, struct mls_info *info, const struct mls_slot_info *kind,
	   int slot, struct spdk_json_write_ctx *w)
{
	vbdev_mls_sanitize_utf8(info->slots[slot].name);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_int32(w, "slot", slot);
	spdk_json_write_named_string(w, "name", info->slots[slot].name);
	if (kind->kind != MLS_SLOT_KEY) {
		spdk_json_write_named_string(w, "kind", mls_slot_kind_name(kind->kind));
	}
	if (kind->kind == MLS_SLOT_PASSPHRASE) {
		spdk_json_write_named_uint32(w, "memory_mib", kind->memory_mib);
		spdk_json_write_named_uint32(w, "passes", kind->passes);
	}
	spdk_json_write_named_array_begin(w, "opened_by");
	for (size_t i = 0; i < call->keys.count; i++) {
		if (mls_volume_find_slot(call->volume->engine, &call->keys.all[i]) == slot) {
			spdk_json_write_string(w, call->keys.names[i]);
		}
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

/* This process has one reactor, so the writer is between two polls and may be asked from here. */
static void
reply(const struct call *call)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(call->request);
	struct mls_slot_info kinds[MLS_KEY_SLOTS];
	struct mls_info info;

	mls_volume_get_info(call->volume->engine, &info);
	mls_volume_get_slots(call->volume->engine, kinds);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "base_bytes", info.base_bytes);
	spdk_json_write_named_array_begin(w, "key_slots");
	for (int i = 0; i < (int)MLS_KEY_SLOTS; i++) {
		if (info.slots[i].used) {
			write_slot(call, &info, &kinds[i], i, w);
		}
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(call->request, w);
}

static void
on_keys_loaded(void *arg, int status)
{
	struct call *call = arg;
	struct mls_error error;

	if (status == 0 && call->volume->phase == VBDEV_MLS_OPEN) {
		reply(call);
	} else {
		status = vbdev_mls_rpc_load_error(status ?: -ESHUTDOWN, &error);
		vbdev_mls_rpc_fail(call->request, status, &error);
	}
	vbdev_mls_keys_free(&call->keys);
	vbdev_mls_put(call->volume);
	free(call);
}

static void
rpc_get_slots(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct vbdev_mls *volume = TAILQ_FIRST(&g_vbdev_mls_volumes);
	struct call *call = volume ? calloc(1, sizeof(*call)) : NULL;
	int rc;

	if (!call) {
		spdk_jsonrpc_send_error_response(request, -ENXIO, "no volume, or no memory");
		return;
	}
	*call = (struct call){.request = request, .volume = volume};
	volume->references++;
	rc = vbdev_mls_keys_load(&call->keys, NULL, &volume->info, on_keys_loaded, call);
	if (rc != 0) {
		on_keys_loaded(call, rc);
	}
}
SPDK_RPC_REGISTER("mls_serve_get_slots", rpc_get_slots, SPDK_RPC_RUNTIME)
