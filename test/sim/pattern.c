/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/pattern.h"

#define MAGIC UINT64_C(0x5458544e49414c50)
#define WORDS (SIM_SECTOR / sizeof(uint64_t))

static uint32_t g_next_stamp = STAMP_FIRST;

uint32_t
pattern_new_stamp(void)
{
	return g_next_stamp++;
}

void
pattern_reset(void)
{
	g_next_stamp = STAMP_FIRST;
}

static void
make_sector(uint64_t *words, uint64_t offset, uint32_t stamp)
{
	uint64_t seed = sim_mix(offset ^ (uint64_t)stamp << 36);

	for (size_t i = 0; i < WORDS; i++) {
		words[i] = seed + i;
	}
	words[0] = MAGIC;
	words[1] = stamp;
}

void
pattern_fill(void *buf, uint64_t offset, uint64_t length, uint32_t stamp)
{
	for (uint64_t at = 0; at < length; at += SIM_SECTOR) {
		make_sector((uint64_t *)buf + at / sizeof(uint64_t), offset + at, stamp);
	}
}

uint32_t
pattern_identify(const void *buf, uint64_t offset, uint64_t length)
{
	static const uint8_t zeroes[MLS_BLOCK_SIZE];
	uint32_t stamp = ((const uint64_t *)buf)[1];
	uint64_t expected[WORDS];

	if (stamp < STAMP_FIRST) {
		return memcmp(buf, zeroes, length) == 0 ? STAMP_ZERO : STAMP_GARBAGE;
	}
	for (uint64_t at = 0; at < length; at += SIM_SECTOR) {
		make_sector(expected, offset + at, stamp);
		if (memcmp((const char *)buf + at, expected, SIM_SECTOR) != 0) {
			return STAMP_GARBAGE;
		}
	}
	return stamp;
}

bool
pattern_starts_at(const void *sector)
{
	return memcmp(sector, &(uint64_t){MAGIC}, sizeof(uint64_t)) == 0;
}
