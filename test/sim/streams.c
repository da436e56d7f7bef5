/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending snapshots from one world, and receiving them in another. */

#include "mls/stream.h"
#include "sim/album.h"
#include "sim/layout.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define SPAN 200u
#define HEADER 48u
/* The header, the beginning and the end; and what a frame adds to its body. */
#define CONSTANT (HEADER + 173u + 1u + 2 * FRAMING)
#define FRAMING 20u

struct stream {
	uint8_t *bytes;
	size_t len;
	struct mls_stream_info info;
};

static struct stream
send(struct world *world, const struct picture *picture, const struct picture *from)
{
	static uint8_t data[MLS_STREAM_BUFFER_SIZE];
	const struct mls_key key = sim_key(7);
	const struct mls_send_params params = {picture->name, from ? from->name : NULL,
					       .key = &key};
	struct mls_stream_buffer buffer = {.data = data};
	struct stream stream = {0};
	struct mls_sender *sender;

	SIM_REQUIRE(mls_sender_create(world->v.volume, &params, &sender, &world->v.error) == 0,
		    "%s", world->v.error.message);
	do {
		mls_sender_next(sender, &buffer, sim_volume_call(&world->v));
		world_expect(world, 0, "sending");
		stream.bytes = sim_resize(stream.bytes, stream.len + buffer.length);
		memcpy(stream.bytes + stream.len, data, buffer.length);
		stream.len += buffer.length;
	} while (buffer.length > 0);
	mls_sender_get_info(sender, &stream.info);
	mls_sender_destroy(sender);
	for (size_t at = 0; at + SIM_SECTOR <= stream.len; at++) {
		SIM_REQUIRE(!pattern_starts_at(stream.bytes + at), "a stream has plaintext");
	}
	return stream;
}

static int
receive(struct world *target, const struct stream *stream, unsigned key_number, const char *receipt)
{
	const struct mls_key key = sim_key(key_number);
	const struct mls_receive_params params = {&key, .receipt = receipt};
	const size_t most = 1u << sim_between(&target->rng, 12, 20);
	struct mls_receiver *receiver;
	int status = mls_receiver_create(target->v.volume, &params, &receiver, &target->v.error);

	SIM_REQUIRE(status == 0, "%s", target->v.error.message);
	for (size_t at = 0, len; at < stream->len && status == 0; at += len) {
		len = sim_between(&target->rng, 1,
				  SIM_MIN(at < 300 ? 100 : most, stream->len - at));
		mls_receiver_feed(receiver, stream->bytes + at, len, sim_volume_call(&target->v));
		status = sim_volume_wait(&target->v);
	}
	if (status == 0) {
		mls_receiver_finish(receiver, sim_volume_call(&target->v));
		status = sim_volume_wait(&target->v);
	}
	mls_receiver_destroy(receiver);
	g_tally.streams++;
	return status;
}

struct arrival {
	struct view before;
	const struct picture *picture;
};

static void
at_receive_point(struct world *target)
{
	const struct arrival *arrival = target->crash_arg;
	struct mls_snapshot_info info;
	struct snapshot snapshot;
	struct world *copy;
	struct view view;
	bool arrived;

	if (!sim_one_in(&target->rng, 6)) {
		return;
	}
	g_tally.crash_cases++;
	snapshot = world_snapshot(target, sim_below(&target->rng, SIM_LOSSES));
	copy = world_spawn(target, &snapshot);
	snapshot_free(&snapshot);
	copy->v.params.read_only = sim_one_in(&target->rng, 3);
	world_open(copy);
	arrived =
		mls_volume_find_snapshot(copy->v.volume, arrival->picture->name, &info, NULL) == 0;
	view = view_all(copy);
	SIM_REQUIRE(views_agree(&view, arrived ? &arrival->picture->view : &arrival->before),
		    "a crash left half of a receive");
	if (copy->v.params.read_only) {
		album_require_salvage(copy, &view);
	}
	view_free(&view);
	album_require(copy, false);
	world_check(copy);
	world_destroy(copy);
}

/* Requires that the target then has the picture, and that a crash leaves all of it or nothing. */
static void
deliver(struct world *target, const struct stream *stream, const struct picture *sent)
{
	struct picture *picture = album_add(target->album, false);
	struct arrival arrival = {view_all(target), picture};
	const size_t bytes = sent->view.unit_count * sizeof(*sent->view.stamps);
	struct mls_snapshot_info info;
	struct view view;
	int status;

	memcpy(picture->name, sent->name, sizeof(picture->name));
	picture->view = (struct view){sent->view.unit_count,
				      memcpy(sim_alloc(bytes), sent->view.stamps, bytes)};
	target->at_crash_point = at_receive_point;
	target->crash_arg = &arrival;
	status = receive(target, stream, 7,
			 sim_one_in(&target->rng, 2) ? stream->info.receipt : NULL);
	target->at_crash_point = NULL;
	SIM_REQUIRE(status == 0, "a stream is refused: %s", target->v.error.message);
	picture->presence = MUST_BE_THERE;
	view = view_all(target);
	SIM_REQUIRE(views_agree(&view, &sent->view), "a stream brings the wrong content");
	mls_volume_find_snapshot(target->v.volume, sent->name, &info, NULL);
	SIM_REQUIRE(strcmp(info.receipt, stream->info.receipt) == 0,
		    "a snapshot loses its receipt");
	album_restart_model(target, &view);
	album_require(target, false);
	view_free(&view);
	view_free(&arrival.before);
}

static struct world *
start(struct sim_rng *rng, uint64_t size, uint32_t block_size)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.size = size;
	setup.block_size = block_size;
	world = world_start(&setup, rng);
	album_create(world);
	return world;
}

static void
stop(struct world *world)
{
	album_destroy(world);
	world_destroy(world);
}

/* Returns how many blocks it changed. */
static uint64_t
change(struct world *world)
{
	const uint32_t first_op = world->model->op_count;
	const uint64_t per_block = MLS_BLOCK_SIZE / world->setup.block_size;
	struct mix mix = mix_random(world, 4u << sim_below(&world->rng, 6));
	bool changed[SPAN] = {0};
	uint64_t count = 0;

	mix.first = 0;
	mix.span = SPAN;
	mix.unmaps = 20;
	workload_run(world, mix);
	for (const struct model_op *op = world->model->ops + first_op;
	     op < world->model->ops + world->model->op_count; op++) {
		for (uint64_t unit = op->first; unit < op->first + op->count; unit++) {
			count += !changed[unit / per_block];
			changed[unit / per_block] = true;
		}
	}
	return count;
}

void
scenario_stream_chain(struct sim_rng *rng)
{
	const uint32_t block_size = sim_one_in(rng, 4) ? SIM_SECTOR : MLS_BLOCK_SIZE;
	struct world *source = start(rng, 1300, block_size);
	struct world *target = start(rng, 1500, block_size);
	struct picture *from = NULL;
	uint64_t changed = 300;

	workload_request(source, MLS_IO_WRITE, 100, changed);
	for (unsigned round = 0; round < 5; round++) {
		struct picture *picture, *between = NULL;
		struct stream stream;
		uint64_t read;

		changed += change(source);
		if (sim_one_in(rng, 2)) {
			between = album_take(source, false);
			changed += change(source);
		}
		picture = album_take(source, false);
		if (sim_one_in(rng, 2)) {
			world_settle(source);
			world_stir(source);
		}
		if (between != NULL) {
			album_delete(source, between);
		}
		read = sim_volume_stats(&source->v).host_read_bytes;
		stream = send(source, picture, from);
		read = sim_volume_stats(&source->v).host_read_bytes - read;
		SIM_REQUIRE(read <= changed * MLS_BLOCK_SIZE &&
				    stream.len == stream.info.stream_bytes &&
				    stream.len <= CONSTANT + changed * MLS_BLOCK_SIZE * 102 / 100,
			    "for %" PRIu64 " blocks, a stream has %zu bytes and reads %" PRIu64,
			    changed, stream.len, read);
		deliver(target, &stream, picture);
		free(stream.bytes);
		if (from != NULL) {
			album_delete(source, from);
		}
		if (album_count(target->album) == 3) {
			album_delete(target, album_nth(target->album, sim_below(rng, 2)));
		}
		if (sim_one_in(rng, 2)) {
			recovery_crash(target, SIM_TEAR);
		}
		from = picture;
		changed = 0;
	}
	album_require(target, true);
	stop(source);
	stop(target);
}

/* A status of 0 stands for any failure. */
static void
refuse(struct world *target, const struct stream *stream, unsigned key, const char *receipt,
       int status, const char *word)
{
	struct view before = view_all(target);
	const int got = receive(target, stream, key, receipt);

	SIM_REQUIRE(got != 0 && (status == 0 || got == status) &&
			    strstr(target->v.error.message, word) != NULL,
		    "a stream should be refused with %d and \"%s\", but gave %d: %s", status, word,
		    got, target->v.error.message);
	view_require_same(target, &before);
	view_free(&before);
	album_require(target, false);
	world_check(target);
}

static size_t
frame_size(const struct stream *stream, size_t at)
{
	uint32_t len;

	memcpy(&len, stream->bytes + at, sizeof(len));
	return len + FRAMING;
}

/* The stream has at least two frames of data. */
static void
refuse_spoiled(struct world *target, const struct stream *stream, const struct stream *twin)
{
	struct stream bad = {sim_alloc(stream->len + 1), stream->len, .info = stream->info};
	const size_t first = HEADER + frame_size(stream, HEADER);
	const size_t second = first + frame_size(stream, first);
	const size_t cuts[] = {0, sim_below(&target->rng, first), second, stream->len - 1 - FRAMING,
			       sim_below(&target->rng, stream->len)};
	const size_t flips[] = {sim_below(&target->rng, first),
				sim_below(&target->rng, stream->len), stream->len - 1};

	memcpy(bad.bytes, stream->bytes, stream->len);
	for (size_t i = 0; i < SIM_COUNT(cuts); i++) {
		bad.len = cuts[i];
		refuse(target, &bad, 7, NULL, -EBADMSG, "cut short");
	}
	bad.len = stream->len + 1;
	refuse(target, &bad, 7, NULL, -EBADMSG, "past its end");
	bad.len = stream->len;
	for (size_t i = 0; i < SIM_COUNT(flips); i++) {
		bad.bytes[flips[i]] ^= 1u << sim_below(&target->rng, 8);
		refuse(target, &bad, 7, NULL, 0, "stream");
		bad.bytes[flips[i]] = stream->bytes[flips[i]];
	}
	memcpy(bad.bytes + second, twin->bytes + second, stream->len - second);
	refuse(target, &bad, 7, NULL, -EBADMSG, "changed");
	/* Without its first frame of data. */
	memcpy(bad.bytes + first, stream->bytes + second, stream->len - second);
	bad.len = stream->len - (second - first);
	refuse(target, &bad, 7, NULL, -EBADMSG, "out of order");
	refuse(target, stream, 8, NULL, -EKEYREJECTED, "another key");
	free(bad.bytes);
}

/* Takes three snapshots, and sends the first in full and each other from the one before. */
static void
make_chain(struct world *world, struct stream *streams)
{
	for (unsigned i = 0; i < 3; i++) {
		workload_request(world, MLS_IO_WRITE, 20 * i, 100);
		workload_request(world, MLS_IO_UNMAP, 20 * i + 3, 4);
		album_take(world, false);
		streams[i] = send(world, album_nth(world->album, i),
				  i > 0 ? album_nth(world->album, i - 1) : NULL);
	}
}

void
scenario_stream_refusals(struct sim_rng *rng)
{
	struct world *source = start(rng, 700, MLS_BLOCK_SIZE);
	struct world *other = start(rng, 700, MLS_BLOCK_SIZE);
	struct world *target = start(rng, 900, MLS_BLOCK_SIZE);
	struct world *small = start(rng, 400, MLS_BLOCK_SIZE);
	struct stream streams[3], foreign[3];

	make_chain(source, streams);
	make_chain(other, foreign);
	refuse(small, &streams[0], 7, NULL, -EINVAL, "too small");
	for (unsigned i = 0; i < 2; i++) {
		struct stream twin = send(source, album_nth(source->album, i),
					  i > 0 ? album_nth(source->album, 0) : NULL);

		refuse(target, &streams[i + 1], 7, NULL, -ESTALE, "out of order");
		refuse(target, &streams[i], 7, foreign[i].info.receipt, -ESTALE, "receipt");
		refuse_spoiled(target, &streams[i], &twin);
		deliver(target, &streams[i], album_nth(source->album, i));
		refuse(target, &twin, 7, NULL, -ESTALE, "already");
		free(twin.bytes);
	}
	refuse(target, &foreign[0], 7, NULL, -ESTALE, "not empty");
	refuse(target, &foreign[2], 7, NULL, -ESTALE, "another volume");
	workload_request(target, sim_one_in(rng, 2) ? MLS_IO_WRITE : MLS_IO_UNMAP, 50, 1);
	world_flush(target);
	refuse(target, &streams[2], 7, NULL, -ESTALE, "has changed");
	SIM_REQUIRE(album_revert(target, album_nth(target->album, 1), false) == 0, "%s",
		    target->v.error.message);
	deliver(target, &streams[2], album_nth(source->album, 2));
	for (unsigned i = 0; i < 3; i++) {
		free(streams[i].bytes);
		free(foreign[i].bytes);
	}
	stop(source);
	stop(other);
	stop(target);
	stop(small);
}

/* The newest snapshot's slot is then the first, so one leaf of the index reaches across it. */
void
scenario_stream_damaged_target(struct sim_rng *rng)
{
	struct world *source = start(rng, 700, MLS_BLOCK_SIZE);
	struct setup setup = setup_plain();
	struct stream streams[3];
	struct snapshot sound;
	struct layout layout;
	struct world *target;

	setup.size = 900;
	setup.tuning.memtable_entries = 64;
	target = world_start(&setup, rng);
	album_create(target);
	make_chain(source, streams);
	for (unsigned i = 0; i < 2; i++) {
		deliver(target, &streams[i], album_nth(source->album, i));
		sim_run_for(&target->v.executor, 2 * SIM_SECOND);
	}
	world_close(target);
	sound = world_snapshot(target, SIM_LOSE_NONE);
	layout = layout_of_snapshot(target, &sound);
	streams[2].len--;
	for (size_t i = 0; i < layout.counts[MLS_ROLE_LBT]; i++) {
		struct world *copy = world_spawn(target, &sound);
		struct view view;

		g_tally.tamper_cases++;
		copy->conduct = CONDUCT_HOSTILE;
		layout_destroy(copy, layout.blocks[MLS_ROLE_LBT][i]);
		world_open(copy);
		SIM_REQUIRE(receive(copy, &streams[2], 7, NULL) != 0, "a cut stream is taken");
		world_close(copy);
		world_open(copy);
		if (sim_volume_unmap(&copy->v, 0, 0) == -EROFS) {
			world_scrub(copy);
			mls_volume_accept_loss(copy->v.volume, sim_volume_call(&copy->v));
			world_expect(copy, 0, "accepting a loss");
			world_close(copy);
			world_open(copy);
		}
		SIM_REQUIRE(sim_volume_unmap(&copy->v, 0, 0) == 0, "the target takes no writes: %s",
			    copy->v.executor.last_log);
		view = view_all(copy);
		SIM_REQUIRE(views_agree(&view, &album_nth(target->album, 1)->view),
			    "some of a refused stream stays");
		view_free(&view);
		album_require(copy, true);
		world_destroy(copy);
	}
	for (unsigned i = 0; i < 3; i++) {
		free(streams[i].bytes);
	}
	layout_free(&layout);
	snapshot_free(&sound);
	stop(source);
	stop(target);
}
