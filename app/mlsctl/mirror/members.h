/* SPDX-License-Identifier: BSD-3-Clause */

/* The images of a command: IMAGE and each --mirror. A plain volume has one. */

#ifndef MLSCTL_MIRROR_MEMBERS_H
#define MLSCTL_MIRROR_MEMBERS_H

#include <jansson.h>
#include <limits.h>

#include "mls/mirror.h"
#include "mls/posix.h"

struct ctl;

struct member_name {
	char text[PATH_MAX];
};

struct member {
	struct mls_member engine;
	struct member_name name;
	/* As it was given. */
	const char *path;
	/* NULL if it is missing. */
	struct mls_file *file;
};

/* A part of struct ctl. Zero it. */
struct members {
	/* One more, for a member that add-mirror may be refused. */
	struct member list[MLS_MAX_MEMBERS + 1];
	unsigned count;
	struct mls_mirror_params params;
};

/* The name that a volume records for an image, which need not exist: its absolute path. */
struct member_name member_name(const char *path);

/* Opens and locks them all, and points `ctl->file` at the first that has a header, if any has. */
int members_open(struct ctl *ctl, bool read_only);
/* Opens one more for writing, which the next open of the volume is not given. */
int members_open_another(struct ctl *ctl, const char *path, struct member **member);
void members_close(struct ctl *ctl);

/* What mls_volume_params.mirror takes, to open the volume on them. */
const struct mls_mirror_params *members_params(struct ctl *ctl, bool allow_degraded);

/* Runs `action` with each open one as `ctl->file` and `options.image`, until it fails. */
int for_each_image(struct ctl *ctl, int (*action)(struct ctl *ctl));

/* Runs the open volume until its members are up to date, or get no further. */
int members_await(struct ctl *ctl);

/* A new entry for the list "members" of a report. */
json_t *member_entry(const char *name, const char *state, const char *reason, uint64_t bad_blocks);
/* Adds that list, if the open volume is a mirror. Returns how many are there but at fault. */
unsigned members_report(struct ctl *ctl);

#endif
