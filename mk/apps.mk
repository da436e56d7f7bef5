# SPDX-License-Identifier: BSD-3-Clause
#
# Real applications in an emulated guest, and the target on which their traces are replayed.

.PHONY: bench-apps

REPLAY := $(call out,release)/bin/mls_replay
YCSB := $(call out,release)/bin/ycsb

$(REPLAY): $(call objects,release,$(wildcard test/module/replay/*.c) $(MODULE_SRCS)) \
		$(call engine,release)
	$(call link,release,$(SPDK_APP_LIBS))

$(YCSB)_rocksdb: test/apps/drivers/rocksdb.cc | packages-apps
	$(call announce,CXX)
	$(Q)$(CXX) -std=c++17 -O1 -Wall -o $@ $< -lrocksdb

# Debian's Go, with Debian's copy of the library. The guest takes only dynamic executables.
$(YCSB)_boltdb: test/apps/drivers/boltdb.go | packages-apps
	$(call announce,GO)
	$(Q)env -u GOROOT -u GOFLAGS GO111MODULE=off GOPATH=/usr/share/gocode /usr/bin/go build \
		-ldflags=-linkmode=external -o $@ $<

bench: $(REPLAY)

## bench-apps: count what real applications send to the base; ARGS go to test/apps/run.py
bench-apps: $(REPLAY) $(YCSB)_rocksdb $(YCSB)_boltdb | packages-apps
	$(PYTHON) test/apps/run.py $(ARGS)
