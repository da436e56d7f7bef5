/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The input is the size of the pieces that it arrives in (1), and a stream for a volume that has
 * received one before. If it is refused, the volume must be as it was.
 */

#include "fuzz/harness.h"
#include "mls/stream.h"

#define CHECKED_BLOCKS 16u

static struct sim_volume g_v;
static struct sim_image g_image;
static uint8_t g_before[CHECKED_BLOCKS * MLS_BLOCK_SIZE];
static uint8_t g_buffer[MLS_STREAM_BUFFER_SIZE];

static void
take(const char *name)
{
	const struct mls_snapshot_params params = {.name = name};

	mls_volume_snapshot(g_v.volume, &params, sim_volume_call(&g_v));
	FUZZ_REQUIRE(sim_volume_wait(&g_v) == 0);
}

/* The target is the source as it was at the first snapshot. */
static void
sample(struct mls_encoder *input)
{
	const struct mls_send_params params = {"second", "first", .key = &g_v.key};
	struct mls_stream_buffer buffer = {.data = g_buffer};
	struct mls_sender *sender;

	sim_volume_init(&g_v, 1, SIM_TINY_BLOCKS, NULL);
	FUZZ_REQUIRE(sim_volume_format(&g_v) == 0);
	memset(g_before, 7, mls_bytes(CHECKED_BLOCKS / 2));
	FUZZ_REQUIRE(sim_volume_write(&g_v, 0, g_before, mls_bytes(CHECKED_BLOCKS / 2)) == 0);
	take("first");
	g_image = sim_image_clone(&g_v.device.image);
	FUZZ_REQUIRE(sim_volume_write(&g_v, mls_bytes(1), g_buffer, mls_bytes(1)) == 0);
	FUZZ_REQUIRE(sim_volume_unmap(&g_v, mls_bytes(4), mls_bytes(2)) == 0);
	take("second");
	FUZZ_REQUIRE(mls_sender_create(g_v.volume, &params, &sender, NULL) == 0);
	mls_sender_next(sender, &buffer, sim_volume_call(&g_v));
	FUZZ_REQUIRE(sim_volume_wait(&g_v) == 0);
	mls_sender_destroy(sender);
	sim_volume_fini(&g_v);
	mls_encode(input, 1, 255);
	mls_encode_bytes(input, g_buffer, buffer.length);
}

static int
receive(const struct mls_receive_params *params, struct mls_decoder *input, size_t piece)
{
	struct mls_receiver *receiver;
	int rc = 0;

	FUZZ_REQUIRE(mls_receiver_create(g_v.volume, params, &receiver, NULL) == 0);
	while (rc == 0 && input->left > 0) {
		const size_t len = mls_min(piece, input->left);

		mls_receiver_feed(receiver, mls_decode_bytes(input, len), len,
				  sim_volume_call(&g_v));
		rc = sim_volume_wait(&g_v);
	}
	mls_receiver_finish(receiver, sim_volume_call(&g_v));
	FUZZ_REQUIRE(sim_volume_wait(&g_v) == rc || rc == 0);
	mls_receiver_destroy(receiver);
	return g_v.waiter.status;
}

static int
run(const uint8_t *data, size_t size)
{
	const struct mls_receive_params params = {.key = &g_v.key};
	struct mls_decoder input = {.data = data, .left = size};
	const size_t piece = 1 + 37 * mls_decode(&input, 1);
	struct mls_snapshot_info snapshots[MLS_MAX_SNAPSHOTS];
	struct mls_stream_info info;
	int inspected;
	int rc;

	sim_volume_init(&g_v, 2, SIM_TINY_BLOCKS, &g_image);
	FUZZ_REQUIRE(sim_volume_open(&g_v) == 0);
	inspected = mls_stream_inspect(&params, input.data, input.left, &info, &g_v.error);
	rc = receive(&params, &input, piece);
	FUZZ_REQUIRE(rc == 0 ? inspected == 0 : g_v.error.message[0] != '\0');
	FUZZ_REQUIRE(mls_volume_list_snapshots(g_v.volume, snapshots) == (rc == 0 ? 2 : 1));
	FUZZ_REQUIRE(sim_volume_read(&g_v, 0, g_buffer, sizeof(g_before)) == 0);
	FUZZ_REQUIRE(rc == 0 || memcmp(g_buffer, g_before, sizeof(g_before)) == 0);
	FUZZ_REQUIRE(sim_volume_check(&g_v) == 0);
	sim_volume_fini(&g_v);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run};
