/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "spdk/bdev.h"

#include "mls/version.h"

#include "cache_budget.h"
#include "worker.h"

#define SPEC_MAX 4095
#define NO_SYNC_MODE UINT32_MAX

_Static_assert(VBDEV_MLS_LIST_MAX == MLS_MAX_MEMBERS - 1, "mirror_bdev_names is a list");

static const char *const g_formats[] = {
	[MLS_FORMAT_NEVER] = "never",
	[MLS_FORMAT_IF_BLANK] = "if_blank",
	[MLS_FORMAT_FORCE] = "force",
	NULL,
};

static const char *const g_sync_modes[] = {
	[MLS_SYNC_ORDERED] = "ordered",
	[MLS_SYNC_WRITE_THROUGH] = "write_through",
	[MLS_SYNC_ATOMIC] = "atomic",
	NULL,
};

static const char *const g_provisionings[] = {
	[VBDEV_MLS_PROVISIONING_AUTO] = "auto",
	[VBDEV_MLS_PROVISIONING_THIN] = "thin",
	[VBDEV_MLS_PROVISIONING_THICK] = "thick",
	NULL,
};

static const char *const g_placements[] = {
	[MLS_PLACEMENT_AUTO] = "auto",
	[MLS_PLACEMENT_GAPS] = "gaps",
	[MLS_PLACEMENT_SEGMENTS] = "segments",
	NULL,
};

const char *const g_vbdev_mls_ciphers[] = {"aes256-gcm", "aegis", NULL};

#define PARAM(field, kind) VBDEV_MLS_PARAM(struct vbdev_mls_config, field, kind)

/* The engine reads 0 as its default, so where 0 is no real value it is refused here. */
static const struct vbdev_mls_param g_params[] = {
	{PARAM(name, TEXT), .max = VBDEV_MLS_NAME_MAX, .required = true},
	{PARAM(base_bdev_name, TEXT), .max = VBDEV_MLS_NAME_MAX, .required = true},
	{PARAM(key_name, TEXT), .max = VBDEV_MLS_NAME_MAX, .required = true},
	{PARAM(mirror_bdev_names, LIST), .max = VBDEV_MLS_NAME_MAX},
	{PARAM(allow_degraded, FLAG)},
	{PARAM(mirror_timeout_ms, NUMBER), .min = MLS_MIN_MIRROR_TIMEOUT_MS,
	 .max = MLS_MAX_MIRROR_TIMEOUT_MS},
	{PARAM(format, CHOICE), .choices = g_formats},
	{PARAM(uuid, UUID)},
	{PARAM(format_version, NUMBER), .min = 1, .max = MLS_FORMAT_VERSION},
	{PARAM(block_size, NUMBER), .min = 512, .max = MLS_BLOCK_SIZE},
	{PARAM(spare_percent, NUMBER), .min = 5, .max = 50},
	{PARAM(cipher, CHOICE), VBDEV_MLS_CIPHERS},
	{PARAM(cache_mib, NUMBER), .min = 1, .max = UINT32_MAX},
	{PARAM(write_buffer_mib, NUMBER), .max = MLS_MAX_WRITE_BUFFER_MIB},
	{PARAM(sync_mode, CHOICE), .choices = g_sync_modes},
	{PARAM(ignore_fua, FLAG)},
	{PARAM(anchor, TEXT), .max = SPEC_MAX},
	{PARAM(previous_anchor, TEXT), .max = SPEC_MAX},
	{PARAM(anchor_interval_ms, NUMBER), .max = UINT32_MAX},
	{PARAM(receipt, TEXT), .max = VBDEV_MLS_NAME_MAX},
	{PARAM(accept_rollback, FLAG)},
	{PARAM(read_only, FLAG)},
	{PARAM(verify_commits, FLAG)},
	{PARAM(provisioning, CHOICE), .choices = g_provisionings},
	{PARAM(base_unmap, FLAG)},
	{PARAM(cleaner, FLAG)},
	{PARAM(placement, CHOICE), .choices = g_placements},
	{PARAM(writer_core, NUMBER), .max = UINT16_MAX},
	{PARAM(compactor_core, NUMBER), .max = UINT16_MAX},
	{0},
};

static const struct vbdev_mls_config g_defaults = {
	.format = MLS_FORMAT_NEVER,
	.sync_mode = NO_SYNC_MODE,
	.write_buffer_mib = MLS_DEFAULT_WRITE_BUFFER_MIB,
	.base_unmap = true,
	.cleaner = true,
	.writer_core = VBDEV_MLS_MAIN_CORE,
	.compactor_core = VBDEV_MLS_MAIN_CORE,
};

static enum mls_sync_mode g_default_sync_mode = MLS_SYNC_ORDERED;

void
vbdev_mls_config_default_to_write_through(void)
{
	g_default_sync_mode = MLS_SYNC_WRITE_THROUGH;
}

bool
vbdev_mls_config_is_mirror(const struct vbdev_mls_config *config)
{
	return config->mirror_bdev_names[0] || config->allow_degraded;
}

const char *
vbdev_mls_config_base(const struct vbdev_mls_config *config, unsigned index)
{
	if (index == 0) {
		return config->base_bdev_name;
	}
	return index < MLS_MAX_MEMBERS ? config->mirror_bdev_names[index - 1] : NULL;
}

const char *
vbdev_mls_config_missing_base(const struct vbdev_mls_config *config)
{
	unsigned i = 0;

	while (vbdev_mls_config_base(config, i) &&
	       spdk_bdev_get_by_name(vbdev_mls_config_base(config, i))) {
		i++;
	}
	return vbdev_mls_config_base(config, i);
}

/* The number of the first base with that name, or else the count of bases. */
static unsigned
find_base(const struct vbdev_mls_config *config, const char *name)
{
	unsigned i = 0;

	while (vbdev_mls_config_base(config, i) &&
	       strcmp(vbdev_mls_config_base(config, i), name) != 0) {
		i++;
	}
	return i;
}

int
vbdev_mls_config_add_base(struct vbdev_mls_config *config, const char *name)
{
	const unsigned i = find_base(config, name);

	if (i == MLS_MAX_MEMBERS || vbdev_mls_config_base(config, i)) {
		return 0;
	}
	config->mirror_bdev_names[i - 1] = strdup(name);
	return config->mirror_bdev_names[i - 1] ? 0 : -ENOMEM;
}

void
vbdev_mls_config_remove_base(struct vbdev_mls_config *config, const char *name)
{
	unsigned i = find_base(config, name);
	char **place;

	if (!vbdev_mls_config_base(config, i) || !config->mirror_bdev_names[0]) {
		return;
	}
	place = i == 0 ? &config->base_bdev_name : &config->mirror_bdev_names[i - 1];
	free(*place);
	for (; i < MLS_MAX_MEMBERS - 1; i++) {
		*place = config->mirror_bdev_names[i];
		place = &config->mirror_bdev_names[i];
	}
	*place = NULL;
}

static int
check_mirror_names(const struct vbdev_mls_config *config, struct mls_error *error)
{
	const char *name;

	for (unsigned i = 1; (name = vbdev_mls_config_base(config, i)); i++) {
		if (find_base(config, name) != i || strcmp(name, config->name) == 0) {
			return mls_error_set(error, -EINVAL,
					     "'%s' is given twice among name, base_bdev_name and "
					     "mirror_bdev_names",
					     name);
		}
	}
	return 0;
}

int
vbdev_mls_config_decode(struct vbdev_mls_config *config, const struct spdk_json_val *json,
			struct mls_error *error)
{
	int rc;

	*config = g_defaults;
	rc = vbdev_mls_params_decode(g_params, json, config, error);
	config->sync_mode_given = config->sync_mode != NO_SYNC_MODE;
	if (!config->sync_mode_given) {
		config->sync_mode = g_default_sync_mode;
	}
	if (rc == 0 && strcmp(config->name, config->base_bdev_name) == 0) {
		rc = mls_error_set(error, -EINVAL, "name and base_bdev_name must differ");
	}
	if (rc == 0) {
		rc = check_mirror_names(config, error);
	}
	if (rc == 0) {
		rc = vbdev_mls_worker_check_core(config->writer_core, "writer_core", error);
	}
	if (rc == 0) {
		rc = vbdev_mls_worker_check_core(config->compactor_core, "compactor_core", error);
	}
	if (rc != 0) {
		vbdev_mls_config_free(config);
	}
	return rc;
}

void
vbdev_mls_config_free(struct vbdev_mls_config *config)
{
	vbdev_mls_params_free(g_params, config);
}

void
vbdev_mls_config_save(const struct vbdev_mls_config *config, const struct mls_info *info,
		      struct spdk_json_write_ctx *w)
{
	struct vbdev_mls_config saved = *config;

	saved.accept_rollback = false;
	saved.allow_degraded = false;
	if (!saved.sync_mode_given && saved.sync_mode == MLS_SYNC_ORDERED) {
		saved.sync_mode = NO_SYNC_MODE;
	}
	if (info || saved.format == MLS_FORMAT_FORCE) {
		saved.format = MLS_FORMAT_NEVER;
	}
	if (info) {
		memcpy(&saved.uuid, info->uuid, MLS_UUID_SIZE);
		saved.previous_anchor = NULL;
		/* A rekey may change it. */
		saved.cipher = MLS_CIPHER_UNSPECIFIED;
	}
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "method", "bdev_mls_create");
	spdk_json_write_named_object_begin(w, "params");
	vbdev_mls_params_write(g_params, &saved, &g_defaults, w);
	spdk_json_write_object_end(w);
	spdk_json_write_object_end(w);
}

struct mls_volume_params
vbdev_mls_config_params(const struct vbdev_mls_config *config)
{
	struct mls_volume_params params = {
		.format = config->format,
		.format_version = config->format_version,
		.block_size = config->block_size,
		.spare_percent = config->spare_percent,
		.cipher = config->cipher,
		.cache_mib = config->cache_mib,
		.cache_budget = config->cache_mib == 0 ? vbdev_mls_cache_budget() : NULL,
		.write_buffer_mib = config->write_buffer_mib,
		.no_write_buffer = config->write_buffer_mib == 0,
		.sync_mode = config->sync_mode,
		.read_only = config->read_only,
		.no_base_unmap = !config->base_unmap,
		.no_cleaner = !config->cleaner,
		.placement = config->placement,
		.verify_commits = config->verify_commits,
		.anchor_interval_ms = config->anchor_interval_ms,
		.accept_rollback = config->accept_rollback,
		.receipt = config->receipt,
	};

	memcpy(params.uuid, &config->uuid, MLS_UUID_SIZE);
	return params;
}

const char *
vbdev_mls_config_sync_mode(const struct vbdev_mls_config *config)
{
	return g_sync_modes[config->sync_mode];
}
