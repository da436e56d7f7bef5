# SPDX-License-Identifier: BSD-3-Clause
#
# The simulator. Other files add their long runs to SOAK_TARGETS.

.PHONY: sim sim-release sim-asan soak soak-sim mutants

SIM := $(call out,release)/bin/mls_sim
SIM_ASAN := $(call out,asan)/bin/mls_sim

# The simulator watches the cipher from outside, so the engine needs no hook.
SIM_WRAPPED := mls_aead_seal mls_aead_open
$(foreach name,$(FLAVOURS),$(call out,$(name))/bin/mls_sim): \
	private MLS_LDFLAGS += $(SIM_WRAPPED:%=-Wl,--wrap=%)

TEST_TARGETS += sim
SOAK_TARGETS += soak-sim

## sim: run the simulator on fixed seeds, optimised and under ASan
sim: sim-release sim-asan

sim-release: $(SIM)
	$(SIM) --seed 1 --seeds 3 --sample 4

sim-asan: $(SIM_ASAN)
	$(SIM_ASAN) --seed 100 --sample 32

SOAK_SECONDS ?= 600

## soak: run the long tests on fresh seeds, each for SOAK_SECONDS
soak:
	@$(MAKE) $(SOAK_TARGETS)

soak-sim: $(SIM)
	$(SIM) --seed $$(od -An -N6 -tu8 /dev/urandom) --seconds $(SOAK_SECONDS) --sample 32

## mutants: show that the simulator catches each of a list of faults put into the engine
mutants: $(SIM) | packages-test
	+$(PYTHON) test/sim/mutants.py $(ARGS)
