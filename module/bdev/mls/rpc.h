/* SPDX-License-Identifier: BSD-3-Clause */

/* What the RPC methods share. */

#ifndef VBDEV_MLS_RPC_H
#define VBDEV_MLS_RPC_H

#include "spdk/rpc.h"

#include "params.h"
#include "volume.h"

/* Ends the request with an error. `code` is a negative errno, or one of JSON-RPC's. */
void vbdev_mls_rpc_fail(struct spdk_jsonrpc_request *request, int code,
			const struct mls_error *error);

/* Decodes the parameters, or frees them, ends the request and returns false. */
bool vbdev_mls_rpc_decode(struct spdk_jsonrpc_request *request, const struct vbdev_mls_param *table,
			  const struct spdk_json_val *json, void *values);

/* Words a status of vbdev_mls_keys_load, and returns it. */
int vbdev_mls_rpc_load_error(int status, struct mls_error *error);

#endif
