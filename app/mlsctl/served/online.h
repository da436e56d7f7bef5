/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands that take the name of an open volume in place of an image. */

#ifndef MLSCTL_SERVED_ONLINE_H
#define MLSCTL_SERVED_ONLINE_H

#include "client.h"

/*
 * If IMAGE names an open volume, sets `options.served` to that name and `options.image` to its
 * image, and leaves the keys to the command. Refuses what does not work on an open volume.
 */
int online_resolve(struct ctl *ctl, const struct command *command);

/* An open volume for the length of one command, with the command's keys in its keyring. */
struct online {
	struct record record;
	int lock;
	struct lent_key given[MLS_KEY_SLOTS];
	struct lent_key other;
	/* The latest results of mls_serve_get_slots and client_stats. */
	json_t *header;
	json_t *stats;
};

/* Reads the keys, and checks them and --uuid and --receipt. Call online_end in any case. */
int online_begin(struct ctl *ctl, struct online *online);

/* Calls a method of the volume. Takes `params`, and adds the name. */
int online_call(struct ctl *ctl, const struct online *online, const char *method, json_t *params);

/* Ends the loan of the keys, and lets others close the volume. For before a long wait. */
void online_release(struct ctl *ctl, struct online *online);

/* Gets new stats. Fails on a signal, or if the volume has. */
int online_poll(struct ctl *ctl, struct online *online);

/* Adds to the report what report_volume adds for an image. */
int online_report(struct ctl *ctl, struct online *online);

/* Returns `rc`. */
int online_end(struct ctl *ctl, struct online *online, int rc);

#endif
