# SPDX-License-Identifier: BSD-3-Clause
#
# Included last. Other files add to TEST_TARGETS, which run side by side, or to
# SERIAL_TEST_TARGETS, which run one at a time because SPDK's reactors need the cores.

.PHONY: test integration demo

## test: run every check that CI runs
test:
	@scripts/deps/packages $(filter-out spdk cargo bench release system rbd ceph apps,$(PACKAGE_LISTS))
	@$(MAKE) all $(sort lint unit $(TEST_TARGETS))
	@$(foreach target,$(sort integration $(SERIAL_TEST_TARGETS)),$(MAKE) $(target) &&) \
		echo "All checks passed."

$(foreach name,$(FLAVOURS),$(call objects,$(name),$(filter test/%,$(C_SRCS)))): | packages-test

# One more than the cores: many tests wait for a timeout.
INTEGRATION_JOBS ?= 3

## integration: test the built programs with SPDK's tools; ARGS go to pytest
integration: all | packages-test
	modules=$$(scripts/deps/test-modules) && PYTHONPATH=$$modules \
		$(PYTHON) -m pytest test/integration --numprocesses=$(INTEGRATION_JOBS) $(ARGS)

## demo: write through a volume, kill it, recover it and tamper with it
demo: all
	@scripts/demo $(ARGS)
