# SPDX-License-Identifier: BSD-3-Clause
"""What an NVMe/TCP host finds after its target is killed or stopped, or its base fails."""

import contextlib
import random
import threading

import pytest
from harness import BLOCK, Status, pattern, status_of
from harness.load import Ledger


def test_flushed_and_fua_writes_survive_ten_kills(lab):
    image, key, target = lab.image(64), lab.key(), lab.target()
    host = target.serve(image, key, format="if_blank")
    ledger = Ledger("ten kills")

    for number in range(10):
        ledger.run(host, 20, flush=number % 2 == 0)
        if number % 2 == 1:
            ledger.write(host, fua=True)
        ledger.run(host, number % 3, flush=False)

        host = target.restart().serve(image, key)
        ledger.check(host)


def test_a_kill_amid_writes_and_flushes_leaves_a_prefix(lab):
    image, key, target = lab.image(64), lab.key(), lab.target()
    host = target.serve(image, key, format="if_blank")
    ledger = Ledger("amid")

    for _ in range(4):
        ledger.run(host, 3)
        killer = threading.Timer(random.uniform(0, 0.3), target.kill)
        killer.start()
        with contextlib.suppress(ConnectionError):
            while True:
                ledger.run(host, 3)
        killer.join()

        host = target.start().serve(image, key)
        ledger.check(host)


@pytest.mark.parametrize(("sync_mode", "ending"), [("ordered", "stop"), ("write_through", "kill")])
def test_unflushed_writes_are_kept(lab, sync_mode, ending):
    image, key, target = lab.image(), lab.key(), lab.target()
    ledger = Ledger(sync_mode)
    ledger.run(target.serve(image, key, format="if_blank", sync_mode=sync_mode), 50, flush=False)

    getattr(target, ending)()

    ledger.settle()
    ledger.check(target.start().serve(image, key))


def test_a_flush_covers_the_writes_of_other_hosts(lab):
    image, key, target = lab.image(), lab.key(), lab.target(cores=2)
    hosts = [target.serve(image, key, format="if_blank")]
    hosts += [target.export_of().connect() for _ in range(2)]
    ledger = Ledger("other hosts")

    for host in hosts * 10:
        ledger.write(host)
    ledger.flush(target.export_of().connect())

    ledger.check(target.restart().serve(image, key))


class FaultyBase:
    """A volume with flushed data, on a base that has just begun to fail one kind of request."""

    def __init__(self, lab, failing, **params):
        self.image, self.key, self.target = lab.image(), lab.key(), lab.target()
        self.target.rpc.bdev_error_create(base_name=self.target.add_image(self.image))
        volume = self.target.create("EE_base", self.key, format="if_blank", **params)
        self.host = self.target.export(volume).connect()
        self.ledger = Ledger(failing)
        self.ledger.run(self.host, 20)
        self.fail(failing)

    def fail(self, io_type):
        self.target.rpc.bdev_error_inject_error(
            name="EE_base", io_type=io_type, error_type="failure", num=1_000_000
        )

    def reopen_and_check(self):
        assert self.target.stats()["base"]["errors"] > 0
        self.target.stop()
        self.ledger.check(self.target.start().serve(self.image, self.key))


@pytest.mark.parametrize("fua", [False, True], ids=["flush", "FUA"])
def test_when_the_base_fails_a_flush_so_does_the_hosts(lab, fua):
    base = FaultyBase(lab, "flush")
    host, ledger = base.host, base.ledger

    status = status_of(ledger.write, host, fua=True) if fua else status_of(ledger.run, host, 1)

    assert status in (Status.INTERNAL_ERROR, Status.WRITE_PROTECTED)
    # What the base dropped is gone, even if it works again.
    base.fail("clear")
    assert status_of(host.flush) != 0
    assert status_of(host.write, 0, pattern(BLOCK)) == Status.WRITE_PROTECTED
    assert base.target.stats()["state"] == "failed"
    assert "flush" in base.target.stats()["last_error"]
    base.reopen_and_check()


@pytest.mark.parametrize(
    ("params", "fua"),
    [({"write_buffer_mib": 0}, False), ({"sync_mode": "write_through"}, False), ({}, True)],
    ids=["no buffer", "write_through", "FUA"],
)
def test_a_write_that_the_base_fails_is_not_acknowledged_and_changes_nothing(lab, params, fua):
    base = FaultyBase(lab, "write", **params)

    assert status_of(base.host.write, 0, pattern(8 * BLOCK), fua=fua) == Status.INTERNAL_ERROR

    base.fail("clear")
    base.ledger.check(base.host)
    base.reopen_and_check()
