# SPDX-License-Identifier: BSD-3-Clause

.PHONY: soak-guest

GUEST_ROUNDS ?= 20
SOAK_TARGETS += soak-guest

## soak-guest: kill the target GUEST_ROUNDS times under a Linux guest's ext4, git and SQLite
soak-guest: all | packages-test
	MLS_GUEST_ROUNDS=$(GUEST_ROUNDS) $(PYTHON) -m pytest test/integration/test_client_guest.py
