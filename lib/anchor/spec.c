/* SPDX-License-Identifier: BSD-3-Clause */

/* From a spec to an anchor. A message never repeats an option's value, which may be a secret. */

#include "anchor/backend.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_MS 5000u
#define MIN_TIMEOUT_MS 100u
#define MAX_TIMEOUT_MS 600000u

static int
unescape(char *text, struct mls_error *error)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (*in != '%') {
			*out++ = *in;
			continue;
		}
		if (!isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]) ||
		    (in[1] == '0' && in[2] == '0')) {
			return mls_error_set(error, -EINVAL,
					     "%% starts an escape from %%01 to %%ff; "
					     "write %%25 for the sign itself");
		}
		*out++ = (char)(OPENSSL_hexchar2int(in[1]) * 16 + OPENSSL_hexchar2int(in[2]));
		in += 2;
	}
	*out = '\0';
	return 0;
}

static int
unknown_option(const char *name, const struct mls_anchor_option *options, struct mls_error *error)
{
	char known[160] = "";
	size_t len = 0;

	for (; options->name && len < sizeof(known); options++) {
		len += snprintf(known + len, sizeof(known) - len, "%s, ", options->name);
	}
	return mls_error_set(error, -EINVAL, "unknown option \"%.40s\"; there are %stimeout_ms",
			     name, known);
}

static int
parse_timeout(struct mls_anchor_backend *backend, const char *text, struct mls_error *error)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || value < MIN_TIMEOUT_MS ||
	    value > MAX_TIMEOUT_MS) {
		return mls_error_set(error, -EINVAL, "timeout_ms must be a number from %u to %u",
				     MIN_TIMEOUT_MS, MAX_TIMEOUT_MS);
	}
	backend->timeout_ms = value;
	return 0;
}

int
mls_anchor_parse(struct mls_anchor_backend *backend, const struct mls_anchor_option *options,
		 struct mls_error *error)
{
	const char *timeout = NULL;
	char *rest = backend->text;
	int rc = unescape(strsep(&rest, "?"), error);

	while (rc == 0 && rest && *rest) {
		char *value = strsep(&rest, "&");
		const char *name = strsep(&value, "=");
		const char **slot = strcasecmp(name, "timeout_ms") == 0 ? &timeout : NULL;

		for (const struct mls_anchor_option *option = options; option->name; option++) {
			slot = strcasecmp(name, option->name) == 0 ? option->value : slot;
		}
		if (!slot) {
			return unknown_option(name, options, error);
		}
		if (*slot || !value || !*value) {
			return mls_error_set(error, -EINVAL, "option %s %s", name,
					     *slot ? "is given twice" : "needs a value");
		}
		*slot = value;
		rc = unescape(value, error);
	}
	return rc == 0 && timeout ? parse_timeout(backend, timeout, error) : rc;
}

int
mls_anchor_parse_flag(const char *name, const char *value, bool *flag, struct mls_error *error)
{
	if (!value) {
		return 0;
	}
	*flag = strcasecmp(value, "true") == 0;
	return *flag || strcasecmp(value, "false") == 0
		       ? 0
		       : mls_error_set(error, -EINVAL, "%s is true or false", name);
}

static int
create(const struct mls_anchor_scheme *scheme, const char *spec, struct mls_anchor **anchor,
       struct mls_error *error)
{
	struct mls_anchor_backend *backend = calloc(1, scheme->size);
	struct mls_error cause;
	char name[200];

	if (backend) {
		backend->timeout_ms = DEFAULT_TIMEOUT_MS;
		snprintf(backend->text, sizeof(backend->text), "%s", spec + strlen(scheme->prefix));
		if (scheme->init(backend, &cause) != 0) {
			free(backend);
			return mls_error_set(error, -EINVAL, "bad \"%s\" anchor: %s",
					     scheme->prefix, cause.message);
		}
		snprintf(name, sizeof(name), "%s%.180s", scheme->prefix, backend->text);
		*anchor = mls_anchor_bound(backend, name);
	}
	if (!*anchor) {
		free(backend);
		return mls_error_set(error, -ENOMEM, "no memory for the anchor");
	}
	return 0;
}

int
mls_anchor_create(const char *spec, struct mls_anchor **anchor, struct mls_error *error)
{
	const struct mls_anchor_scheme *schemes[] = {&mls_anchor_file, &mls_anchor_tpm2,
						     &mls_anchor_etcd, NULL};

	*anchor = NULL;
	if (strlen(spec) >= MLS_ANCHOR_SPEC_MAX) {
		return mls_error_set(error, -EINVAL, "an anchor is at most %u bytes long",
				     MLS_ANCHOR_SPEC_MAX - 1);
	}
	for (const char *at = spec; *at; at++) {
		if ((unsigned char)*at < ' ') {
			return mls_error_set(error, -EINVAL,
					     "the anchor holds a line end or a control character");
		}
	}
	for (size_t i = 0; schemes[i]; i++) {
		if (strncasecmp(spec, schemes[i]->prefix, strlen(schemes[i]->prefix)) == 0) {
			return create(schemes[i], spec, anchor, error);
		}
	}
	return mls_error_set(error, -EINVAL,
			     "an anchor is file:PATH, tpm2:INDEX?auth_file=PATH or "
			     "etcd:KEY?endpoints=URL");
}
