# SPDX-License-Identifier: BSD-3-Clause
#
# The benchmarks, and the program that they run besides SPDK's.

.PHONY: bench

BENCH_GCM := $(call out,release)/bin/mls_gcm

$(BENCH_GCM): $(call objects,release,test/bench/gcm.c) $(call engine,release)
	$(call link,release)

## bench: run the benchmarks; ARGS go to test/bench/run.py
bench: all $(BENCH_GCM) | packages-bench
	$(PYTHON) test/bench/run.py $(ARGS)
