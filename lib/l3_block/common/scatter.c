/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/common/scatter.h"

#define LEAST_REGION_BLOCKS 256u

/* Growth may change it, and then the counts are only hints for a while. */
static uint64_t
region_blocks(const struct mls_scatter *scatter)
{
	uint64_t size = atomic_load_explicit(&scatter->common->size, memory_order_relaxed);

	return mls_div_up(size, (uint64_t)MLS_SCATTER_REGIONS * LEAST_REGION_BLOCKS) *
	       LEAST_REGION_BLOCKS;
}

/* More than one pass can waste: data that is read once, as by a backup, stays where it is. */
static uint32_t
threshold(const struct mls_scatter *scatter)
{
	return region_blocks(scatter) * 3 / 2;
}

static void
bell_rang(struct mls_task *task)
{
	struct mls_scatter *scatter = MLS_CONTAINER(task, struct mls_scatter, bell);

	atomic_store(&scatter->ringing, false);
	scatter->rung = true;
	mls_signal_progress(scatter->common);
}

void
mls_scatter_init(struct mls_scatter *scatter, struct mls_common *common)
{
	scatter->common = common;
	scatter->bell.fn = bell_rang;
}

void
mls_scatter_add(struct mls_scatter *scatter, mls_lba lba, uint32_t wasted)
{
	_Atomic uint32_t *count = &scatter->wasted[lba.block / region_blocks(scatter)];
	const uint32_t due = threshold(scatter);

	if (atomic_load_explicit(count, memory_order_relaxed) < due &&
	    atomic_fetch_add(count, wasted) + wasted >= due &&
	    !atomic_exchange(&scatter->ringing, true)) {
		mls_thread_post(scatter->common->writer, &scatter->bell);
	}
}

bool
mls_scatter_find_due(struct mls_scatter *scatter, uint64_t *first, uint64_t *end)
{
	const uint64_t blocks = region_blocks(scatter);
	const uint32_t due = threshold(scatter);

	for (uint64_t i = 0; scatter->rung && i * blocks < scatter->common->size; i++) {
		if (atomic_load(&scatter->wasted[i]) >= due) {
			*first = i * blocks;
			while (++i < MLS_SCATTER_REGIONS &&
			       atomic_load(&scatter->wasted[i]) >= due) {
			}
			*end = mls_min(i * blocks, scatter->common->size);
			return true;
		}
	}
	scatter->rung = false;
	return false;
}

void
mls_scatter_forget(struct mls_scatter *scatter, uint64_t first, uint64_t end)
{
	const uint64_t blocks = region_blocks(scatter);

	for (uint64_t i = first / blocks; i * blocks < end; i++) {
		atomic_store(&scatter->wasted[i], 0);
	}
}
