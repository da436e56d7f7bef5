/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading /etc/mlstab. docs/man/mlstab.5 describes it. */

#ifndef MLSCTL_BOOT_TABLE_H
#define MLSCTL_BOOT_TABLE_H

#include "../served/record.h"

struct table_entry {
	unsigned line;
	/*
	 * As `open` would have them. `options.path` is the name, or NULL if not even that is sound.
	 */
	struct options options;
	bool noauto;
	bool nofail;
	bool netdev;
	/* 0, or -EINVAL with a message that names the line. */
	int status;
	struct mls_error error;
	/* What `options.image` points to, if the line has a tag such as UUID=. */
	struct path tagged_image;
};

struct table {
	const char *path;
	struct table_entry *entries;
	size_t count;
	/* The options point into this. */
	char *text;
};

/* /etc/mlstab, or $MLS_TABLE. */
const char *table_default_path(void);

/* Fails only if the file as a whole cannot be read. Call table_free in any case. */
int table_read(struct ctl *ctl, const char *path, struct table *table);
/* The same for the file's content. */
int table_parse(struct table *table, const char *path, const char *text, size_t len,
		struct mls_error *error);
void table_free(struct table *table);

#endif
