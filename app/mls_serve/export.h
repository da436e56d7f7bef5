/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one bdev that this process serves, and the requests that a kernel driver makes of it. Their
 * memory is there from the start, because the kernel may be writing in order to free some. All on
 * the app thread.
 */

#ifndef MLS_SERVE_EXPORT_H
#define MLS_SERVE_EXPORT_H

#include "spdk/bdev.h"

#include "mls/io.h"

#include "protocol.h"

struct export_request {
	enum mls_io_type type;
	bool fua;
	uint64_t offset;
	uint64_t length;
	/* SERVE_MAX_IO bytes. A driver may lend a larger buffer for one request. */
	void *data;

	/* The rest is export.c's. */
	struct iovec iov;
	struct spdk_bdev_io_wait_entry wait;
};

struct export_driver {
	/* The end of a request, with 0 or a negative errno. May be called inside export_submit. */
	void (*done)(struct export_request *request, int status);
	/* Takes no more requests. Those in flight still end. */
	void (*stop)(void);
};

extern struct export_request g_export_requests[SERVE_DEPTH];

/* `ended` gets the status of export_end, once the bdev has been let go. */
void export_init(void (*ended)(int status));

/* After a failure of either, the process can only end. Both return 0 or a negative errno. */
int nbd_serve(const char *bdev_name, int socket);
int ublk_serve(const char *bdev_name, uint32_t id);

/* For those two. */
int export_open(const char *bdev_name, const struct export_driver *driver);
bool export_is_open(void);
void export_submit(struct export_request *request);

/* Stops the driver, waits for its requests, and lets the bdev go. */
void export_end(int status);

#endif
