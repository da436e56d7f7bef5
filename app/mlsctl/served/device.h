/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's block device, and the link /dev/mls/NAME to it. The caller has the record's lock. */

#ifndef MLSCTL_SERVED_DEVICE_H
#define MLSCTL_SERVED_DEVICE_H

#include "driver.h"

/* Takes the value of --driver, or NULL. Returns 0 or -EINVAL. */
int device_check_driver(const char *driver, struct mls_error *error);

/* Such as "/dev/ublkb0". */
struct path device_node(const struct record *record);

/* Whether `path` is the device or a partition of it, or is or would be a file on either. */
bool device_holds(const struct record *record, const char *path);

/*
 * Makes the device, with `driver` or else the first that the kernel has, and writes the record.
 * After a failure, call device_remove.
 */
int device_attach(struct ctl *ctl, struct record *record, const char *driver,
		  const struct device_shape *shape);

/* Returns whether the device now has that size. Needs no lock. */
bool device_resize(const struct record *record, uint64_t size_bytes);

/* Removes the link and the device, whoever uses them; their requests fail. */
void device_remove(struct record *record);

/*
 * Writes out the device's cache, removes it, waits until mls_serve has ended, and removes the
 * record. With -EBUSY nothing was done; after another error the volume is closed all the same.
 */
int device_close(struct ctl *ctl, struct record *record);

#endif
