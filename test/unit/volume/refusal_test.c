/* SPDX-License-Identifier: BSD-3-Clause */

/* What a volume refuses by name: bad parameters, bad changes of keys, and an old image. */

#include "unit/base/rig.h"
#include "volume/volume.h"

#include <stdio.h>
#include <unistd.h>

static struct sim_volume g_v;

static void
check_refused(int status, int expected, const char *cause)
{
	if (status != expected || !strstr(g_v.error.message, cause)) {
		rig_fail(__FILE__, __LINE__, "no refusal for \"%s\": %d, %s", cause, status,
			 g_v.error.message);
	}
	rig_pass();
}

static void
a_bad_parameter_is_named(void)
{
	static struct mls_anchor anchor;
	static const struct mls_tuning tuning = {.merkle_fanout = 2};
	static const struct {
		const char *cause;
		struct mls_volume_params params;
	} cases[] = {
		{"block_size", {.block_size = 1024}},
		{"spare_percent", {.spare_percent = 4}},
		{"spare_percent", {.spare_percent = 51}},
		{"cache_mib", {.cache_mib = UINT32_MAX}},
		{"anchor_interval_ms", {.anchor = &anchor, .anchor_interval_ms = UINT32_MAX}},
		{"anchor_interval_ms", {.anchor_interval_ms = 1}},
		{"tuning", {.tuning = &tuning}},
		{"format", {.format = MLS_FORMAT_FORCE + 1}},
		{"sync_mode", {.sync_mode = MLS_SYNC_ATOMIC + 1}},
		{"read_only", {.format = MLS_FORMAT_FORCE, .read_only = true}},
		{"receipt", {.format = MLS_FORMAT_FORCE, .receipt = ""}},
		{"receipt", {.receipt = "mls1-"}},
		{"salvage", {.salvage = true}},
		{"previous_anchor", {.previous_anchor = &anchor}},
		{"accept_rollback", {.accept_rollback = true}},
		{"later release", {.unused[0] = 1}},
	};

	CHECK_OK(mls_volume_params_check(&(struct mls_volume_params){.spare_percent = 50}, NULL));
	for (size_t i = 0; i < SIM_COUNT(cases); i++) {
		check_refused(mls_volume_params_check(&cases[i].params, &g_v.error), -EINVAL,
			      cases[i].cause);
	}
}

static int
add_key(unsigned number)
{
	struct mls_key key = sim_key(number);

	mls_volume_add_key(g_v.volume, &key, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v);
}

static int
remove_key(const char *name)
{
	mls_volume_remove_key(g_v.volume, NULL, name, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v);
}

static void
slots_run_out_and_the_last_one_stays(void)
{
	sim_volume_init(&g_v, 1, SIM_TINY_BLOCKS, NULL);
	CHECK_OK(sim_volume_format(&g_v));
	CHECK_EQ(remove_key("key0"), -EPERM);
	CHECK_EQ(remove_key("key1"), -ENOKEY);
	CHECK_EQ(add_key(0), -EEXIST);
	for (unsigned i = 1; i <= MLS_KEY_SLOTS; i++) {
		CHECK_EQ(add_key(i), i < MLS_KEY_SLOTS ? 0 : -ENOSPC);
	}
	CHECK_OK(remove_key("key0"));
	CHECK(!mls_volume_has_key(g_v.volume, &g_v.key));
	sim_volume_crash(&g_v, SIM_LOSE_ALL);
	check_refused(sim_volume_open(&g_v), -EKEYREJECTED, "key0");
	g_v.key = sim_key(MLS_KEY_SLOTS - 1);
	CHECK_OK(sim_volume_open(&g_v));
	sim_volume_fini(&g_v);
}

static void
a_file_anchor_refuses_an_old_image(void)
{
	static const uint8_t block[MLS_BLOCK_SIZE] = {1};
	char folder[] = P_tmpdir "/mls-unit-XXXXXX";
	struct sim_image old;
	char spec[100];

	CHECK(mkdtemp(folder));
	snprintf(spec, sizeof(spec), "file:%s/anchor", folder);
	sim_volume_init(&g_v, 1, SIM_TINY_BLOCKS, NULL);
	CHECK_OK(mls_anchor_create(spec, &g_v.params.anchor, &g_v.error));
	CHECK_OK(sim_volume_format(&g_v));
	old = sim_image_clone(&g_v.device.image);
	CHECK_OK(sim_volume_write(&g_v, 0, block, sizeof(block)));
	CHECK_OK(sim_volume_close(&g_v));
	CHECK_OK(sim_volume_open(&g_v));
	CHECK_OK(sim_volume_close(&g_v));

	sim_device_load(&g_v.device, &old);
	check_refused(sim_volume_open(&g_v), -ESTALE, "rollback");
	g_v.params.accept_rollback = true;
	CHECK_OK(sim_volume_open(&g_v));
	sim_volume_fini(&g_v);
	g_v.params.anchor->destroy(g_v.params.anchor);
	sim_image_free(&old);
	snprintf(spec, sizeof(spec), "%s/anchor", folder);
	CHECK_OK(unlink(spec));
	snprintf(spec, sizeof(spec), "%s/anchor.lock", folder);
	CHECK(unlink(spec) == 0 && rmdir(folder) == 0);
}

static void
a_bad_anchor_spec_is_named(void)
{
	static const char *const cases[][2] = {
		{"disk:/a", "file:PATH"},
		{"file:/a\n", "control character"},
		{"etcd:a%0", "escape"},
		{"etcd:a?colour=red", "colour"},
		{"etcd:a?timeout_ms=1", "timeout_ms"},
		{"etcd:a?timeout_ms=500&timeout_ms=500", "twice"},
		{"tpm2:0x01000100", "auth_file"},
		{"etcd:key", "endpoints"},
	};
	struct mls_anchor *anchor;

	for (size_t i = 0; i < SIM_COUNT(cases); i++) {
		check_refused(mls_anchor_create(cases[i][0], &anchor, &g_v.error), -EINVAL,
			      cases[i][1]);
	}
}

/* As a later release would. */
static int
set_write_feature(struct mls_admin *admin, const struct mls_call_args *args,
		  struct mls_error *error)
{
	struct mls_header_change change;

	mls_header_change_init(&change, admin->state);
	change.header.write_features = 0x80;
	return mls_admin_change_header(admin, &change, error);
}

static void
an_unknown_write_feature_leaves_the_volume_to_readers(void)
{
	uint8_t data[MLS_BLOCK_SIZE] = {7};
	uint64_t sync_id;

	sim_volume_init(&g_v, 5, SIM_TINY_BLOCKS, NULL);
	CHECK_OK(sim_volume_format(&g_v));
	CHECK_OK(sim_volume_write(&g_v, 0, data, sizeof(data)));
	mls_admin_call(&g_v.volume->admin, sim_volume_call(&g_v), set_write_feature,
		       (struct mls_call_args){0});
	CHECK_OK(sim_volume_wait(&g_v));
	sync_id = sim_volume_stats(&g_v).commit_sync_id;
	sim_volume_crash(&g_v, SIM_LOSE_ALL);

	check_refused(sim_volume_open(&g_v), -ENOTSUP, "0x80");
	g_v.params.read_only = true;
	CHECK_OK(sim_volume_open(&g_v));
	CHECK_EQ(sim_volume_stats(&g_v).commit_sync_id, sync_id);
	data[0] = 0;
	CHECK_OK(sim_volume_read(&g_v, 0, data, sizeof(data)));
	CHECK_EQ(data[0], 7);
	sim_volume_fini(&g_v);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_bad_parameter_is_named),
		TEST(slots_run_out_and_the_last_one_stays),
		TEST(a_file_anchor_refuses_an_old_image),
		TEST(a_bad_anchor_spec_is_named),
		TEST(an_unknown_write_feature_leaves_the_volume_to_readers),
	};

	return rig_run("refusals", tests, SIM_COUNT(tests));
}
