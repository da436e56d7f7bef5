# SPDX-License-Identifier: BSD-3-Clause
"""One guest for the tests that ask for `system`. A test with other needs makes its own `System`."""

import pytest
from harness import Lab
from harness.system import System


@pytest.fixture(scope="session")
def system_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="session")
def booted(system_lab):
    system = System(system_lab, ["clevis-tpm2"], disks_mib=(128, 512, 128, 64), tpm=True)
    system.run("mkdir -p /mnt/a /mnt/b; mlsctl keygen a.key; mlsctl keygen b.key")
    return system


@pytest.fixture
def system(booted, system_lab):
    """Leaves no volume open, and no table, even after a failure."""
    yield booted
    left = booted.run(
        """
        set +e; exec 2>&1
        test -e /etc/mlstab && rm /etc/mlstab && sed -i /mls/d /etc/fstab && systemctl daemon-reload
        mount | awk '/^.dev.(ublk|nbd)/ { print $3 }' | xargs -r umount
        for state in /run/mls/*/state; do
            test ! -e $state || mlsctl close $(basename $(dirname $state))
        done
        sync
        """
    )
    if left:
        booted.cut_power()
        pytest.fail(left)
