# SPDX-License-Identifier: BSD-3-Clause
#
# mls_serve, the process behind `mlsctl open`. It links only the parts of SPDK that it needs, so it
# has no network, and no module that would examine a base.

SERVE_SRCS := $(call find,app/mls_serve,%.c)
SPDK_USERS += app/mls_serve/%

SERVE_LIBS = $(call spdk_app_libs,$(sort $(shell PKG_CONFIG_PATH=$(firstword \
	$(SPDK_LIBDIRS))/pkgconfig:$$PKG_CONFIG_PATH pkg-config --libs-only-l \
	spdk_event spdk_event_bdev spdk_bdev_aio spdk_keyring_file spdk_env_dpdk))) -luring

DEVICE_LIBS := -luring -lmnl -lsystemd

define serve_rules
$2/lib/bdev_mls/mls_serve: $(call members,$1,$(SERVE_SRCS) $(MODULE_SRCS)) $(call engine,$1)
	$$(call link,$1,$$(SERVE_LIBS))

$(call objects,$1,$(SERVE_SRCS) $(CTL_SRCS) $(TGT_SRCS)): | packages-serve
$2/bin/mlsctl: private ENGINE_LIBS += $(DEVICE_LIBS)
$2/bin/mls_tgt: private ENGINE_LIBS += -lsystemd
endef

$(foreach name,$(FLAVOURS),$(eval $(call serve_rules,$(name),$(call out,$(name)))))

MLSTAB_FUZZER := $(call out,fuzz)/mlstab_fuzz
$(MLSTAB_FUZZER): $(call objects,fuzz,$(filter-out app/mlsctl/main.c,$(CTL_SRCS)))
$(MLSTAB_FUZZER): private ENGINE_LIBS += $(CTL_LIBS) $(DEVICE_LIBS)

.PHONY: test-system

## test-system: test the package in a guest with systemd (needs root or sudo); ARGS go to pytest
test-system: deb | packages-system
	MLS_DEB=$(abspath $(BUILD)/bdev-mls_$(VERSION)_amd64.deb) $(PYTHON) -m pytest test/system $(ARGS)
