/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One run of mlsctl. Every function that returns int gives 0, or a negative errno with ctl.error
 * set; main turns that into the exit status. What a command leaves open, main closes.
 */

#ifndef MLSCTL_CTL_H
#define MLSCTL_CTL_H

#include <jansson.h>

#include "base/util.h"
#include "mls/admin.h"
#include "mls/io.h"
#include "mls/posix.h"

#include "options.h"

/* How much import and export move at a time. */
#define CHUNK_SIZE MLS_MIB
#define HEADER_COPIES 2

struct keys {
	/* From --key-file. The first opens the volume. */
	struct mls_key given[MLS_KEY_SLOTS];
	/* From --new-key-file or --old-key-file. */
	struct mls_key other;
	/* A key file's content, with room to notice one that is too long. */
	char text[MLS_KEY_TEXT_MAX + 1];
};

struct ctl {
	struct options options;
	struct mls_error error;
	/* What the command found, printed at the end. */
	json_t *report;
	/* Standard output carries data, so the report goes to standard error. */
	bool stdout_taken;
	/* In secret memory. */
	struct keys *keys;
	bool stdin_taken;

	struct mls_loop *loop;
	struct mls_file *file;
	struct mls_volume_params params;
	struct mls_volume *volume;
	struct mls_channel *channel;
	struct mls_call call;
};

/* The commands. */
int command_keygen(struct ctl *ctl);
int command_format(struct ctl *ctl);
int command_grow(struct ctl *ctl);
int command_info(struct ctl *ctl);
int command_check(struct ctl *ctl);
int command_add_key(struct ctl *ctl);
int command_remove_key(struct ctl *ctl);
int command_rekey(struct ctl *ctl);
int command_erase(struct ctl *ctl);
int command_import(struct ctl *ctl);
int command_export(struct ctl *ctl);

/* Gives the key the name from --key-name, if any. */
void label_key(struct ctl *ctl, struct mls_key *key);

/* session.c: the keys, the image and its volume, with blocking calls. */

enum access {
	READ_WRITE,
	READ_ONLY,
};

/* Reads the key files and sets `params` from the options. */
int session_begin(struct ctl *ctl);
/* Closes everything. Returns `rc` or, if that is 0, how the closing went. */
int session_end(struct ctl *ctl, int rc);
int image_open(struct ctl *ctl, enum access access);
uint64_t image_size(struct ctl *ctl);
/* Opens the image too, unless it is open. A volume that is open is closed first. */
int volume_open(struct ctl *ctl, enum access access);
/* Takes the image for writing but opens the volume read-only, to look before asking the user. */
int volume_preview(struct ctl *ctl);
int volume_close(struct ctl *ctl);
/* Waits for a function of admin.h that was given `call`. */
int volume_wait(struct ctl *ctl);
int volume_io(struct ctl *ctl, enum mls_io_type type, uint64_t offset, void *buf, uint64_t length);
/* Calls `visit` for each range that is not a hole, in order, until it returns other than 0. */
int volume_walk(struct ctl *ctl, int (*visit)(void *arg, struct mls_range range), void *arg);
/* Lets background work run a little, and reads the stats. Fails if interrupted. */
int volume_step(struct ctl *ctl, struct mls_stats *stats);

/* header.c: the two copies of the header, read with no key. */

struct header {
	uint64_t offset;
	/* As from mls_header_inspect, or -EIO. */
	int status;
	struct mls_info info;
	struct mls_error error;
	uint8_t block[MLS_BLOCK_SIZE];
};

void headers_read(struct ctl *ctl, struct header *copies);
/* Whether either copy is, or was, a header. */
bool headers_present(const struct header *copies);
/* Gives the later of the sound copies. */
int headers_pick(struct ctl *ctl, const struct header *copies, const struct mls_info **info);

/* files.c: plain files. */

/* Fails with errno, in the words "cannot VERB PATH". */
int fail_system(struct ctl *ctl, const char *verb, const char *path);
/* Reads until `len` or the end; returns the count, or -1 with errno. */
ssize_t read_fully(int fd, void *buf, size_t len);
/* Returns 0, or -1 with errno. */
int write_fully(int fd, const void *buf, size_t len);
/* Finds the next run of blocks in `buf`, from `*at` on, that are not all zeroes. */
bool next_data_run(const uint8_t *buf, size_t len, size_t *at, struct mls_range *run);
/* Fills descriptors 0 to 2 if they are closed, lest the image get one and messages land in it. */
int hold_standard_streams(struct ctl *ctl);
/* Only one thing can come from standard input. */
int claim_stdin(struct ctl *ctl);
/* Fails if `path` is the image or a key file. */
int refuse_own_file(struct ctl *ctl, const char *path);
/* Makes the name of a new file durable. */
int sync_parent(struct ctl *ctl, const char *path);

/* Where a command's data goes. A regular file appears whole, with mode 0600, or not at all. */
struct output {
	int fd;
	const char *name;
	/* Both NULL for a device, a pipe or standard output. */
	char *temporary;
	char *final;
};

/* Asks before it replaces anything. A device must have room for `size` bytes. */
int output_open(struct ctl *ctl, struct output *output, const char *path, uint64_t size);
/* Keeps the file if `rc` is 0. Returns `rc`, or else how that went. */
int output_close(struct ctl *ctl, struct output *output, int rc);

/* terminal.c: the user. */

/* Asks whether to do what the text says, unless --force is given. -ECANCELED if not. */
int confirm(struct ctl *ctl, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Draws a bar if standard error is a terminal. A `total` of 0 is unknown. */
void progress_show(const char *label, uint64_t done, uint64_t total);
void progress_clear(void);
/* Labels come from the untrusted image, so control characters print as "?". */
void print_plainly(FILE *stream, const char *text);
/* Prints "mlsctl: LINE" to standard error. */
void say(const char *line);
/* From now on SIGINT, SIGTERM and SIGHUP are noted, for check_interrupt to fail with -EINTR. */
void catch_interrupts(void);
int check_interrupt(struct ctl *ctl);
/* The same question, for a caller that reports errno. */
bool interrupted(void);
/* Ends the process by the signal that was noted, if any. */
void resend_interrupt(void);

/* report.c: results, as JSON or as text. */

void report_number(struct ctl *ctl, const char *name, uint64_t value);
void report_flag(struct ctl *ctl, const char *name, bool value);
void report_text(struct ctl *ctl, const char *name, const char *text);
/* Returns the new list, which stays the report's. */
json_t *report_list(struct ctl *ctl, const char *name);
/* Adds to a list of ranges, joining neighbours. */
void report_range(json_t *list, struct mls_range range);
void report_header(struct ctl *ctl, const struct mls_info *info);
/* The open volume's header and receipt. */
void report_volume(struct ctl *ctl);
void report_print(struct ctl *ctl);

struct size_text {
	char text[24];
};

/* "1.5 GiB" */
struct size_text size_text(uint64_t bytes);

#endif
