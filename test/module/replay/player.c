/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Plays a block trace as fast as one client's waits allow. A read ends before anything else starts.
 * Up to DEPTH writes are in flight. A flush waits for those, and ends before anything else starts.
 *
 *   trace_play {name, path, ms}   whole passes over the bdev `name`, for that long at least;
 *                                 returns {passes, ns}
 *
 * A line of the trace is R, W or F, then the first block and the number of blocks, of 4 KiB.
 */

#include "clock.h"

#include "spdk/bdev.h"
#include "spdk/env.h"
#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#define BLOCK_SIZE UINT64_C(4096)
#define MOST_BLOCKS 64u
#define DEPTH 32u

struct step {
	char kind;
	uint64_t block, count;
};

struct player {
	char *name, *path;
	uint32_t ms;
	struct spdk_jsonrpc_request *request;
	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *channel;
	/* Writes take the first half, and reads the second. */
	uint8_t *buf;
	struct step *steps;
	size_t count, next;
	unsigned in_flight;
	/* A read or a flush is in flight. */
	bool blocked;
	uint64_t passes, start_ns;
	int status;
};

static void advance(struct player *player);

static int
load(struct player *player)
{
	FILE *file = fopen(player->path, "re");
	char line[64], *end;
	int rc = 0;

	if (file == NULL) {
		return -errno;
	}
	while (fgets(line, sizeof(line), file)) {
		player->count++;
	}
	rewind(file);
	player->steps = calloc(player->count + 1, sizeof(*player->steps));
	if (player->steps == NULL || player->count == 0) {
		rc = player->steps ? -ENODATA : -ENOMEM;
	}
	for (size_t i = 0; rc == 0 && i < player->count && fgets(line, sizeof(line), file); i++) {
		struct step *step = &player->steps[i];

		step->kind = line[0];
		step->block = strtoull(line + 1, &end, 10);
		step->count = strtoull(end, &end, 10);
		if (!strchr("RWF", step->kind) || step->count > MOST_BLOCKS || *end != '\n') {
			rc = -EBADMSG;
		}
	}
	fclose(file);
	return rc;
}

static void
finish(struct player *player)
{
	if (player->status == 0) {
		struct spdk_json_write_ctx *json = spdk_jsonrpc_begin_result(player->request);

		spdk_json_write_object_begin(json);
		spdk_json_write_named_uint64(json, "passes", player->passes);
		spdk_json_write_named_uint64(json, "ns", reactor_ns() - player->start_ns);
		spdk_json_write_object_end(json);
		spdk_jsonrpc_end_result(player->request, json);
	} else {
		spdk_jsonrpc_send_error_response(player->request, player->status,
						 spdk_strerror(-player->status));
	}
	if (player->channel) {
		spdk_put_io_channel(player->channel);
	}
	if (player->desc) {
		spdk_bdev_close(player->desc);
	}
	spdk_dma_free(player->buf);
	free(player->steps);
	free(player->name);
	free(player->path);
	free(player);
}

static void
step_done(struct spdk_bdev_io *io, bool success, void *arg)
{
	struct player *player = arg;

	spdk_bdev_free_io(io);
	player->in_flight--;
	if (!success) {
		player->status = -EIO;
	}
	advance(player);
}

static void
blocking_step_done(struct spdk_bdev_io *io, bool success, void *arg)
{
	struct player *player = arg;

	player->blocked = false;
	step_done(io, success, player);
}

static int
submit(struct player *player, const struct step *step)
{
	uint64_t offset = step->block * BLOCK_SIZE, len = step->count * BLOCK_SIZE;

	if (step->kind == 'W') {
		return spdk_bdev_write(player->desc, player->channel, player->buf, offset, len,
				       step_done, player);
	}
	player->blocked = true;
	if (step->kind == 'R') {
		return spdk_bdev_read(player->desc, player->channel,
				      player->buf + MOST_BLOCKS * BLOCK_SIZE, offset, len,
				      blocking_step_done, player);
	}
	return spdk_bdev_flush_blocks(
		player->desc, player->channel, 0,
		spdk_bdev_get_num_blocks(spdk_bdev_desc_get_bdev(player->desc)), blocking_step_done,
		player);
}

static void
advance(struct player *player)
{
	if (player->next == player->count && player->in_flight == 0) {
		player->passes++;
		if (reactor_ns() - player->start_ns < player->ms * UINT64_C(1000000)) {
			player->next = 0;
		}
	}
	while (player->status == 0 && player->next < player->count && !player->blocked &&
	       player->in_flight < (player->steps[player->next].kind == 'F' ? 1 : DEPTH)) {
		player->status = submit(player, &player->steps[player->next++]);
		player->in_flight += player->status == 0;
	}
	if (player->in_flight == 0) {
		finish(player);
	}
}

static void
ignore_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *unused)
{
}

static int
prepare(struct player *player, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder fields[] = {
		{"name", offsetof(struct player, name), spdk_json_decode_string, false},
		{"path", offsetof(struct player, path), spdk_json_decode_string, false},
		{"ms", offsetof(struct player, ms), spdk_json_decode_uint32, true},
	};
	int rc =
		spdk_json_decode_object(params, fields, SPDK_COUNTOF(fields), player) ? -EINVAL : 0;

	rc = rc != 0 ? rc : load(player);
	rc = rc != 0 ? rc
		     : spdk_bdev_open_ext(player->name, true, ignore_event, NULL, &player->desc);
	if (rc != 0) {
		return rc;
	}
	player->channel = spdk_bdev_get_io_channel(player->desc);
	player->buf = spdk_dma_malloc(2 * BLOCK_SIZE * MOST_BLOCKS, BLOCK_SIZE, NULL);
	if (player->channel == NULL || player->buf == NULL) {
		return -ENOMEM;
	}
	memset(player->buf, 0x5a, MOST_BLOCKS * BLOCK_SIZE);
	return 0;
}

static void
rpc_play(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct player *player = calloc(1, sizeof(*player));

	if (player == NULL) {
		spdk_jsonrpc_send_error_response(request, -ENOMEM, spdk_strerror(ENOMEM));
		return;
	}
	player->request = request;
	player->status = prepare(player, params);
	player->start_ns = reactor_ns();
	advance(player);
}
SPDK_RPC_REGISTER("trace_play", rpc_play, SPDK_RPC_RUNTIME)
