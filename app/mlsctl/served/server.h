/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * mls_serve as our child. Its parent, the supervisor, passes its log on, removes the device if it
 * dies, and on SIGTERM closes the volume once nothing uses it. The supervisor handles no request
 * and keeps no key, so it may block where mls_serve must not.
 */

#ifndef MLSCTL_SERVED_SERVER_H
#define MLSCTL_SERVED_SERVER_H

#include "driver.h"

struct server {
	struct record record;
	/* Its standard error, which ends when it does. */
	int log;
	bool logs_to_syslog;
};

/* Starts it for `server->record`, sets the sockets of `shape`, and waits until it answers. */
int server_start(struct ctl *ctl, struct server *server, struct device_shape *shape);

/* Ends one whose open has failed, and removes what there is of its device and record. */
void server_abandon(struct server *server, bool show_log);

/* Holds SIGTERM and its like back until server_supervise, which takes any number of them. */
void server_block_signals(void);

/* Returns when it has ended, with 0 if the volume was closed cleanly. */
int server_supervise(struct ctl *ctl, struct server *server);

#endif
