/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/grace.h"

#include "base/fiber.h"

#define FIRST_NAP_NS MLS_US
#define LONGEST_NAP_NS MLS_MS

void
mls_grace_destroy(struct mls_grace *grace)
{
	struct mls_grace_reader *reader = atomic_exchange(&grace->readers, NULL);

	while (reader) {
		struct mls_grace_reader *next = reader->next;

		free(reader);
		reader = next;
	}
}

struct mls_grace_reader *
mls_grace_join(struct mls_grace *grace)
{
	struct mls_grace_reader *reader;

	for (reader = atomic_load(&grace->readers); reader; reader = reader->next) {
		if (!atomic_load(&reader->taken) && !atomic_exchange(&reader->taken, true)) {
			return reader;
		}
	}
	reader = mls_alloc_lines(sizeof(*reader));
	if (!reader) {
		return NULL;
	}
	reader->taken = true;
	reader->grace = grace;
	reader->next = atomic_load(&grace->readers);
	while (!atomic_compare_exchange_weak(&grace->readers, &reader->next, reader)) {
	}
	return reader;
}

void
mls_grace_part(struct mls_grace_reader *reader)
{
	if (reader) {
		assert(reader->sections[0] == 0 && reader->sections[1] == 0);
		atomic_store(&reader->taken, false);
	}
}

uint64_t
mls_grace_tally(const struct mls_grace *grace)
{
	uint64_t sum = 0;

	for (struct mls_grace_reader *r = atomic_load(&grace->readers); r; r = r->next) {
		sum += atomic_load_explicit(&r->tally, memory_order_relaxed);
	}
	return sum;
}

static bool
try_next_period(struct mls_grace *grace)
{
	uint64_t next = atomic_load(&grace->period) + 1;

	for (struct mls_grace_reader *r = atomic_load(&grace->readers); r; r = r->next) {
		if (atomic_load(&r->sections[next & 1]) != 0) {
			return false;
		}
	}
	atomic_store(&grace->period, next);
	return true;
}

void
mls_grace_wait(struct mls_grace *grace)
{
	uint64_t goal = atomic_load(&grace->period) + 2;
	uint64_t nap = FIRST_NAP_NS;

	/* What the caller unpublished must be visible before the counts are read. */
	atomic_thread_fence(memory_order_seq_cst);
	while (atomic_load(&grace->period) < goal) {
		if (!try_next_period(grace)) {
			mls_fiber_sleep(nap);
			nap = mls_min(nap + nap / 2, LONGEST_NAP_NS);
		}
	}
}
