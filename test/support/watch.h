/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stops the thread after each instruction that touches a buffer, in any code, assembly included. So
 * a test can act as a device that changes the buffer between any two accesses. One buffer at a
 * time.
 */

#ifndef SIM_WATCH_H
#define SIM_WATCH_H

#include "mls/types.h"

/* Runs in a signal handler, and may touch the buffer. `offset` is where the access began. */
typedef void (*sim_watch_fn)(void *arg, size_t offset, bool store);

/* The buffer is whole pages. */
void sim_watch(void *buffer, size_t len, sim_watch_fn after, void *arg);
void sim_watch_end(void);

#endif
