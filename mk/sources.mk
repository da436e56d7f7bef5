# SPDX-License-Identifier: BSD-3-Clause
#
# Which sources make up what.

# $(call find,DIRS,PATTERN): the matching files at any depth.
find = $(sort $(foreach entry,$(wildcard $(1:%=%/*)),\
	$(filter $2,$(entry)) $(call find,$(entry),$2)))

ENGINE_SRCS := $(call find,lib,%.c)
MODULE_SRCS := $(call find,module/bdev/mls,%.c)
TGT_SRCS := $(call find,app/mls_tgt,%.c)
CTL_SRCS := $(call find,app/mlsctl,%.c)
SUPPORT_SRCS := $(call find,test/support,%.c)
UNIT_SRCS := $(call find,test/unit,%_test.c)
SIM_SRCS := $(wildcard test/sim/*.c)

SOURCE_DIRS := include lib module app examples test
C_SRCS := $(call find,$(SOURCE_DIRS),%.c)
C_HEADERS := $(call find,$(SOURCE_DIRS),%.h)

# The sources that see SPDK's headers, as patterns.
SPDK_USERS := module/% app/mls_tgt/% test/install/% test/module/%

version_macro = $(shell sed -n 's/^.define $1\s\+"\?\([0-9A-Za-z.~+-]*\).*/\1/p' \
	include/mls/version.h)
VERSION := $(call version_macro,MLS_VERSION)
FORMAT_VERSION := $(patsubst %u,%,$(call version_macro,MLS_FORMAT_VERSION))

# $(call selected,PATHS): those that hold the text T, if it is given.
selected = $(if $(T),$(foreach path,$1,$(if $(findstring $(T),$(path)),$(path))),$1)

# Debian's Python, which sees the packages that apt installs.
PYTHON ?= /usr/bin/python3

# A rule that needs scripts/packages/NAME.txt has packages-NAME as an order-only prerequisite.
PACKAGE_LISTS := $(basename $(notdir $(wildcard scripts/packages/*.txt)))
.PHONY: $(PACKAGE_LISTS:%=packages-%)
$(PACKAGE_LISTS:%=packages-%): packages-%:
	@scripts/deps/packages $*
