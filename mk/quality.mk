# SPDX-License-Identifier: BSD-3-Clause
#
# The rig of the unit tests, the fuzzers, ThreadSanitizer and coverage.

RIG_USERS := $(shell grep -l 'unit/base/rig.h' $(UNIT_SRCS))
ALLOCATORS := malloc calloc realloc aligned_alloc mls_secret_alloc mls_secret_alloc_table \
	sim_alloc sim_resize

define unit_rules
$(RIG_USERS:test/%.c=$(call out,$1)/%): $(call objects,$1,test/unit/base/rig.c)
$(call out,$1)/unit/volume/starvation_test: private MLS_LDFLAGS += $(ALLOCATORS:%=-Wl$(comma)--wrap=%)
endef

$(foreach name,$(FLAVOURS),$(eval $(call unit_rules,$(name))))

FUZZ_OUT := $(call out,fuzz)
FUZZ_SRCS := $(wildcard test/fuzz/*_fuzz.c)
FUZZERS := $(FUZZ_SRCS:test/fuzz/%.c=$(FUZZ_OUT)/%)
FUZZ_CHOSEN := $(patsubst test/fuzz/%.c,$(FUZZ_OUT)/%,$(call selected,$(FUZZ_SRCS)))
FUZZ_WRAPPED := mls_aead_seal mls_aead_open mls_derive mls_digest mls_digest_keyed \
	mls_secret_alloc mls_secret_alloc_table mls_secret_free
FUZZ_SECONDS ?= 60

$(FUZZERS): $(FUZZ_OUT)/%: $(call objects,fuzz,test/fuzz/%.c test/fuzz/harness.c) \
		$(call support,fuzz) $(call engine,fuzz)
	$(call link,fuzz,-fsanitize=fuzzer $(FUZZ_WRAPPED:%=-Wl$(comma)--wrap=%))

# $(call run_fuzzer,FLAGS): an input that fails is kept beside the program, which replays it.
define run_fuzzer
$(call announce,FUZZ,$<)
$(Q)$< -max_len=8192 -timeout=60 -artifact_prefix=$<- $1 >$@ 2>&1 || \
	{ grep -v '^#[0-9]' $@; echo "FAILED: replay with $< FILE"; exit 1; }
endef

.PHONY: fuzz fuzz-short
.PRECIOUS: $(FUZZERS:=.log) $(FUZZERS:=.short.log)

## fuzz: run each fuzzer for FUZZ_SECONDS, keeping its corpus; T=TEXT picks some
fuzz: $(FUZZ_CHOSEN:=.log)
	$(if $^,@echo "$(words $^) fuzzers found nothing.",$(error no fuzzer matches "$(T)"))

fuzz-short: $(FUZZERS:=.short.log)

$(FUZZERS:=.log): %.log: % FORCE
	@mkdir -p $<.corpus
	$(call run_fuzzer,-max_total_time=$(FUZZ_SECONDS) $<.corpus)

$(FUZZERS:=.short.log): %.short.log: % FORCE
	$(call run_fuzzer,-seed=1 -runs=20000 -max_total_time=2)

TSAN := $(call out,tsan)/bin/mls_tsan
TSAN_ROUNDS ?= 2

$(TSAN): $(call members,tsan,$(wildcard test/tsan/*.c)) $(call support,tsan) $(call engine,tsan)
	$(call link,tsan)

.PHONY: tsan

# ThreadSanitizer's fixed memory layout does not survive the wider randomisation of newer kernels.
## tsan: run the engine on real threads under ThreadSanitizer, TSAN_ROUNDS times
tsan: $(TSAN)
	$(Q)fixed="setarch -R"; $$fixed true 2>/dev/null || fixed=; \
		TSAN_OPTIONS=halt_on_error=1 timeout $$((120 * $(TSAN_ROUNDS))) $$fixed $< $(TSAN_ROUNDS)

TEST_TARGETS += fuzz-short tsan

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
