# SPDX-License-Identifier: BSD-3-Clause
#
# How C is compiled and linked. A flavour is a compiler and its flags. Each has its own objects,
# and all are known to one make, so any rule can ask for any flavour.

FLAVOURS := release asan tsan coverage fuzz

FLAGS_release := -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
FLAGS_asan := -O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_tsan := -O1 -fno-omit-frame-pointer -fsanitize=thread
FLAGS_coverage := -O0 --coverage -fprofile-update=atomic
FLAGS_fuzz := $(FLAGS_asan) -fsanitize=fuzzer-no-link
CC_tsan := clang
CC_fuzz := clang

WERROR ?= -Werror
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat-security \
	-Wno-unused-parameter

# Fibers switch stacks by hand, which a hardware shadow stack would take for an attack.
MLS_CFLAGS := -std=gnu11 -g -pthread -fPIC -march=x86-64-v2 -fvisibility=hidden \
	-fno-semantic-interposition -fcf-protection=none $(WARNINGS)
MLS_LDFLAGS := -pthread -Wl,--as-needed,-z,relro,-z,now,-z,noexecstack

ENGINE_PACKAGES := libcrypto libcurl jansson tss2-esys tss2-tctildr tss2-rc tss2-mu
ENGINE_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Ilib -isystem $(BUILD)/deps $(BLAKE3_CFLAGS) \
	$(AEGIS_CFLAGS) $(shell pkg-config --cflags $(ENGINE_PACKAGES) 2>/dev/null)
SYSTEM_LIBS := $(shell pkg-config --libs $(ENGINE_PACKAGES) 2>/dev/null) -lm
ENGINE_LIBS := $(ISAL_CRYPTO) $(BLAKE3_LIBS) $(AEGIS_LIBS) $(SYSTEM_LIBS)

# $(call cppflags,SOURCE)
cppflags = $(ENGINE_CPPFLAGS) $(if $(filter test/%,$1),-Itest) \
	$(if $(filter $(SPDK_USERS),$1),-Imodule/bdev/mls -isystem $(SPDK_INCLUDE)) $(CPPFLAGS)

# Each takes a flavour first.
out = $(BUILD)$(if $(filter-out release,$1),/$1)
objects = $(patsubst %.c,$(BUILD)/obj/$1/%.o,$2)
engine = $(call out,$1)/lib/libmls.a
support = $(BUILD)/obj/$1/libsupport.a
compiler = $(or $(CC_$1),$(CC))

# Recipes. V=1 shows the commands.
Q := $(if $(V),,@)
announce = @mkdir -p $(@D) $(if $(V),,&& printf '  %-6s %s\n' $1 $(or $2,$@))

# $(call link,FLAVOUR[,FLAGS AND LIBRARIES]): links the rule's objects and archives.
define link
$(call announce,LINK)
$(Q)$(call compiler,$1) $(FLAGS_$1) $(MLS_LDFLAGS) $(LDFLAGS) -o $@ \
	$(filter %.o,$^) $(filter %.a,$^) $2 $(ENGINE_LIBS)
endef

define archive
$(call announce,AR)
$(Q)rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)
endef

# The folders are prerequisites so that removing a source rebuilds what held it.
members = $(call objects,$1,$2) $(sort $(dir $2))

# $(eval $(call flavour,NAME)) adds a flavour, given FLAGS_NAME and perhaps CC_NAME.
define flavour
$(BUILD)/obj/$1/%.o: %.c $(BUILD)/config.mk mk/flavours.mk
	$$(call announce,CC,"$$< ($1)")
	$$(Q)$$(call compiler,$1) $$(call cppflags,$$<) $$(MLS_CFLAGS) $$(WERROR) $$(FLAGS_$1) \
		$$(CFLAGS) -MMD -MP -c -o $$@ $$<

$(call engine,$1): $(call members,$1,$(ENGINE_SRCS))
	$$(archive)

$(call support,$1): $(call members,$1,$(SUPPORT_SRCS))
	$$(archive)

-include $(wildcard $(C_SRCS:%.c=$(BUILD)/obj/$1/%.d))
endef

$(foreach name,$(FLAVOURS),$(eval $(call flavour,$(name))))
