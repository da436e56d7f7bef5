# SPDX-License-Identifier: BSD-3-Clause
#
# Line coverage of the engine.

COVERAGE_OUT := $(call out,coverage)
COVERAGE_FLOOR := 90

.PHONY: coverage

## coverage: report the lines of lib/ that the unit tests and the simulator run; fail under 90%
coverage: $(COVERAGE_OUT)/bin/mls_sim | packages-test
	$(Q)find $(BUILD)/obj/coverage -name '*.gcda' -delete
	$(Q)$(MAKE) unit UNIT_FLAVOUR=coverage T=
	$< --seed 1 --sample 32
	@mkdir -p $(COVERAGE_OUT)/report
	$(Q)gcovr --root . --filter lib/ --txt --html-details $(COVERAGE_OUT)/report/index.html \
		--fail-under-line $(COVERAGE_FLOOR) -- $(BUILD)/obj/coverage
