# SPDX-License-Identifier: BSD-3-Clause
"""A volume in the TEE host itself, on an untrusted NVMe-oF base: configs/remote-base.json."""

import pytest
from harness import BLOCK, Status, copy_image, status_of, wait_until
from harness.fabric import VOLUME, StorageServer, shipped
from harness.load import Ledger
from harness.relay import Relay

SHORT_LOSS_TIMEOUT = {"bdev_nvme_attach_controller": {"ctrlr_loss_timeout_sec": 2}}


class Site:
    """A server, a target that reaches it through a relay, and a host with flushed data."""

    def __init__(self, lab, **overrides):
        self.server = StorageServer(lab)
        self.link = Relay(lab, self.server.port)
        files = {"disk.key": lab.key()}
        self.config = shipped(lab, "remote-base", files, [self.link.port], **overrides)
        self.target = lab.target(config=self.config)
        self.host = self.target.export(VOLUME).connect()
        self.ledger = Ledger("remote")
        self.ledger.run(self.host, 20)

    def reopen_and_check(self):
        self.host = self.target.restart(self.config).export(VOLUME).connect()
        self.ledger.check(self.host)

    def lose_power_before_a_flush(self, cache_survives):
        """Restarts the server with a write in its cache and a flush, to be retried, under way."""
        self.link.drop_flushes = True
        medium = copy_image(self.server.image, self.target.lab.path("medium.img"))
        # Only one: a second could wait behind a commit that the volume starts by itself.
        self.ledger.write(self.host)
        flush = self.host.submit_flush()
        wait_until(lambda: self.link.dropped, "the volume to flush its base")
        self.server.kill()
        if not cache_survives:
            copy_image(medium, self.server.image)
        self.link.drop_flushes = False
        self.server.restart()
        return status_of(self.host.wait, flush)


def test_flushes_reach_the_server(lab):
    site = Site(lab)

    for _ in range(5):
        before = site.link.flushes
        site.ledger.run(site.host, 1)
        assert site.link.flushes >= before + 2

    assert "enable_flush" not in site.target.log
    site.reopen_and_check()


def test_without_enable_flush_none_does_and_the_log_says_so(lab):
    site = Site(lab, bdev_nvme_set_options={"enable_flush": False})

    assert site.link.flushes == 0
    assert "enable_flush" in site.target.log


def test_io_waits_for_a_server_that_comes_back_with_its_data(lab):
    site = Site(lab)

    assert site.lose_power_before_a_flush(cache_survives=True) == 0

    site.ledger.settle()
    site.ledger.run(site.host, 5)
    assert site.target.stats(VOLUME)["state"] == "online"
    site.reopen_and_check()


def test_verify_commits_catches_a_server_that_lost_its_cache(lab):
    site = Site(lab)

    assert site.lose_power_before_a_flush(cache_survives=False) != 0

    stats = site.target.stats(VOLUME)
    assert stats["state"] == "failed"
    assert "lost" in stats["last_error"]
    assert status_of(site.host.write, 0, bytes(BLOCK)) == Status.WRITE_PROTECTED
    assert status_of(site.host.flush) != 0
    site.reopen_and_check()
    site.ledger.run(site.host, 5)


def test_without_verify_commits_the_loss_shows_only_later_and_as_an_error(lab):
    site = Site(lab, bdev_mls_create={"verify_commits": False})

    assert site.lose_power_before_a_flush(cache_survives=False) == 0

    site.ledger.settle()
    assert status_of(site.ledger.check, site.host) == Status.UNRECOVERED_READ_ERROR


@pytest.mark.parametrize("flushing", [True, False], ids=["during a flush", "with unflushed writes"])
def test_sigterm_ends_a_target_whose_server_is_dead(lab, flushing):
    site = Site(lab, **SHORT_LOSS_TIMEOUT)
    site.ledger.run(site.host, 5, flush=False)
    site.server.kill()
    if flushing:
        site.host.submit_flush()

    site.target.stop()

    site.server.restart()
    site.reopen_and_check()


def test_no_flush_succeeds_once_the_server_is_given_up(lab):
    site = Site(lab, **SHORT_LOSS_TIMEOUT)
    site.server.kill()

    assert status_of(site.ledger.run, site.host, 1) != 0

    wait_until(lambda: not site.target.has_bdev(VOLUME), "the volume to go with its base")
    site.target.stop()
    site.server.restart()
    site.reopen_and_check()
