# SPDX-License-Identifier: BSD-3-Clause
#
# The rig of the unit tests, the fuzzers, ThreadSanitizer and coverage.

RIG_USERS := $(shell grep -l 'unit/base/rig.h' $(UNIT_SRCS))

define unit_rules
$(RIG_USERS:test/%.c=$(call out,$1)/%): $(call objects,$1,test/unit/base/rig.c)
endef

$(foreach name,$(FLAVOURS),$(eval $(call unit_rules,$(name))))
