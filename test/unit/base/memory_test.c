/* SPDX-License-Identifier: BSD-3-Clause */

/* Grace periods, the cache, the codec and secret memory. */

#include "base/secret.h"
#include "unit/base/rig.h"

#include <stdio.h>

#define SLOTS 100u

struct waiter {
	struct mls_grace grace;
	struct mls_cache cache;
	struct mls_fiber_group fibers;
	uint8_t *page;
};

static void
wait_for_grace(void *arg)
{
	mls_grace_wait(&((struct waiter *)arg)->grace);
}

static void
a_grace_period_outlasts_earlier_sections_only(void)
{
	struct waiter waiter = {0};
	struct mls_grace_reader *reader = mls_grace_join(&waiter.grace);
	unsigned section = mls_grace_enter(reader);

	CHECK_OK(
		mls_fiber_group_spawn(&waiter.fibers, mls_fiber_thread(), wait_for_grace, &waiter));
	mls_fiber_sleep(MLS_SECOND);
	CHECK_EQ(waiter.fibers.running, 1);

	/* The reader is never outside a section, and must not hold the writer up for that. */
	for (unsigned i = 0; i < 4; i++) {
		unsigned next = mls_grace_enter(reader);

		mls_grace_leave(reader, section);
		section = next;
		mls_fiber_sleep(MLS_SECOND);
	}
	CHECK_EQ(waiter.fibers.running, 0);
	mls_grace_leave(reader, section);
	mls_grace_part(reader);
	CHECK(mls_grace_join(&waiter.grace) == reader);
	CHECK(mls_grace_join(&waiter.grace) != reader);
	mls_grace_destroy(&waiter.grace);
}

static void
a_slot_gives_its_own_page_or_none(void)
{
	mls_cache_slot slots[SLOTS] = {0};
	struct mls_cache cache;
	unsigned hot_misses = 0;

	CHECK_OK(mls_cache_init(&cache, 16, NULL));
	for (unsigned i = 0; i < 5000; i++) {
		unsigned slot = i % 2 ? 0 : 1 + rig_below(SLOTS - 1);
		const uint8_t *found = mls_cache_get(&cache, &slots[slot]);

		if (found) {
			CHECK(found[0] == slot && found[MLS_BLOCK_SIZE - 1] == slot);
		} else {
			mls_cache_put(&cache, memset(mls_cache_take(&cache), slot, MLS_BLOCK_SIZE),
				      &slots[slot]);
			hot_misses += slot == 0;
		}
	}
	/* Eviction in turn, blind to use, would miss it 130 times. */
	CHECK(hot_misses < 30);
	CHECK_EQ(mls_cache_bytes(&cache), mls_bytes(16));
	mls_cache_drop(&cache, slots, SLOTS);
	CHECK_EQ(mls_cache_room(&cache), 16);
	CHECK(mls_is_zero((void *)slots, sizeof(slots)));
	mls_cache_destroy(&cache);
}

static void
take_page(void *arg)
{
	struct waiter *waiter = arg;

	waiter->page = mls_cache_take(&waiter->cache);
}

static void
a_page_in_use_is_not_given_out(void)
{
	struct waiter waiter = {0};
	struct mls_grace_reader *reader = mls_grace_join(&waiter.grace);
	mls_cache_slot slot = 0;
	unsigned section;
	uint8_t *page;

	CHECK_OK(mls_cache_init(&waiter.cache, 1, &waiter.grace));
	page = mls_cache_take(&waiter.cache);
	CHECK_OK(mls_fiber_group_spawn(&waiter.fibers, mls_fiber_thread(), take_page, &waiter));
	mls_fiber_sleep(MLS_MS);
	CHECK(!waiter.page);

	mls_cache_put(&waiter.cache, page, &slot);
	section = mls_grace_enter(reader);
	CHECK(mls_cache_get(&waiter.cache, &slot) == page);
	mls_fiber_sleep(MLS_SECOND);
	CHECK(!waiter.page && !mls_cache_get(&waiter.cache, &slot));

	mls_grace_leave(reader, section);
	mls_fiber_group_join(&waiter.fibers);
	CHECK(waiter.page == page);
	mls_cache_destroy(&waiter.cache);
	mls_grace_destroy(&waiter.grace);
}

static void
shrink(void *arg)
{
	mls_cache_resize(&((struct waiter *)arg)->cache, 12);
}

static void
a_cache_shrinks_only_when_nobody_has_its_pages(void)
{
	struct waiter waiter = {0};
	struct mls_grace_reader *reader = mls_grace_join(&waiter.grace);
	mls_cache_slot slots[16] = {0};
	const uint8_t *read;
	unsigned section;

	CHECK_OK(mls_cache_init(&waiter.cache, 16, &waiter.grace));
	for (unsigned i = 0; i < 15; i++) {
		mls_cache_put(&waiter.cache,
			      memset(mls_cache_take(&waiter.cache), 1, MLS_BLOCK_SIZE), &slots[i]);
	}
	waiter.page = mls_cache_take(&waiter.cache);
	CHECK_OK(mls_fiber_group_spawn(&waiter.fibers, mls_fiber_thread(), shrink, &waiter));
	section = mls_grace_enter(reader);
	read = mls_cache_get(&waiter.cache, &slots[14]);
	mls_fiber_sleep(MLS_SECOND);
	mls_cache_put(&waiter.cache, waiter.page, &slots[15]);
	mls_fiber_sleep(MLS_SECOND);
	CHECK(waiter.fibers.running == 1 && read[0] == 1);

	mls_grace_leave(reader, section);
	mls_fiber_group_join(&waiter.fibers);
	CHECK(mls_cache_bytes(&waiter.cache) == mls_bytes(12) && mls_is_zero(read, MLS_BLOCK_SIZE));
	for (unsigned i = 0; i < 16; i++) {
		CHECK_EQ(mls_cache_get(&waiter.cache, &slots[i]) != NULL, i < 12);
	}
	mls_cache_resize(&waiter.cache, 16);
	CHECK_EQ(mls_cache_room(&waiter.cache), 4);
	mls_cache_destroy(&waiter.cache);
	mls_grace_destroy(&waiter.grace);
}

static void
fields_come_back_and_none_beyond_the_end(void)
{
	struct mls_encoder encoder = {0};
	struct mls_decoder decoder;

	mls_encode(&encoder, 3, 0xaa030201);
	for (uint64_t i = 0; i < 10000; i++) {
		mls_encode(&encoder, 1 + i % 8, sim_mix(i));
	}
	CHECK_SAME(encoder.data, "\1\2\3", 3);
	decoder = (struct mls_decoder){.data = encoder.data + 3, .left = encoder.len - 4};
	for (uint64_t i = 0; i < 9999; i++) {
		CHECK(mls_decode(&decoder, 1 + i % 8) ==
		      (sim_mix(i) & UINT64_MAX >> (56 - i % 8 * 8)));
	}
	CHECK(!decoder.failed);
	CHECK_EQ(mls_decode(&decoder, 8), 0);
	CHECK(decoder.failed && !mls_decode_bytes(&decoder, 1));
	mls_encoder_reset(&encoder);
	CHECK(encoder.len == 0 && mls_is_zero(encoder.data, encoder.capacity));
	mls_encoder_free(&encoder);
}

static bool
stays_out_of_core_dumps(const void *memory)
{
	FILE *maps = fopen("/proc/self/smaps", "r");
	bool inside = false;
	bool marked = false;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16);

		if (*rest == '-') {
			inside = start <= (uintptr_t)memory &&
				 (uintptr_t)memory < strtoull(rest + 1, NULL, 16);
		}
		marked |= inside && strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " dd");
	}
	fclose(maps);
	return marked;
}

static void
secrets_and_fiber_stacks_stay_out_of_core_dumps(void)
{
	uint8_t *secret = mls_secret_alloc(100);

	CHECK(secret && mls_is_zero(secret, 100));
	CHECK(stays_out_of_core_dumps(secret));
	CHECK(stays_out_of_core_dumps(__builtin_frame_address(0)));
	CHECK(!stays_out_of_core_dumps(&g_rig));
	mls_secret_free(secret, 100);
	CHECK(!mls_secret_alloc(SIZE_MAX / 2));
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_grace_period_outlasts_earlier_sections_only),
		TEST(a_slot_gives_its_own_page_or_none),
		TEST(a_page_in_use_is_not_given_out),
		TEST(a_cache_shrinks_only_when_nobody_has_its_pages),
		TEST(fields_come_back_and_none_beyond_the_end),
		TEST(secrets_and_fiber_stacks_stay_out_of_core_dumps),
	};

	return rig_run_in_fiber("memory", tests, MLS_COUNT_OF(tests));
}
