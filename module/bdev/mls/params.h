/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * RPC parameters, described by a table. Unlike SPDK's decoder this one says which parameter is
 * wrong and why, and the same table writes them back.
 */

#ifndef VBDEV_MLS_PARAMS_H
#define VBDEV_MLS_PARAMS_H

#include "spdk/json.h"

#include "mls/types.h"

#define VBDEV_MLS_NAME_MAX 255
#define VBDEV_MLS_LIST_MAX 3u

enum vbdev_mls_param_kind {
	/* char *, from malloc, of 1 to `max` bytes */
	VBDEV_MLS_TEXT,
	/* uint32_t, from `min` to `max` */
	VBDEV_MLS_NUMBER,
	/* bool */
	VBDEV_MLS_FLAG,
	/* uint32_t, an index into `choices`, plus `min` */
	VBDEV_MLS_CHOICE,
	/* struct spdk_uuid, not nil */
	VBDEV_MLS_UUID,
	/* char *[VBDEV_MLS_LIST_MAX], each as a text; those not given are NULL */
	VBDEV_MLS_LIST,
};

/* A table ends with an entry that has no name, and has at most 64 others. */
struct vbdev_mls_param {
	const char *name;
	size_t offset;
	enum vbdev_mls_param_kind kind;
	/* Only text can be required. */
	bool required;
	uint32_t min;
	uint32_t max;
	/* Ends with NULL. */
	const char *const *choices;
};

/* Starts an entry for the parameter that is named as `field` of `type`. */
#define VBDEV_MLS_PARAM(type, field, what)                                                         \
	.name = #field, .offset = offsetof(type, field), .kind = VBDEV_MLS_##what

/*
 * Sets the fields of `values` that `json` gives; it may be NULL. Returns 0 or -EINVAL. Either way
 * the caller frees the values.
 */
int vbdev_mls_params_decode(const struct vbdev_mls_param *table, const struct spdk_json_val *json,
			    void *values, struct mls_error *error);
void vbdev_mls_params_free(const struct vbdev_mls_param *table, void *values);

/* Writes, as members of the open object, the values that differ from their defaults. */
void vbdev_mls_params_write(const struct vbdev_mls_param *table, const void *values,
			    const void *defaults, struct spdk_json_write_ctx *w);

#endif
