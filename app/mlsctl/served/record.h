/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What is known of the volumes that `open` serves. Each has a folder that only root can enter:
 *
 *   /run/mls/NAME/state     its image, process and device, from the open until the close
 *                 lock      locked by whoever opens it, closes it or changes its keys
 *                 alive     locked by mls_serve for as long as that lives
 *                 rpc.sock
 */

#ifndef MLSCTL_SERVED_RECORD_H
#define MLSCTL_SERVED_RECORD_H

#include <limits.h>

#include "../ctl.h"

#define NAME_MAX_LENGTH 63
#define LINK_FOLDER "/dev/mls"

struct path {
	char text[PATH_MAX];
};

struct path path_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct record {
	char name[NAME_MAX_LENGTH + 1];
	struct path image;
	/* "ublk" or "nbd", and the number of its device, which is -1 if there is none. */
	char driver[8];
	int index;
	int pid;
	bool ephemeral;
};

/* Returns 0 or -EINVAL. */
int name_check(const char *name, struct mls_error *error);

/* Takes NAME out of "/dev/mls/NAME"; returns any other text as it is. */
const char *name_of(const char *text);

/* /run/mls, or $MLS_RUN_DIR. */
const char *record_root(void);
struct path record_path(const char *name, const char *file);

/* Takes any text. */
bool record_exists(const char *name);
/* -ENODATA if no volume of that name is open. */
int record_read(struct ctl *ctl, const char *name, struct record *record);
int record_write(struct ctl *ctl, const struct record *record);
void record_remove(const struct record *record);

/* Calls `visit` with each name that has a record, in order, until that returns other than 0. */
int record_for_each(struct ctl *ctl, int (*visit)(struct ctl *ctl, const char *name));

/* Waits for "lock" or "alive". Returns a descriptor to close, or a negative errno. */
int record_lock(struct ctl *ctl, const char *name, const char *file);
bool record_is_alive(const struct record *record);

#endif
