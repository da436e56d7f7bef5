/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/version.h"

struct mls_version *
mls_version_alloc(const uint32_t *counts)
{
	struct mls_version *version;
	struct mls_slice *slices;
	size_t total = 0;

	for (unsigned i = 0; i < MLS_MAX_LEVELS; i++) {
		total += counts[i];
	}
	version = calloc(1, sizeof(*version) + total * sizeof(*slices));
	if (!version) {
		return NULL;
	}
	slices = (struct mls_slice *)(version + 1);
	for (unsigned i = 0; i < MLS_MAX_LEVELS; i++) {
		version->levels[i] = (struct mls_level){.slices = slices, .count = counts[i]};
		slices += counts[i];
		if (counts[i] > 0) {
			version->level_count = i + 1;
		}
	}
	version->tables = total;
	version->refs = 1;
	return version;
}

/* Once the slices are filled in: counts them, and takes a reference to each table. */
static void
seal(struct mls_version *version)
{
	for (unsigned i = 0; i < version->level_count; i++) {
		struct mls_level *level = &version->levels[i];

		for (uint32_t j = 0; j < level->count; j++) {
			struct mls_table *table = level->slices[j].table;

			table->refs++;
			level->records += table->summary.records;
			version->unsettled += table->summary.unsettled;
		}
	}
}

static void
splice_level(struct mls_level *to, const struct mls_level *from, const struct mls_splice *splice)
{
	struct mls_slice *out = to->slices + splice->at;
	uint32_t rest = splice->at + splice->removed;

	memcpy(to->slices, from->slices, splice->at * sizeof(*out));
	if (splice->added) {
		const struct mls_table_summary *summary = &splice->added->summary;

		*out++ = (struct mls_slice){summary->first, summary->end, splice->added};
	}
	memcpy(out, from->slices + rest, (from->count - rest) * sizeof(*out));
	if (splice->clip_to != 0) {
		out->first = splice->clip_to;
	}
}

struct mls_version *
mls_version_splice(const struct mls_version *version, const struct mls_splice *splices,
		   unsigned count)
{
	struct mls_splice by_level[MLS_MAX_LEVELS] = {0};
	uint32_t counts[MLS_MAX_LEVELS];
	struct mls_version *next;

	for (unsigned i = 0; i < count; i++) {
		by_level[splices[i].level] = splices[i];
	}
	for (unsigned i = 0; i < MLS_MAX_LEVELS; i++) {
		counts[i] = version->levels[i].count - by_level[i].removed + !!by_level[i].added;
	}
	next = mls_version_alloc(counts);
	if (!next) {
		return NULL;
	}
	for (unsigned i = 0; i < next->level_count; i++) {
		splice_level(&next->levels[i], &version->levels[i], &by_level[i]);
	}
	seal(next);
	return next;
}

void
mls_version_put(struct mls_version *version, struct mls_cache *cache)
{
	if (!version || --version->refs > 0) {
		return;
	}
	for (unsigned i = 0; i < version->level_count; i++) {
		for (uint32_t j = 0; j < version->levels[i].count; j++) {
			mls_table_put(version->levels[i].slices[j].table, cache);
		}
	}
	free(version);
}
