# SPDX-License-Identifier: BSD-3-Clause
"""Key files that are wrong or that hang: each is named, and none holds up a reactor."""

import contextlib
import fcntl
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BLOCK, pattern, wait_until
from module_support import add_malloc, new_volume, refusal, shared_target, thread_ids

target = pytest.fixture(shared_target, name="target")


def make_fifo(path):
    path.unlink()
    os.mkfifo(path, 0o600)


SPOILERS = {
    "regular file": make_fifo,
    "0600": lambda path: path.chmod(0o644),
    "No such file": lambda path: path.unlink(),
}


@contextlib.contextmanager
def hung(path):
    """A lease makes every open of the file wait, as a mount does whose server has gone."""
    with open(path, "r+b") as file:
        # The kernel would ask for the lease back with SIGIO, which kills.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


@pytest.mark.parametrize("cause", SPOILERS)
def test_the_keyring_names_what_is_wrong_with_a_file(target, cause):
    key = target.lab.key()
    assert "absolute" in refusal(target.rpc.keyring_file_add_key, name="key", path=key.name)
    SPOILERS[cause](key)
    message = refusal(target.add_key, key)
    assert cause in message and str(key) in message


@pytest.mark.parametrize("cause", SPOILERS)
def test_a_file_that_changes_after_it_was_added_is_refused_by_each_call(target, cause):
    new_volume(target)
    key, volume = target.lab.key(), {"name": "mls0"}
    target.rpc.bdev_mls_add_key(**volume, key_name=target.add_key(key))
    SPOILERS[cause](key)

    for message in (
        refusal(target.create, "later", key, "second"),
        refusal(target.rpc.bdev_mls_add_key, **volume, key_name=key.stem),
    ):
        assert cause in message and str(key) in message
    assert key.stem in refusal(target.rpc.bdev_mls_rekey, **volume)
    target.rpc.bdev_mls_remove_key(**volume, key_name=key.stem)
    target.rpc.bdev_mls_rekey(**volume)


def test_io_goes_on_while_a_key_file_hangs_and_the_calls_give_up(target):
    new_volume(target)
    host, key, rpc = target.export().connect(), target.lab.key(), target.rpc
    named = {"name": "mls0", "key_name": target.add_key(key)}

    with hung(key), ThreadPoolExecutor() as pool:
        create = pool.submit(refusal, target.create, "later", key, "second")
        add = pool.submit(refusal, rpc.bdev_mls_add_key, **named)
        remove = pool.submit(refusal, rpc.bdev_mls_remove_key, **named)
        rekey = pool.submit(rpc.bdev_mls_rekey, name="mls0")
        wait_until(lambda: len(thread_ids(target.process, "mls_key")) >= 5, "the reads")
        host.write(0, pattern(BLOCK), fua=True)
        assert not any(call.done() for call in (create, add, remove, rekey))

        assert "does not answer" in create.result() and "does not answer" in add.result()
        assert key.stem in remove.result()
        assert rekey.result() is True
    wait_until(lambda: not thread_ids(target.process, "mls_key"), "the reads to end")


def test_a_volume_and_the_target_can_end_while_a_key_file_hangs(lab):
    target, key = lab.target(), lab.key()
    target.create(add_malloc(target), lab.key(), format="force")
    name = target.add_key(key)

    def wait_for_the_read():
        wait_until(lambda: thread_ids(target.process, "mls_key"), "the read")

    with ThreadPoolExecutor() as pool:
        with hung(key):
            add = pool.submit(refusal, target.rpc.bdev_mls_add_key, name="mls0", key_name=name)
            wait_for_the_read()
            target.rpc.bdev_mls_delete(name="mls0")
            target.rpc.keyring_file_remove_key(name=name)
        assert "closed" in add.result()

        with hung(key):
            create = pool.submit(refusal, target.create, "base", key)
            wait_for_the_read()
            target.stop()
            assert "shutting down" in create.result()
