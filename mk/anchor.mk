# SPDX-License-Identifier: BSD-3-Clause
#
# The program through which the integration tests call an anchor directly.

ANCHOR_PROBE := $(call out,$(FLAVOUR))/test/anchor_probe

$(ANCHOR_PROBE): $(call objects,$(FLAVOUR),test/anchor/probe.c) $(call engine,$(FLAVOUR))
	$(call link,$(FLAVOUR))

integration: $(ANCHOR_PROBE)
