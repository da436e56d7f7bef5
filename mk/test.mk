# SPDX-License-Identifier: BSD-3-Clause
#
# Included last. Other files add to TEST_TARGETS, which run side by side, or to
# SERIAL_TEST_TARGETS, which run one at a time because SPDK's reactors need the cores.

.PHONY: test unit integration bench demo

## test: run every check that CI runs
test:
	@scripts/deps/packages $(filter-out spdk bench release,$(PACKAGE_LISTS))
	@$(MAKE) all $(sort lint unit $(TEST_TARGETS))
	@$(foreach target,$(sort integration $(SERIAL_TEST_TARGETS)),$(MAKE) $(target) &&) \
		echo "All checks passed."

UNIT_FLAVOUR ?= asan
UNIT_TIMEOUT ?= 300
UNIT_PROGRAMS := $(patsubst test/%.c,$(call out,$(UNIT_FLAVOUR))/%,$(UNIT_SRCS))
UNIT_LOGS := $(patsubst test/%.c,$(call out,$(UNIT_FLAVOUR))/%.log,$(call selected,$(UNIT_SRCS)))

## unit: run the unit tests under ASan and UBSan; T=TEXT picks those with TEXT in their path
unit: $(UNIT_LOGS)
	$(if $^,@echo "$(words $^) unit test programs passed.",$(error no unit test matches "$(T)"))

$(foreach name,$(FLAVOURS),$(call objects,$(name),$(filter test/%,$(C_SRCS)))): | packages-test

$(UNIT_PROGRAMS): $(call out,$(UNIT_FLAVOUR))/%: $(BUILD)/obj/$(UNIT_FLAVOUR)/test/%.o \
		$(call support,$(UNIT_FLAVOUR)) $(call engine,$(UNIT_FLAVOUR))
	$(call link,$(UNIT_FLAVOUR),-lcunit)

.PRECIOUS: $(UNIT_LOGS)
$(UNIT_LOGS): %.log: % FORCE
	$(call announce,TEST,$<)
	$(Q)timeout $(UNIT_TIMEOUT) $< >$@ 2>&1 || { status=$$?; cat $@; echo "FAILED: $<"; exit $$status; }

INTEGRATION_JOBS ?= 2

## integration: test the built programs with SPDK's tools; ARGS go to pytest
integration: all | packages-test
	$(PYTHON) -m pytest test/integration --numprocesses=$(INTEGRATION_JOBS) $(ARGS)

## bench: run the benchmarks; ARGS go to test/bench/run.py
bench: all | packages-bench
	$(PYTHON) test/bench/run.py $(ARGS)

## demo: write through a volume, kill it, recover it and tamper with it
demo: all
	@scripts/demo $(ARGS)
