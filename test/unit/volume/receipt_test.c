/* SPDX-License-Identifier: BSD-3-Clause */

/* Receipts: their text, and how a volume's lineage judges them. */

#include "unit/base/rig.h"
#include "volume/freshness/receipt.h"
#include "volume/volume.h"

#include <stdio.h>

static struct sim_volume g_v;

struct receipt {
	char text[MLS_RECEIPT_SIZE];
};

static void
format(uint32_t lineage_epochs)
{
	sim_volume_init(&g_v, sim_next(&g_rig.rng), SIM_TINY_BLOCKS, NULL);
	g_v.tuning.lineage_epochs = lineage_epochs;
	CHECK_OK(sim_volume_format(&g_v));
}

static struct receipt
commit(void)
{
	static const uint8_t block[MLS_BLOCK_SIZE] = {1};
	struct receipt receipt;

	CHECK_OK(sim_volume_write(&g_v, 0, block, sizeof(block)));
	CHECK_OK(sim_volume_flush(&g_v));
	mls_volume_get_receipt(g_v.volume, receipt.text);
	return receipt;
}

static int
judge(const char *text)
{
	mls_volume_check_receipt(g_v.volume, text, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v);
}

static bool
is_refused_as(const struct receipt *receipt, const char *reason)
{
	return judge(receipt->text) == -ESTALE && strstr(g_v.error.message, reason);
}

static void
a_receipt_survives_an_editor_but_not_a_slip(void)
{
	static const char slips[] = "Bz0-_* ";
	struct receipt receipt;
	struct mls_mark mark;
	char text[200];

	format(0);
	receipt = commit();
	snprintf(text, sizeof(text), "\xef\xbb\xbf %s\r\n", receipt.text);
	CHECK_OK(judge(text));
	snprintf(text, sizeof(text), "%s x", receipt.text);
	CHECK_EQ(judge(text), -EINVAL);
	for (char *at = receipt.text; *at; at++) {
		char right = *at;

		for (size_t i = 0; i < sizeof(slips); i++) {
			*at = slips[i];
			CHECK_EQ(mls_receipt_parse(receipt.text, &mark, NULL),
				 *at == right ? 0 : -EINVAL);
		}
		*at = right;
	}
	sim_volume_fini(&g_v);
}

static void
a_rollback_and_a_fork_are_told_apart(void)
{
	struct receipt before, after;
	struct sim_image backup;

	format(0);
	before = commit();
	backup = sim_image_clone(&g_v.device.image);
	after = commit();
	CHECK_OK(sim_volume_close(&g_v));
	sim_device_load(&g_v.device, &backup);
	sim_image_free(&backup);

	g_v.params.receipt = after.text;
	g_v.device.requests[MLS_DEVICE_WRITE] = 0;
	CHECK(sim_volume_open(&g_v) == -ESTALE && strstr(g_v.error.message, "rollback"));
	CHECK_EQ(g_v.device.requests[MLS_DEVICE_WRITE], 0);

	/* However far the copy goes on, it never descends from the commit that it lacks. */
	g_v.params.receipt = before.text;
	CHECK_OK(sim_volume_open(&g_v));
	for (unsigned i = 0; i < 3; i++) {
		CHECK(is_refused_as(&after, "fork"));
		CHECK_OK(judge(before.text));
		commit();
	}
	sim_volume_fini(&g_v);

	format(0);
	CHECK(is_refused_as(&before, "another volume"));
	sim_volume_fini(&g_v);
}

/* Takes the receipt of epoch `now`. Earlier ones last `epochs` at least, and twice that at most. */
static void
commit_and_judge_all(struct receipt *receipts, unsigned now, uint32_t epochs)
{
	receipts[now] = commit();
	for (unsigned then = 0; then <= now; then++) {
		bool passes = judge(receipts[then].text) == 0;

		CHECK(passes || is_refused_as(&receipts[then], "expired"));
		CHECK(passes ? now - then <= 2 * epochs : now - then > epochs);
	}
}

static void
a_receipt_lasts_as_many_opens_as_promised(void)
{
	struct receipt receipts[30];

	for (uint32_t epochs = 4; epochs <= 9; epochs += 5) {
		format(epochs);
		for (unsigned now = 0; now < MLS_COUNT_OF(receipts); now++) {
			commit_and_judge_all(receipts, now, epochs);
			sim_volume_crash(&g_v, SIM_TEAR);
			CHECK_OK(sim_volume_open(&g_v));
		}
		sim_volume_fini(&g_v);
	}
}

static void
a_rekey_counts_as_an_open_against_a_receipt(void)
{
	const uint32_t epochs = 9;
	struct receipt receipts[30];

	format(epochs);
	for (unsigned now = 0; now < MLS_COUNT_OF(receipts); now++) {
		commit_and_judge_all(receipts, now, epochs);
		mls_volume_rekey(g_v.volume, &g_v.key, 1, 0, sim_volume_call(&g_v));
		CHECK_OK(sim_volume_wait(&g_v));
		CHECK(mls_is_zero(g_v.volume->state.next_epoch.seed, MLS_SEED_SIZE));
	}
	CHECK_OK(sim_volume_check(&g_v));
	sim_volume_fini(&g_v);
}

static void
a_copy_from_before_a_rekey_is_a_rollback(void)
{
	struct sim_image backup;
	struct receipt after;

	format(0);
	commit();
	backup = sim_image_clone(&g_v.device.image);
	mls_volume_rekey(g_v.volume, &g_v.key, 1, 0, sim_volume_call(&g_v));
	CHECK_OK(sim_volume_wait(&g_v));
	after = commit();
	CHECK_OK(sim_volume_close(&g_v));
	sim_device_load(&g_v.device, &backup);
	sim_image_free(&backup);

	g_v.params.receipt = after.text;
	CHECK(sim_volume_open(&g_v) == -ESTALE && strstr(g_v.error.message, "rollback"));
	sim_volume_fini(&g_v);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_receipt_survives_an_editor_but_not_a_slip),
		TEST(a_rollback_and_a_fork_are_told_apart),
		TEST(a_receipt_lasts_as_many_opens_as_promised),
		TEST(a_rekey_counts_as_an_open_against_a_receipt),
		TEST(a_copy_from_before_a_rekey_is_a_rollback),
	};

	return rig_run("receipt", tests, MLS_COUNT_OF(tests));
}
