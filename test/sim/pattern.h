/* SPDX-License-Identifier: BSD-3-Clause */

/* The data that the simulator writes: each sector says where it belongs and which write made it. */

#ifndef SIM_PATTERN_H
#define SIM_PATTERN_H

#include "support/device.h"

/* What a read found. Every write has a stamp of its own, from STAMP_FIRST. */
enum {
	STAMP_UNREAD,
	STAMP_FAILED,
	STAMP_GARBAGE,
	STAMP_ZERO,
	STAMP_FIRST,
};

uint32_t pattern_new_stamp(void);
/* Starts the stamps again, so that a seed gives the same run whatever came before it. */
void pattern_reset(void);

void pattern_fill(void *buf, uint64_t offset, uint64_t length, uint32_t stamp);

/* The one stamp that all of the range has, STAMP_ZERO, or STAMP_GARBAGE. */
uint32_t pattern_identify(const void *buf, uint64_t offset, uint64_t length);

bool pattern_starts_at(const void *sector);

#endif
