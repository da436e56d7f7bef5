# SPDX-License-Identifier: BSD-3-Clause
#
# The simulator. Other files add their long runs to SOAK_TARGETS.

.PHONY: sim sim-release sim-asan soak soak-sim soak-sweep mutants

SIM := $(call out,release)/bin/mls_sim
SIM_ASAN := $(call out,asan)/bin/mls_sim

# The simulator watches the cipher and secret memory from outside, so the engine needs no hook.
SIM_WRAPPED := mls_aead_seal mls_aead_open mls_aegis_seal mls_aegis_open mls_copy_exposed \
	mmap munmap madvise mprotect
SIM_LDFLAGS := $(SIM_WRAPPED:%=-Wl,--wrap=%)
$(foreach name,$(FLAVOURS),$(call out,$(name))/bin/mls_sim): private MLS_LDFLAGS += $(SIM_LDFLAGS)

TEST_TARGETS += sim
SOAK_TARGETS += soak-sim soak-sweep

# The manual's tests replay a seed.
integration: $(call out,$(FLAVOUR))/bin/mls_sim

## sim: run the simulator on fixed seeds, optimised and under ASan
sim: sim-release sim-asan

sim-release: $(SIM)
	$(SIM) --seed 1 --seeds 2 --sample 4
# On this seed the index takes the grain that a starved write asked for.
	$(SIM) --seed 3990103 --sample 32 thin_load

sim-asan: $(SIM_ASAN)
	$(SIM_ASAN) --seed 100 --sample 32

SOAK_SECONDS ?= 600

## soak: run the simulator on fresh seeds for SOAK_SECONDS, and soak-guest for GUEST_ROUNDS
soak:
	@$(MAKE) $(SOAK_TARGETS)

soak-sim: $(SIM)
	$(SIM) --seed $$(od -An -N6 -tu8 /dev/urandom) --seconds $(SOAK_SECONDS) --sample 32

## soak-sweep: destroy the 64 KiB from every written block of several images, one at a time
soak-sweep: $(SIM)
	$(SIM) --seed $$(od -An -N6 -tu8 /dev/urandom) --seeds 3 sweep
	$(SIM) --seed $$(od -An -N6 -tu8 /dev/urandom) sweep_smallest

MUTATE := $(PYTHON) test/sim/mutate.py
MUTANTS := $(if $(filter mutants,$(MAKECMDGOALS)),$(call selected,$(shell $(MUTATE) list)))
MUTANT_SIMS := $(MUTANTS:%=$(BUILD)/mutants/%)

## mutants: put each of a list of faults into the engine, and require that the simulator catch it
mutants: $(MUTANTS:%=judge-%)
	$(if $^,@echo "All $(words $^) mutants were caught.",$(error no mutant matches "$(T)"))

.PHONY: $(MUTANTS:%=judge-%)
$(MUTANTS:%=judge-%): judge-%: $(BUILD)/mutants/% $(SIM)
	$(Q)$(MUTATE) judge $* $^

$(MUTANT_SIMS:%=%.o): %.o: test/sim/mutate.py $(wildcard test/sim/mutants/*.py) $(call engine,release)
	$(call announce,CC)
	$(Q)$(MUTATE) apply $(*F) >$*.c
	$(Q)$(CC) $(ENGINE_CPPFLAGS) $(MLS_CFLAGS) $(FLAGS_release) -w -c -o $@ $*.c

# The changed object comes first, so the linker has no use for the sound one in the archive.
$(MUTANT_SIMS): %: %.o $(call objects,release,$(SIM_SRCS)) $(call support,release) \
		$(call engine,release)
	$(call link,release,$(SIM_LDFLAGS))
