/* SPDX-License-Identifier: BSD-3-Clause */

#include "json_fields.h"

static int
append(void *stream, const void *data, size_t len)
{
	return fwrite(data, 1, len, stream) == len ? 0 : -ENOMEM;
}

/* Sets `*text`, which the caller frees whatever the result. */
static int
capture(vbdev_mls_json_write_fn write, void *subject, char **text, size_t *len)
{
	FILE *stream = open_memstream(text, len);
	struct spdk_json_write_ctx *w = stream ? spdk_json_write_begin(append, stream, 0) : NULL;
	bool written = false;

	if (w) {
		spdk_json_write_object_begin(w);
		write(subject, w);
		spdk_json_write_object_end(w);
		written = spdk_json_write_end(w) == 0;
	}
	return stream && fclose(stream) == 0 && written ? 0 : -ENOMEM;
}

static int
search(char *text, size_t len, const char *field, vbdev_mls_json_visit_fn visit, void *arg)
{
	ssize_t count = spdk_json_parse(text, len, NULL, 0, NULL, 0);
	struct spdk_json_val *values = count > 0 ? calloc(count, sizeof(*values)) : NULL;
	int rc = 0;

	if (!values) {
		return -ENOMEM;
	}
	spdk_json_parse(text, len, values, count, NULL, SPDK_JSON_PARSE_FLAG_DECODE_IN_PLACE);
	for (ssize_t i = 0; rc == 0 && i + 1 < count; i++) {
		if (values[i].type != SPDK_JSON_VAL_NAME ||
		    !spdk_json_strequal(&values[i], field)) {
			continue;
		}
		if (values[i + 1].type == SPDK_JSON_VAL_TRUE) {
			rc = visit(arg, "true");
		} else if (values[i + 1].type == SPDK_JSON_VAL_STRING) {
			char *value = spdk_json_strdup(&values[i + 1]);

			rc = value ? visit(arg, value) : -ENOMEM;
			free(value);
		}
	}
	free(values);
	return rc;
}

int
vbdev_mls_json_each(vbdev_mls_json_write_fn write, void *subject, const char *field,
		    vbdev_mls_json_visit_fn visit, void *arg)
{
	char *text = NULL;
	size_t len = 0;
	int rc = capture(write, subject, &text, &len);

	if (rc == 0) {
		rc = search(text, len, field, visit, arg);
	}
	free(text);
	return rc;
}
