# SPDX-License-Identifier: BSD-3-Clause
#
# The unit tests, and the rig that some of them share.

.PHONY: unit

UNIT_FLAVOUR ?= asan
UNIT_TIMEOUT ?= 300
UNIT_PROGRAMS := $(patsubst test/%.c,$(call out,$(UNIT_FLAVOUR))/%,$(UNIT_SRCS))
UNIT_LOGS := $(patsubst test/%.c,$(call out,$(UNIT_FLAVOUR))/%.log,$(call selected,$(UNIT_SRCS)))

## unit: run the unit tests under ASan and UBSan; T=TEXT picks those with TEXT in their path
unit: $(UNIT_LOGS)
	$(if $^,@echo "$(words $^) unit test programs passed.",$(error no unit test matches "$(T)"))

$(UNIT_PROGRAMS): $(call out,$(UNIT_FLAVOUR))/%: $(BUILD)/obj/$(UNIT_FLAVOUR)/test/%.o \
		$(call support,$(UNIT_FLAVOUR)) $(call engine,$(UNIT_FLAVOUR))
	$(call link,$(UNIT_FLAVOUR),-lcunit)

.PRECIOUS: $(UNIT_LOGS)
$(UNIT_LOGS): %.log: % FORCE
	$(call announce,TEST,$<)
	$(Q)timeout $(UNIT_TIMEOUT) $< >$@ 2>&1 || { status=$$?; cat $@; echo "FAILED: $<"; exit $$status; }

RIG_USERS := $(shell grep -l 'unit/base/rig.h' $(UNIT_SRCS))
ALLOCATORS := malloc calloc realloc aligned_alloc mls_secret_alloc mls_secret_alloc_table \
	sim_alloc sim_resize

define unit_rules
$(RIG_USERS:test/%.c=$(call out,$1)/%): $(call objects,$1,test/unit/base/rig.c)
$(call out,$1)/unit/volume/starvation_test: private MLS_LDFLAGS += $(ALLOCATORS:%=-Wl$(comma)--wrap=%)
endef

$(foreach name,$(FLAVOURS),$(eval $(call unit_rules,$(name))))
