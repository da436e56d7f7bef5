/* SPDX-License-Identifier: BSD-3-Clause */

#include "table.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "../files.h"
#include "../key/obtain.h"
#include "../key/source.h"
#include "../served/open.h"

#define MAX_BYTES MLS_MIB
#define MAX_ENTRIES 1024
#define FIELDS 4
#define BLANKS " \t\r"

const char *
table_default_path(void)
{
	return getenv("MLS_TABLE") ?: "/etc/mlstab";
}

static bool
starts_with(const char *text, const char *prefix)
{
	return text != NULL && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Turns "\040" into a space, as fstab has it, and "\," into a comma. Any other backslash stays. */
static int
unescape(char *text, struct mls_error *error)
{
	char *out = text;

	for (const char *in = text; *in != '\0'; out++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3 && in[1] <= '3') {
			*out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 4;
		} else {
			in += in[0] == '\\' && in[1] == ',';
			*out = *in++;
		}
		if (iscntrl((unsigned char)*out)) {
			return mls_error_set(error, -EINVAL, "a field has a control character");
		}
	}
	*out = '\0';
	return 0;
}

static int
parse_image(struct table_entry *entry, char *field, struct mls_error *error)
{
	static const char *const tags[] = {"uuid=", "partuuid=", "partlabel="};

	for (size_t i = 0; i < MLS_COUNT_OF(tags); i++) {
		char *value = field + strlen(tags[i]);

		if (!starts_with(field, tags[i])) {
			continue;
		}
		if (*value == '"' && value[strlen(value) - 1] == '"') {
			value[strlen(value) - 1] = '\0';
			value += *value != '\0';
		}
		for (char *at = value; *at != '\0' && strstr(tags[i], "uuid") != NULL; at++) {
			*at = (char)tolower((unsigned char)*at);
		}
		entry->tagged_image = path_printf("/dev/disk/by-%.*s/%s", (int)strlen(tags[i]) - 1,
						  tags[i], value);
		entry->options.image = entry->tagged_image.text;
		/* The link follows what the base says, so the open must prove it. */
		return i == 0 ? option_set(&entry->options, OPT_UUID, value, error) : 0;
	}
	entry->options.image = field;
	if (field[0] != '/' || strlen(field) >= PATH_MAX) {
		return mls_error_set(
			error, -EINVAL,
			"the image \"%.200s\" is no absolute path, UUID=, PARTUUID= or "
			"PARTLABEL=",
			field);
	}
	return 0;
}

static int
parse_option(struct table_entry *entry, char *text, struct mls_error *error)
{
	const struct {
		const char *name;
		bool *flag;
	} flags[] = {
		{"noauto", &entry->noauto},
		{"nofail", &entry->nofail},
		{"_netdev", &entry->netdev},
	};
	const char *name = strsep(&text, "=");

	for (size_t i = 0; i < MLS_COUNT_OF(flags); i++) {
		if (text == NULL && strcasecmp(name, flags[i].name) == 0) {
			*flags[i].flag = true;
			return 0;
		}
	}
	for (int id = 0; id < OPT_COUNT; id++) {
		if (((TABLE_OPTIONS | OPT(KEY_TIMEOUT)) & OPT_BIT(id)) != 0 &&
		    strcasecmp(name, option_name(id)) == 0) {
			return option_set(&entry->options, id, text, error);
		}
	}
	return mls_error_set(error, -EINVAL, "\"%.80s\" is no option; see mlstab(5)", name);
}

static int
parse_options(struct table_entry *entry, char *list, struct mls_error *error)
{
	int rc = 0;

	if (list == NULL || strcmp(list, "-") == 0 || strcasecmp(list, "defaults") == 0 ||
	    strcasecmp(list, "none") == 0) {
		return 0;
	}
	while (rc == 0 && list != NULL) {
		char *option = list, *comma = strchr(list, ',');

		while (comma != NULL && comma > option && comma[-1] == '\\') {
			comma = strchr(comma + 1, ',');
		}
		list = comma != NULL ? comma + 1 : NULL;
		if (comma != NULL) {
			*comma = '\0';
		}
		rc = unescape(option, error) ?: parse_option(entry, option, error);
	}
	return rc;
}

static int
parse_key(struct table_entry *entry, const char *field, struct mls_error *error)
{
	struct options *options = &entry->options;
	int rc = key_spec_parse(field, options->keys, error);

	options->key_count = options->text[OPT_EPHEMERAL] == NULL ||
			     strcmp(options->keys->text, SOURCE_ASK_PASSWORD) != 0;
	return rc;
}

/* What would work from a shell, but not in a unit or not at boot. */
static int
check_for_boot(const struct table_entry *entry, struct mls_error *error)
{
	const struct options *options = &entry->options;
	const char *anchor = options->text[OPT_ANCHOR], *key = source_path(options->keys);
	struct mls_anchor *parsed = NULL;

	if (anchor != NULL && mls_anchor_create(anchor, &parsed, error) != 0) {
		return -EINVAL;
	}
	if (parsed != NULL) {
		parsed->destroy(parsed);
	}
	if (starts_with(anchor, "file:") && !starts_with(anchor, "file:/")) {
		return mls_error_set(error, -EINVAL, "the anchor's path must be absolute");
	}
	if (key != NULL && key[0] != '/' && !starts_with(options->keys->text, "command:")) {
		return mls_error_set(error, -EINVAL, "the key's path must be absolute");
	}
	/* LoadCredential= gives both a meaning. */
	if (starts_with(options->keys->text, "credential:") &&
	    strpbrk(strchr(options->keys->text, ':') + 1, ":\\") != NULL) {
		return mls_error_set(error, -EINVAL,
				     "a credential's name has no colon or backslash");
	}
	if (!entry->netdev &&
	    (starts_with(anchor, "etcd:") || starts_with(options->keys->text, "cdh:"))) {
		return mls_error_set(
			error, -EINVAL,
			"the key or the anchor needs the network, so give _netdev here "
			"and in fstab");
	}
	if (options->text[OPT_EPHEMERAL] != NULL && options->text[OPT_UUID] != NULL &&
	    options->image == entry->tagged_image.text) {
		return mls_error_set(error, -EINVAL,
				     "an ephemeral volume's image cannot be found by UUID=");
	}
	return 0;
}

static int
check_mirrors(const struct table_entry *entry, struct mls_error *error)
{
	const struct options *options = &entry->options;

	for (size_t i = 0; i < options->mirror_count; i++) {
		if (options->mirrors[i][0] != '/' ||
		    strlen(options->mirrors[i]) >= MLS_MEMBER_NAME_SIZE) {
			return mls_error_set(error, -EINVAL,
					     "a mirror must be an absolute path of up to %u bytes",
					     MLS_MEMBER_NAME_SIZE - 1);
		}
	}
	if (options->mirror_count > 0 && starts_with(options->image, "/dev/disk/by-uuid/")) {
		return mls_error_set(error, -EINVAL,
				     "all members have the same UUID, so name each by its path");
	}
	return 0;
}

static int
parse_line(const struct table *table, struct table_entry *entry, char *line,
	   struct mls_error *error)
{
	char *fields[FIELDS + 1] = {0}, *rest, none[] = "none";
	size_t count = 0;
	int rc;

	for (char *field = strtok_r(line, BLANKS, &rest);
	     field != NULL && *field != '#' && count <= FIELDS;
	     field = strtok_r(NULL, BLANKS, &rest)) {
		fields[count++] = field;
	}
	assert(count > 0);
	rc = name_check(fields[0], error);
	for (const struct table_entry *other = table->entries; rc == 0 && other < entry; other++) {
		if (other->options.path != NULL && strcmp(other->options.path, fields[0]) == 0) {
			rc = mls_error_set(error, -EINVAL, "line %u has the name %s already",
					   other->line, fields[0]);
		}
	}
	if (rc != 0) {
		return rc;
	}
	entry->options.path = fields[0];
	rc = parse_options(entry, fields[3], error);
	if (count < 2 || count > FIELDS) {
		return mls_error_set(
			error, -EINVAL,
			"too %s fields for NAME IMAGE [KEY [OPTION,...]]; write a space "
			"in one as \\040",
			count < 2 ? "few" : "many");
	}
	rc = rc ?: unescape(fields[1], error) ?: parse_image(entry, fields[1], error);
	rc = rc ?: unescape(fields[2] ?: none, error) ?: parse_key(entry, fields[2] ?: "none", error);
	return rc ?: open_check_options(&entry->options, error) ?: check_for_boot(entry, error) ?: check_mirrors(entry, error);
}

static size_t
count_lines(const char *text)
{
	size_t count = 1;

	for (; *text != '\0'; text++) {
		count += *text == '\n';
	}
	return count;
}

int
table_parse(struct table *table, const char *path, const char *text, size_t len,
	    struct mls_error *error)
{
	static const char mark[] = "\xef\xbb\xbf";
	char *rest, *line;

	*table = (struct table){.path = path};
	if (len > MAX_BYTES) {
		return mls_error_set(error, -EINVAL, "%s is over 1 MiB", path);
	}
	if (memchr(text, '\0', len) != NULL) {
		return mls_error_set(error, -EINVAL, "%s is not plain text; save it as UTF-8",
				     path);
	}
	table->text = strndup(text, len);
	if (table->text != NULL) {
		table->entries = calloc(mls_min(count_lines(table->text), MAX_ENTRIES),
					sizeof(*table->entries));
	}
	if (table->entries == NULL) {
		return mls_error_set(error, -ENOMEM, "out of memory");
	}
	rest = table->text + (starts_with(table->text, mark) ? strlen(mark) : 0);
	for (unsigned number = 1; (line = strsep(&rest, "\n")) != NULL; number++) {
		struct table_entry *entry = &table->entries[table->count];
		struct mls_error cause;

		line += strspn(line, BLANKS);
		if (*line == '\0' || *line == '#') {
			continue;
		}
		if (table->count == MAX_ENTRIES) {
			return mls_error_set(error, -EINVAL, "%s has over %d volumes", path,
					     MAX_ENTRIES);
		}
		table->count++;
		entry->line = number;
		if (parse_line(table, entry, line, &cause) != 0) {
			entry->status = mls_error_set(&entry->error, -EINVAL, "%s, line %u: %s",
						      path, number, cause.message);
		}
	}
	return 0;
}

int
table_read(struct ctl *ctl, const char *path, struct table *table)
{
	char *text = malloc(MAX_BYTES + 1);
	int rc, fd = text != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t len = fd < 0 ? -1 : read_fully(fd, text, MAX_BYTES + 1);

	*table = (struct table){.path = path};
	rc = len < 0 ? fail_with_errno(ctl, "read", path)
		     : table_parse(table, path, text, (size_t)len, &ctl->error);
	if (fd >= 0) {
		close(fd);
	}
	free(text);
	return rc;
}

void
table_free(struct table *table)
{
	free(table->entries);
	free(table->text);
}
