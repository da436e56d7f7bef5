# SPDX-License-Identifier: BSD-3-Clause
#
# The fuzzers, on libFuzzer.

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

TEST_TARGETS += fuzz-short
