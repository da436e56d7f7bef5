# SPDX-License-Identifier: BSD-3-Clause
#
# The programs that the benchmarks run besides SPDK's.

BENCH_GCM := $(call out,release)/bin/mls_gcm

$(BENCH_GCM): $(call objects,release,test/bench/gcm.c) $(call engine,release)
	$(call link,release)

bench: $(BENCH_GCM)
