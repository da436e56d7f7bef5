# SPDX-License-Identifier: BSD-3-Clause
"""An NVMe host for one namespace. Offsets and lengths are in bytes, and whole blocks."""

import enum
import struct
import uuid
from types import SimpleNamespace

from .nvme_tcp import Queue
from .process import wait_until

FLUSH, WRITE, READ, COMPARE, WRITE_ZEROES, DATASET_MANAGEMENT = 0x00, 0x01, 0x02, 0x05, 0x08, 0x09
IDENTIFY, COPY, FABRICS = 0x06, 0x19, 0x7F
PROPERTY_SET, CONNECT, PROPERTY_GET = 0, 1, 4
CC, CSTS = 0x14, 0x1C
# Enabled, with entries of 64 and 16 bytes.
CC_ENABLE = 1 | 6 << 16 | 4 << 20
FUA = 1 << 30
DEALLOCATE = 1 << 2
DEPTH = 64


class Status(enum.IntEnum):
    """The status code type times 256, plus the status code."""

    INVALID_OPCODE = 0x001
    INVALID_FIELD = 0x002
    INTERNAL_ERROR = 0x006
    INVALID_NAMESPACE = 0x00B
    WRITE_PROTECTED = 0x020
    LBA_OUT_OF_RANGE = 0x080
    CAPACITY_EXCEEDED = 0x081
    RESERVATION_CONFLICT = 0x083
    INVALID_HOST = 0x184
    AUTHENTICATION_REQUIRED = 0x191
    WRITE_FAULT = 0x280
    UNRECOVERED_READ_ERROR = 0x281
    COMPARE_FAILURE = 0x285


class NvmeError(Exception):
    def __init__(self, status):
        names = {known.value: known.name for known in Status}
        super().__init__(f"NVMe status {status:#05x} {names.get(status, '')}".strip())
        self.status = status


def status_of(call, *args, **options):
    """Makes a call of a `Host`, and returns its NVMe status: 0 for success."""
    try:
        call(*args, **options)
    except NvmeError as error:
        return error.status
    return 0


def _finish(queue, command):
    queue.wait(command)
    if command.status != 0:
        raise NvmeError(command.status)
    return command


def _call(queue, *args, **options):
    return _finish(queue, queue.submit(*args, **options))


def _field(data, layout, offset):
    return struct.unpack_from("<" + layout, data, offset)[0]


class Host:
    """One controller with one I/O queue, for one thread at a time. It sends no keep-alives."""

    def __init__(self, address, nqn, hostnqn=None, nsid=1):
        self.nsid = nsid
        self._id = uuid.uuid4()
        hostnqn = hostnqn or f"nqn.2014-08.org.nvmexpress:uuid:{self._id}"
        self._names = (nqn.encode(), hostnqn.encode())
        self._queues = []
        try:
            self._admin, controller = self._connect(address, 0, 0xFFFF, 31)
            _call(self._admin, FABRICS, PROPERTY_SET, (0, CC, CC_ENABLE))
            wait_until(self._ready, "the controller")
            self._io, _ = self._connect(address, 1, controller, DEPTH)
        except BaseException:
            self.close()
            raise
        self.max_transfer = self.identify_controller().max_transfer
        self.block_size = self.identify_namespace().block_size

    def _connect(self, address, qid, controller, depth):
        queue = Queue(address, depth)
        self._queues.append(queue)
        data = struct.pack("<16sH238x256s256s256x", self._id.bytes, controller, *self._names)
        return queue, _call(queue, FABRICS, CONNECT, (qid << 16, depth), data).result & 0xFFFF

    def _ready(self):
        return _call(self._admin, FABRICS, PROPERTY_GET, (0, CSTS)).result & 1

    def close(self):
        for queue in self._queues:
            queue.close()

    def _identify(self, cns, nsid):
        return bytes(_call(self._admin, IDENTIFY, nsid, (cns,), receive=4096).received)

    def identify_controller(self):
        data = self._identify(1, 0)
        return SimpleNamespace(
            raw=data,
            max_transfer=4096 << data[77],
            deallocate=bool(data[520] & 4),
            write_zeroes=bool(data[520] & 8),
            write_cache=bool(data[525] & 1),
            awupf=_field(data, "H", 528),
        )

    def identify_namespace(self):
        """`atomic_size` is the most that a power failure cannot tear, at any alignment."""
        data = self._identify(0, self.nsid)
        block_size = 1 << data[128 + 4 * (data[26] & 15) + 2]
        nawupf = _field(data, "H", 36) if data[24] & 2 else 0
        return SimpleNamespace(
            raw=data,
            block_size=block_size,
            size=_field(data, "Q", 0) * block_size,
            atomic_size=((nawupf or self.identify_controller().awupf) + 1) * block_size,
            write_granularity=(_field(data, "H", 64) + 1) * block_size,
            write_protected=bool(data[99] & 1),
            uuid=self._uuid(),
        )

    def _uuid(self):
        data = self._identify(3, self.nsid)
        while data[1]:
            if data[0] == 3:
                return str(uuid.UUID(bytes=data[4:20]))
            data = data[4 + data[1] :]
        return None

    @property
    def size(self):
        """Asked of the target each time."""
        return self.identify_namespace().size

    def _blocks(self, count):
        if count % self.block_size:
            raise ValueError(f"{count} is not a multiple of the block size, {self.block_size}")
        return count // self.block_size

    def _range(self, offset, length, flags=0):
        lba = self._blocks(offset)
        return lba & 0xFFFFFFFF, lba >> 32, (self._blocks(length) - 1) | flags

    def submit(self, opcode, dwords=(), data=b"", receive=0):
        """Starts any I/O command. Long data is only sent while some command is waited for."""
        return self._io.submit(opcode, self.nsid, dwords, data, receive)

    def submit_read(self, offset, length):
        return self.submit(READ, self._range(offset, length), receive=length)

    def submit_write(self, offset, data, fua=False):
        return self.submit(WRITE, self._range(offset, len(data), FUA if fua else 0), data)

    def submit_flush(self):
        return self.submit(FLUSH)

    def submit_deallocate(self, *ranges):
        """Takes up to 256 pairs of offset and length."""
        data = b"".join(
            struct.pack("<4xIQ", self._blocks(length), self._blocks(offset))
            for offset, length in ranges
        )
        return self.submit(DATASET_MANAGEMENT, (len(ranges) - 1, DEALLOCATE), data)

    def wait(self, command):
        """Returns what the command read, or raises NvmeError."""
        return bytes(_finish(self._io, command).received)

    def _wait_all(self, commands):
        for command in commands:
            self._io.wait(command)
        return b"".join(self.wait(command) for command in commands)

    def read(self, offset, length):
        """More than `max_transfer` goes as several commands at once, as in `write`."""
        step = self.max_transfer
        return self._wait_all(
            [self.submit_read(offset + at, min(step, length - at)) for at in range(0, length, step)]
        )

    def write(self, offset, data, fua=False):
        step = self.max_transfer
        starts = range(0, len(data), step)
        self._wait_all([self.submit_write(offset + at, data[at : at + step], fua) for at in starts])

    def compare(self, offset, data):
        self.wait(self.submit(COMPARE, self._range(offset, len(data)), data))

    def copy(self, source, destination, length):
        ranges = struct.pack("<8xQH14x", self._blocks(source), self._blocks(length) - 1)
        self.wait(self.submit(COPY, self._range(destination, length)[:2], ranges))

    def flush(self):
        self.wait(self.submit_flush())

    def deallocate(self, offset, length):
        self.wait(self.submit_deallocate((offset, length)))

    def write_zeroes(self, offset, length):
        """At most 65,536 blocks."""
        self.wait(self.submit(WRITE_ZEROES, self._range(offset, length)))
