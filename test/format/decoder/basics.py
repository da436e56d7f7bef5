# SPDX-License-Identifier: BSD-3-Clause
"""The page's conventions: blocks, integers and the cryptographic functions."""

import functools
import os
import struct
import subprocess
import tempfile

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

BLOCK = 4096


class Refused(Exception):
    """The input is not what the page describes."""


def require(condition, problem):
    if not condition:
        raise Refused(problem)


def ceil(a, b):
    return -(-a // b)


def integer(data):
    return int.from_bytes(data, "little")


def pieces(data, size):
    require(len(data) % size == 0, f"{len(data)} bytes are not whole items of {size}")
    return [data[at : at + size] for at in range(0, len(data), size)]


class Cursor:
    """Takes fields from the front of a byte string. It is true while any bytes are left."""

    def __init__(self, data):
        self._data, self._at = data, 0

    def __bool__(self):
        return self._at < len(self._data)

    def take(self, size):
        self._at += size
        require(self._at <= len(self._data), "a structure is cut short")
        return self._data[self._at - size : self._at]

    def integer(self, size):
        return integer(self.take(size))

    def unpack(self, layout):
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))


class Base:
    def __init__(self, path):
        self._path = path
        self.blocks = os.path.getsize(path) // BLOCK

    def __getitem__(self, number):
        require(number < self.blocks, f"block {number} is beyond the base")
        with open(self._path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), BLOCK, number * BLOCK)


def unseal(key, sealed, nonce=bytes(12), associated=None):
    """GCM, or by default ONCE, of ciphertext and tag. Returns None if the tag does not match."""
    try:
        return AESGCM(key).decrypt(nonce, sealed, associated)
    except InvalidTag:
        return None


def unseal_aegis(key, sealed, nonce, associated):
    """The same with AEGIS. Only such volumes need the binding, which is in packages/test.pip."""
    from aeg import aegis128x2

    try:
        return bytes(aegis128x2.decrypt(key, nonce, sealed, associated, maclen=16))
    except ValueError:
        return None


def _b3sum(*args, input):
    command = ["b3sum", "--raw", "--num-threads", "1", *args]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout


@functools.cache
def blake3(data, key=None):
    if key is None:
        return _b3sum(input=data)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        return _b3sum("--keyed", file.name, input=key)


@functools.cache
def derive(uuid, secret, label, context=b""):
    return HKDF(SHA256(), 32, uuid, label.encode() + b"\0" + context).derive(secret)
