# SPDX-License-Identifier: BSD-3-Clause
#
# An SPDK program with which the integration tests use a volume as no SPDK tool does.

ABANDON := $(call out,$(FLAVOUR))/test/abandon

$(ABANDON): $(call objects,$(FLAVOUR),test/module/abandon.c $(MODULE_SRCS)) $(call engine,$(FLAVOUR))
	$(call link,$(FLAVOUR),$(SPDK_APP_LIBS))

integration: $(ABANDON)
