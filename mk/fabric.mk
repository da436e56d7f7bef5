# SPDX-License-Identifier: BSD-3-Clause

.PHONY: soak-guest bench-verify-commits

GUEST_ROUNDS ?= 20
SOAK_TARGETS += soak-guest

## soak-guest: kill the target GUEST_ROUNDS times under a Linux guest's ext4, git and SQLite
soak-guest: all | packages-test
	MLS_GUEST_ROUNDS=$(GUEST_ROUNDS) $(PYTHON) -m pytest test/integration/test_client_guest.py

## bench-verify-commits: measure what verify_commits costs on an NVMe/TCP base
bench-verify-commits: all | packages-test
	$(PYTHON) test/integration/measure_verify_commits.py
