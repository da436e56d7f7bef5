# SPDX-License-Identifier: BSD-3-Clause

.PHONY: soak-guest soak-shutdown

GUEST_ROUNDS ?= 20
SHUTDOWN_ROUNDS ?= 60
SOAK_TARGETS += soak-guest soak-shutdown

## soak-guest: kill the target GUEST_ROUNDS times under a Linux guest's ext4, git and SQLite
soak-guest: all | packages-test
	MLS_GUEST_ROUNDS=$(GUEST_ROUNDS) $(PYTHON) -m pytest test/integration/test_client_guest.py

## soak-shutdown: stop the target SHUTDOWN_ROUNDS times amid a race of admin calls
soak-shutdown: all | packages-test
	MLS_SHUTDOWN_ROUNDS=$(SHUTDOWN_ROUNDS) $(PYTHON) -m pytest test/integration/test_module_shutdown.py
