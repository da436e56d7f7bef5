# SPDX-License-Identifier: BSD-3-Clause

.PHONY: lint format tidy

## lint: check formatting and layering; run clang-tidy, shellcheck, ruff and mypy
lint: tidy | packages-lint
	$(Q)scripts/lint

## format: format the C and Python sources in place
format: | packages-lint
	$(Q)scripts/lint --fix

# `make tidy T=lib/crypto` checks only the files whose path holds T.
tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call selected,$(C_SRCS)))

# The analyzer's budget for each function is cut to keep a whole run near two minutes. It is off
# for tests, where it cannot tell that a failed CUnit assertion does not return.
TIDY_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=75000
TIDY_IN_TESTS := '--checks=-clang-analyzer-*'

$(BUILD)/tidy/%.ok: %.c $(C_HEADERS) .clang-tidy | packages-lint
	$(call announce,TIDY,$<)
	$(Q)clang-tidy --quiet $(if $(filter test/%,$<),$(TIDY_IN_TESTS)) $< -- $(call cppflags,$<) \
		$(MLS_CFLAGS) $(TIDY_BUDGET) -fno-caret-diagnostics
	$(Q)touch $@
