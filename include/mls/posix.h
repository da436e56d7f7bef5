/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A ready-made host for programs without SPDK: one thread, and a volume in a file or on a block
 * device. Reads, writes and anchors block that thread, so this suits tools rather than servers.
 * examples/notebook.c shows it at work.
 */

#ifndef MLS_POSIX_H
#define MLS_POSIX_H

#include "mls/volume.h"

/* An executor and its one mls_thread, for one operating-system thread at a time. */
struct mls_loop;

/* Returns NULL if memory or descriptors are short. */
MLS_API struct mls_loop *mls_loop_create(void);

/* Its files must be closed. `loop` may be NULL. */
MLS_API void mls_loop_destroy(struct mls_loop *loop);

/* Its `log` prints errors and warnings to standard error, and may be replaced. */
MLS_API struct mls_executor *mls_loop_executor(struct mls_loop *loop);
MLS_API struct mls_thread *mls_loop_thread(struct mls_loop *loop);

/* Polls once. If nothing was ready, sleeps until something is, a signal comes or `max_ms` pass. */
MLS_API void mls_loop_step(struct mls_loop *loop, uint32_t max_ms);

/*
 * To wait for an asynchronous call, give it mls_loop_done with the loop as the argument, and then
 * call mls_loop_wait, which returns its status. One call at a time can be waited for.
 */
MLS_API void mls_loop_done(void *loop, int status);
MLS_API int mls_loop_wait(struct mls_loop *loop);

/* A regular file or a block device, as a base. */
struct mls_file;

/*
 * Opens `path`, which must exist, and takes mls_file_lock. Returns 0 or a negative errno: -EBUSY
 * if the file is locked or, unless `read_only`, is a mounted device.
 */
MLS_API int mls_file_open(struct mls_loop *loop, const char *path, bool read_only,
			  struct mls_file **file, struct mls_error *error);

/* Its volume must be closed. `file` may be NULL. */
MLS_API void mls_file_close(struct mls_file *file);

/* Sets the device and the writer's port, which serves for channels too. */
MLS_API void mls_file_fill_params(struct mls_file *file, struct mls_volume_params *params);

/* The descriptor, which stays the file's. */
MLS_API int mls_file_fd(const struct mls_file *file);

/*
 * Keeps other users of the engine off a base: an open file description lock on the whole file,
 * shared if `read_only`, until `fd` is closed. Returns 0, -EBUSY or another negative errno. For
 * a writer, a file that backs a loop device is busy too. `path` is for the message.
 */
MLS_API int mls_file_lock(int fd, const char *path, bool read_only, struct mls_error *error);

/* Returns -EBUSY if the file backs a loop device, and otherwise 0. */
MLS_API int mls_file_check_loops(int fd, const char *path, struct mls_error *error);

/* Whether the path always leads to the same disk: a regular file, or a link in /dev/disk/by-id. */
MLS_API bool mls_path_is_stable(const char *path);

#endif
