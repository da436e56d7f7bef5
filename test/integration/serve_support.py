# SPDX-License-Identifier: BSD-3-Clause
"""mls_serve with the test in the kernel's place, as an NBD client. test/system has the kernel."""

import enum
import fcntl
import json
import socket
import struct
import subprocess
import time
from pathlib import Path

from harness import BUILD, wait_until
from harness.process import PATIENCE
from harness.rpc import Rpc

FUA = 1 << 16


class Nbd(enum.IntEnum):
    READ = 0
    WRITE = 1
    DISCONNECT = 2
    FLUSH = 3
    TRIM = 4
    WRITE_ZEROES = 6


def sleeps(pid):
    """Whether every thread is mostly asleep. One that spins is runnable under any load."""
    asleep = 0
    for _ in range(20):
        time.sleep(0.013)
        states = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
        asleep += all(state.rpartition(") ")[2][0] == "S" for state in states)
    return asleep >= 10


class Served:
    """Serves an `offline.Volume`, and records that under `lab.dir/run` as `mlsctl open` does."""

    def __init__(self, volume, name="data", **params):
        lab = volume.lab
        self.folder = lab.dir / "run" / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = {"MLS_RUN_DIR": str(self.folder.parent)}
        self.rpc = Rpc(self.folder / "rpc.sock")
        self.link, far = socket.socketpair()
        self.link.settimeout(PATIENCE)
        self._replies = self.link.makefile("rb")
        lab.defer(self.hang_up)
        with far, open(self.folder / "alive", "w") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
            self.process = subprocess.Popen(
                [BUILD / "lib/bdev_mls/mls_serve", self.rpc.path],
                pass_fds=[far.fileno(), alive.fileno()],
                env={"RUNTIME_DIRECTORY": self.folder},
            )
            lab.defer(self.kill)
            wait_until(self._answers, "mls_serve to start")
            self.rpc.keyring_file_add_key(name="key", path=volume.key)
            self.rpc.bdev_aio_create(name="/base", filename=volume.image, block_size=512)
            self.rpc.bdev_mls_create(name=name, base_bdev_name="/base", key_name="key", **params)
            self.rpc.keyring_file_remove_key(name="key")
            self.rpc.mls_serve_attach(name=name, nbd_fd=far.fileno())
        state = {"image": str(volume.image), "driver": "nbd", "index": 99999}
        (self.folder / "state").write_text(json.dumps({**state, "pid": self.process.pid}))

    def _answers(self):
        assert self.process.poll() is None
        try:
            return self.rpc.spdk_get_version()
        except (ConnectionError, FileNotFoundError):
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def hang_up(self):
        self._replies.close()
        self.link.close()

    def stats(self):
        return self.rpc.bdev_mls_get_stats()[0]

    def send(self, command, offset=0, length=0, data=b"", handle=0):
        header = struct.pack(">IIQQI", 0x25609513, command, handle, offset, length or len(data))
        self.link.sendall(header + data)

    def reply(self, length=0):
        """Returns the handle, the error and the data of the next reply."""
        magic, error, handle = struct.unpack(">IIQ", self._replies.read(16))
        assert magic == 0x67446698
        return handle, error, self.payload(0 if error else length)

    def payload(self, length):
        return self._replies.read(length)

    def do(self, command, offset=0, length=0, data=b""):
        """Returns the error."""
        self.send(command, offset, length, data)
        return self.reply()[1]

    def write(self, offset, data, flags=0):
        assert self.do(Nbd.WRITE | flags, offset, data=data) == 0

    def read(self, offset, length):
        """Returns None after an error."""
        self.send(Nbd.READ, offset, length)
        return self.reply(length)[2] or None
