/* SPDX-License-Identifier: BSD-3-Clause */

#include "params.h"

#include "spdk/util.h"
#include "spdk/uuid.h"

/* How much of an unknown name a message repeats. */
#define QUOTED_MAX 64u

static int
decode_text(const struct vbdev_mls_param *param, const struct spdk_json_val *json, char **text,
	    struct mls_error *error)
{
	if (json->type == SPDK_JSON_VAL_STRING && json->len > 0 && json->len <= param->max) {
		*text = spdk_json_strdup(json);
	}
	if (!*text) {
		return mls_error_set(error, -EINVAL,
				     "%s must be a string of 1 to %u bytes, with no NUL",
				     param->name, param->max);
	}
	return 0;
}

static int
decode_list(const struct vbdev_mls_param *param, const struct spdk_json_val *json, char **texts,
	    struct mls_error *error)
{
	/* The length counts nested values too, but the first of those is refused as no string. */
	bool sound = json->type == SPDK_JSON_VAL_ARRAY_BEGIN && json->len <= VBDEV_MLS_LIST_MAX;

	for (uint32_t i = 0; sound && i < json->len; i++) {
		sound = decode_text(param, json + 1 + i, &texts[i], NULL) == 0;
	}
	return sound ? 0
		     : mls_error_set(error, -EINVAL,
				     "%s must be a list of up to %u strings, each of 1 to %u bytes "
				     "with no NUL",
				     param->name, VBDEV_MLS_LIST_MAX, param->max);
}

static int
decode_number(const struct vbdev_mls_param *param, const struct spdk_json_val *json,
	      uint32_t *number, struct mls_error *error)
{
	if (spdk_json_decode_uint32(json, number) != 0 || *number < param->min ||
	    *number > param->max) {
		return mls_error_set(error, -EINVAL, "%s must be a whole number from %u to %u",
				     param->name, param->min, param->max);
	}
	return 0;
}

static int
decode_choice(const struct vbdev_mls_param *param, const struct spdk_json_val *json,
	      uint32_t *choice, struct mls_error *error)
{
	char list[128] = "";
	size_t used = 0;

	for (uint32_t i = 0; param->choices[i]; i++) {
		const char *word = param->choices[i];

		if (json->type == SPDK_JSON_VAL_STRING && json->len == strlen(word) &&
		    strncasecmp(json->start, word, json->len) == 0) {
			*choice = param->min + i;
			return 0;
		}
		used += snprintf(list + used, sizeof(list) - used, "%s%s", i ? ", " : "", word);
		assert(used < sizeof(list));
	}
	return mls_error_set(error, -EINVAL, "%s must be one of: %s", param->name, list);
}

static int
decode_value(const struct vbdev_mls_param *param, const struct spdk_json_val *json, void *field,
	     struct mls_error *error)
{
	switch (param->kind) {
	case VBDEV_MLS_TEXT:
		return decode_text(param, json, field, error);
	case VBDEV_MLS_LIST:
		return decode_list(param, json, field, error);
	case VBDEV_MLS_NUMBER:
		return decode_number(param, json, field, error);
	case VBDEV_MLS_CHOICE:
		return decode_choice(param, json, field, error);
	case VBDEV_MLS_FLAG:
		if (spdk_json_decode_bool(json, field) != 0) {
			return mls_error_set(error, -EINVAL, "%s must be true or false",
					     param->name);
		}
		break;
	case VBDEV_MLS_UUID:
		if (spdk_json_decode_uuid(json, field) != 0 || spdk_uuid_is_null(field)) {
			return mls_error_set(
				error, -EINVAL,
				"%s must be a UUID in its usual form of 36 characters, "
				"and not all zeroes",
				param->name);
		}
		break;
	}
	return 0;
}

static int
decode_members(const struct vbdev_mls_param *table, const struct spdk_json_val *object,
	       char *values, struct mls_error *error)
{
	const struct spdk_json_val *name = object + 1;
	uint64_t seen = 0;
	int rc = 0;

	for (; rc == 0 && name->type == SPDK_JSON_VAL_NAME;
	     name += 1 + spdk_json_val_len(name + 1)) {
		const struct vbdev_mls_param *param = table;
		uint64_t bit;

		while (param->name && !spdk_json_strequal(name, param->name)) {
			param++;
		}
		if (!param->name) {
			return mls_error_set(error, -EINVAL, "there is no parameter '%.*s'",
					     (int)spdk_min(name->len, QUOTED_MAX),
					     (const char *)name->start);
		}
		bit = UINT64_C(1) << (param - table);
		if (seen & bit) {
			return mls_error_set(error, -EINVAL, "%s is given twice", param->name);
		}
		seen |= bit;
		if (name[1].type != SPDK_JSON_VAL_NULL) {
			rc = decode_value(param, name + 1, values + param->offset, error);
		}
	}
	return rc;
}

static char **
text_field(const struct vbdev_mls_param *param, void *values)
{
	return (char **)((char *)values + param->offset);
}

int
vbdev_mls_params_decode(const struct vbdev_mls_param *table, const struct spdk_json_val *json,
			void *values, struct mls_error *error)
{
	int rc = 0;

	if (json && json->type != SPDK_JSON_VAL_OBJECT_BEGIN) {
		return mls_error_set(error, -EINVAL, "the parameters must be a JSON object");
	}
	if (json) {
		rc = decode_members(table, json, values, error);
	}
	for (const struct vbdev_mls_param *param = table; rc == 0 && param->name; param++) {
		if (param->required && !*text_field(param, values)) {
			rc = mls_error_set(error, -EINVAL, "%s is required", param->name);
		}
	}
	return rc;
}

void
vbdev_mls_params_free(const struct vbdev_mls_param *table, void *values)
{
	for (const struct vbdev_mls_param *param = table; param->name; param++) {
		const unsigned texts = param->kind == VBDEV_MLS_LIST
					       ? VBDEV_MLS_LIST_MAX
					       : param->kind == VBDEV_MLS_TEXT;

		for (unsigned i = 0; i < texts; i++) {
			free(text_field(param, values)[i]);
			text_field(param, values)[i] = NULL;
		}
	}
}

static void
write_list(const char *name, char *const *texts, struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_array_begin(w, name);
	for (unsigned i = 0; i < VBDEV_MLS_LIST_MAX && texts[i]; i++) {
		spdk_json_write_string(w, texts[i]);
	}
	spdk_json_write_array_end(w);
}

static void
write_value(const struct vbdev_mls_param *param, const void *field, struct spdk_json_write_ctx *w)
{
	switch (param->kind) {
	case VBDEV_MLS_TEXT:
		spdk_json_write_named_string(w, param->name, *(char *const *)field);
		break;
	case VBDEV_MLS_LIST:
		write_list(param->name, field, w);
		break;
	case VBDEV_MLS_NUMBER:
		spdk_json_write_named_uint32(w, param->name, *(const uint32_t *)field);
		break;
	case VBDEV_MLS_FLAG:
		spdk_json_write_named_bool(w, param->name, *(const bool *)field);
		break;
	case VBDEV_MLS_CHOICE:
		spdk_json_write_named_string(w, param->name,
					     param->choices[*(const uint32_t *)field - param->min]);
		break;
	case VBDEV_MLS_UUID:
		spdk_json_write_named_uuid(w, param->name, field);
		break;
	}
}

void
vbdev_mls_params_write(const struct vbdev_mls_param *table, const void *values,
		       const void *defaults, struct spdk_json_write_ctx *w)
{
	static const size_t sizes[] = {
		[VBDEV_MLS_TEXT] = sizeof(char *),
		[VBDEV_MLS_NUMBER] = sizeof(uint32_t),
		[VBDEV_MLS_FLAG] = sizeof(bool),
		[VBDEV_MLS_CHOICE] = sizeof(uint32_t),
		[VBDEV_MLS_UUID] = sizeof(struct spdk_uuid),
		[VBDEV_MLS_LIST] = VBDEV_MLS_LIST_MAX * sizeof(char *),
	};

	for (const struct vbdev_mls_param *param = table; param->name; param++) {
		const char *field = (const char *)values + param->offset;

		if (memcmp(field, (const char *)defaults + param->offset, sizes[param->kind]) !=
		    0) {
			write_value(param, field, w);
		}
	}
}
