/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps a note in the first block of a volume, with the engine alone and no SPDK.
 *
 *   cc notebook.c $(pkg-config --cflags --libs mls) -o notebook
 *   truncate -s 64M notes.img
 *   mlsctl keygen notes.key
 *   ./notebook notes.img 'a secret' <notes.key
 *   ./notebook notes.img <notes.key
 */

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <mls/io.h>
#include <mls/posix.h>

struct secrets {
	char text[MLS_KEY_TEXT_MAX + 1];
	struct mls_key key;
};

struct request {
	struct mls_io io;
	struct mls_loop *loop;
};

static void
request_done(struct mls_io *io, int status)
{
	mls_loop_done(((struct request *)io)->loop, status);
}

/* Writes `note` durably or, if it is NULL, prints the one that is there. */
static int
transfer(struct mls_loop *loop, struct mls_channel *channel, const char *note)
{
	char block[MLS_BLOCK_SIZE] = {0};
	struct iovec iov = {block, sizeof(block)};
	struct request request = {
		.io = {.length = sizeof(block), .iov = &iov, .iovcnt = 1, .done = request_done},
		.loop = loop,
	};
	int rc;

	if (note != NULL) {
		if (strlen(note) >= sizeof(block)) {
			return -EMSGSIZE;
		}
		strcpy(block, note);
		request.io.type = MLS_IO_WRITE;
		request.io.fua = true;
	}
	mls_channel_submit(channel, &request.io);
	rc = mls_loop_wait(loop);
	if (rc == 0 && note == NULL) {
		printf("%.*s\n", (int)sizeof(block), block);
	}
	return rc;
}

static int
use_volume(struct mls_loop *loop, struct mls_file *file, const struct mls_key *key,
	   const char *note, struct mls_error *error)
{
	struct mls_volume_params params = {
		.key = key,
		.format = note != NULL ? MLS_FORMAT_IF_BLANK : MLS_FORMAT_NEVER,
		.read_only = note == NULL,
	};
	struct mls_channel *channel;
	struct mls_volume *volume;
	int rc, close_rc;

	mls_file_fill_params(file, &params);
	rc = mls_volume_open(&params, &volume, error, mls_loop_done, loop);
	if (rc != 0 || (rc = mls_loop_wait(loop)) != 0) {
		return rc;
	}
	rc = mls_channel_open(volume, params.writer, &channel);
	if (rc == 0) {
		rc = transfer(loop, channel, note);
		mls_channel_close(channel);
	}
	mls_volume_close(volume, mls_loop_done, loop);
	close_rc = mls_loop_wait(loop);
	return rc != 0 ? rc : close_rc;
}

static int
run(const char *path, const char *note, struct mls_error *error)
{
	struct secrets *secrets = mls_secret_alloc(sizeof(*secrets));
	struct mls_loop *loop = mls_loop_create();
	struct mls_file *file = NULL;
	int rc = -ENOMEM;

	if (secrets != NULL && loop != NULL) {
		/* With no buffer, stdio keeps no copy of the key. */
		setbuf(stdin, NULL);
		rc = mls_key_parse(&secrets->key, "notebook", secrets->text,
				   fread(secrets->text, 1, sizeof(secrets->text), stdin), error);
	}
	if (rc == 0) {
		rc = mls_file_open(loop, path, note == NULL, &file, error);
	}
	if (rc == 0) {
		rc = use_volume(loop, file, &secrets->key, note, error);
	}
	mls_file_close(file);
	mls_loop_destroy(loop);
	mls_secret_free(secrets, sizeof(*secrets));
	return rc;
}

int
main(int argc, char **argv)
{
	struct mls_error error = {""};
	int rc;

	if (argc < 2 || argc > 3) {
		fprintf(stderr, "usage: notebook IMAGE [NOTE] <KEY_FILE\n");
		return 2;
	}
	rc = run(argv[1], argv[2], &error);
	if (rc != 0) {
		fprintf(stderr, "notebook: %s\n", error.message[0] ? error.message : strerror(-rc));
	}
	return rc != 0;
}
