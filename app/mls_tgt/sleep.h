/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * SPDK's iSCSI target has no interrupt mode, and keeps every reactor awake even when it is not in
 * use. This stops its polling until somebody makes a portal group, and from then on has the
 * reactors poll. On the app thread; neither does anything in polled mode.
 */

#ifndef MLS_TGT_SLEEP_H
#define MLS_TGT_SLEEP_H

void sleep_until_iscsi_is_used(void);

/* Before the application stops. */
void sleep_stop_watching(void);

#endif
