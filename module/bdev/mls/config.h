/* SPDX-License-Identifier: BSD-3-Clause */

/* The parameters of bdev_mls_create: as they come in, as they are saved, and for the engine. */

#ifndef VBDEV_MLS_CONFIG_H
#define VBDEV_MLS_CONFIG_H

#include "spdk/json.h"
#include "spdk/uuid.h"

#include "mls/mirror.h"

#include "params.h"

enum vbdev_mls_provisioning {
	VBDEV_MLS_PROVISIONING_AUTO,
	VBDEV_MLS_PROVISIONING_THIN,
	VBDEV_MLS_PROVISIONING_THICK,
};

/* Each field is the parameter of that name. The strings are owned, and NULL if not given. */
struct vbdev_mls_config {
	char *name;
	char *base_bdev_name;
	char *mirror_bdev_names[MLS_MAX_MEMBERS - 1];
	bool allow_degraded;
	uint32_t mirror_timeout_ms;
	char *key_name;
	/* An enum mls_format_mode. */
	uint32_t format;
	struct spdk_uuid uuid;
	uint32_t format_version;
	uint32_t block_size;
	uint32_t spare_percent;
	/* An enum mls_data_cipher. */
	uint32_t cipher;
	uint32_t cache_mib;
	uint32_t write_buffer_mib;
	/* An enum mls_sync_mode. */
	uint32_t sync_mode;
	bool ignore_fua;
	char *anchor;
	char *previous_anchor;
	uint32_t anchor_interval_ms;
	char *receipt;
	bool accept_rollback;
	bool read_only;
	bool verify_commits;
	/* An enum vbdev_mls_provisioning. */
	uint32_t provisioning;
	bool base_unmap;
	bool cleaner;
	/* An enum mls_placement. */
	uint32_t placement;
	uint32_t writer_core;
	uint32_t compactor_core;

	/* No parameter: whether sync_mode was given, or is the default. */
	bool sync_mode_given;
};

/* The rest of a struct vbdev_mls_param for an enum mls_data_cipher. */
extern const char *const g_vbdev_mls_ciphers[];
#define VBDEV_MLS_CIPHERS .choices = g_vbdev_mls_ciphers, .min = MLS_CIPHER_AES256_GCM

/* For the volumes created from now on that are given no sync_mode. */
void vbdev_mls_config_default_to_write_through(void);

/* Returns 0, or -EINVAL and leaves nothing to free. */
int vbdev_mls_config_decode(struct vbdev_mls_config *config, const struct spdk_json_val *json,
			    struct mls_error *error);
void vbdev_mls_config_free(struct vbdev_mls_config *config);

/*
 * Writes the call that brings the volume back. `info` is NULL if it has not opened yet. What was
 * meant for one open only is left out.
 */
void vbdev_mls_config_save(const struct vbdev_mls_config *config, const struct mls_info *info,
			   struct spdk_json_write_ctx *w);

/* The plain values. The caller adds the key, the anchors and where the volume runs. */
struct mls_volume_params vbdev_mls_config_params(const struct vbdev_mls_config *config);

/* Whether it is opened as a mirror, if only as one with members missing. */
bool vbdev_mls_config_is_mirror(const struct vbdev_mls_config *config);
/* Base number `index`, of which base_bdev_name is the first; NULL past the last. */
const char *vbdev_mls_config_base(const struct vbdev_mls_config *config, unsigned index);
/* The first base that is no bdev at present, or NULL. */
const char *vbdev_mls_config_missing_base(const struct vbdev_mls_config *config);
/* Each does nothing if that is so already. The first returns 0 or -ENOMEM. */
int vbdev_mls_config_add_base(struct vbdev_mls_config *config, const char *name);
void vbdev_mls_config_remove_base(struct vbdev_mls_config *config, const char *name);

const char *vbdev_mls_config_sync_mode(const struct vbdev_mls_config *config);

#endif
