# SPDX-License-Identifier: BSD-3-Clause
#
# The tests of space and scale. They move tens of GiB, so they run optimised.

.PHONY: scale

SCALE := $(call out,release)/bin/mls_scale

$(SCALE): $(call objects,release,$(wildcard test/scale/*.c)) $(call support,release) \
		$(call engine,release)
	$(call link,release)

TEST_TARGETS += scale
bench: $(SCALE)

## scale: check the limits on space, write amplification and memory; T picks cases by name
scale: $(SCALE)
	$(Q)$(SCALE) | { grep -F -e '$(T)' || { echo 'no case matches "$(T)"' >&2; false; }; } | \
		xargs -r -n 1 -P 2 $(SCALE)
