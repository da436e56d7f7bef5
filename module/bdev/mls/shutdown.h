/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The first step of the application's shutdown. SPDK stops its targets before its bdevs, and its
 * NVMe-oF target can crash if it stops while a namespace is being removed. So before the targets
 * stop, this refuses further RPCs, commits every volume, and waits for those being deleted.
 *
 * A refused RPC gets "Method not found". An open under way finishes, and the volume then closes.
 * If the configuration was still loading, SPDK fails the entries that remain: mls_tgt then exits
 * with 0, and spdk_tgt with 1.
 */

#ifndef VBDEV_MLS_SHUTDOWN_H
#define VBDEV_MLS_SHUTDOWN_H

/* While the bdev layer starts. `stopping` is called on the app thread when shutdown begins. */
void vbdev_mls_shutdown_register(void (*stopping)(void));

#endif
