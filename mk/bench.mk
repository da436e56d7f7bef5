# SPDX-License-Identifier: BSD-3-Clause
#
# The benchmarks, and the program that they run besides SPDK's.

.PHONY: bench

BENCH_CIPHERS := $(call out,release)/bin/mls_ciphers

$(BENCH_CIPHERS): $(call objects,release,test/bench/ciphers.c) $(call engine,release)
	$(call link,release)

## bench: run the benchmarks; ARGS go to test/bench/run.py
bench: all $(BENCH_CIPHERS) | packages-bench
	$(PYTHON) test/bench/run.py $(ARGS)
