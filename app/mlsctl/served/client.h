/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls to the process that serves a volume. */

#ifndef MLSCTL_SERVED_CLIENT_H
#define MLSCTL_SERVED_CLIENT_H

#include "record.h"

/* The bdev of an image whose path is too long for a name. No volume can have this one. */
#define BASE_BDEV "/base"
#define SECTOR_SIZE 512

/*
 * Takes `params`, which is NULL if json_pack failed. The caller owns `*result`, unless that is
 * NULL. Returns the method's errno; -ECONNREFUSED if nobody listens, or -ECONNRESET if the process
 * ended during the call.
 */
int client_call(struct ctl *ctl, const char *name, const char *method, json_t *params,
		json_t **result);

/*
 * The volume's entry of bdev_mls_get_stats. Unlike other calls, this gives up after some seconds.
 */
int client_stats(struct ctl *ctl, const char *name, json_t **stats);
uint64_t stats_figure(json_t *stats, const char *group, const char *figure);
/* "" if there is none. */
const char *stats_text(json_t *stats, const char *field);

/*
 * A key in the process's keyring. It lies in a file in our memory, which the process reads through
 * /proc, so it is in no call and on no disk. Zeroes are a key that was never lent.
 */
struct lent_key {
	int fd;
	char label[MLS_KEY_NAME_SIZE];
};

int client_lend_key(struct ctl *ctl, const char *name, const struct mls_key *key, const char *label,
		    struct lent_key *lent);
/* Leaves `ctl->error` as it is. */
void client_take_back(struct ctl *ctl, const char *name, struct lent_key *lent);

#endif
