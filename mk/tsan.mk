# SPDX-License-Identifier: BSD-3-Clause
#
# The engine on real threads.

TSAN := $(call out,tsan)/bin/mls_tsan
TSAN_ROUNDS ?= 3

$(TSAN): $(call members,tsan,$(wildcard test/tsan/*.c)) $(call support,tsan) $(call engine,tsan)
	$(call link,tsan)

.PHONY: tsan

# ThreadSanitizer's fixed memory layout does not survive the wider randomisation of newer kernels.
## tsan: run the engine on real threads under ThreadSanitizer, TSAN_ROUNDS times
tsan: $(TSAN)
	$(Q)fixed="setarch -R"; $$fixed true 2>/dev/null || fixed=; \
		TSAN_OPTIONS=halt_on_error=1 timeout $$((120 * $(TSAN_ROUNDS))) $$fixed $< $(TSAN_ROUNDS)

TEST_TARGETS += tsan
