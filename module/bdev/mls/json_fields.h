/* SPDX-License-Identifier: BSD-3-Clause */

/* Some facts, such as a key's path or a bdev's base, SPDK tells only by writing them as JSON. */

#ifndef VBDEV_MLS_JSON_FIELDS_H
#define VBDEV_MLS_JSON_FIELDS_H

#include "spdk/json.h"

/* Writes members of an object that is open. */
typedef void (*vbdev_mls_json_write_fn)(void *subject, struct spdk_json_write_ctx *w);
/* `value` lasts for the call. A result other than 0 ends the search. */
typedef int (*vbdev_mls_json_visit_fn)(void *arg, const char *value);

/*
 * Visits each string, or `true`, that `write` gives the name `field`, at any depth. Returns 0, the
 * result that ended the search, or -ENOMEM.
 */
int vbdev_mls_json_each(vbdev_mls_json_write_fn write, void *subject, const char *field,
			vbdev_mls_json_visit_fn visit, void *arg);

#endif
