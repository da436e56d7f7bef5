/* SPDX-License-Identifier: BSD-3-Clause */

/* The journal against a model: for each commit, the digest of its snapshot and the edits so far. */

#include "l0_journal/block.h"
#include "unit/base/rig.h"

#define MAX_COMMITS 400u
#define MAX_CRASHES 1000u
#define FIRST_PART (MLS_JOURNAL_PAYLOAD - MLS_JOURNAL_STAMP_SIZE)

static const struct mls_journal_layout g_layout = {{300, 500}, 80, 6};
static const uint8_t g_uuid[MLS_UUID_SIZE] = {1};
static uint8_t g_key[MLS_KEY_SIZE];

static struct mls_journal *g_journal;
static struct mls_encoder g_string;
static uint8_t g_digests[MAX_COMMITS][MLS_DIGEST_SIZE];

static void
stop(void)
{
	mls_journal_destroy(g_journal);
	mls_encoder_free(&g_string);
	g_journal = NULL;
}

static void
start(void)
{
	uint8_t epoch[MLS_EPOCH_SIZE];

	stop();
	g_journal = mls_journal_create(&g_rig.disk);
	CHECK(g_journal);
	sim_fill(&g_rig.rng, epoch, sizeof(epoch));
	mls_journal_place(g_journal, &g_layout, g_uuid, g_key);
	mls_journal_begin_epoch(g_journal, epoch);
}

static int64_t
last(void)
{
	return mls_journal_last(g_journal).sync_id;
}

static int
commit(size_t len, bool snapshot)
{
	struct mls_header_stamp stamp = {.generation = last() + 1};
	uint8_t *bytes = sim_alloc(len);
	int rc;

	CHECK(stamp.generation < MAX_COMMITS);
	snapshot |= !mls_journal_takes_edit(g_journal, len);
	if (snapshot) {
		mls_encoder_reset(&g_string);
	}
	sim_fill(&g_rig.rng, bytes, len);
	mls_encode_bytes(&g_string, bytes, len);
	mls_digest(g_digests[stamp.generation], g_string.data, g_string.len);
	memcpy(stamp.digest, g_digests[stamp.generation], MLS_DIGEST_SIZE);
	rc = mls_journal_commit(g_journal, snapshot, &stamp, bytes, len);
	free(bytes);
	return rc;
}

/* Starts a new epoch on what the device holds. Returns the commit that was found, or an errno. */
static int64_t
reopen(void)
{
	struct mls_journal_contents contents = {0};
	uint64_t writes = g_rig.device.requests[MLS_DEVICE_WRITE];
	uint8_t digest[MLS_DIGEST_SIZE];
	int rc;

	start();
	rc = mls_journal_recover(g_journal, &contents);
	mls_digest(digest, contents.bytes.data, contents.bytes.len);
	mls_encoder_free(&contents.bytes);
	CHECK_EQ(g_rig.device.requests[MLS_DEVICE_WRITE], writes);
	if (rc != 0) {
		return rc;
	}
	CHECK_EQ(contents.last.sync_id, last());
	CHECK_EQ(contents.stamp.generation, last());
	CHECK_SAME(digest, g_digests[last()], sizeof(digest));
	CHECK_SAME(digest, contents.stamp.digest, sizeof(digest));
	return last();
}

/* Lengths at the edges of a block and of a window. */
static size_t
some_length(void)
{
	static const unsigned more_parts[] = {0, 0, 1, 2, MLS_JOURNAL_WINDOW - 1};

	if (rig_below(3) != 0) {
		return rig_below(4) * rig_below(100);
	}
	return FIRST_PART + more_parts[rig_below(5)] * MLS_JOURNAL_PAYLOAD + rig_below(3) - 1;
}

static uint64_t
address(unsigned copy, uint64_t index)
{
	return mls_journal_address(&g_layout, copy, g_journal->area, index);
}

/* An older area, and then seven blocks: commit 3 in two, 4, 5 in two, 6 and 7. */
static struct sim_image
write_seven_commits(void)
{
	static const size_t lengths[] = {10, 10, 5000, 10, 5000, 10, 10};

	start();
	for (unsigned i = 0; i < MLS_COUNT_OF(lengths); i++) {
		CHECK_OK(commit(lengths[i], i == 2));
	}
	CHECK_EQ(g_journal->length, 7);
	return sim_image_clone(&g_rig.device.image);
}

static void
restore(const struct sim_image *image)
{
	sim_device_clear_faults(&g_rig.device);
	sim_device_load(&g_rig.device, image);
	CHECK_EQ(reopen(), 7);
}

static void
recovery_finds_the_last_commit(void)
{
	CHECK_EQ(reopen(), -ENODATA);
	for (int64_t i = 1; i < MAX_COMMITS; i++) {
		CHECK_OK(commit(some_length(), false));
		if (rig_below(8) == 0) {
			CHECK_EQ(mls_journal_verify(g_journal), 0);
			sim_device_power_cycle(&g_rig.device, SIM_LOSE_ALL);
			CHECK_EQ(reopen(), i);
		}
	}
	stop();
}

struct crashes {
	struct sim_image images[MAX_CRASHES];
	unsigned count;
};

static void
crash_here(void *arg, const struct mls_device_request *request)
{
	struct crashes *crashes = arg;

	for (unsigned loss = 0; loss < SIM_LOSSES && crashes->count < MAX_CRASHES; loss++) {
		crashes->images[crashes->count++] =
			sim_device_crash_image(&g_rig.device, loss, &g_rig.rng);
	}
}

/* Each round goes on from one of its crashes, so that the torn tails of many epochs pile up. */
static void
a_torn_commit_is_whole_or_absent(void)
{
	static struct crashes crashes;
	unsigned lost = 0;

	start();
	CHECK_OK(commit(1, true));
	g_rig.device.hook_arg = &crashes;
	for (unsigned round = 0; round < 30; round++) {
		int64_t before;

		for (uint64_t i = rig_below(4); i > 0; i--) {
			CHECK_OK(commit(some_length(), false));
		}
		before = last();
		crashes.count = 0;
		g_rig.device.on_submit = crash_here;
		CHECK_OK(commit(rig_below(12000), false));
		g_rig.device.on_submit = NULL;
		for (unsigned i = 0; i < crashes.count; i++) {
			sim_device_load(&g_rig.device,
					&crashes.images[(i + round) % crashes.count]);
			CHECK(reopen() >= before && last() <= before + 1);
			lost += last() == before;
		}
		while (crashes.count > 0) {
			sim_image_free(&crashes.images[--crashes.count]);
		}
	}
	CHECK(lost > 0);
	stop();
}

static void
what_a_commit_refers_to_is_durable_before_it(void)
{
	static struct crashes crashes;
	uint8_t *data = mls_disk_alloc(&g_rig.disk, 1);

	start();
	memset(data, 1, MLS_BLOCK_SIZE);
	CHECK_OK(mls_disk_write(&g_rig.disk, MLS_CAUSE_DATA, 1000, 1, data));
	mls_disk_free(&g_rig.disk, data);
	g_rig.device.hook_arg = &crashes;
	g_rig.device.on_end = crash_here;
	CHECK_OK(commit(1, true));
	g_rig.device.on_end = NULL;
	for (unsigned i = 0; i < crashes.count; i++) {
		sim_device_load(&g_rig.device, &crashes.images[i]);
		CHECK(reopen() == -ENODATA || sim_image_get(&crashes.images[i], 1000));
		sim_image_free(&crashes.images[i]);
	}
	stop();
}

static void
one_bad_copy_loses_nothing_and_a_snapshot_mends_it(void)
{
	struct sim_image sound = write_seven_commits();

	for (unsigned i = 0; i < 7 * 4; i++) {
		if (i % 2) {
			rig_spoil(address(i / 2 % 2, i / 4));
		} else {
			rig_fail_requests(MLS_DEVICE_READ, address(i / 2 % 2, i / 4), 1);
		}
		CHECK_EQ(reopen(), 7);
		/* A crash explains a last commit that is in one copy only. */
		CHECK_EQ(mls_journal_verify(g_journal), i / 4 < 6);
		CHECK_OK(commit(10, false));
		CHECK_EQ(mls_journal_verify(g_journal), 0);
		restore(&sound);
	}
	for (unsigned i = 0; i < 7; i++) {
		rig_spoil(address(i % 2, i));
	}
	CHECK_EQ(reopen(), 7);
	sim_image_free(&sound);
	stop();
}

static void
a_commit_lost_in_both_copies_is_refused_if_another_follows(void)
{
	struct sim_image sound = write_seven_commits();

	for (unsigned i = 0; i < 7; i++) {
		rig_spoil(address(0, i));
		rig_spoil(address(1, i));
		CHECK_EQ(reopen(), i < 6 ? -EBADMSG : 6);
		restore(&sound);
		rig_fail_requests(MLS_DEVICE_READ, address(0, i), 1);
		rig_fail_requests(MLS_DEVICE_READ, address(1, i), 1);
		CHECK_EQ(reopen(), -EIO);
		restore(&sound);
	}
	sim_image_free(&sound);
	stop();
}

static void
copy_block(const struct sim_image *image, uint64_t from, uint64_t index)
{
	uint8_t bytes[MLS_BLOCK_SIZE];

	sim_image_read(image, address(0, from), bytes);
	sim_device_poke(&g_rig.device, address(0, index), bytes);
	sim_device_poke(&g_rig.device, address(1, index), bytes);
}

static void
a_block_of_another_history_does_not_extend_the_chain(void)
{
	struct sim_image other = write_seven_commits();
	struct sim_image ours;

	/* The same key, place, sync ids and parts: only the chain tells the two apart. */
	sim_device_load(&g_rig.device, &(struct sim_image){0});
	ours = write_seven_commits();
	for (unsigned i = 0; i < 7; i++) {
		copy_block(&other, i, i);
		CHECK_EQ(reopen(), i < 6 ? -EBADMSG : 6);
		restore(&ours);
	}
	copy_block(&ours, 6, 5);
	copy_block(&ours, 5, 6);
	CHECK_EQ(reopen(), -EBADMSG);
	sim_image_free(&other);
	sim_image_free(&ours);
	stop();
}

static void
the_same_commit_in_two_epochs_shares_no_key_stream(void)
{
	static const uint8_t zeroes[FIRST_PART];
	uint8_t raw[2][MLS_BLOCK_SIZE];

	for (unsigned i = 0; i < 2; i++) {
		start();
		CHECK_OK(mls_journal_commit(g_journal, true, &(struct mls_header_stamp){0}, zeroes,
					    sizeof(zeroes)));
		sim_image_read(&g_rig.device.image, address(0, 0), raw[i]);
	}
	CHECK(memcmp(raw[0] + 1000, raw[1] + 1000, 16) != 0);
	g_key[0] ^= 1;
	CHECK_EQ(reopen(), -ENODATA);
	stop();
}

static void
after_a_failure_no_commit_succeeds(void)
{
	for (enum mls_device_op op = MLS_DEVICE_WRITE; op <= MLS_DEVICE_FLUSH; op++) {
		start();
		CHECK_EQ(commit(mls_bytes(g_layout.area_blocks), true), -ENOSPC);
		CHECK_OK(commit(10, true));
		rig_fail_requests(op, 0, 0);
		CHECK_EQ(commit(10, false), -EIO);
		sim_device_clear_faults(&g_rig.device);
		CHECK_EQ(commit(10, true), -EIO);
		CHECK_EQ(last(), 1);
	}
	stop();
}

/* The last commit of `image`, with the whole of `copy` destroyed. */
static int64_t
reopen_without(const struct sim_image *image, unsigned copy)
{
	sim_device_load(&g_rig.device, image);
	for (uint64_t i = 0; i < 2 * g_layout.area_blocks; i++) {
		sim_device_poke(&g_rig.device, g_layout.copy[copy] + i, NULL);
	}
	return reopen();
}

static void
a_copy_that_refuses_writes_neither_stops_commits_nor_passes_for_the_latest(void)
{
	for (unsigned copy = 0; copy < 2; copy++) {
		struct sim_image image;

		sim_device_load(&g_rig.device, &(struct sim_image){0});
		image = write_seven_commits();
		sim_device_refuse_writes(&g_rig.device, g_layout.copy[copy],
					 2 * g_layout.area_blocks);
		for (int64_t id = 8; id < 30; id++) {
			CHECK_OK(commit(some_length(), false));
			CHECK_EQ(mls_journal_missing_copies(g_journal), 1);
			sim_image_free(&image);
			image = sim_device_crash_image(&g_rig.device, SIM_LOSE_ALL, &g_rig.rng);
			if (id % 4 == 0) {
				CHECK_EQ(reopen_without(&image, !copy), -EBADMSG);
				CHECK_EQ(last(), 7);
				CHECK_EQ(reopen_without(&image, copy), id);
				sim_device_load(&g_rig.device, &image);
				CHECK_EQ(reopen(), id);
			}
		}
		sim_device_clear_faults(&g_rig.device);
		CHECK_OK(commit(10, true));
		CHECK_EQ(mls_journal_missing_copies(g_journal), 0);
		CHECK_EQ(mls_journal_verify(g_journal), 0);
		sim_image_free(&image);
	}
	stop();
}

static void
a_commit_needs_one_copy_of_each_block_and_then_its_floor(void)
{
	const size_t three_blocks = 2 * MLS_JOURNAL_PAYLOAD;
	struct sim_image sound = write_seven_commits();

	sim_device_refuse_writes(&g_rig.device, address(0, 7), 1);
	sim_device_refuse_writes(&g_rig.device, address(1, 8), 1);
	CHECK_OK(commit(three_blocks, false));
	CHECK_EQ(g_journal->length, 10);
	CHECK_EQ(mls_journal_verify(g_journal), 2);
	/* The next commit moves to the area that takes writes. */
	CHECK_OK(commit(10, false));
	CHECK_EQ(mls_journal_missing_copies(g_journal), 0);
	CHECK_EQ(mls_journal_verify(g_journal), 0);

	for (unsigned i = 0; i < 2; i++) {
		sim_device_clear_faults(&g_rig.device);
		sim_device_load(&g_rig.device, &(struct sim_image){0});
		sim_image_free(&sound);
		sound = write_seven_commits();
		sim_device_refuse_writes(&g_rig.device, address(0, 8), 1);
		sim_device_refuse_writes(&g_rig.device, i ? address(1, 8) : MLS_FLOOR_BLOCK, 1);
		CHECK_EQ(commit(three_blocks, false), -EIO);
		CHECK_EQ(commit(10, true), -EIO);
	}
	sim_image_free(&sound);
	stop();
}

static void
of_two_snapshots_with_one_sync_id_the_acknowledged_one_is_taken(void)
{
	struct sim_image sound = write_seven_commits();
	uint8_t abandoned[MLS_BLOCK_SIZE];
	uint64_t head;

	/* A crash leaves commit 8 in the first copy, which is unreadable at the next open. */
	CHECK_OK(commit(10, true));
	head = address(0, 0);
	sim_image_read(&g_rig.device.image, head, abandoned);
	restore(&sound);
	sim_device_poke(&g_rig.device, head, abandoned);
	sim_device_refuse_writes(&g_rig.device, head, 1);
	CHECK_OK(commit(20, true));
	CHECK_EQ(reopen(), 8);
	sim_image_free(&sound);
	stop();
}

static void
bad_reads_that_pass_lose_no_commit(void)
{
	struct sim_image sound = write_seven_commits();

	for (unsigned i = 0; i < 7 * 2; i++) {
		for (unsigned copy = 0; copy < 2; copy++) {
			sim_device_add_fault(&g_rig.device,
					     (struct sim_fault){SIM_FAULT_SCRAMBLE,
								SIM_OP(MLS_DEVICE_READ),
								address(copy, i / 2), 1,
								.times = MLS_DISK_TRIES - 1});
		}
		CHECK_EQ(i % 2 ? reopen() : 7 + (int64_t)mls_journal_verify(g_journal), 7);
		restore(&sound);
	}
	sim_image_free(&sound);
	stop();
}

static void
a_wipe_says_if_a_block_that_still_opens_refuses_it(void)
{
	struct sim_image sound = write_seven_commits();

	sim_device_refuse_writes(&g_rig.device, address(0, 20), 1);
	CHECK_OK(mls_journal_wipe_stale(g_journal));
	restore(&sound);
	sim_device_refuse_writes(&g_rig.device,
				 mls_journal_address(&g_layout, 1, !g_journal->area, 1), 1);
	CHECK_EQ(mls_journal_wipe_stale(g_journal), -EAGAIN);
	g_key[0] ^= 1;
	mls_journal_place(g_journal, &g_layout, g_uuid, g_key);
	CHECK_OK(mls_journal_wipe_stale(g_journal));
	sim_image_free(&sound);
	stop();
}

static void
wiping_leaves_the_live_blocks_alone(void)
{
	struct sim_image sound = write_seven_commits();
	unsigned left = 0;

	CHECK_OK(mls_journal_wipe_stale(g_journal));
	sim_device_power_cycle(&g_rig.device, SIM_LOSE_ALL);
	for (uint64_t block = 0; block < 1000; block++) {
		const struct sim_page *page = sim_image_get(&g_rig.device.image, block);

		left += page && !mls_is_zero(page->bytes, MLS_BLOCK_SIZE);
	}
	CHECK_EQ(left, 2 * 7);
	CHECK_EQ(reopen(), 7);
	restore(&sound);
	CHECK_OK(mls_journal_wipe_retired(g_journal, &g_layout));
	CHECK_EQ(reopen(), -ENODATA);
	sim_image_free(&sound);
	stop();
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(recovery_finds_the_last_commit),
		TEST(a_torn_commit_is_whole_or_absent),
		TEST(what_a_commit_refers_to_is_durable_before_it),
		TEST(one_bad_copy_loses_nothing_and_a_snapshot_mends_it),
		TEST(a_commit_lost_in_both_copies_is_refused_if_another_follows),
		TEST(a_block_of_another_history_does_not_extend_the_chain),
		TEST(the_same_commit_in_two_epochs_shares_no_key_stream),
		TEST(after_a_failure_no_commit_succeeds),
		TEST(a_copy_that_refuses_writes_neither_stops_commits_nor_passes_for_the_latest),
		TEST(a_commit_needs_one_copy_of_each_block_and_then_its_floor),
		TEST(of_two_snapshots_with_one_sync_id_the_acknowledged_one_is_taken),
		TEST(bad_reads_that_pass_lose_no_commit),
		TEST(a_wipe_says_if_a_block_that_still_opens_refuses_it),
		TEST(wiping_leaves_the_live_blocks_alone),
	};

	return rig_run_in_fiber("journal", tests, MLS_COUNT_OF(tests));
}
