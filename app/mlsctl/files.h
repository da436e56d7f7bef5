/* SPDX-License-Identifier: BSD-3-Clause */

/* I/O on files other than the image: key files, and the plain data of import and export. */

#ifndef MLSCTL_FILES_H
#define MLSCTL_FILES_H

#include <sys/stat.h>

#include "ctl.h"

/* Sets `ctl->error` to "cannot VERB PATH" and the text of errno. Returns -EIO. */
int fail_with_errno(struct ctl *ctl, const char *verb, const char *path);

int random_bytes(struct ctl *ctl, void *buf, size_t len);

/* Reads `len` bytes, or fewer at the end of the file. Returns the count, or -1 with errno set. */
ssize_t read_fully(int fd, void *buf, size_t len);

/* Returns 0, or -1 with errno set. */
int write_fully(int fd, const void *buf, size_t len);

/* Finds the next run of non-zero blocks in `buf` from `*at` on, and moves `*at` past it. */
bool next_data_run(const uint8_t *buf, size_t len, size_t *at, struct mls_range *run);

/*
 * Opens /dev/null on any of descriptors 0 to 2 that is closed. Otherwise the image could get one of
 * those numbers, and messages would be written into it.
 */
int reserve_standard_fds(struct ctl *ctl);

/* Reserves standard input for one file. A second call fails. */
int claim_stdin(struct ctl *ctl);

bool is_same_file(const struct stat *known, const char *path);

/* Fails if `path` is the key file, or one of the images, under any name. */
int refuse_key_file(struct ctl *ctl, const char *path);
int refuse_image_or_key_file(struct ctl *ctl, const char *path);

/* Makes the directory entry of a new file durable. */
int sync_parent_directory(struct ctl *ctl, const char *path);

/*
 * The destination of a command's data. A regular file is written under a temporary name, with mode
 * 0600, and renamed when it is complete.
 */
struct output {
	int fd;
	const char *name;
	/* The two paths of a regular file. NULL for a device, a pipe or standard output. */
	char *temporary;
	char *final;
};

/* Asks before overwriting anything. A block device must have room for `size` bytes. */
int output_open(struct ctl *ctl, struct output *output, const char *path, uint64_t size);

/* Keeps the file if `rc` is 0, and deletes it otherwise. Returns the first error. */
int output_close(struct ctl *ctl, struct output *output, int rc);

#endif
