# SPDX-License-Identifier: BSD-3-Clause
#
# The libraries and programs. Release goes to BUILD/{bin,lib}, the rest to BUILD/FLAVOUR/{bin,lib}.

comma := ,
SONAME := libmls.so.$(firstword $(subst ., ,$(VERSION)))

SPDK_LDFLAGS := $(SPDK_LIBDIRS:%=-L%) $(SPDK_LIBDIRS:%=-Wl,-rpath,%)

# SPDK's parts register themselves from constructors, so a program must keep those it never calls.
spdk_app_libs = $(SPDK_LDFLAGS) -Wl,--push-state,--no-as-needed,--whole-archive \
	$(if $(SPDK_SHARED),,-Wl$(comma)-Bstatic) $1 -Wl,--pop-state $(SPDK_SYSLIBS)
SPDK_APP_LIBS := $(call spdk_app_libs,$(SPDK_LIBS))

# Whatever comes from an archive, ISA-L and BLAKE3 among it, stays private to a shared library.
SHARED := -shared -Wl,--exclude-libs,ALL
MODULE_LDFLAGS := $(SHARED) -Wl,-soname,libspdk_bdev_mls.so \
	$(if $(SPDK_SHARED),$(SPDK_LDFLAGS) $(SPDK_LIBS))
ENGINE_LDFLAGS := $(SHARED) -Wl,-soname,$(SONAME)

# $(call run_settings,SPDK_ROOT[,SANITIZER]): prints the settings that mls-run reads.
run_settings = printf '%s\n' \
	'version="$(VERSION) (format $(FORMAT_VERSION), SPDK $(SPDK_VERSION))"' \
	'spdk_root="$1"' \
	'spdk_shared=$(SPDK_SHARED)' \
	'tool_dirs=($(SPDK_TOOLDIRS:$(SPDK_ROOT)/%="$$spdk_root/%"))' \
	'library_dirs=($(SPDK_LIBDIRS:$(SPDK_ROOT)/%="$$spdk_root/%"))' \
	'sanitizer="$2"'

# $(call products,FLAVOUR)
products = $(addprefix $(call out,$1)/,lib/libmls.a lib/libmls.so lib/libspdk_bdev_mls.a \
	lib/libspdk_bdev_mls.so lib/bdev_mls/mls-run.conf lib/bdev_mls/mls_serve bin/mls_tgt bin/mlsctl)

define product_rules
$2/lib/$(SONAME): $(call members,$1,$(ENGINE_SRCS))
	$$(call link,$1,$$(ENGINE_LDFLAGS))

$2/lib/libmls.so: $2/lib/$(SONAME)
	$$(Q)ln -sf $(SONAME) $$@

$2/lib/libspdk_bdev_mls.so: $(call members,$1,$(MODULE_SRCS)) $(call engine,$1)
	$$(call link,$1,$$(MODULE_LDFLAGS))

$2/lib/libspdk_bdev_mls.a: $(call members,$1,$(MODULE_SRCS) $(ENGINE_SRCS))
	$$(archive)

$2/lib/bdev_mls/mls-run.conf: $(BUILD)/config.mk mk/products.mk include/mls/version.h
	$$(call announce,GEN)
	$$(Q)$$(call run_settings,$(SPDK_ROOT),$(if $(filter asan,$1),$$(shell \
		$(CC) -print-file-name=libasan.so))) >$$@

$2/bin/mls_tgt: $(call members,$1,$(TGT_SRCS) $(MODULE_SRCS)) $(call engine,$1)
	$$(call link,$1,$$(SPDK_APP_LIBS))

$2/bin/mlsctl: $(call members,$1,$(CTL_SRCS)) $(call engine,$1)
	$$(call link,$1)

$2/bin/mls_sim: $(call members,$1,$(SIM_SRCS)) $(call support,$1) $(call engine,$1)
	$$(call link,$1)
endef

$(foreach name,$(FLAVOURS),$(eval $(call product_rules,$(name),$(call out,$(name)))))

ifeq ($(filter $(FLAVOUR),$(FLAVOURS)),)
$(error FLAVOUR is "$(FLAVOUR)", not one of: $(FLAVOURS))
endif

# Where mls-run, the tests and the demo find what was built.
export MLS_BUILD := $(abspath $(call out,$(FLAVOUR)))

## all: build the module, mls_tgt and mlsctl, after setting up what is missing
all: $(call products,$(FLAVOUR))
