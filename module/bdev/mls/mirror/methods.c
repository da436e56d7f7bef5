/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_mls_add_mirror and bdev_mls_remove_mirror. */

#include "mirror/change.h"
#include "rpc.h"

static void
reply(void *request, int status, const struct mls_error *error)
{
	if (status == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		vbdev_mls_rpc_fail(request, status, error);
	}
}

static void
change_member(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      enum vbdev_mls_change_kind kind)
{
	struct values {
		char *name;
		char *base_bdev_name;
		bool force;
	} values = {0};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, name, TEXT), .max = VBDEV_MLS_NAME_MAX,
		 .required = true},
		{VBDEV_MLS_PARAM(struct values, base_bdev_name, TEXT), .max = VBDEV_MLS_NAME_MAX,
		 .required = true},
		{VBDEV_MLS_PARAM(struct values, force, FLAG)},
		{0},
	};
	struct vbdev_mls *volume;
	struct mls_error error;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	volume = vbdev_mls_find(values.name, &error);
	if (volume) {
		vbdev_mls_mirror_change(volume, kind, values.base_bdev_name, values.force, reply,
					request);
	} else {
		vbdev_mls_rpc_fail(request, -ENODEV, &error);
	}
	vbdev_mls_params_free(table, &values);
}

static void
rpc_add_mirror(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	change_member(request, json, VBDEV_MLS_ADD_MEMBER);
}
SPDK_RPC_REGISTER("bdev_mls_add_mirror", rpc_add_mirror, SPDK_RPC_RUNTIME)

static void
rpc_remove_mirror(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	change_member(request, json, VBDEV_MLS_REMOVE_MEMBER);
}
SPDK_RPC_REGISTER("bdev_mls_remove_mirror", rpc_remove_mirror, SPDK_RPC_RUNTIME)
