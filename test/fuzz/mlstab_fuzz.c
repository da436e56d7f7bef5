/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The input is /etc/mlstab. Each line is sound or has a message with its number, and nothing in it
 * can add a setting to its unit. The table is only parsed: nothing that it names is opened.
 */

#include "fuzz/harness.h"

#include "../../app/mlsctl/boot/unit.h"

static void
sample(struct mls_encoder *input)
{
	static const char text[] =
		"\xef\xbb\xbf# volumes\r\n"
		"a UUID=\"5D0C6A0E-8F0B-4C55-9D53-0F6A4F1C2B7E\" credential:a "
		"read-only,cache-mib=8\n"
		"b /srv/100%\\040.img clevis:/b.jwe anchor=file:/b\\,c,driver=nbd,key-timeout=5\n"
		"c PARTLABEL=c none ephemeral,block-size=512,cipher=aegis,noauto # scratch\n"
		"d /dev/d cdh:kbs:///a/b/c _netdev,nofail\n"
		"e /e passphrase:/e";

	mls_encode_bytes(input, text, strlen(text));
}

static bool
is_setting(const char *line, const char *const *names)
{
	for (; *names != NULL; names++) {
		if (strncmp(line, *names, strlen(*names)) == 0) {
			return true;
		}
	}
	return *line == '\0';
}

static void
check_unit(const struct table *table, const struct table_entry *entry)
{
	static const char *const commands[] = {"ExecStart=", "ExecStopPost=", NULL};
	static const char *const others[] = {"# Made from",
					     "[Unit]",
					     "[Service]",
					     "Description=",
					     "Documentation=",
					     "SourcePath=",
					     "DefaultDependencies=",
					     "IgnoreOnIsolate=",
					     "Conflicts=",
					     "Wants=",
					     "Before=",
					     "After=",
					     "RequiresMountsFor=",
					     "Type=",
					     "Environment=",
					     "Restart=",
					     "Timeout",
					     "KillMode=",
					     "KeyringMode=",
					     "Slice=",
					     "LimitCORE=",
					     "LoadCredential",
					     NULL};
	char *text, *rest, *line;
	unsigned programs = 0;
	size_t len;
	FILE *unit = open_memstream(&text, &len);

	unit_print(unit, table, entry, "/usr/bin/mlsctl");
	FUZZ_REQUIRE(fclose(unit) == 0);
	/* systemd would join two lines, end one, or expand a specifier. */
	FUZZ_REQUIRE(strstr(text, "\\\n") == NULL && strchr(text, '\r') == NULL);
	for (char *at = text; (at = strchr(at, '%')) != NULL; at += 2) {
		FUZZ_REQUIRE(at[1] == '%');
	}
	for (rest = text; (line = strsep(&rest, "\n")) != NULL;) {
		FUZZ_REQUIRE(is_setting(line, others) || is_setting(line, commands));
		programs += !is_setting(line, others);
	}
	FUZZ_REQUIRE(programs == 2);
	free(text);
}

static void
check_entry(const struct table *table, const struct table_entry *entry)
{
	const struct options *options = &entry->options;

	if (entry->status != 0) {
		FUZZ_REQUIRE(
			strstr(entry->error.message, path_printf("line %u: ", entry->line).text));
	} else {
		FUZZ_REQUIRE(options->path != NULL && options->image[0] == '/');
		/* No boot may destroy data, or switch the check for a rollback off. */
		FUZZ_REQUIRE(!options->text[OPT_FORCE] && !options->text[OPT_ACCEPT_ROLLBACK]);
		FUZZ_REQUIRE(options->key_count == (options->text[OPT_EPHEMERAL] == NULL));
	}
	if (options->path != NULL) {
		FUZZ_REQUIRE(name_check(options->path, NULL) == 0);
		check_unit(table, entry);
	}
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_error error = {""};
	struct table table;
	int rc = table_parse(&table, "mlstab", size > 0 ? (const char *)data : "", size, &error);

	FUZZ_REQUIRE(rc == 0 || (rc == -EINVAL && error.message[0] != '\0'));
	for (size_t i = 0; i < table.count; i++) {
		check_entry(&table, &table.entries[i]);
		rc = rc ?: table.entries[i].status;
	}
	table_free(&table);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
