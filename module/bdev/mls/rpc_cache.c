/* SPDX-License-Identifier: BSD-3-Clause */

/* The method that sets the shared cache budget. */

#include "cache_budget.h"
#include "rpc.h"

#define NOT_GIVEN UINT32_MAX

static void
rpc_set_cache_budget(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct values {
		uint32_t cache_mib;
	} values = {NOT_GIVEN};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, cache_mib, NUMBER), .max = MLS_MAX_CACHE_MIB},
		{0},
	};
	struct mls_error error;
	int rc;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	rc = values.cache_mib == NOT_GIVEN
		     ? mls_error_set(&error, SPDK_JSONRPC_ERROR_INVALID_PARAMS,
				     "cache_mib is required")
		     : vbdev_mls_cache_budget_set(values.cache_mib, &error);
	if (rc == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		vbdev_mls_rpc_fail(request, rc, &error);
	}
}
SPDK_RPC_REGISTER(VBDEV_MLS_CACHE_BUDGET_METHOD, rpc_set_cache_budget, SPDK_RPC_RUNTIME)
