/* SPDX-License-Identifier: BSD-3-Clause */

/* The kernel's two drivers of block devices that a process serves. */

#ifndef MLSCTL_SERVED_DRIVER_H
#define MLSCTL_SERVED_DRIVER_H

#include "record.h"

struct device_shape {
	/* The volume's, or a snapshot's. */
	const char *bdev_name;
	uint64_t size_bytes;
	uint32_t block_size;
	bool read_only;
	/* A socket pair for NBD: the end that we have, and the number of mls_serve's. */
	int kernel_socket;
	int server_socket;
};

struct driver {
	const char *name;
	const char *module;
	/* The device is /dev/PREFIXn. */
	const char *prefix;
	/*
	 * Makes a device that mls_serve serves. Sets `record->index` as soon as there is something
	 * to remove. -ENODEV if this kernel does not offer the driver; then nothing was done.
	 */
	int (*attach)(struct ctl *ctl, struct record *record, const struct device_shape *shape);
	/* Whether the recorded device still belongs to the volume. The rest are only for one that
	 * does. */
	bool (*owns)(const struct record *record);
	/* These return 0 or a negative errno. After `stop`, requests fail and mls_serve ends. */
	int (*resize)(const struct record *record, uint64_t size_bytes);
	int (*stop)(const struct record *record);
	int (*remove)(const struct record *record);
};

extern const struct driver UBLK_DRIVER, NBD_DRIVER;

#endif
