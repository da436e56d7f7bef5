# SPDX-License-Identifier: BSD-3-Clause
#
# The last release, built from git's history on this build's SPDK. Its volumes, configurations, RPC
# client, example program and tests of the interface must work with this build.

RELEASED_COMMIT := 472ccdd
RELEASED := $(abspath $(BUILD))/released

.PHONY: test-compat

$(RELEASED)/Makefile:
	$(call announce,GIT,$(RELEASED_COMMIT))
	$(Q)git archive $(RELEASED_COMMIT) | tar -xC $(@D)

## test-compat: test the last release's volumes and programs with this build; ARGS go to pytest
test-compat: all $(RELEASED)/Makefile | packages-test
	$(MAKE) -C $(RELEASED) BUILD=build FLAVOUR=release SPDK_DIR=$(SPDK_ROOT)
	MLS_RELEASED=$(RELEASED) $(PYTHON) -m pytest test/compat $(ARGS)
