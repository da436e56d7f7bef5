# SPDX-License-Identifier: BSD-3-Clause

# Of all that links the engine, only mlsctl reads and prints UUIDs without SPDK.
$(foreach name,$(FLAVOURS),$(call out,$(name))/bin/mlsctl): private ENGINE_LIBS += -luuid
