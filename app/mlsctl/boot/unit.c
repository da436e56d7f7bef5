/* SPDX-License-Identifier: BSD-3-Clause */

#include "unit.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../files.h"
#include "../key/source.h"
#include "../served/sysfs.h"
#include "../served/systemd.h"

/* As one word of a setting, in which systemd expands nothing. */
static void
print_quoted(FILE *unit, const char *setting, const char *text, const char *after)
{
	fprintf(unit, "%s\"", setting);
	for (; *text != '\0'; text++) {
		if (strchr("\"\\%", *text) != NULL) {
			fputc(*text == '%' ? '%' : '\\', unit);
		}
		fputc(*text, unit);
	}
	fprintf(unit, "\"%s\n", after);
}

static const char *
after_prefix(const char *text, const char *prefix)
{
	return text != NULL && strncasecmp(text, prefix, strlen(prefix)) == 0
		       ? text + strlen(prefix)
		       : NULL;
}

/* `mlsctl start` waits for a device itself, and only at boot: later, a wrong path fails at once. */
static void
print_need(FILE *unit, const char *path)
{
	if (after_prefix(path, "/dev/") != NULL) {
		fprintf(unit, "Wants=%s.device\n", unit_name_of(path).text);
		fprintf(unit, "After=blockdev@%s.target\n", unit_name_of(path).text);
	} else if (after_prefix(path, "/") != NULL) {
		print_quoted(unit, "RequiresMountsFor=", path, "");
	}
}

/* The volume opens without this member. WantsMountsFor= would say that from systemd 256 on. */
static void
print_wish(FILE *unit, const char *path)
{
	if (after_prefix(path, "/dev/") != NULL) {
		print_need(unit, path);
		return;
	}
	for (const char *end = path; (end = strchr(end + 1, '/')) != NULL;) {
		const struct path mount =
			unit_name_of(path_printf("%.*s", (int)(end - path), path).text);

		if (mount.text[0] != '\0') {
			fprintf(unit, "Wants=%s.mount\nAfter=%s.mount\n", mount.text, mount.text);
		}
	}
}

static void
print_order(FILE *unit, const struct table_entry *entry, const char *device)
{
	const struct options *options = &entry->options;

	fprintf(unit,
		"DefaultDependencies=no\n"
		"IgnoreOnIsolate=yes\n"
		"Conflicts=umount.target\n"
		"Wants=blockdev@%s.target\n"
		"Before=blockdev@%s.target umount.target\n"
		"After=systemd-journald.socket systemd-udevd-kernel.socket\n"
		"After=systemd-remount-fs.service tpm2.target\n",
		device, device);
	if (entry->netdev) {
		fputs("Wants=network-online.target\n"
		      "After=network-online.target network.target remote-fs-pre.target\n",
		      unit);
	}
	if (!entry->nofail) {
		fprintf(unit, "Before=%s-fs.target\n", entry->netdev ? "remote" : "local");
	}
	if (entry->status == 0) {
		const bool degraded =
			options->mirror_count > 0 && options->text[OPT_ALLOW_DEGRADED] != NULL;

		for (size_t i = 0; i <= options->mirror_count; i++) {
			(degraded ? print_wish : print_need)(unit, options_image(options, i));
		}
		print_need(unit, source_path(options->keys));
		print_need(unit, after_prefix(options->text[OPT_ANCHOR], "file:"));
	}
}

static void
print_literal(FILE *unit, const char *text)
{
	for (; *text != '\0'; text++) {
		fputs(*text == '%' ? "%%" : (char[]){*text, '\0'}, unit);
	}
}

/*
 * Given only a name, systemd prefers what the boot loader or the hypervisor has passed, and anyone
 * can seal a key of their own to the TPM. So a credential in a store is named by its path, and an
 * encrypted one comes from nowhere else.
 */
static void
print_credential(FILE *unit, const char *name)
{
	static const char *const roots[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib"};

	for (size_t i = 0; i < 2 * MLS_COUNT_OF(roots); i++) {
		const bool encrypted = i < MLS_COUNT_OF(roots);
		const struct path path =
			path_printf("%s/credstore%s/%s", roots[i % MLS_COUNT_OF(roots)],
				    encrypted ? ".encrypted" : "", name);

		if (access(path.text, F_OK) == 0) {
			fprintf(unit, "LoadCredential%s=", encrypted ? "Encrypted" : "");
			print_literal(unit, path_printf("%s:%s\n", name, path.text).text);
			return;
		}
	}
	print_literal(unit, path_printf("LoadCredential=%s\n", name).text);
}

static void
print_service(FILE *unit, const struct table_entry *entry, const char *program)
{
	const char *name = entry->options.path;
	const char *credential = after_prefix(entry->options.keys->text, "credential:");

	fputs("\n[Service]\nType=notify\n", unit);
	print_quoted(unit, "ExecStart=", program, path_printf(" start %s", name).text);
	print_quoted(unit, "ExecStopPost=", program,
		     path_printf(" close --dead-device %s", name).text);
	/* Clevis needs a temporary folder, and /tmp may not be mounted yet. */
	fputs("Environment=TMPDIR=/run\n", unit);
	/* A restart would give a new device, which no mount of the old one follows. */
	fputs("Restart=no\n"
	      "TimeoutStartSec=infinity\n"
	      "TimeoutStopSec=300\n"
	      "KillMode=mixed\n"
	      "KeyringMode=shared\n"
	      "Slice=system.slice\n"
	      "LimitCORE=0\n",
	      unit);
	if (credential != NULL && entry->status == 0) {
		print_credential(unit, credential);
	}
}

static bool
add_link(const char *folder, struct path list, const char *service)
{
	mkdir(path_printf("%s/%s", folder, list.text).text, 0755);
	return symlink(path_printf("../%s", service).text,
		       path_printf("%s/%s/%s", folder, list.text, service).text) == 0 ||
	       errno == EEXIST;
}

static bool
add_links(const char *folder, const struct table_entry *entry, const char *device,
	  const char *service)
{
	const struct path drop_ins = path_printf("%s/%s.device.d", folder, device);

	/* The device comes when somebody has typed a passphrase; if it will not, the unit fails. */
	mkdir(drop_ins.text, 0755);
	return sysfs_write(path_printf("%s/40-mls.conf", drop_ins.text).text,
			   "[Unit]\nJobTimeoutSec=infinity\nJobRunningTimeoutSec=infinity") &&
	       add_link(folder, path_printf("%s.device.requires", device), service) &&
	       (entry->noauto ||
		add_link(folder,
			 path_printf("%s-fs.target.wants", entry->netdev ? "remote" : "local"),
			 service));
}

static struct path
device_of(const struct table_entry *entry)
{
	return unit_name_of(path_printf(LINK_FOLDER "/%s", entry->options.path).text);
}

void
unit_print(FILE *unit, const struct table *table, const struct table_entry *entry,
	   const char *program)
{
	fprintf(unit,
		"# Made from line %u of the table of volumes.\n\n"
		"[Unit]\n"
		"Description=Secure volume " LINK_FOLDER "/%s\n"
		"Documentation=man:mlstab(5)\n"
		"SourcePath=%s\n",
		entry->line, entry->options.path, table->path);
	print_order(unit, entry, device_of(entry).text);
	print_service(unit, entry, program);
}

int
unit_write(struct ctl *ctl, const char *folder, const struct table *table,
	   const struct table_entry *entry)
{
	const struct path service = path_printf("mls@%s.service", entry->options.path);
	const struct path path = path_printf("%s/%s", folder, service.text);
	char program[PATH_MAX];
	FILE *unit = realpath("/proc/self/exe", program) != NULL ? fopen(path.text, "we") : NULL;

	if (unit == NULL) {
		return fail_with_errno(ctl, "write", path.text);
	}
	unit_print(unit, table, entry, program);
	if (fclose(unit) != 0 || !add_links(folder, entry, device_of(entry).text, service.text)) {
		return fail_with_errno(ctl, "write", path.text);
	}
	return 0;
}
