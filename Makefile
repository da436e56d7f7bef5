# SPDX-License-Identifier: BSD-3-Clause
#
# `make help` lists the targets. Sources are found by their place in the tree, and every file in
# mk/ is included. Those files can use the following, where F is a flavour of mk/flavours.mk:
#
#   $(call objects,F,SOURCES)   their objects
#   $(call engine,F)            the archive of lib/
#   $(call support,F)           the archive of test/support/
#   $(call out,F)               the flavour's folder; that of FLAVOUR is exported as MLS_BUILD
#   $(call link,F,FLAGS)        a recipe that links the rule's prerequisites
#   packages-NAME               a prerequisite that installs scripts/packages/NAME.txt
#   TEST_TARGETS                what `make test` runs side by side
#   SERIAL_TEST_TARGETS         what it runs one at a time: anything that starts SPDK's reactors
#   ## target: text             a line of `make help`
#
# V=1 shows the commands.

BUILD ?= build
FLAVOUR ?= release

# A recipe's pipeline fails if any of its commands does.
SHELL := /bin/bash
.SHELLFLAGS := -o pipefail -c

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all clean help FORCE

ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory

ifneq ($(words $(BUILD)),1)
$(error BUILD must name one folder, with no space in it)
endif

ifneq ($(filter-out clean help,$(or $(MAKECMDGOALS),all)),)
ifneq ($(filter clean,$(MAKECMDGOALS)),)
$(error run "make clean" by itself)
endif

include $(BUILD)/config.mk

# A build folder keeps SPDK_DIR and MLS_AEGIS until told otherwise, and `sudo make install` its cache.
SPDK_DIR ?= $(if $(SPDK_BUNDLED),,$(SPDK_ROOT))
MLS_CACHE ?= $(if $(SUDO_USER),$(CACHE))
MLS_AEGIS ?= $(AEGIS_WANTED)
export SPDK_DIR MLS_CACHE MLS_AEGIS

# Make brings this file up to date first, and starts again if it changed.
$(BUILD)/config.mk: $(if $(MAKE_RESTARTS),,FORCE)
	@scripts/deps/configure $(BUILD)

CORE_MK := mk/sources.mk mk/flavours.mk mk/products.mk
include $(CORE_MK) $(filter-out $(CORE_MK) mk/test.mk,$(sort $(wildcard mk/*.mk))) mk/test.mk
endif

# Only a folder that make has configured is removed, whatever BUILD names.
clean:
	@if [ -e $(BUILD)/config.mk ] && [ ! -e $(BUILD)/Makefile ]; then rm -rf $(BUILD); fi

help:
	@sed -n 's/^## //p' Makefile mk/*.mk | sort | awk -F ': ' '{ printf "  make %-14s %s\n", $$1, $$2 }'

## clean: remove the build folder; the dependency cache stays
