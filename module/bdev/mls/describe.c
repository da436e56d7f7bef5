/* SPDX-License-Identifier: BSD-3-Clause */

#include "describe.h"

#include "spdk/util.h"

#include "mls/cipher.h"

static const struct figure {
	const char *group;
	const char *name;
	const char *kind;
	const char *help;
	size_t offset;
} g_figures[] = {
#define KIND_COUNTER "counter"
#define KIND_GAUGE "gauge"
#define FIGURE(group, name, kind, help)                                                            \
	{#group, #name, KIND_##kind, help, offsetof(struct mls_stats, group##_##name)},
	MLS_STATS(FIGURE)
#undef FIGURE
};

/* The length of the valid UTF-8 character at `text`, by Unicode's table 3-7; 0 if none. */
static size_t
character_length(const uint8_t *text)
{
	uint8_t lead = text[0];
	uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
	size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

	if (lead < 0x80) {
		return 1;
	}
	if (lead < 0xc2 || lead > 0xf4 || text[1] < low || text[1] > high) {
		return 0;
	}
	for (size_t i = 2; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80) {
			return 0;
		}
	}
	return length;
}

void
vbdev_mls_sanitize_utf8(char *text)
{
	while (*text) {
		size_t length = character_length((const uint8_t *)text);

		if (length == 0) {
			*text = '?';
		}
		text += length;
	}
}

static void
write_sanitized(struct spdk_json_write_ctx *w, const char *text)
{
	char sanitized[sizeof(struct mls_error)];

	snprintf(sanitized, sizeof(sanitized), "%s", text);
	vbdev_mls_sanitize_utf8(sanitized);
	spdk_json_write_string(w, sanitized);
}

void
vbdev_mls_describe_config(const struct vbdev_mls_config *config, struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_string(w, "name", config->name);
	spdk_json_write_named_string(w, "base_bdev_name", config->base_bdev_name);
	spdk_json_write_named_array_begin(w, "mirror_bdev_names");
	for (unsigned i = 1; vbdev_mls_config_base(config, i); i++) {
		spdk_json_write_string(w, vbdev_mls_config_base(config, i));
	}
	spdk_json_write_array_end(w);
	spdk_json_write_named_string(w, "key_name", config->key_name);
	spdk_json_write_named_string(w, "sync_mode", vbdev_mls_config_sync_mode(config));
}

void
vbdev_mls_describe_info(const struct mls_info *info, struct spdk_json_write_ctx *w)
{
	struct spdk_uuid uuid;

	memcpy(&uuid, info->uuid, MLS_UUID_SIZE);
	spdk_json_write_named_uuid(w, "uuid", &uuid);
	spdk_json_write_named_uint32(w, "format_version", info->format_version);
	spdk_json_write_named_uint64(w, "generation", info->generation);
	spdk_json_write_named_uint32(w, "block_size", info->block_size);
	spdk_json_write_named_uint32(w, "spare_percent", info->spare_percent);
	spdk_json_write_named_array_begin(w, "key_slots");
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (info->slots[i].used) {
			write_sanitized(w, info->slots[i].name);
		}
	}
	spdk_json_write_array_end(w);
}

void
vbdev_mls_describe_state(const char *state, const struct mls_error *last_error,
			 struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_string(w, "state", state);
	spdk_json_write_name(w, "last_error");
	write_sanitized(w, last_error->message);
}

static bool
starts_group(size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (strcmp(g_figures[i].group, g_figures[index].group) == 0) {
			return false;
		}
	}
	return true;
}

/* New figures are added at the end of the list, so those of a group need not be neighbours. */
static void
write_group(const struct mls_stats *stats, const char *group, struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_object_begin(w, group);
	for (size_t i = 0; i < SPDK_COUNTOF(g_figures); i++) {
		const struct figure *figure = &g_figures[i];
		uint64_t value;

		if (strcmp(figure->group, group) == 0) {
			memcpy(&value, (const char *)stats + figure->offset, sizeof(value));
			spdk_json_write_named_uint64(w, figure->name, value);
		}
	}
	spdk_json_write_object_end(w);
}

/* SPDK would print a double with twenty digits and an exponent. */
static void
write_ratio(struct spdk_json_write_ctx *w, const char *name, uint64_t part, uint64_t whole)
{
	double ratio = whole > 0 ? (double)part / (double)whole : 0;
	uint64_t units = (uint64_t)(spdk_min(ratio, 1e12) * 10000 + 0.5);
	char text[32];
	int len = snprintf(text, sizeof(text), "%" PRIu64 ".%04" PRIu64, units / 10000,
			   units % 10000);

	spdk_json_write_name(w, name);
	spdk_json_write_val_raw(w, text, len);
}

static void
write_amplification(const struct mls_stats *stats, struct spdk_json_write_ctx *w)
{
	const struct {
		const char *name;
		uint64_t bytes;
	} causes[] = {
		{"data", stats->written_data_bytes},   {"cleaner", stats->written_cleaner_bytes},
		{"rekey", stats->written_rekey_bytes}, {"wal", stats->written_wal_bytes},
		{"table", stats->written_table_bytes}, {"journal", stats->written_journal_bytes},
	};
	uint64_t total = 0;

	spdk_json_write_named_object_begin(w, "write_amplification");
	for (size_t i = 0; i < SPDK_COUNTOF(causes); i++) {
		write_ratio(w, causes[i].name, causes[i].bytes, stats->host_write_bytes);
		total += causes[i].bytes;
	}
	write_ratio(w, "total", total, stats->host_write_bytes);
	spdk_json_write_object_end(w);
}

void
vbdev_mls_describe_stats(const struct mls_stats *stats, struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_string(w, "cipher", mls_cipher_name(stats->cipher));
	spdk_json_write_named_bool(w, "anchored", stats->anchored);
	for (size_t i = 0; i < SPDK_COUNTOF(g_figures); i++) {
		if (starts_group(i)) {
			write_group(stats, g_figures[i].group, w);
		}
	}
	write_amplification(stats, w);
	spdk_json_write_named_array_begin(w, "level_compactions");
	for (unsigned i = 0; i < spdk_min(stats->index_levels, MLS_MAX_LEVELS); i++) {
		spdk_json_write_uint64(w, stats->level_compactions[i]);
	}
	spdk_json_write_array_end(w);
}

void
vbdev_mls_describe_redundancy(const struct mls_redundancy *redundancy,
			      struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_object_begin(w, "redundancy");
	spdk_json_write_named_bool(w, "guaranteed", redundancy->guaranteed);
	spdk_json_write_named_uint64(w, "protected_bytes", redundancy->protected_bytes);
	spdk_json_write_named_uint64(w, "unprotected_bytes", redundancy->unprotected_bytes);
	spdk_json_write_named_uint64(w, "repaired_logs", redundancy->repaired_logs);
	spdk_json_write_named_array_begin(w, "lacking");
	for (uint32_t kind = 1; mls_metadata_name(kind); kind <<= 1) {
		if (redundancy->lacking & kind) {
			spdk_json_write_string(w, mls_metadata_name(kind));
		}
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

void
vbdev_mls_describe_damage(const struct mls_range *ranges, size_t count,
			  struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_array_begin(w, "damaged_ranges");
	for (size_t i = 0; i < count; i++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint64(w, "offset", ranges[i].offset);
		spdk_json_write_named_uint64(w, "length", ranges[i].length);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
}

void
vbdev_mls_describe_figures(struct spdk_json_write_ctx *w)
{
	spdk_json_write_array_begin(w);
	for (size_t i = 0; i < SPDK_COUNTOF(g_figures); i++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "group", g_figures[i].group);
		spdk_json_write_named_string(w, "name", g_figures[i].name);
		spdk_json_write_named_string(w, "kind", g_figures[i].kind);
		spdk_json_write_named_string(w, "help", g_figures[i].help);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
}
